# A method's search begins with its `starts`, and steps along its `axes`. A start that is `like` a
# special case of the method takes that one's winner. A method or a start may be `only` for some streams.
trials: 12
streams:
  icd10: {benchmark: icd10}
  intents: {benchmark: intents}
  cifar100: {benchmark: cifar100}
methods:
  finetune:
    starts: [{optimiser: sgd, learning_rate: 1}, {optimiser: adam, learning_rate: 0.001}]
    axes: {learning_rate: x3, batch_size: x2}
  finetune-cosine:
    starts: [{learning_rate: 20}]
    axes: {learning_rate: x3, epochs: x2, batch_size: x2}
  ewc:
    starts: [{like: finetune, strength: 0}, {learning_rate: 0.001, strength: 100}]
    axes: &penalised
      strength: [0, 0.01, 0.1, 1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7]
      learning_rate: x3
  ewc-cosine:
    method: ewc
    starts: [{like: finetune-cosine, strength: 0}, {like: finetune-cosine, strength: 1}]
    axes: *penalised
  lwf:
    starts:
      - {like: finetune-cosine, strength: 0, own_head: false}
      - {like: finetune-cosine}
      - {optimiser: sgd, learning_rate: 0.1}
    axes: *penalised
  joint:
    starts:
      - {learning_rate: 0.002, head: cosine, dropout: 0.2}
      - {learning_rate: 0.005, dropout: 0.4}
    axes:
      learning_rate: x3
      dropout: &dropout [0, 0.2, 0.4, 0.6, 0.75, 0.9]
  replay:
    fixed: {annealed: true, replayed: 256}
    starts: [{learning_rate: 0.001}, {network: none, learning_rate: 0.09, bits: 1, replayed: 2048}]
    axes: &replayed
      learning_rate: x3
      bits: &bits [1, 2, 3, 4, 6, 8]
      replayed: x2
  replay-cosine:
    fixed: {annealed: true, replayed: 256}
    starts: [{optimiser: sgd, learning_rate: 0.3}]
    axes: *replayed
  derpp:
    fixed: {logit_bits: 2, beta: null}
    starts: [{like: replay-cosine, alpha: 0}, {like: replay, alpha: 0}]
    axes:
      alpha: &weights [0, 0.003, 0.03, 0.3, 3, 30]
      learning_rate: x3
      bits: *bits
  cls-er:
    starts:
      - {like: replay-cosine, consistency: 0, decay: 0.9}
      - {like: replay, consistency: 0, decay: null}
    axes:
      consistency: *weights
      decay: [null, 0.7, 0.9, 0.97, 0.99, 0.997, 0.999]
      bits: *bits
  er-ace:
    starts: [{like: replay-cosine}, {like: replay}]
    axes: {learning_rate: x3, bits: *bits, batch_size: x2}
  icarl:
    fixed: {annealed: true, epochs: 1, batch_size: 256}
    starts:
      - {network: none}
      - {network: "mlp:256", learning_rate: 0.003}
      - {network: "mlp:256", learning_rate: 0.0003}
    axes: {bits: *bits, learning_rate: x3}
  remind:
    starts:
      - {like: replay-cosine, span: 4, code_bits: 8}
      - {like: replay-cosine, span: 2, code_bits: 4}
    axes: {span: x2, learning_rate: x3, mixup: [0, 0.1, 0.3, 1, 3, 10]}
  retrain-terms:
    only: [icd10, intents]
    starts: [{like: retrain, text_share: 0.2, term_weight: 4, penalty: 0.5}]
    axes: {term_weight: x1.5, text_share: x1.5, penalty: x3}
  retrain:
    starts:
      - {learning_rate: 0.002, head: cosine, dropout: 0.2}
      - {learning_rate: 0.015, network: "mlp:512", dropout: 0.6}
      - {learning_rate: 0.0005, network: "mlp:512", dropout: 0.4, bits: 2}
    axes: {bits: *bits, learning_rate: x3, dropout: *dropout}
  gaussian-replay:
    fixed: {epochs: 10}
    starts: [{learning_rate: 0.003}, {head: cosine, learning_rate: 0.003, dropout: 0.2}]
    axes: {bits: *bits, noise: x1.25, epochs: x2, centres: x2, covariance_share: x1.5}
  gaussian-terms:
    only: [icd10, intents]
    starts: [{like: gaussian-replay, text_share: 0.2, term_weight: 9, penalty: 3}]
    axes: {term_weight: x1.5, text_share: x1.5, penalty: x3}
  ncm:
    starts: [{metric: cosine}, {metric: euclidean}, {metric: centred}]
    axes: {normalise: [false, true]}
  slda:
    starts: [{shrinkage: 0.01}]
    axes: {shrinkage: x3}
  fecam:
    starts: [{shrinkage: 1}]
    axes: {shrinkage: x3, off_diagonal: [0, 1, 3, 9], power: [1, 0.75, 0.5, 0.25]}
  ranpac:
    starts: [{ridge: 0.01}, {ridge: 0.003, balance: 0.25}]
    axes: {ridge: x3, balance: [0, 0.25, 0.5, 0.75, 1]}
  klda:
    starts: [{frequency: 0.5, shrinkage: 0.003}]
    axes: {frequency: x1.5, shrinkage: x3}
  knn:
    starts: [{bits: 1, sharpness: 25, neighbours: 48}]
    axes: {bits: *bits, sharpness: x1.5, neighbours: x2}
  offline:
    starts:
      - candidates: [{method: sma, readout: {frequencies: observed}}]
      - candidates: [{method: joint, network: "mlp:1024", head: cosine, dropout: 0.3,
                      learning_rate: 0.002}]
      - candidates: [{method: klda, frequency: 1, shrinkage: 0.03}]
      - only: [icd10, intents]
        candidates: [{method: retrain-terms, network: "mlp:1024", head: cosine, dropout: 0.3,
                      learning_rate: 0.002, bits: 8, term_weight: 9, penalty: 3}]
