# Written by experiments/tune.py: each method's best trial, and the score of every trial.
finetune: {optimiser: sgd, learning_rate: 1.0, batch_size: 8}
ewc: {optimiser: sgd, learning_rate: 1.0, batch_size: 8, strength: 1}
joint: {learning_rate: 0.005, dropout: 0.4}
replay: {network: none, learning_rate: 0.09, annealed: true, replayed: 2048}
replay-cosine: {optimiser: sgd, learning_rate: 0.9, annealed: true, replayed: 1024}
retrain: {network: 'mlp:512', learning_rate: 0.015, dropout: 0.6}
derpp: {network: none, head: cosine, optimiser: sgd, learning_rate: 0.9, annealed: true, replayed: 1024,
  alpha: 0.0, beta: null, logit_bits: 2}
cls-er: {head: linear, learning_rate: 0.09, annealed: true, replayed: 2048, consistency: 0.0, decay: null}
ncm: {}
slda: {shrinkage: 0.01}
ranpac: {ridge: 0.003, balance: 0.25}
klda: {shrinkage: 0.003, frequency: 0.5}
knn: {bits: 1, neighbours: 24, sharpness: 25.0}
finetune-cosine: {learning_rate: 2.22222, epochs: 4, batch_size: 128}
offline:
  candidates:
  - method: sma
    readout: {frequencies: observed}
icarl: {network: none, epochs: 1, batch_size: 256, annealed: true}
fecam: {shrinkage: 0.333333, off_diagonal: 3}
ewc-cosine: {method: ewc, network: none, head: cosine, optimiser: sgd, learning_rate: 2.22222, epochs: 4,
  batch_size: 128, strength: 0.0}
lwf: {network: none, head: cosine, optimiser: sgd, learning_rate: 2.22222, epochs: 4, batch_size: 128,
  strength: 0.0, own_head: false}
er-ace: {network: none, learning_rate: 0.09, batch_size: 16, annealed: true, replayed: 2048}
remind: {optimiser: sgd, learning_rate: 0.9, annealed: true, replayed: 1024, span: 2, code_bits: 4}
retrain-terms: {network: 'mlp:512', learning_rate: 0.015, dropout: 0.6, penalty: 1.5}
gaussian-replay: {head: cosine, epochs: 10, dropout: 0.2}
gaussian-terms: {head: cosine, epochs: 10, dropout: 0.2, term_weight: 6.0}
validation_accuracy:
  finetune: [0.0154, 0.0076, 0.004, 0.0092, 0.0082, 0.0142, 0.004, 0.0082, 0.016, 0.0132, 0.004, 0.0088]
  ewc: [0.016, 0.0068, 0.0126, 0.004, 0.0088, 0.0232, 0.0378, null, null, 0.0136, 0.008, 0.0098]
  joint: [0.9394, 0.9422, 0.9422, 0.9302, 0.941, 0.9414, 0.9374, 0.9428, 0.9312, 0.94, 0.9426, 0.9336]
  replay: [0.7499, 0.9164, 0.9068, 0.9158, 0.9192, 0.9116, 0.9192, 0.919, 0.907, 0.9138, 0.9122, 0.9122]
  replay-cosine: [0.921, 0.9246, 0.9178, 0.9198, 0.9112, 0.9248, 0.9122, 0.9248, 0.9248, 0.9204, 0.9168,
    0.9258, 0.9258]
  retrain: [0.9242, 0.9364, 0.8808, 0.9244, 0.9324, 0.9286, 0.9318, 0.9362, 0.9276, 0.9278, 0.9304, 0.9306]
  derpp: [0.9258, 0.9192, 0.9122, 0.9254, 0.9256, 0.9202, 0.9204, 0.9144, 0.9134, 0.9202, 0.9228, 0.9108]
  cls-er: [0.911, 0.9192, 0.9192, 0.9052, 0.9116, 0.9164, 0.9192, 0.9064, 0.9116, 0.9164, 0.9192, 0.9046]
  ncm: [0.8868, 0.885, 0.8864, 0.8868, 0.8864, 0.885]
  slda: [0.8924, 0.892, 0.8928, 0.8924, 0.8934, 0.8936, 0.8936, 0.8936, 0.8936, 0.8936, 0.8936, 0.8936]
  ranpac: [0.9088, 0.9124, 0.9124, 0.9114, 0.9114, 0.9106, 0.9128, 0.9124, 0.9128, 0.912, 0.9116, 0.9128]
  klda: [0.9152, 0.915, 0.9154, 0.9146, 0.9154, 0.9152, 0.9152, 0.9142, 0.9154, 0.9148, 0.9156, 0.9148]
  knn: [0.9152, 0.9038, 0.914, 0.9112, 0.9142, 0.917, 0.9176, 0.9044, 0.9138, 0.9142, 0.9062, 0.912]
  finetune-cosine: [0.8579, 0.8573, 0.8639, 0.8677, 0.8575, 0.8701, 0.8599, 0.8798, 0.882, 0.882, 0.8808,
    0.8758]
  offline: [0.954, 0.9498, 0.9382, 0.9522]
  icarl: [0.8854, 0.7635, 0.7865, 0.8852, 0.8856, 0.8854, 0.8854, 0.8856, 0.8856, 0.8856, 0.8856, 0.8854]
  fecam: [0.8832, 0.8846, 0.8828, 0.8848, 0.883, 0.8832, 0.8848, 0.8886, 0.8876, 0.8888, 0.8848, 0.8882]
  ewc-cosine: [0.882, 0.882, 0.8808, 0.8758, 0.882, 0.8816, 0.882, 0.8808, 0.8758, 0.8808, 0.8758, 0.8808]
  lwf: [0.882, 0.569, 0.0066, 0.882, 0.8808, 0.8758, 0.882, 0.8808, 0.8758, 0.882, 0.8808, 0.8762]
  er-ace: [0.8115, 0.9138, 0.9128, 0.9126, 0.9106, 0.9136, 0.9124, 0.9192, 0.9192, 0.9128, 0.916, 0.9104]
  remind: [0.919, 0.9238, 0.9126, 0.9092, 0.9228, 0.9234, 0.9216, 0.9206, 0.9152, 0.9102, 0.906, 0.9206]
  retrain-terms: [0.946, 0.9488, 0.9502, 0.9504, 0.9486, 0.9476, 0.952, 0.9526, 0.9512, 0.9516, 0.9512,
    0.95]
  gaussian-replay: [0.9294, 0.9414, 0.9364, 0.9384, 0.9402, 0.9382, 0.9382, 0.937, 0.9414, 0.937, 0.9414,
    0.9414]
  gaussian-terms: [0.9468, 0.9428, 0.95, 0.9488, 0.95, 0.9464, 0.9504, 0.9498, 0.9462, 0.9492, 0.949,
    0.9458]
