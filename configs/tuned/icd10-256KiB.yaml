# Written by experiments/tune.py: each method's best trial, and the score of every trial.
retrain: {network: 'mlp:512', learning_rate: 0.015, dropout: 0.6}
gaussian-replay: {head: cosine, epochs: 10, dropout: 0.2, bits: 3}
retrain-terms: {network: 'mlp:512', learning_rate: 0.015, dropout: 0.6, text_share: 0.4, term_weight: 13.5}
gaussian-terms: {head: cosine, epochs: 10, dropout: 0.2, text_share: 0.4, bits: 3}
validation_accuracy:
  retrain: [0.6293, 0.6631, 0.5888, 0.6222, 0.6258, 0.6427, 0.6529, 0.5786, 0.6333, 0.6266, 0.6392, 0.5814]
  gaussian-replay: [0.6741, 0.6973, 0.6954, 0.6855, 0.693, 0.691, 0.6997, 0.6934, 0.6973, 0.6942, 0.6946,
    0.6859]
  retrain-terms: [0.7921, 0.8015, 0.8011, 0.7972, 0.7925, 0.8003, 0.794, 0.7964, 0.7999, 0.794, 0.8031,
    0.798]
  gaussian-terms: [0.8058, 0.8062, 0.7948, 0.7983, 0.7972, 0.8046, 0.7991, 0.8011, 0.7999, 0.7948, 0.8058,
    0.8074]
