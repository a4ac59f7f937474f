# The settings of `prototypes` come from experiments/tune_prototypes.py.
shared:
  benchmark: intents
  seeds: [0, 1, 2, 3, 4]
  eval_every: 0
experiments:
  - &named
    names: true
    shots: 0
    methods: [sma, prototypes, ncm]
    prototypes: {bonus: 0.2, name_worth: 1.5, kinship: 1}
  - {<<: *named, shots: 1, prototypes: {bonus: 0.3, name_worth: 1.5, kinship: 1}}
  - {<<: *named, benchmark: icd10}
  - <<: *named
    benchmark: icd10
    shots: 1
    prototypes: {bonus: 0.45, name_worth: 4, kinship: 1}

  - &one
    labelled: 1
    methods: [sma, prototypes]
    prototypes: {bonus: 0, sharpness: 15, pool_weight: 0.2}
  - &five {<<: *one, labelled: 5, prototypes: {bonus: 0, sharpness: 60, pool_weight: 0.06}}
  - &twenty {<<: *one, labelled: 20, prototypes: {bonus: 0, sharpness: 60, pool_weight: 0.02}}
  - {<<: *one, unlabelled: false}
  - {<<: *five, unlabelled: false}
  - {<<: *twenty, unlabelled: false}

  - benchmark: clinc150
    abstain: 0.1
    methods: [sma, knn, ncm]
