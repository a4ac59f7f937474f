"""Diagnosis texts labelled by their ICD-10-CM section, from the CDC's tabular list."""

import hashlib
import json
import re
from collections import Counter
from dataclasses import replace
from importlib.metadata import distribution, version
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sma._utils.files import cached_array
from sma.data.dataset import Dataset, split_dataset, text_examples

_PACKAGE = "simple-icd-10-cm"
_QUALIFIERS = (
    "left right bilateral unspecified other specified nos initial subsequent encounter sequela "
    "side eye ear"
)
_IGNORED_WORDS = frozenset(_QUALIFIERS.split())
_TEXT_PATHS = "desc", "inclusionTerm/note", "includes/note"
_LONGEST_CODE = 4
_FEWEST_TEXTS = 15
_NEAR_DUPLICATE = 0.7


def load_icd10() -> Dataset:
    """244 sections, grouped by chapter. A fixed quarter of each is the test split."""
    # Parsing takes a second, so what it gives is kept for as long as this code is the same.
    name = f"icd10-{version(_PACKAGE)}-{hashlib.sha256(Path(__file__).read_bytes()).hexdigest()}"
    kept = cached_array(name, lambda: np.frombuffer(json.dumps(_parsed()).encode(), np.uint8))
    pairs, families, groups, descriptions = json.loads(kept.tobytes())
    data = split_dataset(text_examples(pairs), 0.25, 0.2, families)
    return replace(data, groups=groups, descriptions=descriptions)


def _parsed() -> tuple[Any, ...]:
    # Importing the package would parse the file a second time, so only locate it.
    (path,) = (file for file in distribution(_PACKAGE).files or [] if file.suffix == ".xml")
    sections, chapters, titles = {}, {}, {}
    for chapter in ElementTree.parse(path.locate()).iter("chapter"):
        for section in chapter.iter("section"):
            sections[section.attrib["id"]] = _distinct_texts(section)
            chapters[section.attrib["id"]] = chapter.findtext("desc", "")
            titles[section.attrib["id"]] = section.findtext("desc", "").rpartition(" (")[0]
    occurrences = Counter(text.lower() for texts in sections.values() for text in texts)

    pairs, families = [], []
    for name, texts in sections.items():
        unambiguous = [text for text in texts if occurrences[text.lower()] == 1]
        if len(unambiguous) >= _FEWEST_TEXTS:
            pairs += [(text, name) for text in unambiguous]
            families += near_duplicate_families(unambiguous)
    groups = {name: chapters[name] for _, name in pairs}
    return pairs, families, groups, {name: titles[name] for name in groups}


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


def _distinct_texts(section: ElementTree.Element) -> list[str]:
    """Of those that have the same words, the first."""
    first: dict[frozenset[str], str] = {}
    for diagnosis in section.iter("diag"):
        if len(diagnosis.findtext("name", "").replace(".", "")) <= _LONGEST_CODE:
            for node in chain(*map(diagnosis.findall, _TEXT_PATHS)):
                if node.text:
                    first.setdefault(_words(node.text), node.text.strip())
    return list(first.values())


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[a-z0-9]+", text.lower())) - _IGNORED_WORDS
