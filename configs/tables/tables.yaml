# SMA with its defaults on each table, sorted by label and shuffled. The peers get all rows at once,
# so one order is enough for them.
shared:
  seeds: [0, 1, 2]
  tuned: false
  eval_every: 0
  methods: [sma, knn-all, logistic, boosting]
experiments:
  - {benchmark: table-digits, methods: [sma]}
  - {benchmark: table-digits-shuffled}
  - {benchmark: table-wine, methods: [sma]}
  - {benchmark: table-wine-shuffled}
  - {benchmark: table-breast-cancer, methods: [sma]}
  - {benchmark: table-breast-cancer-shuffled}
  - {benchmark: table-segments, methods: [sma]}
  - {benchmark: table-segments-shuffled}
  - {benchmark: table-bananas, methods: [sma]}
  - {benchmark: table-bananas-shuffled}
  - {benchmark: table-phishing, methods: [sma]}
  - {benchmark: table-phishing-shuffled}
  - {benchmark: table-shuttle, methods: [sma]}
  - {benchmark: table-shuttle-shuffled}
  - {benchmark: table-checkerboard, methods: [sma]}
  - {benchmark: table-checkerboard-shuffled}
  - {benchmark: table-blobs, methods: [sma]}
  - {benchmark: table-blobs-shuffled}
  - {benchmark: table-rare, methods: [sma]}
  - {benchmark: table-rare-shuffled}
  - {benchmark: table-planes, methods: [sma]}
  - {benchmark: table-planes-shuffled}
  - {benchmark: table-messy, methods: [sma]}
  - {benchmark: table-messy-shuffled}
