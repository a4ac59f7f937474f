# CPU seconds for one run, from results/. They serve only to estimate how long a table will take.
intents: {sma: 10, retrain-terms: 10,
  finetune: 12, finetune-cosine: 7, ewc: 31, ewc-cosine: 9, lwf: 9, replay: 36,
  replay-cosine: 26, derpp: 28, cls-er: 34, er-ace: 72, icarl: 7, remind: 43, retrain: 26, ncm: 2,
  slda: 2, fecam: 7, ranpac: 9, klda: 9, knn: 98, joint: 20, offline: 73}
icd10: {sma: 9, retrain-terms: 9,
  finetune: 8, finetune-cosine: 3, ewc: 24, lwf: 4, replay: 32, replay-cosine: 10,
  derpp: 36, cls-er: 31, er-ace: 34, icarl: 4, remind: 16, retrain: 15, ncm: 1, slda: 2, fecam: 4,
  ranpac: 6, klda: 6, knn: 35, joint: 12, offline: 37}
cifar100: {sma: 9, finetune: 5, finetune-cosine: 3, ewc: 11, ewc-cosine: 5, lwf: 5, replay: 18,
  replay-cosine: 17, derpp: 18, cls-er: 27, er-ace: 18, icarl: 6, remind: 33, retrain: 10, ncm: 1,
  slda: 1, fecam: 2, ranpac: 6, klda: 5, knn: 20, joint: 31, offline: 39}
omniglot: {sma: 81, ewc: 81, replay-cosine: 159, finetune: 46, replay: 145, retrain: 134, joint: 92,
  offline: 243}
permuted-mnist: {sma: 66, finetune: 18, ewc: 32, replay: 27, derpp: 66, retrain: 16, joint: 34,
  offline: 196}
split-mnist: {finetune: 5, ewc: 15, replay: 12, derpp: 25, cls-er: 22, joint: 6}
permuted-mnist-full: {finetune: 30, ewc: 43, replay: 56, derpp: 86, joint: 28}
table-digits: {sma: 1}
table-digits-shuffled: {sma: 1, knn-all: 1, logistic: 1, boosting: 3}
table-wine: {sma: 1}
table-wine-shuffled: {sma: 1, knn-all: 1, logistic: 1, boosting: 1}
table-breast-cancer: {sma: 1}
table-breast-cancer-shuffled: {sma: 1, knn-all: 1, logistic: 1, boosting: 1}
table-segments: {sma: 1}
table-segments-shuffled: {sma: 1, knn-all: 1, logistic: 3, boosting: 2}
table-bananas: {sma: 1}
table-bananas-shuffled: {sma: 1, knn-all: 2, logistic: 1, boosting: 1}
table-phishing: {sma: 1}
table-phishing-shuffled: {sma: 1, knn-all: 1, logistic: 1, boosting: 1}
table-shuttle: {sma: 1}
table-shuttle-shuffled: {sma: 1, knn-all: 4, logistic: 1, boosting: 1}
cifar100-b0-inc10: {sma: 5, icarl: 30, derpp: 8, remind: 7, replay-cosine: 5, er-ace: 6, retrain: 3,
  slda: 1, fecam: 19, klda: 7}
cifar100-b50-inc10: {sma: 7, icarl: 27, derpp: 5, remind: 6, replay-cosine: 4, er-ace: 7, retrain: 3,
  slda: 1, fecam: 16, klda: 6}
cifar100-few-shot: {sma: 6, icarl: 1, derpp: 2, remind: 2, replay-cosine: 2, er-ace: 4, retrain: 2,
  teen: 1, slda: 1, fecam: 27, klda: 5}
clinc150-bart: {sma: 3, klda: 10, slda: 1}
banking77-bart: {sma: 2, klda: 7, slda: 1}
split-mnist-online: {sma: 191, retrain: 113, klda: 4}
table-churn: {sma: 1}
table-churn-shuffled: {sma: 2, knn-all: 1, logistic: 1, boosting: 3}
table-connect-4: {sma: 4}
table-connect-4-shuffled: {sma: 4, knn-all: 4, logistic: 1, boosting: 14}
table-fars: {sma: 7}
table-fars-shuffled: {sma: 7, knn-all: 4, logistic: 3, boosting: 22}
table-krkopt: {sma: 12}
table-krkopt-shuffled: {sma: 10, knn-all: 2, logistic: 3, boosting: 25}
table-magic: {sma: 2}
table-magic-shuffled: {sma: 3, knn-all: 4, logistic: 1, boosting: 2}
table-nursery: {sma: 3}
table-nursery-shuffled: {sma: 3, knn-all: 3, logistic: 1, boosting: 6}
table-satimage: {sma: 1}
table-satimage-shuffled: {sma: 1, knn-all: 2, logistic: 2, boosting: 14}
table-splice: {sma: 3}
table-splice-shuffled: {sma: 2, knn-all: 1, logistic: 1, boosting: 7}
fewrel: {sma: 3}
