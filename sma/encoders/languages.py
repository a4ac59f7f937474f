# MOVED
from sma.encoders.pretrained import MULTILINGUAL_ENCODER as MULTILINGUAL_ENCODER
from sma.encoders.pretrained import text_encoder_for as text_encoder_for
from sma.encoders.pretrained import unreadable_note as unreadable_note
