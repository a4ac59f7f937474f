# Predict-then-learn, in batches of 50. The rule reconsolidate was designed on other seeds.
shared:
  river-knn-200: {method: river-knn, window: 200}
  methods: [sma, river-knn, river-knn-200, river-forest]
  seeds: [0, 1, 2, 3, 4]
  tasks: 100
  tuned: false
experiments:
  - {benchmark: sea, drift: sudden}
  - {benchmark: sine, drift: sudden}
  - {benchmark: sine, drift: gradual}
  - {benchmark: sine, drift: recurring}
  - {benchmark: stagger, drift: recurring}
  - {benchmark: agrawal, drift: sudden}
  - {benchmark: hyperplane, drift: own}
  - {benchmark: rbf, drift: own}
  - {benchmark: intents, drift: sudden, tasks: 60}
