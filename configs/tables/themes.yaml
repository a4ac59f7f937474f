# The same runs as in `main`.
shared: {seeds: [0, 1, 2, 3, 4], methods: [sma]}
experiments:
  - benchmark: intents
  - benchmark: icd10
