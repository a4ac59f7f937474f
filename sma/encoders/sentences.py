"""Texts through a sentence-transformers model, each after the prefix that the model expects."""

import os
import re
from copy import copy, deepcopy
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sma._utils.devices import resolved_device
from sma._utils.errors import require
from sma.encoders.checkpoints import Checkpoint, is_left_on_hub, with_vocabulary
from sma.encoders.pieces import counter, in_pieces

DEFAULT_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# Texts that are compared with their like, those that search, and those that are searched.
ROLES = ("alike", "query", "passage")
_SPECIAL = 8  # More tokens than any tokeniser puts around a text.
# Families whose prefixes stand only in their model cards.
_UNDECLARED = {
    r"\be5[-_](small|base|large)(?!.*instruct)": {"query": "query: ", "passage": "passage: "},
    r"\bbge-(small|base|large)-en": {
        "query": "Represent this sentence for searching relevant passages: "
    },
    r"\bnomic-embed-text": {
        "classification": "classification: ",
        "query": "search_query: ",
        "passage": "search_document: ",
    },
}


class TextEncoder:
    """MODEL, MODEL[PREFIX] or MODEL[QUERY][PASSAGE]: texts [n] to unit vectors [n, width]."""

    takes, role = ("text",), "alike"
    unadapted = False  # It cuts long texts, and adds no prefix but the model's default.

    def __init__(self, model: str, device: str) -> None:
        ending = None if Path(model).is_dir() else re.search(r"(\[[^][]*\])+$", model)
        self._ending = ending[0] if ending else ""
        self._given = [own.strip() for own in re.findall(r"\[(.*?)\]", self._ending, re.DOTALL)]
        require(
            len(self._given) <= 2, "Give one prefix or two, as in text:MODEL[query:][passage:]."
        )
        self._spare: list[Any] = []  # Shared with its copies in other roles.
        name = model.removesuffix(self._ending) or DEFAULT_TEXT_MODEL
        self.checkpoint = Checkpoint(
            name, partial(_load, name, device), "encoder=hashing, which works offline"
        )

    @property
    def fingerprint(self) -> str:
        role = f" as {self.role}" * (self.role != "alike")
        return f"text:{self.checkpoint.identity}{self._ending}{role}"

    @property
    def _network(self) -> Any:
        return self.checkpoint.loaded

    @property
    def _tokenizer(self) -> Any:
        """A copy to count with. Each call sets a tokeniser's padding, under other threads' feet."""
        if not self._spare:
            self._spare.append(deepcopy(self._network.tokenizer))
        return self._spare[0]

    def in_role(self, role: str) -> Self:
        if self._prefix(role) == self._prefix(self.role):
            return self
        other = copy(self)
        other.role = role
        return other

    def __call__(self, texts: NDArray[Any]) -> NDArray[np.float32]:
        if self.unadapted or self._surely_fit(texts) or not (room := self._room()):
            return self._embed(list(texts))
        return in_pieces(list(texts), self._embed, counter(self._tokenizer), room)

    def _embed(self, texts: list[str]) -> NDArray[np.float32]:
        return self.checkpoint.encode(partial(self._run, texts), "these texts")

    def _run(self, texts: list[str]) -> NDArray[np.float32]:
        network, prefix = self._network, self._prefix(self.role)
        if len(texts) > 1:
            options = {"batch_size": 64, "normalize_embeddings": True, "show_progress_bar": False}
            return np.asarray(network.encode(texts, prompt=prefix, **options))
        from sentence_transformers.util import batch_to_device, normalize_embeddings

        # For one short text, the preparations of `encode` take a fifth of the time.
        inputs = batch_to_device(network.preprocess(texts, prompt=prefix), network.device)
        vectors = network(inputs)["sentence_embedding"][:, : network.truncate_dim]
        return np.asarray(normalize_embeddings(vectors).cpu())

    def _surely_fit(self, texts: NDArray[Any]) -> bool:
        """In ASCII, no token is shorter than a character, so short texts need no counting."""
        prefix, window = self._prefix(self.role), self._network.max_seq_length or np.inf
        whole = (prefix + text for text in texts)
        return all(text.isascii() and len(text) + _SPECIAL <= window for text in whole)

    def _room(self) -> int:
        """The tokens that the window leaves for a text, or 0 if the model has no window."""
        network = self._network
        if not np.isfinite(float(window := network.max_seq_length or np.inf)):
            return 0
        taken = len(self._tokenizer(self._prefix(self.role)).input_ids)
        require(taken < window, f"The prefix fills the whole window of {self.checkpoint.name}.")
        return int(window - taken)

    def _prefix(self, role: str) -> str:
        if self._given:
            given = self._given[-1 if role == "passage" else 0]
            return given and f"{given} "
        network, name = self._network, self.checkpoint.name.lower()
        default: str = network.prompts.get(network.default_prompt_name, "")
        if self.unadapted:
            return default
        known = next((own for family, own in _UNDECLARED.items() if re.search(family, name)), {})
        prompts = {key.lower(): own for key, own in network.prompts.items() if own} or known
        query = prompts.get("query")
        passage = prompts.get("document") or prompts.get("passage") or prompts.get("corpus")
        # Where only queries have a prefix, it is an instruction to search, and suits nothing else.
        alike = prompts.get("classification") or default or (passage and query)
        return {"alike": alike, "query": query, "passage": passage}[role] or default


def in_role(encoder: Any, role: str) -> Any:
    """The encoder for texts in one of the `ROLES`. Most have no use for roles, and are it."""
    return encoder.in_role(role) if hasattr(encoder, "in_role") else encoder


def _load(name: str, device: str, **loading: Any) -> Any:
    from sentence_transformers import SentenceTransformer

    from sma.encoders.loading import quicken

    network = SentenceTransformer(name, device=resolved_device(device), **loading)
    tokenizer = with_vocabulary(network.tokenizer)
    # transformers caches a model without its modules.json, and the pooling would then be guessed.
    full_name = getattr(tokenizer, "name_or_path", name)
    cache = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
    if loading["local_files_only"] and is_left_on_hub(full_name, "modules.json", cache):
        raise FileNotFoundError("modules.json is not in the cache")
    network.eval()
    if resolved_device(device) == "cpu":
        quicken(network)
    return network
