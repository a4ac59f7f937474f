# MOVED
from sma.encoders.intake import KINDS as KINDS
from sma.encoders.intake import PAIR as PAIR
from sma.encoders.intake import Intakes as Intakes
from sma.encoders.intake import kind_of as kind_of
