# Written by experiments/tune.py: each method's best trial, and the score of every trial.
retrain: {network: 'mlp:512', learning_rate: 0.015, dropout: 0.6}
gaussian-replay: {head: cosine, epochs: 5, dropout: 0.2}
retrain-terms: {network: 'mlp:512', learning_rate: 0.015, dropout: 0.6, text_share: 0.5}
gaussian-terms: {head: cosine, epochs: 5, dropout: 0.2, text_share: 0.5, term_weight: 6.0}
validation_accuracy:
  retrain: [0.8824, 0.8974, 0.8679, 0.8888, 0.8926, 0.8934, 0.8986, 0.8677, 0.8854, 0.8924, 0.8936, 0.8635]
  gaussian-replay: [0.9198, 0.9254, 0.9276, 0.9158, 0.9266, 0.9246, 0.9252, 0.9292, 0.922, 0.9234, 0.9256,
    0.9142]
  retrain-terms: [0.9268, 0.923, 0.9242, 0.928, 0.9278, 0.9284, 0.9272, 0.927, 0.9256, 0.926, 0.9258,
    0.9286]
  gaussian-terms: [0.929, 0.9228, 0.9318, 0.9324, 0.9362, 0.9346, 0.936, 0.9346, 0.9342, 0.9358, 0.9328,
    0.9364]
