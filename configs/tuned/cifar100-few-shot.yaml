# Written by experiments/tune.py: each method's best trial, and the score of every trial.
replay-cosine: {optimiser: sgd, learning_rate: 2.7, batch_size: 64, annealed: true, replayed: 256}
icarl: {network: none, learning_rate: 0.001, epochs: 8, annealed: true}
retrain: {network: 'mlp:512', head: cosine, learning_rate: 0.006, dropout: 0.2}
teen: {own_share: 0.8}
slda: {}
fecam: {shrinkage: 81.0}
klda: {shrinkage: 0.01, frequency: 0.333333}
derpp: {network: none, head: cosine, optimiser: sgd, learning_rate: 2.7, batch_size: 64, annealed: true,
  replayed: 256, alpha: 0.0, beta: null}
er-ace: {network: none, head: cosine, optimiser: sgd, learning_rate: 0.3, batch_size: 64, annealed: true,
  replayed: 256}
remind: {optimiser: sgd, learning_rate: 2.7, batch_size: 64, annealed: true, replayed: 256}
gaussian-replay: {head: cosine, epochs: 10, dropout: 0.2, bits: 8, noise: 1.5625}
validation_accuracy:
  replay-cosine: [0.4629, 0.4795, 0.5139, 0.5446, 0.5154, 0.5256, 0.505, 0.55, 0.5371, 0.5255]
  icarl: [0.5032, 0.4899, 0.507, 0.5194, 0.5265, 0.5297, 0.5297, 0.5297, 0.5297, 0.5297]
  retrain: [0.4886, 0.4948, 0.4579, 0.4824, 0.4944, 0.4943, 0.4926, 0.4983, 0.4934, 0.4909]
  teen: [0.5429, 0.5458, 0.5369, 0.5435, 0.5409, 0.5425, 0.5479, 0.5454, 0.5476, 0.5425]
  slda: [0.5464, 0.5499, 0.5445, 0.5509, 0.5474, 0.5402, 0.5464, 0.5445, 0.5442, 0.5442]
  fecam: [0.4525, 0.4685, 0.4969, 0.5307, 0.5445, 0.5389, 0.5359, 0.5421, 0.5384, 0.5304]
  klda: [0.4888, 0.479, 0.495, 0.4911, 0.4882, 0.5022, 0.5065, 0.495, 0.5065, 0.4972]
  derpp: [0.5446, 0.4757, 0.5154, 0.5139, 0.5256, 0.505, 0.5486, 0.5166, 0.5148, 0.5264]
  er-ace: [0.4657, 0.4425, 0.5147, 0.5284, 0.4741, 0.5292, 0.5274, 0.5149, 0.473, 0.5273]
  remind: [0.5432, 0.5228, 0.5145, 0.5276, 0.5091, 0.5376, 0.5443, 0.5065, 0.5166, 0.5236]
  gaussian-replay: [0.5488, 0.5678, 0.5704, 0.5625, 0.5668, 0.569, 0.5604, 0.5704, 0.576, 0.5752]
