# SMA with its defaults on each table, sorted by label and shuffled. The peers get all rows at once,
# so one order is enough for them.
shared:
  seeds: [0, 1, 2, 3, 4]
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
  - {benchmark: table-churn, methods: [sma]}
  - {benchmark: table-churn-shuffled}
  - {benchmark: table-connect-4, methods: [sma]}
  - {benchmark: table-connect-4-shuffled}
  - {benchmark: table-fars, methods: [sma]}
  - {benchmark: table-fars-shuffled}
  - {benchmark: table-krkopt, methods: [sma]}
  - {benchmark: table-krkopt-shuffled}
  - {benchmark: table-magic, methods: [sma]}
  - {benchmark: table-magic-shuffled}
  - {benchmark: table-nursery, methods: [sma]}
  - {benchmark: table-nursery-shuffled}
  - {benchmark: table-satimage, methods: [sma]}
  - {benchmark: table-satimage-shuffled}
  - {benchmark: table-splice, methods: [sma]}
  - {benchmark: table-splice-shuffled}
