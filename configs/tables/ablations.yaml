# Bytes that a part frees go to the bank, or from the bank to finer concepts. docs/results.md says in
# words what each ablation is.
shared:
  seeds: [0, 1, 2]
  no bank:
    method: sma
    keep_episodes: false
    graph: {share: 0.7}
    rule_settings: {abstract: {separation: 0.3, novelty: 0.2, smallest: 8}}
  no consolidation: {method: sma, rules: []}
  no residuals: {method: sma, rule_settings: {replay: {steps: 0}}}
  observed frequencies: {method: sma, readout: {frequencies: observed}}
  reservoir: {method: sma, forgetting: {gists: false, signals: {}}}
  with surprise: {method: sma, forgetting: {signals: {surprise: 1}}}
experiments:
  # The runs of `main`, to subtract.
  - {benchmark: intents, methods: [sma]}
  - {benchmark: icd10, methods: [sma]}
  - {benchmark: cifar100, methods: [sma], eval_every: 10}

  - &parts
    benchmark: intents
    eval_every: 0
    methods: [no bank, no consolidation, no residuals, reservoir]
  - {<<: *parts, benchmark: cifar100, methods: [no bank, no consolidation, reservoir]}
  - <<: *parts
    benchmark: icd10
    methods: [no bank, no consolidation, no residuals, reservoir, observed frequencies]
  - &tight {<<: *parts, budget: 256KiB, methods: [sma, reservoir, with surprise]}
  - {<<: *tight, benchmark: icd10, methods: [sma, reservoir]}
  - {<<: *tight, benchmark: cifar100, methods: [sma, reservoir]}
