# Settings that others have published figures for. The figures are in sma/reporting/comparisons.py.
shared:
  seeds: [0, 1, 2, 3, 4]
  eval_every: 0
experiments:
  - &bart {protocol: clinc150-bart, methods: [sma, klda-published, klda, slda]}
  - {<<: *bart, protocol: banking77-bart}
  - protocol: split-mnist-online
    seeds: [0, 1, 2]
    eval_inside: 0
    methods: [sma, retrain, klda]
