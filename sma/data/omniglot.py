# MOVED
from sma.data.public import (
    load_omniglot as load_omniglot,
    load_omniglot_tuning as load_omniglot_tuning,
    load_omniglot_unseen as load_omniglot_unseen,
)
