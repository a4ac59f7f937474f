# MOVED
from sma.data.public import (
    load_cifar100 as load_cifar100,
    load_cifar100_embeddings as load_cifar100_embeddings,
)
