# MOVED
from sma.storage.persistent import Provenance as Provenance
