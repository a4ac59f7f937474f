# The same runs as in `main` and `transfer`, so none is made twice.
experiments:
  - &forgetting {benchmark: intents, seeds: [0, 1, 2, 3, 4], methods: [sma, finetune, finetune-cosine]}
  - {<<: *forgetting, benchmark: icd10}
  - {<<: *forgetting, benchmark: cifar100, eval_every: 10}
  - {benchmark: omniglot, seeds: [0, 1, 2], probes: 34, methods: [sma, replay-cosine, ewc]}
