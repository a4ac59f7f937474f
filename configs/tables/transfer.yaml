experiments:
  # 34 probes for each of three seeds. `fresh` is the same network, never trained.
  - benchmark: omniglot
    seeds: [0, 1, 2]
    probes: 34
    methods: [sma, replay-cosine, ewc, fresh]
    fresh: {method: finetune, epochs: 0}
  - &growth
    benchmark: intents
    seeds: [0, 1, 2, 3, 4]
    eval_every: 0
    shots: 1
    tuned: intents-1-shot
    methods: [sma, prototypes, teen, replay-cosine, ncm, slda]
  - {<<: *growth, shots: 5, tuned: intents-5-shot}
  - {<<: *growth, benchmark: icd10, tuned: icd10-1-shot}
