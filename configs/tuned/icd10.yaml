# Written by experiments/tune.py: each method's best trial, and the score of every trial.
finetune: {optimiser: sgd, learning_rate: 1.0, batch_size: 4}
ewc: {optimiser: sgd, learning_rate: 1.0, batch_size: 4, strength: 1}
joint: {head: cosine, learning_rate: 0.002, dropout: 0.2}
replay: {network: none, learning_rate: 0.09, annealed: true, bits: 1, replayed: 4096}
replay-cosine: {optimiser: sgd, learning_rate: 0.9, annealed: true, replayed: 512}
retrain: {network: 'mlp:512', learning_rate: 0.015, dropout: 0.6}
derpp: {network: none, learning_rate: 0.09, annealed: true, bits: 1, replayed: 4096, alpha: 0.0, beta: null,
  logit_bits: 2}
cls-er: {head: linear, learning_rate: 0.09, annealed: true, bits: 1, replayed: 4096, consistency: 0.0,
  decay: null}
ncm: {metric: euclidean}
slda: {shrinkage: 0.01}
ranpac: {ridge: 0.003, balance: 0.25}
klda: {shrinkage: 0.003, frequency: 0.5}
knn: {bits: 1, neighbours: 48, sharpness: 16.6667}
finetune-cosine: {learning_rate: 2.22222, batch_size: 64}
offline:
  candidates:
  - {method: retrain-terms, network: 'mlp:1024', head: cosine, dropout: 0.3, learning_rate: 0.002, bits: 8,
    term_weight: 9, penalty: 3}
icarl: {network: none, epochs: 1, batch_size: 256, annealed: true}
fecam: {shrinkage: 0.111111, off_diagonal: 0}
ewc-cosine: {method: ewc, network: none, head: cosine, optimiser: sgd, learning_rate: 2.22222, batch_size: 64,
  strength: 0.0}
lwf: {network: none, head: cosine, optimiser: sgd, learning_rate: 2.22222, batch_size: 64, strength: 0.0,
  own_head: false}
er-ace: {network: none, learning_rate: 0.09, annealed: true, bits: 1, replayed: 4096}
remind: {optimiser: sgd, learning_rate: 0.9, annealed: true, replayed: 512, span: 2, code_bits: 4}
retrain-terms: {network: 'mlp:512', learning_rate: 0.015, dropout: 0.6, penalty: 4.5}
gaussian-replay: {head: cosine, epochs: 10, dropout: 0.2, bits: 3}
gaussian-terms: {head: cosine, epochs: 10, dropout: 0.2, bits: 3}
validation_accuracy:
  finetune: [0.0161, 0.0134, 0.0059, 0.0142, 0.0142, 0.0165, 0.0165, 0.0059, 0.0165, 0.0059, 0.0165, 0.0177,
    0.0177]
  ewc: [0.0177, 0.0106, 0.0185, 0.0165, 0.0059, 0.0161, 0.0059, 0.0161, 0.0259, null, null, 0.0169]
  joint: [0.7508, 0.7378, 0.7429, 0.7441, 0.7543, 0.7433, 0.7539, 0.7374, 0.728, 0.7425, 0.7244, 0.6961]
  replay: [0.4092, 0.7131, 0.704, 0.6899, 0.7048, 0.7182, 0.7134, 0.7182, 0.6977, 0.7111, 0.6899, 0.7091]
  replay-cosine: [0.6867, 0.6899, 0.6506, 0.6761, 0.6847, 0.6883, 0.6741, 0.6678, 0.6804, 0.6863, 0.6961,
    0.693]
  retrain: [0.728, 0.7575, 0.557, 0.7087, 0.7421, 0.7598, 0.7394, 0.7524, 0.7248, 0.7064, 0.737, 0.7394]
  derpp: [0.6958, 0.7182, 0.6592, 0.715, 0.6977, 0.7111, 0.6486, 0.6855, 0.7044, 0.6828, 0.6942, 0.6891]
  cls-er: [0.6671, 0.7182, 0.7182, 0.6808, 0.7111, 0.7182, 0.6792, 0.7111, 0.7182, 0.6785, 0.7111, 0.7182]
  ncm: [0.6132, 0.6211, 0.6144, 0.6211, 0.6144, 0.6132]
  slda: [0.6698, 0.669, 0.6694, 0.6698, 0.669, 0.6655, 0.6686, 0.6686, 0.6686, 0.6686, 0.6686, 0.6686]
  ranpac: [0.6568, 0.6789, 0.6808, 0.6745, 0.6796, 0.6596, 0.6808, 0.6745, 0.6608, 0.6808, 0.6812, 0.6812]
  klda: [0.7087, 0.7013, 0.7119, 0.7072, 0.7083, 0.7087, 0.7075, 0.7064, 0.7099, 0.7083, 0.7107, 0.7036]
  knn: [0.6938, 0.6954, 0.6863, 0.7111, 0.7068, 0.7099, 0.7048, 0.7083, 0.7087, 0.695, 0.7044, 0.7079]
  finetune-cosine: [0.5759, 0.5711, 0.5806, 0.5802, 0.5731, 0.6112, 0.6073, 0.6085, 0.614, 0.6124, 0.6101,
    0.6171, 0.6089]
  offline: [0.7822, 0.7708, 0.7504, 0.8172]
  icarl: [0.6211, 0.3392, 0.4953, 0.6152, 0.6175, 0.6211, 0.6211, 0.6152, 0.6175, 0.6211, 0.6152, 0.6175]
  fecam: [0.6333, 0.6305, 0.6293, 0.6297, 0.6333, 0.6317, 0.6305, 0.6364, 0.6333, 0.6419, 0.647, 0.6301]
  ewc-cosine: [0.6171, 0.6171, 0.614, 0.6089, 0.6171, 0.6167, 0.6171, 0.614, 0.6093, 0.614, 0.6089, 0.614]
  lwf: [0.6171, 0.3793, 0.013, 0.6171, 0.614, 0.6089, 0.6171, 0.614, 0.6089, 0.6175, 0.6199, 0.6116]
  er-ace: [0.5126, 0.717, 0.7142, 0.6926, 0.7162, 0.7013, 0.7197, 0.7138, 0.7075, 0.7131, 0.7189, 0.7068]
  remind: [0.6891, 0.702, 0.6722, 0.6769, 0.6993, 0.6969, 0.7048, 0.6997, 0.6659, 0.673, 0.6989, 0.6961]
  retrain-terms: [0.7869, 0.796, 0.8074, 0.807, 0.8007, 0.8082, 0.8141, 0.8172, 0.818, 0.8176, 0.8113,
    0.8153]
  gaussian-replay: [0.715, 0.737, 0.7386, 0.7528, 0.7457, 0.7531, 0.7465, 0.75, 0.7433, 0.7528, 0.7402,
    0.7528, 0.7528]
  gaussian-terms: [0.8129, 0.8066, 0.8145, 0.8129, 0.8137, 0.8117, 0.8137, 0.8058, 0.8082, 0.8145, 0.8133,
    0.8117]
