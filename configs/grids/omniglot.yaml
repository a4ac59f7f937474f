# Every network is the same conv net, with the same augmentation. Stored images are entropy-coded,
# as SMA's are.
trials: 6
streams:
  omniglot: {benchmark: omniglot}
methods:
  finetune:
    fixed: {network: conv, distortion: 0.12, epochs: 4}
    starts: [{optimiser: sgd, learning_rate: 0.1}, {optimiser: adam, learning_rate: 0.001}]
    axes: {learning_rate: x3}
  ewc:
    fixed: {network: conv, distortion: 0.12, epochs: 4}
    starts: [{like: finetune, strength: 0}, {learning_rate: 0.003, strength: 100}]
    axes: {strength: [0, 1, 10, 100, 1e3, 1e4, 1e5, 1e6], learning_rate: x3}
  joint:
    fixed: {network: conv, distortion: 0.12, epochs: 12, batch_size: 64}
    starts: [{learning_rate: 0.01, head: cosine}, {learning_rate: 0.003}]
    axes: {learning_rate: x3}
  replay:
    fixed: &stored {network: conv, distortion: 0.12, bits: 1, entropy_coded: true, annealed: true,
                    epochs: 3, batch_size: 12, replayed: 52}
    starts: [{learning_rate: 0.001}, {optimiser: sgd, learning_rate: 0.1}]
    axes: &rate {learning_rate: x3, bits: [1, 2, 3, 4, 8]}
  replay-cosine:
    fixed: *stored
    starts: [{learning_rate: 0.003}, {optimiser: sgd, learning_rate: 0.1}]
    axes: *rate
  retrain:
    fixed: {network: conv, distortion: 0.12, bits: 1, entropy_coded: true, epochs: 16,
            batch_size: 64}
    starts: [{learning_rate: 0.01, head: cosine}, {learning_rate: 0.003}]
    axes: *rate
  offline:
    starts:
      - candidates: [{method: joint, network: "conv:32-64-128-256", distortion: 0.12, epochs: 12,
                      batch_size: 64, head: cosine, learning_rate: 0.005}]
