# The settings of Buzzega et al. 2020: an MLP with two hidden layers of 100, plain SGD, one epoch a
# task, all ten outputs trained from the start, and 500 stored images at full precision.
shared:
  seeds: [0, 1, 2]
  budget: none
  tuned: false
  eval_every: 0
experiments:
  - benchmark: split-mnist
    methods: [finetune, ewc, replay, derpp, cls-er, joint]
    finetune: &split {network: "mlp:100-100", optimiser: sgd, epochs: 1, masked: false,
                      batch_size: 10, learning_rate: 0.03}
    ewc: {<<: *split, strength: 90}
    replay: {<<: *split, bits: 8, capacity: 500, replayed: 10, learning_rate: 0.1}
    derpp: {<<: *split, bits: 8, capacity: 500, replayed: 10, logit_bits: 8, alpha: 1, beta: 0.5,
            online: true}
    cls-er: {<<: *split, bits: 8, capacity: 500, replayed: 32, head: linear, consistency: 2,
             decay: 0.99}
    joint: {<<: *split, annealed: false}
  - benchmark: permuted-mnist-full
    methods: [finetune, ewc, replay, derpp, joint]
    finetune: &permuted {network: "mlp:100-100", optimiser: sgd, epochs: 1, masked: false,
                         batch_size: 128, learning_rate: 0.2}
    ewc: {<<: *permuted, learning_rate: 0.1, strength: 1.4}
    replay: {<<: *permuted, bits: 8, capacity: 500, replayed: 128}
    derpp: {<<: *permuted, bits: 8, capacity: 500, replayed: 128, logit_bits: 8, alpha: 1, beta: 0.5,
            online: true}
    joint: {<<: *permuted, annealed: false}
