# CIFAR-100 in 10 tasks of 10 labels, in iCaRL's order, with 20 exemplars a label
benchmark: cifar100
tasks: 10
label_order: 1993
label_exemplars: 20
# These store no example, so they get the bytes that 2,000 examples take.
klda: {budget: 3MiB}
gaussian-replay: {budget: 3MiB}
