trials: 6
streams:
  permuted-mnist: {benchmark: permuted-mnist}
methods:
  finetune:
    fixed: {epochs: 1}
    starts: [{optimiser: sgd, learning_rate: 0.03}, {learning_rate: 0.0003}]
    axes: {learning_rate: x3}
  ewc:
    fixed: {epochs: 1}
    starts: [{like: finetune, strength: 0}, {optimiser: sgd, learning_rate: 0.03, strength: 1}]
    axes: {strength: [0, 0.01, 0.1, 1, 10, 100, 1e3, 1e4], learning_rate: x3}
  joint:
    fixed: {epochs: 4}
    starts: [{learning_rate: 0.002, head: cosine}]
    axes: {learning_rate: x3, dropout: [0, 0.1, 0.3, 0.5]}
  replay:
    fixed: {bits: 1, epochs: 1, replayed: 96}
    starts: [{learning_rate: 0.0005}, {optimiser: sgd, learning_rate: 0.1}]
    axes: {learning_rate: x3, replayed: x2}
  derpp:
    fixed: {bits: 1, epochs: 1, replayed: 48, logit_bits: 6, online: true}
    starts:
      - {like: replay, alpha: 0, beta: null}
      - {optimiser: sgd, learning_rate: 0.1, alpha: 0.3, beta: 1}
    axes: {alpha: [0, 0.03, 0.1, 0.3, 1, 3, 10], learning_rate: x2, replayed: x2}
  retrain:
    fixed: {bits: 1, epochs: 12}
    starts: [{learning_rate: 0.003}, {learning_rate: 0.002, network: "mlp:1024", dropout: 0.3}]
    axes: {learning_rate: x3, dropout: [0, 0.3, 0.5, 0.7, 0.9]}
  offline:
    starts:
      - candidates: [{method: joint, network: "mlp:1024-256", head: cosine, epochs: 6,
                      learning_rate: 0.002}]
