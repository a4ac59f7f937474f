# CIFAR-100 with 60 labels first and then 8 sessions of 5-way 5-shot, with 20 exemplars a label
# The labels come in the data set's own order, as in Tao et al. 2020. The seed picks the shots.
benchmark: cifar100
first_task: 60
tasks: 9
shots: 5
label_order: sorted
label_exemplars: 20
# These store no example, so they get the bytes that 2,000 examples take.
klda: {budget: 3MiB}
gaussian-replay: {budget: 3MiB}
