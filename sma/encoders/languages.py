"""Whether texts are English, which is all that the default text model reads."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier

MULTILINGUAL_ENCODER = "text:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

_SAMPLE, _LONGEST = 200, 300  # Texts, and characters of each.
_FOREIGN_SHARE = 0.1  # Of the first texts. From there on, English alone will not do.
_OTHER_SCRIPT = re.compile(r"[^\W\d_\x00-\u036f\u1e00-\u1eff]")  # A letter that is not Latin.
# By how many nats another language must be likelier than English: in all, and for each character.
# A few words in another language gain about 1 for each, and names and jargon under 0.3.
_MARGIN, _MARGIN_PER_CHARACTER = 30, 0.5
_LIKE_ENGLISH = ("en", "la", "pcm", "zxx")  # Also medicine's Latin, Nigerian Pidgin and codes.


def text_encoder_for(texts: Iterable[str]) -> str:
    """The encoder that `auto` stands for, if these are the first texts."""
    sample = _sample(_distinct(texts))
    return MULTILINGUAL_ENCODER if len(_foreign(sample)) > _FOREIGN_SHARE * len(sample) else "text"


def unreadable_note(texts: Iterable[str]) -> str | None:
    """What to tell the user who gives these texts to the English model, if anything."""
    distinct = _distinct(texts)
    foreign = [text for text in distinct if _in_other_script(text)] or _foreign(_sample(distinct))
    if not foreign:
        return None
    return (
        f"The encoder reads only English, and cannot read texts such as {foreign[0][:40]!r}. "
        f"For those, start again with encoder={MULTILINGUAL_ENCODER}"
    )


def _distinct(texts: Iterable[str]) -> list[str]:
    starts = (unicodedata.normalize("NFKC", text[:_LONGEST]) for text in texts)
    return [text for text in dict.fromkeys(starts) if text.strip()]


def _sample(texts: list[str]) -> list[str]:
    return texts[:: len(texts) // _SAMPLE + 1]


def _foreign(texts: list[str]) -> list[str]:
    """Short texts show their language only together, and a minority's only one by one."""
    if _in_other_language(" ".join(texts)):
        return texts
    return [text for text in texts if _in_other_script(text) or _in_other_language(text)]


def _in_other_script(text: str) -> bool:
    """A Greek letter or a quoted name does not count."""
    return not text.isascii() and 4 * len(_OTHER_SCRIPT.findall(text)) > sum(map(str.isalpha, text))


def _in_other_language(text: str) -> bool:
    words = re.findall(r"[^\W\d_]+", text)
    if sum(len(word) > 2 for word in words) < 3:  # Too few to tell, as in a dish or a species.
        return False
    scores = dict(_identifier().rank(re.sub(r"\S*\d\S*", "", text.lower())))
    english = max(scores.pop(name) for name in _LIKE_ENGLISH)
    margin = max(scores.values()) - english
    return bool(margin > max(_MARGIN, _MARGIN_PER_CHARACTER * len(text)))


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE)
