# Each ablation overrides the tuned settings. Bytes that a part frees go to the bank, or from the
# bank to finer concepts. docs/results.md says in words what each one is.
shared:
  seeds: [0, 1, 2, 3, 4]
  no bank:
    method: sma
    keep_episodes: false
    graph: {share: 0.7}
    rule_settings: {abstract: {separation: 0.3, novelty: 0.2, smallest: 8}}
  no graph: {method: sma, rules: [represent], readout: {gnn: false, lenders: 0}}
  no consolidation: {method: sma, rules: []}
  no importance: {method: sma, forgetting: {signals: {surprise: 0, rarity: 0, use: 0}}}
  first in first out:
    method: sma
    forgetting: {chance: 0, signals: {surprise: 0, rarity: 0, use: 0, recency: 1}}
  no surprise: {method: sma, forgetting: {signals: {surprise: 0}}}
  no rarity: {method: sma, forgetting: {signals: {rarity: 0}}}
  no use: {method: sma, forgetting: {signals: {use: 0}}}
  with recency: {method: sma, forgetting: {signals: {recency: 1}}}
  no vote: {method: sma, readout: {vote: 0}}
  no duel: {method: sma, readout: {duel: 0}}
  no residuals: {method: sma, rule_settings: {replay: {steps: 0}}}
  no dreams: {method: sma, rule_settings: {replay: {dreams: false}}}
  uniform replay: {method: sma, rule_settings: {replay: {focused: false}}}
  no GNN: {method: sma, readout: {gnn: false}}
  GNN without edges: {method: sma, readout: {edges: none}}
  GNN with shuffled edges: {method: sma, readout: {edges: shuffled}}
  no edges in the readout: {method: sma, readout: {edges: none, lenders: 0}}
  period 128: {method: sma, period: 128}
  period 512: {method: sma, period: 512}
  2-bit codes: {method: sma, forgetting: {fewest_bits: 2}}
  8-bit codes: {method: sma, forgetting: {fewest_bits: 8}}
  unanchored codes: {method: sma, anchored: false}
experiments:
  # The runs of `main`, to subtract.
  - {benchmark: intents, methods: [sma]}
  - {benchmark: icd10, methods: [sma]}
  - {benchmark: cifar100, methods: [sma], eval_every: 10}
  - {benchmark: omniglot, methods: [sma], seeds: [0, 1, 2], probes: 34}

  - &parts
    benchmark: intents
    eval_every: 0
    methods: [no bank, no graph, no consolidation, no importance]
  - {<<: *parts, benchmark: icd10}
  - {<<: *parts, benchmark: cifar100}
  - {<<: *parts, benchmark: omniglot, seeds: [0, 1, 2]}
  - <<: *parts
    methods: [first in first out, no surprise, no rarity, no use, with recency, no vote,
              no duel, no residuals, no dreams, uniform replay, no GNN, GNN without edges,
              GNN with shuffled edges, period 128, period 512, 2-bit codes, 8-bit codes,
              unanchored codes]
  - <<: *parts
    shots: 1
    methods: [sma, no GNN, GNN without edges, GNN with shuffled edges, no edges in the readout]
