# Settings are those tuned at 1 MiB. Stores of examples then gain precision in place of capacity
# that they cannot use: each has the most bits at which the whole stream fits, or else its tuned ones.
shared:
  benchmark: intents
  seeds: [0, 1, 2, 3, 4]
  eval_every: 0
  methods: [sma, replay-cosine, retrain, slda, klda, knn]
experiments:
  - budget: 0.5MiB
  - budget: 1MiB
    eval_every: 1
  - budget: 2MiB
  - {budget: 4MiB, replay-cosine: {bits: 3}, retrain: {bits: 3}, knn: {bits: 3}}
  - {budget: 8MiB, replay-cosine: {bits: 6}, retrain: {bits: 6}, knn: {bits: 6}}
