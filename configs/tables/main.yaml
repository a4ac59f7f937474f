# Every method that has been tuned on a benchmark. On frozen vectors, tuning turns off what sets
# derpp, cls-er, lwf and ewc-cosine apart from the plainer rows, and leaves icarl no network.
shared:
  seeds: [0, 1, 2, 3, 4]
  exemplar-means: {method: icarl}
experiments:
  - &texts
    benchmark: intents
    methods: [sma, finetune, finetune-cosine, ewc, replay, replay-cosine, er-ace, remind,
              exemplar-means, knn, retrain, gaussian-replay, retrain-terms, gaussian-terms, ncm,
              slda, fecam, ranpac, klda, joint, offline]
  - {<<: *texts, benchmark: icd10}
  - benchmark: cifar100
    eval_every: 10
    methods: [sma, finetune, finetune-cosine, ewc, replay, replay-cosine, er-ace, remind,
              exemplar-means, knn, retrain, gaussian-replay, ncm, slda, fecam, ranpac, klda, joint,
              offline]
  - benchmark: omniglot
    seeds: [0, 1, 2]
    methods: [sma, finetune, ewc, replay, replay-cosine, retrain, joint, offline]
  - benchmark: permuted-mnist
    seeds: [0, 1, 2]
    methods: [sma, finetune, ewc, replay, derpp, retrain, joint, offline]
