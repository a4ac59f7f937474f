# The strongest rivals of each family. All are tested once, at the end, so that their times compare.
# Up to 256 KiB they take the settings tuned there, if they have any, and else those tuned at 1 MiB.
shared:
  seeds: [0, 1, 2, 3, 4]
  eval_every: 0
  methods: [sma, gaussian-replay, retrain-terms, gaussian-terms, replay-cosine, klda]
experiments:
  # At its tuned 4 bits, gaussian-terms has no room for a centre of each label beside the texts.
  - {benchmark: intents, budget: 64KiB, tuned: intents-256KiB, gaussian-terms: {bits: 2}}
  - {benchmark: intents, budget: 256KiB, tuned: intents-256KiB}
  - {benchmark: intents, budget: 1MiB}
  - {benchmark: intents, budget: 4MiB}
  - &icd10 {benchmark: icd10, budget: 64KiB, tuned: icd10-256KiB}
  - {<<: *icd10, budget: 256KiB}
  - {benchmark: icd10, budget: 1MiB}
  - {benchmark: icd10, budget: 4MiB}
  - &cifar100
    benchmark: cifar100
    budget: 64KiB
    tuned: cifar100-256KiB
    methods: [sma, gaussian-replay, retrain, replay-cosine, klda]
  - {<<: *cifar100, budget: 256KiB}
  - {<<: *cifar100, budget: 1MiB, tuned: true}
  - {<<: *cifar100, budget: 4MiB, tuned: true}
