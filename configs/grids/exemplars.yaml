# The task-incremental protocol uses the winners of the first stream.
trials: 10
streams:
  cifar100-b0-inc10: {protocol: cifar100-b0-inc10}
  cifar100-b50-inc10: {protocol: cifar100-b50-inc10}
  cifar100-few-shot: {protocol: cifar100-few-shot}
methods:
  replay-cosine:
    fixed: {annealed: true, batch_size: 64, replayed: 256}
    starts: [{optimiser: sgd, learning_rate: 0.1}]
    axes: &replayed {learning_rate: x3, replayed: x2}
  derpp:
    fixed: {beta: null}
    starts: [{like: replay-cosine, alpha: 0}, {like: replay-cosine, alpha: 0.3, masked: false}]
    axes:
      alpha: [0, 0.003, 0.03, 0.3, 3, 30]
      <<: *replayed
  er-ace:
    starts: [{like: replay-cosine}]
    axes: *replayed
  icarl:
    fixed: {annealed: true}
    starts: [{network: "mlp:512", learning_rate: 0.001, epochs: 4}]
    axes: {learning_rate: x3, epochs: x2, network: [none, "mlp:512"]}
  remind:
    starts: [{like: replay-cosine}]
    axes: {mixup: [0, 0.1, 0.3, 1, 3, 10], <<: *replayed}
  retrain:
    starts: [{network: "mlp:512", head: cosine, dropout: 0.4, learning_rate: 0.002}]
    axes: {learning_rate: x3, dropout: [0, 0.2, 0.4, 0.6, 0.75, 0.9]}
  gaussian-replay:
    fixed: {epochs: 10, bits: 8}
    starts: [{learning_rate: 0.003}, {head: cosine, learning_rate: 0.003, dropout: 0.2}]
    axes: {noise: x1.25, epochs: x2, centres: x2}
  teen:
    starts: [{own_share: 0.8}]
    axes: {own_share: [1, 0.9, 0.8, 0.65, 0.5, 0.3, 0.1], sharpness: x2}
  slda:
    starts: [{shrinkage: 0.1}]
    axes: {shrinkage: x3}
  fecam:
    starts: [{shrinkage: 1}]
    axes: {shrinkage: x3, common: [false, true], power: [1, 0.75, 0.5, 0.25]}
  klda:
    starts: [{frequency: 0.75, shrinkage: 0.01}]
    axes: {frequency: x1.5, shrinkage: x3}
