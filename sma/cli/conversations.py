"""What each command on a conversation memory does with its arguments."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import torch

from sma._utils.devices import checked_device
from sma._utils.errors import printable, require
from sma._utils.settings import fill
from sma.data.conversations.chats import load_chats
from sma.data.conversations.memora import load_memora
from sma.data.messages.files import read_messages
from sma.dialogue import ConversationMemory, RewardModel
from sma.dialogue.core import ERASED
from sma.dialogue.llm import LLMOptions
from sma.dialogue.privacy import plain, read_policy
from sma.dialogue.schema import turn_number
from sma.dialogue.settings import DialogueSettings
from sma.dialogue.training import Training, prepare, train_recall
from sma.encoders.frozen import Remembering, build_encoder
from sma.evaluation.options import read_options, read_settings
from sma.reporting.console import say


@dataclass
class _Data:
    encoding: str | None = None


@dataclass
class _Opening:
    budget: str | None = "auto"
    encoder: str = "auto"
    device: str = "auto"
    policy: str | None = None
    reward: str | None = None
    wait: float = 60
    plugins: list[str] = field(default_factory=list)
    sma: dict[str, Any] = field(default_factory=dict)
    llm: LLMOptions = field(default_factory=LLMOptions)
    data: _Data = field(default_factory=_Data)


@dataclass
class _Recipe:
    encoder: str = "text"
    device: str = "auto"
    reward: str | None = None
    training: Training = field(default_factory=Training)


def add(
    path: Path, file: Path, user: str, arguments: Sequence[str], common: bool, anew: bool = False
) -> None:
    messages = read_messages(file, fill(_Opening, read_settings(arguments)).data.encoding, say)
    with opened(path, arguments, creating=True) as memory:
        ids = memory.add(messages, user, common=common, anew=anew)
        facts = memory.facts(user, common=common)
    turns = sorted(set(filter(None, ids)), key=turn_number)
    for reason, count in ids.left_out.items():
        advice = " --anew stores them." * (reason == ERASED)
        say(f"{file}: left out {count:,}, as {reason}.{advice}")
    numbers = f", as turns {turns[0]} to {turns[-1]}" if turns else ""
    print(f"The memory has {len(turns):,} of the {len(ids):,} messages{numbers}.")
    whose = "in common" if common else f"for {user}"
    print(printable(f"Facts and preferences that hold {whose}: {len(facts):,}."))


def recall(
    path: Path, query: str, user: str, arguments: Sequence[str], as_json: bool, **how: Any
) -> None:
    with opened(path, arguments, reading=True) as memory:
        warn_if_unknown(memory, path, user)
        profile = memory.recall(query, user, **how)
        audience = plain(how["audience"], "An audience")
        if not read_policy(memory.privacy()).opens_to(audience):
            say(f"The policy shows {audience!r} nothing: `sma dialogue privacy --set` can open it.")
    if as_json:
        print_json(list(map(asdict, profile)))
        return
    for item in profile:
        print(printable(str(item)))


def print_json(content: object) -> None:
    print(json.dumps(content, indent=1, default=datetime.isoformat))


def warn_if_unknown(memory: ConversationMemory, path: Path, user: str) -> None:
    if user not in memory.users():
        say(f"{path} holds nothing for the user {user!r}.")


def opened(
    path: Path, arguments: Sequence[str], reading: bool = False, creating: bool = False
) -> ConversationMemory:
    """Even `reading` writes to the audit log, if the file can be written."""
    require(creating or path.exists(), f"{path} does not exist: `sma dialogue add` makes it.")
    for argument in arguments:
        require(not re.fullmatch(r"c?[tfn]\d+", argument), f"Name an item as --id {argument}.")
    opening = fill(_Opening, read_settings(arguments))
    fill(DialogueSettings, opening.sma, prefix="sma.")  # So that an error names the whole key.
    writable = all(os.access(each, os.W_OK) for each in (path, path.resolve().parent))
    return ConversationMemory(
        path,
        opening.budget,
        encoder=opening.encoder,
        policy=opening.policy,
        reward=opening.reward,
        llm=opening.llm.built(),
        device=opening.device,
        read_only=reading and not writable,
        wait=opening.wait,
        key=os.environ.get("SMA_KEY"),
        plugins=opening.plugins,
        **opening.sma,
    )


def train_policy(path: Path, arguments: Sequence[str]) -> None:
    recipe = fill(_Recipe, read_options(arguments))
    named = path.suffix == ".safetensors"
    require(named, f"A policy's file must end in .safetensors, and {path} does not.")
    reward = RewardModel.load(recipe.reward) if recipe.reward else None
    encoder = Remembering(build_encoder(recipe.encoder, checked_device(recipe.device)))
    torch.set_num_threads(1)  # Sums depend on it in their last digit, and the policy with them.
    say("Learning to read claims. The first time, encoding them takes ten minutes on a CPU.")
    sources = load_memora(), load_chats(with_assistant=True), load_chats(with_assistant=False)
    policy, cases = prepare(encoder, sources, recipe.training, reward)
    say("Training recall.")
    train_recall(policy, cases, recipe.training).save(path)
    print(printable(f"Wrote {path}."))
