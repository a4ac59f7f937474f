# CIFAR-100 with 50 labels first and then 5 tasks of 10, with 20 exemplars a label
benchmark: cifar100
first_task: 50
tasks: 6
label_order: 1993
label_exemplars: 20
# These store no example, so they get the bytes that 2,000 examples take.
klda: {budget: 3MiB}
gaussian-replay: {budget: 3MiB}
