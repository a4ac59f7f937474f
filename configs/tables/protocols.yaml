# CIFAR-100 under the field's own protocols, on the vectors of `cifar100`. `sma` keeps 20 real
# examples a label. `sma-3MiB` has their bytes instead, as gaussian-replay and klda have.
shared:
  seeds: [0, 1, 2, 3, 4]
  sma-3MiB: {method: sma, budget: 3MiB}
  methods: [sma, icarl, derpp, replay-cosine, er-ace, retrain, slda, fecam, sma-3MiB,
            gaussian-replay, klda]
experiments:
  - protocol: cifar100-b0-inc10
  # In these, tuning turns derpp into replay-cosine, and in the last leaves icarl no network.
  - protocol: cifar100-b50-inc10
    methods: [sma, icarl, replay-cosine, er-ace, retrain, slda, fecam, sma-3MiB, gaussian-replay, klda]
  - protocol: cifar100-few-shot
    exemplar-means: {method: icarl}
    methods: [sma, exemplar-means, replay-cosine, er-ace, retrain, teen, slda, fecam, sma-3MiB,
              gaussian-replay, klda]
