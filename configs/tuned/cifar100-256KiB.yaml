# Written by experiments/tune.py: each method's best trial, and the score of every trial.
retrain: {head: cosine, learning_rate: 0.000666667, dropout: 0.2}
gaussian-replay: {head: cosine, epochs: 10, dropout: 0.2, bits: 3}
validation_accuracy:
  retrain: [0.6065, 0.5116, 0.5955, 0.5985, 0.6132, 0.573, 0.6142, 0.6093, 0.5868, 0.5806, 0.6112, 0.5594]
  gaussian-replay: [0.7006, 0.7079, 0.7091, 0.6915, 0.7036, 0.7008, 0.7058, 0.6971, 0.7079, 0.7046, 0.6996,
    0.7043]
