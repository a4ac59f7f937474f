# MOVED
from sma.data.own.formats import (
    read_arff as read_arff,
    read_fasttext as read_fasttext,
    read_libsvm as read_libsvm,
)
