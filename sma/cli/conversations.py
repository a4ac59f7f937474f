"""What each command on a conversation memory does with its arguments."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path

import torch

from sma.data.conversations.memora import load_memora
from sma.dialogue import LLM, ConversationMemory
from sma.dialogue.messages import read_messages
from sma.dialogue.training.shipped import open_lessons
from sma.dialogue.training.train import Training, train
from sma.encoders.frozen import Remembering, build_encoder
from sma.errors import printable, require
from sma.evaluation.options import read_options
from sma.reporting.console import say
from sma.settings import fill
from sma.tensors import choose_device


@dataclass
class _Endpoint:
    url: str | None = None
    model: str | None = None
    timeout: float = LLM.timeout


@dataclass
class _Data:
    encoding: str | None = None


@dataclass
class _Opening:
    budget: str | None = "auto"
    encoder: str = "auto"
    device: str = "auto"
    policy: str | None = None
    wait: float = 60
    llm: _Endpoint = field(default_factory=_Endpoint)
    data: _Data = field(default_factory=_Data)


@dataclass
class _Recipe:
    encoder: str = "text"
    device: str = "auto"
    training: Training = field(default_factory=Training)


def add(path: Path, file: Path, user: str, arguments: Sequence[str]) -> None:
    opening = fill(_Opening, read_options(arguments))
    messages = read_messages(file, opening.data.encoding, say)
    with _open(path, opening) as memory:
        ids = memory.add(messages, user)
        facts = memory.facts(user)
    turns = set(filter(None, ids))
    if skipped := ids.count(None):
        say(f"{file}: left out {skipped:,} that are instructions, empty, or recalled context.")
    numbers = f", as turns {min(turns)} to {max(turns)}" if turns else ""
    print(f"The memory has {len(turns):,} of the {len(ids):,} messages{numbers}.")
    print(printable(f"Facts and preferences that hold for {user}: {len(facts):,}."))


def recall(
    path: Path,
    query: str,
    user: str,
    arguments: Sequence[str],
    tokens: int,
    as_of: str | None,
    history: bool,
    as_json: bool,
) -> None:
    with _open(path, fill(_Opening, read_options(arguments)), read_only=True) as memory:
        if user not in memory.users():
            say(f"{path} holds nothing for the user {user!r}.")
        profile = memory.recall(query, user, tokens, as_of=as_of, history=history)
    if as_json:
        print(json.dumps(list(map(asdict, profile)), indent=1, default=datetime.isoformat))
        return
    for item in profile:
        print(printable(str(item)))


def _open(path: Path, opening: _Opening, read_only: bool = False) -> ConversationMemory:
    asked, llm = opening.llm, None
    require(bool(asked.url) == bool(asked.model), "An LLM needs both llm.url= and llm.model=.")
    if asked.url and asked.model:
        llm = LLM(asked.url, asked.model, os.environ.get("SMA_LLM_KEY"), asked.timeout)
    return ConversationMemory(
        path,
        opening.budget,
        encoder=opening.encoder,
        policy=opening.policy,
        llm=llm,
        device=opening.device,
        read_only=read_only,
        wait=opening.wait,
    )


def train_policy(path: Path, arguments: Sequence[str]) -> None:
    recipe = fill(_Recipe, read_options(arguments))
    named = path.suffix == ".safetensors"
    require(named, f"A policy's file must end in .safetensors, and {path} does not.")
    encoder = Remembering(build_encoder(recipe.encoder, choose_device(recipe.device)))
    torch.set_num_threads(1)  # Sums depend on it in their last digit, and the policy with them.
    say("Encoding the conversations, which the first time takes a quarter of an hour on a CPU.")
    lessons = open_lessons(encoder, load_memora())
    say("Training.")
    train(lessons, recipe.training).save(path)
    print(printable(f"Wrote {path}."))
