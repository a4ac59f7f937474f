# The strongest rivals again, in a quarter of the bytes. The table `budget` takes these up to 256 KiB.
trials: 12
streams:
  icd10-256KiB: {benchmark: icd10, budget: 256KiB}
  intents-256KiB: {benchmark: intents, budget: 256KiB}
  cifar100-256KiB: {benchmark: cifar100, budget: 256KiB}
methods:
  retrain:
    starts:
      - {learning_rate: 0.002, head: cosine, dropout: 0.2}
      - {learning_rate: 0.015, network: "mlp:512", dropout: 0.6}
    axes: {bits: &bits [1, 2, 3, 4, 6, 8], learning_rate: x3, dropout: [0, 0.2, 0.4, 0.6, 0.75, 0.9]}
  gaussian-replay:
    fixed: {epochs: 10, bits: 3}
    starts: [{learning_rate: 0.003}, {head: cosine, learning_rate: 0.003, dropout: 0.2}]
    axes: {bits: *bits, noise: x1.25, epochs: x2, covariance_share: x1.5}
  retrain-terms:
    only: &texts [icd10-256KiB, intents-256KiB]
    starts: [{like: retrain, text_share: 0.4, term_weight: 9, penalty: 3}]
    axes: &terms {term_weight: x1.5, text_share: [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8], penalty: x3}
  gaussian-terms:
    only: *texts
    starts: [{like: gaussian-replay, text_share: 0.4, term_weight: 9, penalty: 3}]
    axes: *terms
