# Written by experiments/tune.py: each method's best trial, and the score of every trial.
finetune: {learning_rate: 0.0001, epochs: 1}
ewc: {learning_rate: 0.0001, epochs: 1, strength: 0.0}
joint: {head: cosine, learning_rate: 0.002, epochs: 4}
replay: {optimiser: sgd, learning_rate: 0.3, epochs: 1, bits: 1, replayed: 48}
derpp: {optimiser: sgd, learning_rate: 0.2, epochs: 1, bits: 1, replayed: 48, alpha: 0.3, logit_bits: 6,
  online: true}
retrain: {network: 'mlp:1024', learning_rate: 0.006, epochs: 12, dropout: 0.3}
offline:
  candidates:
  - {method: joint, network: 'mlp:1024-256', head: cosine, epochs: 6, learning_rate: 0.002}
validation_accuracy:
  finetune: [0.329, 0.3369, 0.2896, 0.3706, 0.3314, 0.3706]
  ewc: [0.3706, 0.3351, 0.3711, 0.3369, 0.3314, 0.3717]
  joint: [0.8719, 0.8551, 0.8699, 0.8689, 0.8542, 0.8676]
  replay: [0.6637, 0.69, 0.7673, 0.7669, 0.7488, 0.7757, 0.7738]
  derpp: [0.7758, 0.794, 0.7965, 0.7844, 0.8116, 0.7827, 0.8119, 0.8038]
  retrain: [0.6081, 0.6453, 0.6782, 0.5617, 0.6772, 0.6638]
  offline: [0.9122]
