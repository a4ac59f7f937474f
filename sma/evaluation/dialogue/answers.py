# MOVED
from sma.evaluation.dialogue.reproduce import AnswersConfig as AnswersConfig
from sma.evaluation.dialogue.reproduce import reproduce_answers as reproduce_answers
