import numpy as np


def staleness(stores, entries):
    return 1.0 * ~np.isnan(stores.until[entries])
