# Settings are those tuned on the plain stream.
shared:
  benchmark: intents
  seeds: [0, 1, 2, 3, 4]
  eval_every: 0
  methods: [sma, gaussian-replay, replay-cosine, klda]
experiments:
  - {}  # The runs of `budget`.
  - blur: 0.3
  - imbalance: 20
  - label_noise: 0.1
