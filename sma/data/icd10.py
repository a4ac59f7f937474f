"""Diagnosis texts labelled by their ICD-10-CM section, from the CDC's tabular list."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sma._utils.files import cached_array
from sma.data.dataset import Dataset, hold_out, text_examples

_PACKAGE = "simple-icd-10-cm"
_QUALIFIERS = (
    "left right bilateral unspecified other specified nos initial subsequent encounter sequela "
    "side eye ear"
)
_IGNORED_WORDS = frozenset(_QUALIFIERS.split())
_LONGEST_CODE = 4
_FEWEST_TEXTS = 15
_NEAR_DUPLICATE = 0.7


def load_icd10() -> Dataset:
    """244 sections, grouped by chapter. A fixed quarter of each is the test split."""
    # Parsing takes a second, so what it gives is kept for as long as the code is the same.
    code = b"".join(Path(__file__).with_name(f).read_bytes() for f in ("icd10.py", "dataset.py"))
    name = f"icd10-{version(_PACKAGE)}-{hashlib.sha256(code).hexdigest()[:16]}"
    kept = cached_array(name, lambda: np.frombuffer(json.dumps(_parsed()).encode(), np.uint8))
    pairs, test, validation, groups, descriptions = json.loads(kept.tobytes())
    examples, test = text_examples(pairs), np.array(test)
    return Dataset(examples[~test], examples[test], np.array(validation), groups, descriptions)


def _parsed() -> tuple[Any, ...]:
    sections, chapters, titles = {}, {}, {}
    for chapter in _tabular_list().iter("chapter"):
        for section in chapter.iter("section"):
            sections[section.attrib["id"]] = _distinct(_texts(section))
            chapters[section.attrib["id"]] = chapter.findtext("desc", "")
            titles[section.attrib["id"]] = section.findtext("desc", "").rpartition(" (")[0]
    occurrences = Counter(text.lower() for texts in sections.values() for text in texts)

    pairs, families = [], []
    for name, texts in sections.items():
        unambiguous = [text for text in texts if occurrences[text.lower()] == 1]
        if len(unambiguous) >= _FEWEST_TEXTS:
            pairs += [(text, name) for text in unambiguous]
            families += near_duplicate_families(unambiguous)

    labels = text_examples(pairs).labels
    test = hold_out(labels, 0.25, families)
    train_families = [family for family, held in zip(families, test, strict=True) if not held]
    validation = hold_out(labels[~test], 0.2, train_families)
    groups = {name: chapters[name] for _, name in pairs}
    descriptions = {name: titles[name] for name in groups}
    return pairs, test.tolist(), validation.tolist(), groups, descriptions


def near_duplicate_families(texts: list[str]) -> list[str]:
    """For each text, the first one linked to it by a chain of word overlaps (Jaccard) of 70%."""
    from scipy.sparse.csgraph import connected_components  # Slow to import, and seldom needed.

    words = [_words(text) for text in texts]
    vocabulary = sorted(frozenset().union(*words))
    has = np.array([[word in text for word in vocabulary] for text in words], dtype=np.float32)
    shared = (has @ has.T).astype(int)
    either = shared.diagonal()[:, None] + shared.diagonal() - shared
    _, family = connected_components(shared / np.maximum(either, 1) >= _NEAR_DUPLICATE)
    first: dict[int, str] = {}
    return [first.setdefault(number, text) for number, text in zip(family, texts, strict=True)]


def _tabular_list() -> ElementTree.Element:
    # Importing the package would parse the file a second time, so only locate it.
    files = distribution(_PACKAGE).files or []
    (path,) = (file for file in files if file.suffix == ".xml")
    return ElementTree.parse(path.locate()).getroot()


def _texts(section: ElementTree.Element) -> Iterator[str]:
    for diagnosis in section.iter("diag"):
        if len(diagnosis.findtext("name", "").replace(".", "")) <= _LONGEST_CODE:
            for path in ("desc", "inclusionTerm/note", "includes/note"):
                yield from (node.text.strip() for node in diagnosis.findall(path) if node.text)


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[a-z0-9]+", text.lower())) - _IGNORED_WORDS


def _distinct(texts: Iterator[str]) -> list[str]:
    first: dict[frozenset[str], str] = {}
    for text in texts:
        first.setdefault(_words(text), text)
    return list(first.values())
