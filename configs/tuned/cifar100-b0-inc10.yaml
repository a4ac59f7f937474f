# Written by experiments/tune.py: each method's best trial, and the score of every trial.
replay-cosine: {optimiser: sgd, learning_rate: 0.1, batch_size: 64, annealed: true, replayed: 256}
icarl: {network: 'mlp:512', epochs: 8, annealed: true}
retrain: {network: 'mlp:512', head: cosine, learning_rate: 0.002, dropout: 0.4}
teen: {own_share: 0.8}
slda: {}
fecam: {}
klda: {shrinkage: 0.01, frequency: 0.75}
derpp: {network: none, head: cosine, optimiser: sgd, learning_rate: 0.1, batch_size: 64, masked: false,
  annealed: true, replayed: 256, alpha: 0.3, beta: null}
er-ace: {network: none, head: cosine, optimiser: sgd, learning_rate: 0.1, batch_size: 64, annealed: true,
  replayed: 256}
remind: {optimiser: sgd, learning_rate: 0.1, batch_size: 64, annealed: true, replayed: 256}
gaussian-replay: {bits: 8, noise: 1.25}
validation_accuracy:
  replay-cosine: [0.613, 0.6064, 0.6059, 0.6165, 0.5956, 0.6135, 0.6024, 0.6071, 0.6133, 0.6137]
  icarl: [0.6205, 0.6382, 0.5984, 0.6447, 0.6438, 0.6076, 0.5997, 0.6328, 0.5933, 0.6359]
  retrain: [0.6058, 0.6023, 0.5974, 0.6075, 0.6039, 0.6026, 0.5938, 0.6073, 0.6059, 0.5771]
  teen: [0.614, 0.614, 0.614, 0.614, 0.614, 0.614, 0.614, 0.614, 0.614, 0.614]
  slda: [0.6775, 0.6753, 0.6788, 0.6775, 0.6786, 0.6786, 0.6784, 0.6786, 0.6785, 0.6785]
  fecam: [0.6922, 0.6913, 0.6916, 0.6321, 0.6966, 0.6963, 0.6963, 0.632, 0.6946, 0.684]
  klda: [0.6943, 0.6883, 0.6946, 0.6923, 0.694, 0.6951, 0.6946, 0.6947, 0.6938, 0.6963]
  derpp: [0.613, 0.6212, 0.6144, 0.617, 0.6146, 0.6128, 0.5129, 0.6159, 0.6212, 0.6146]
  er-ace: [0.63, 0.6277, 0.6325, 0.6315, 0.6286, 0.63, 0.6177, 0.6324, 0.632, 0.6315]
  remind: [0.6175, 0.6112, 0.6117, 0.6224, 0.6016, 0.6213, 0.6166, 0.6206, 0.6042, 0.6109]
  gaussian-replay: [0.719, 0.7176, 0.7184, 0.7127, 0.718, 0.7067, 0.7182, 0.7065, 0.7147, 0.7248, 0.7228]
