# Written by experiments/tune.py: each method's best trial, and the score of every trial.
finetune: {network: conv, optimiser: sgd, learning_rate: 0.3, epochs: 4, distortion: 0.12}
ewc: {network: conv, optimiser: sgd, learning_rate: 0.3, epochs: 4, distortion: 0.12, strength: 0.0}
joint: {network: conv, head: cosine, learning_rate: 0.00999999, epochs: 12, batch_size: 64, distortion: 0.12}
replay: {network: conv, optimiser: sgd, learning_rate: 0.3, epochs: 3, batch_size: 12, annealed: true,
  distortion: 0.12, bits: 1, replayed: 52, entropy_coded: true}
replay-cosine: {network: conv, optimiser: sgd, learning_rate: 0.3, epochs: 3, batch_size: 12, annealed: true,
  distortion: 0.12, bits: 1, replayed: 52, entropy_coded: true}
retrain: {network: conv, head: cosine, learning_rate: 0.01, epochs: 16, batch_size: 64, distortion: 0.12,
  entropy_coded: true}
offline:
  candidates:
  - {method: joint, network: 'conv:32-64-128-256', distortion: 0.12, epochs: 12, batch_size: 64, head: cosine,
    learning_rate: 0.005}
validation_accuracy:
  finetune: [0.0247, 0.0103, 0.027, 0.0257, null, 0.0217]
  ewc: [0.027, 0.0057, null, 0.0257, 0.0247, null]
  joint: [0.8937, 0.855, 0.883, 0.887, 0.8957, 0.8577]
  replay: [0.079, 0.7787, 0.814, 0.791, 0.798, 0.787]
  replay-cosine: [0.4963, 0.8113, 0.842, 0.8213, 0.8353, 0.82]
  retrain: [0.8947, 0.8757, 0.89, 0.895, 0.8947, 0.891]
  offline: [0.8987]
