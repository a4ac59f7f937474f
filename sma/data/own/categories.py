# MOVED
from sma.data.own.cells import category_features as category_features, known_signs as known_signs
