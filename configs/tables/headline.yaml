# The README's table. Its runs are among those of `main`.
shared:
  seeds: [0, 1, 2, 3, 4]
experiments:
  - &texts
    benchmark: intents
    methods: [sma, retrain-terms, gaussian-terms, gaussian-replay, finetune, finetune-cosine, ewc, joint]
  - {<<: *texts, benchmark: icd10}
  - benchmark: cifar100
    eval_every: 10
    methods: [sma, gaussian-replay, finetune, finetune-cosine, ewc, joint]
  - {benchmark: omniglot, seeds: [0, 1, 2], methods: [sma, retrain, finetune, ewc, joint]}
  - {benchmark: permuted-mnist, seeds: [0, 1, 2], methods: [sma, derpp, finetune, ewc, joint]}
