# Why `calibration` has fine-tuning and EWC below their published figures on permuted digits.
#   sma run experiments/calibration_gap.yaml
benchmark: permuted-mnist-full
budget: none
seeds: [0, 1, 2]
out: results/calibration-gap
methods: ["finetune, Xavier", "ewc, Xavier, whole Fisher"]
finetune, Xavier: &paper
  {method: "experiments/xavier.py:XavierFinetune", network: "mlp:100-100", optimiser: sgd,
   epochs: 1, masked: false, batch_size: 128, learning_rate: 0.2}
ewc, Xavier, whole Fisher:
  {<<: *paper, method: "experiments/xavier.py:XavierEWC", learning_rate: 0.1, strength: 1.4,
   fisher_examples: 60000}
