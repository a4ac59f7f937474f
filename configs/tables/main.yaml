# Every method that has been tuned on a benchmark. The two that learn from pixels have only eight.
shared:
  seeds: [0, 1, 2, 3, 4]
experiments:
  - &frozen
    benchmark: intents
    methods: [sma, finetune, finetune-cosine, ewc, ewc-cosine, lwf, replay, replay-cosine, derpp,
              cls-er, er-ace, icarl, remind, retrain, retrain-terms, ncm, slda, fecam, ranpac, klda,
              knn, joint, offline]
    ewc-cosine: {method: ewc}
  - {<<: *frozen, benchmark: icd10}
  - <<: *frozen
    benchmark: cifar100
    eval_every: 10
    methods: [sma, finetune, finetune-cosine, ewc, ewc-cosine, lwf, replay, replay-cosine, derpp,
              cls-er, er-ace, icarl, remind, retrain, ncm, slda, fecam, ranpac, klda, knn, joint,
              offline]
  - benchmark: omniglot
    seeds: [0, 1, 2]
    probes: 34  # So that `transfer` can use the same runs.
    methods: [sma, ewc, replay-cosine]
  - benchmark: omniglot
    seeds: [0, 1, 2]
    methods: [finetune, replay, retrain, joint, offline]
  - benchmark: permuted-mnist
    seeds: [0, 1, 2]
    methods: [sma, finetune, ewc, replay, derpp, retrain, joint, offline]
