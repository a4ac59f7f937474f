"""Joining stored memories that learned apart into a new one."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sma.dialogue import ConversationMemory
from sma.errors import require
from sma.merging.claims import Part
from sma.merging.classifiers import merge_classifiers
from sma.merging.conversations import largest, merge_conversations
from sma.merging.report import Merged
from sma.storage.connections import discard, draft_of, publish, size_of
from sma.storage.database import is_unencrypted
from sma.stored import StoredMemory

_Opening = dict[str, Any]


def merge(
    paths: Sequence[str | Path],
    out: str | Path,
    *,
    semantic_only: bool = False,
    budget: str | int | None = "auto",
    device: str = "auto",
    plugins: Sequence[str] = (),
    key: str | None = None,
) -> Merged:
    """Make `out` from the memories at `paths`, which are only read. It appears whole or not at all.

    The `budget` is the largest of theirs, and the settings are the first's. A `key` opens those
    that are encrypted, and encrypts `out`. With `semantic_only`, it gets no episode and no text.
    """
    require(not isinstance(paths, str | Path) and paths, "Give a list of the memories to merge.")
    files, target = {str(path): Path(path).expanduser() for path in paths}, Path(out).expanduser()
    distinct = len({file.resolve() for file in files.values()}) == len(paths)
    require(distinct, "A memory is named twice.")
    taken = f"{out} exists, and a merge never overwrites: name a new file."
    require(not size_of(target), taken)
    report, draft = Merged(), draft_of(target.resolve())
    sources = {
        name: {"path": file, "device": device, "key": None if is_unencrypted(file) else key}
        for name, file in files.items()
    }
    made = {"path": draft, "device": device, "key": key}
    try:
        _classifiers(sources, made, budget, plugins, semantic_only, report)
        _conversations(sources, made, budget, semantic_only, report)
        why = "Conversations are all text, so a semantic-only merge has nothing to take from them."
        require(size_of(draft), why if semantic_only else "These files hold nothing to merge.")
        require(not size_of(target), taken)
        publish(draft, target.resolve())
    finally:
        discard(draft)
    return report


def _classifiers(
    sources: dict[str, _Opening],
    made: _Opening,
    budget: str | int | None,
    plugins: Sequence[str],
    semantic_only: bool,
    report: Merged,
) -> None:
    parts, memories = {}, []
    for name, opening in sources.items():
        memory = StoredMemory(**opening, read_only=True, plugins=plugins)
        with memory, memory._transaction() as connection:
            if memory._core:
                parts[name] = Part(memory._core, memory._intake, memory._mirror.sources(connection))
                memories.append(memory)
    if not memories:
        return
    first, budgets = memories[0], [memory._budget for memory in memories]
    own = largest(budgets) if budget == "auto" else budget
    settings = asdict(first._settings)
    with StoredMemory(**made, budget=own, seed=first._seed, **settings) as out, out._changing():
        out._intake, out._core = first._intake, out._new_core(first._shape or ())
        out._sources = merge_classifiers(out._core, parts, semantic_only, report)


def _conversations(
    sources: dict[str, _Opening],
    made: _Opening,
    budget: str | int | None,
    semantic_only: bool,
    report: Merged,
) -> None:
    with ExitStack() as stack:
        homes = {
            name: stack.enter_context(ConversationMemory(**opening, read_only=True))._home
            for name, opening in sources.items()
        }
        for name, home in homes.items():
            stack.enter_context(home.reading())  # As it stands now, whatever is written meanwhile.
            if semantic_only and home.database.owners():
                report.notes.append(f"{name}: left out its conversations, which are all text.")
        if not semantic_only:
            out = stack.enter_context(ConversationMemory(**made))._home
            merge_conversations(out, homes, budget, report)
