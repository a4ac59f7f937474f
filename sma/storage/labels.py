# MOVED
from sma.storage.state import Label as Label
from sma.storage.state import Vocabulary as Vocabulary
