# Written by experiments/tune.py: each method's best trial, and the score of every trial.
replay-cosine: {optimiser: sgd, learning_rate: 0.1, batch_size: 64, annealed: true, replayed: 256}
retrain: {network: 'mlp:512', head: cosine, learning_rate: 0.002, dropout: 0.4}
teen: {own_share: 0.8}
slda: {}
fecam: {}
klda: {shrinkage: 0.01, frequency: 0.75}
icarl: {network: 'mlp:512', epochs: 8, annealed: true}
derpp: {network: none, head: cosine, optimiser: sgd, learning_rate: 0.1, batch_size: 64, annealed: true,
  replayed: 256, alpha: 0.0, beta: null}
er-ace: {network: none, head: cosine, optimiser: sgd, learning_rate: 0.0333333, batch_size: 64, annealed: true,
  replayed: 256}
remind: {optimiser: sgd, learning_rate: 0.1, batch_size: 64, annealed: true, replayed: 256}
gaussian-replay: {centres: 64, bits: 8}
validation_accuracy:
  replay-cosine: [0.6262, 0.6183, 0.6227, 0.6285, 0.6131, 0.6211, 0.6193, 0.6211, 0.6262, 0.6286]
  retrain: [0.6054, 0.5984, 0.5964, 0.6042, 0.5982, 0.6018, 0.5901, 0.6026, 0.6061, 0.6051]
  teen: [0.614, 0.614, 0.614, 0.614, 0.614, 0.614, 0.614, 0.614, 0.614, 0.614]
  slda: [0.6775, 0.6753, 0.6788, 0.6775, 0.6786, 0.6786, 0.6784, 0.6786, 0.6785, 0.6785]
  fecam: [0.6922, 0.6913, 0.6916, 0.6321, 0.6966, 0.6963, 0.6963, 0.632, 0.6946, 0.684]
  klda: [0.6942, 0.6882, 0.6946, 0.6926, 0.6939, 0.6957, 0.6946, 0.6942, 0.6939, 0.696]
  icarl: [0.6307, 0.6454, 0.6194, 0.6575, 0.652, 0.6076, 0.6155, 0.6415, 0.6019, 0.6457]
  derpp: [0.6262, 0.6248, 0.6183, 0.6227, 0.6285, 0.6131, 0.626, 0.6211, 0.6193, 0.6211]
  er-ace: [0.6286, 0.6267, 0.6356, 0.6208, 0.6347, 0.6365, 0.6286, 0.6287, 0.6202, 0.6328]
  remind: [0.6359, 0.6288, 0.6329, 0.6368, 0.628, 0.6375, 0.6339, 0.6324, 0.6371, 0.6398]
  gaussian-replay: [0.7154, 0.7151, 0.7164, 0.7113, 0.72, 0.7168, 0.7247, 0.7272, 0.7224, 0.72]
