# Written by experiments/tune.py: each method's best trial, and the score of every trial.
finetune: {optimiser: sgd, learning_rate: 1.0}
ewc: {optimiser: adam, learning_rate: 0.001, strength: 100}
joint: {epochs: 20, learning_rate: 0.001, head: cosine, dropout: 0.1}
replay: {annealed: true, batch_size: 16, bits: 2, learning_rate: 0.01, network: none}
replay-cosine: {annealed: true, batch_size: 16, bits: 2, learning_rate: 0.001}
retrain: {epochs: 20, bits: 1, learning_rate: 0.005, network: 'mlp:512', dropout: 0.4}
derpp: {annealed: true, batch_size: 16, replayed: 64, logit_bits: 2, bits: 2, alpha: 0.01, beta: 4, network: none,
  head: cosine}
cls-er: {annealed: true, batch_size: 16, decay: 0.97, bits: 2, consistency: 0.1, learning_rate: 0.01}
ncm: {metric: cosine, normalise: false}
slda: {shrinkage: 0.001}
ranpac: {ridge: 0.001, balance: 0}
klda: {frequency: 0.5, shrinkage: 0.003}
knn: {bits: 1, sharpness: 25, neighbours: 48}
sma: {}
finetune-cosine: {learning_rate: 0.5}
validation_accuracy:
  finetune: [0.0081, 0.0042, 0.0383, 0.0562, 0.0367, 0.0498]
  ewc: [0.0081, 0.0078, 0.0385, 0.0529, 0.0784, 0.0063]
  joint: [0.9296, 0.9413, 0.9419, 0.9426, 0.9384, 0.9405]
  replay: [0.8917, 0.908, 0.7533, 0.8068, 0.906, 0.9153]
  replay-cosine: [0.9041, 0.9189, 0.9126, 0.9186, 0.9122, 0.9186]
  retrain: [0.9234, 0.924, 0.9214, 0.9305, 0.9269, 0.8808]
  derpp: [0.8826, 0.7321, 0.8766, 0.8975, 0.8786, 0.8207]
  cls-er: [0.9058, 0.907, 0.906, 0.9045, 0.9075, 0.8843]
  ncm: [0.8851, 0.8851, 0.887, 0.887, 0.8865, 0.8865]
  slda: [0.893, 0.892, 0.8912, 0.8917, 0.8896, 0.8899]
  ranpac: [0.9096, 0.8981, 0.9096, 0.9009, 0.9046, 0.8843]
  klda: [0.9129, 0.9128, 0.9113, 0.9096, 0.9037, 0.886]
  knn: [0.9158, 0.9131, 0.9096, 0.9018, 0.9159, 0.8905]
  sma: [0.9391, 0.9378, 0.9331, 0.9366, 0.9376, 0.935]
  finetune-cosine: [0.3679, 0.4551, 0.4667, 0.4674, 0.5, 0.6057]
