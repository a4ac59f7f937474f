"""Which of a few common attributes a sentence gives, by its English wording.

They decide nothing: they are features of the policy, which every released policy's file expects.
"""

import re
from functools import lru_cache

_PLACE, _ADVERB = "(?-i:[A-Z])", r"(?: (?:now|just|still|currently|recently|actually))?"
_ATTRIBUTES = [
    re.compile(rf"\b(?:{pattern})", re.IGNORECASE)
    for pattern in (
        r"work(?:s|ing)?(?: as an? [\w -]+?)? (?:at|for) (?!home|night|hours|\d)|employe[dr]"
        r"|(?:job|role|position|offer|contract|first (?:day|week)) (?:is )?(?:at|with|from)\b"
        r"|new job|(?:chang|switch)ed (?:jobs|compan)|hired|laid off|resigned|company I work"
        rf"|(?:joined|join|joining|started at|starting at) {_PLACE}",
        r"(?:lives?|living|resides?|based|settled|home is) in\b|where I live|relocated"
        rf"|mov(?:ed|ing) (?:house |back )?(?:to|from) {_PLACE}",
        rf"I{_ADVERB} drive an?\b|my (?:new )?car\b",
        r"(?:phone|mobile|my|new) number",
        r"my (?:new )?e-?mail",
        r"I(?:'m| am| just turned| turned) \d\d\b|my age\b",
        r"my name\b|call me\b|I go by\b",
        r"my (?:new )?(?:manager|boss)\b|I report to\b",
        r"my salary|I earn\b|a raise\b",
        r"I weigh\b|my weight",
    )
]
ATTRIBUTE_PATTERNS = [pattern.pattern for pattern in _ATTRIBUTES]


@lru_cache(maxsize=2**13)
def attributes(sentence: str) -> int:
    """A bit for each that it speaks of."""
    plain = sentence.replace("\u2019", "'")
    return sum(1 << bit for bit, pattern in enumerate(_ATTRIBUTES) if pattern.search(plain))
