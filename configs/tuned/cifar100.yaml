# Written by experiments/tune.py: each method's best trial, and the score of every trial.
finetune: {optimiser: sgd, learning_rate: 0.037037}
ewc: {optimiser: sgd, learning_rate: 0.037037, strength: 10}
joint: {head: cosine, learning_rate: 0.000666667, dropout: 0.4}
replay: {learning_rate: 0.000333333, annealed: true, replayed: 256}
replay-cosine: {optimiser: sgd, learning_rate: 0.3, annealed: true, replayed: 512}
retrain: {network: 'mlp:512', learning_rate: 0.0005, dropout: 0.4, bits: 2}
derpp: {network: none, head: cosine, optimiser: sgd, learning_rate: 0.3, annealed: true, replayed: 512,
  alpha: 0.0, beta: null, logit_bits: 2}
cls-er: {optimiser: sgd, learning_rate: 0.3, annealed: true, replayed: 512, consistency: 0.0, decay: 0.9}
ncm: {metric: centred, normalise: false}
slda: {shrinkage: 0.01}
ranpac: {}
klda: {shrinkage: 0.003, frequency: 0.5}
knn: {bits: 1, neighbours: 48, sharpness: 25.0}
finetune-cosine: {learning_rate: 2.22222, batch_size: 64}
offline:
  candidates:
  - method: sma
    readout: {frequencies: observed}
icarl: {network: none, epochs: 1, batch_size: 256, annealed: true}
fecam: {}
ewc-cosine: {method: ewc, network: none, head: cosine, optimiser: sgd, learning_rate: 2.22222, batch_size: 64,
  strength: 0.0}
lwf: {network: none, head: cosine, optimiser: sgd, learning_rate: 2.22222, batch_size: 64, strength: 0.0,
  own_head: false}
er-ace: {network: none, head: cosine, optimiser: sgd, learning_rate: 0.3, annealed: true, replayed: 512}
remind: {optimiser: sgd, learning_rate: 0.3, annealed: true, replayed: 512, span: 2, code_bits: 4}
gaussian-replay: {}
validation_accuracy:
  finetune: [0.0123, 0.0107, 0.0113, 0.018, 0.0417, 0.0723, 0.0554, 0.0689, 0.0553, 0.0449, 0.0617, 0.0711]
  ewc: [0.0723, 0.0108, 0.0722, 0.0417, 0.0554, 0.071, 0.0286, 0.0553, 0.074, 0.0832, null, 0.0435]
  joint: [0.7296, 0.7027, 0.7313, 0.7323, 0.7327, 0.719, 0.7296, 0.7337, 0.7238, 0.7274, 0.7285, 0.7297]
  replay: [0.6491, 0.6206, 0.5939, 0.6614, 0.6098, 0.6414, 0.6595, 0.6635, 0.6453, 0.6479, 0.6447, 0.6377]
  replay-cosine: [0.6763, 0.6767, 0.6758, 0.6679, 0.6639, 0.6822, 0.6806, 0.6835, 0.6824, 0.6694, 0.6722,
    0.6789]
  retrain: [0.6638, 0.4989, 0.6905, 0.6723, 0.678, 0.6861, 0.6931, 0.6875, 0.6911, 0.6913, 0.6887, 0.6946]
  derpp: [0.6822, 0.6614, 0.6699, 0.6835, 0.6824, 0.6694, 0.6722, 0.6699, 0.6789, 0.6723, 0.671, 0.6698]
  cls-er: [0.6738, 0.6614, 0.6738, 0.6758, 0.6721, 0.6612, 0.6672, 0.6758, 0.6643, 0.6632, 0.6744, 0.6754]
  ncm: [0.6136, 0.6129, 0.6189, 0.6141, 0.6201, 0.6126]
  slda: [0.6786, 0.6786, 0.6785, 0.6774, 0.6786, 0.6784, 0.6785, 0.6783, 0.6785, 0.6785, 0.6784, 0.6785]
  ranpac: [0.6745, 0.6765, 0.6727, 0.6764, 0.6745, 0.6748, 0.677, 0.6774, 0.677, 0.6774, 0.6774, 0.6774]
  klda: [0.688, 0.6839, 0.689, 0.688, 0.6881, 0.6882, 0.6887, 0.6886, 0.6882, 0.6889, 0.6832, 0.6887]
  knn: [0.6349, 0.6117, 0.6175, 0.6401, 0.6379, 0.6292, 0.6235, 0.6337, 0.6382, 0.6346, 0.6261, 0.6278]
  finetune-cosine: [0.5792, 0.5764, 0.587, 0.598, 0.5846, 0.5967, 0.5932, 0.6113, 0.6116, 0.6067, 0.6096,
    0.6133]
  offline: [0.7488, 0.7383, 0.7116]
  icarl: [0.6126, 0.5017, 0.4847, 0.6139, 0.6101, 0.6126, 0.6126, 0.6124, 0.6139, 0.6139, 0.6124, 0.6139]
  fecam: [0.6319, 0.6364, 0.6367, 0.6362, 0.6319, 0.632, 0.6319, 0.6345, 0.628, 0.6268, 0.6358, 0.6296]
  ewc-cosine: [0.6113, 0.6112, 0.6067, 0.6096, 0.6113, 0.6112, 0.6067, 0.6096, 0.6107, 0.6068, 0.6098,
    0.6067]
  lwf: [0.6113, 0.6112, 0.0114, 0.6113, 0.6067, 0.6096, 0.6113, 0.6067, 0.6096, 0.6112, 0.6067, 0.6096]
  er-ace: [0.6795, 0.6534, 0.6792, 0.6757, 0.6673, 0.6805, 0.677, 0.6795, 0.6807, 0.678, 0.6783, 0.6799]
  remind: [0.6718, 0.6793, 0.6744, 0.6612, 0.675, 0.6791, 0.6811, 0.6802, 0.6733, 0.6618, 0.6714, 0.6809]
  gaussian-replay: [0.7181, 0.7151, 0.7163, 0.7153, 0.7199, 0.7167, 0.7232, 0.7191, 0.7226, 0.7108, 0.7232,
    0.7232]
