# Bytes that a part frees go to the bank, or from the bank to finer concepts. docs/results.md says in
# words what each ablation is.
shared:
  seeds: [0, 1, 2, 3, 4]
  no bank:
    method: sma
    keep_episodes: false
    graph: {share: 0.7}
    rule_settings: {abstract: {separation: 0.3, novelty: 0.2, smallest: 8}}
  no consolidation: {method: sma, rules: []}
  no residuals: {method: sma, rule_settings: {replay: {steps: 0}}}
  observed frequencies: {method: sma, readout: {frequencies: observed}}
  reservoir: {method: sma, forgetting: {gists: false, signals: {}}}
  no messages: {method: sma, readout: {gnn: false}}
  fixed messages: {method: sma, gnn: null}
  shuffled edges: {method: sma, readout: {edges: shuffled}}
  blind forgetting: {method: sma, forgetting: {signals: {}}}
experiments:
  # The runs of `headline`, to subtract.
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
  - &messages {<<: *parts, methods: [no messages, fixed messages, shuffled edges]}
  - {<<: *messages, benchmark: icd10}
  - {<<: *parts, benchmark: fewrel, methods: [sma, no messages, fixed messages, shuffled edges]}
  - &tight {<<: *parts, budget: 256KiB, methods: [sma, blind forgetting]}
  - {<<: *tight, benchmark: icd10}
  - {<<: *tight, benchmark: cifar100}
  - &noisy {<<: *tight, label_noise: 0.2}
  - {<<: *noisy, benchmark: icd10}
  - {<<: *noisy, benchmark: cifar100}
