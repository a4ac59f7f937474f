# CIFAR-100 in 10 tasks, choosing among a task's own 10 labels, with 2,000 exemplars in all
benchmark: cifar100
tasks: 10
label_order: 1993
scoring: task
exemplars: 2000
tuned: cifar100-b0-inc10
# These store no example, so they get the bytes that 2,000 examples take.
klda: {budget: 3MiB}
gaussian-replay: {budget: 3MiB}
