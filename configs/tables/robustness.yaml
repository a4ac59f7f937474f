# Settings are those tuned on the plain stream.
shared:
  benchmark: intents
  seeds: [0, 1, 2, 3, 4]
  eval_every: 0
  methods: [sma, sma without surprise, replay-cosine, retrain, slda, klda]
  sma without surprise: {method: sma, forgetting: {signals: {surprise: 0}}}
experiments:
  # The runs of `main` and `ablations`.
  - {methods: [sma, replay-cosine, retrain, slda, klda], eval_every: 1}
  - methods: [sma without surprise]

  - blur: 0.3
  - imbalance: 20
  - label_noise: 0.1
