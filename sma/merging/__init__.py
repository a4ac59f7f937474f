"""Joining stored memories that learned apart into a new one."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sma._utils.errors import plural, require
from sma.dialogue.memory import ConversationMemory, store_of
from sma.memory.erased import leave_out
from sma.memory.stored import StoredMemory, backend_of
from sma.merging.classifiers import merge_kinds
from sma.merging.conversations import largest, merge_conversations
from sma.merging.releases import leader
from sma.merging.report import Merged
from sma.storage.connections import size_of
from sma.storage.database import is_unencrypted
from sma.storage.erasures import Erasures, news_to
from sma.storage.new_file import new_file

_Opening = dict[str, Any]
_COUNTED = "episode", "label"


def merge(
    paths: Sequence[str | Path],
    out: str | Path,
    *,
    semantic_only: bool = False,
    budget: str | int | None = "auto",
    device: str = "auto",
    plugins: Sequence[Any] = (),
    key: str | None = None,
) -> Merged:
    """Make a new stored memory from several. It appears whole or not at all.

    Args:
        paths: The memories, which are only read. The new one has the first's settings.
        out: A file that does not exist yet.
        semantic_only: Whether to take only concepts, and no episode or text.
        budget: By default, the largest of theirs.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        plugins: The parts of your own that they were made with, by name or as objects.
        key: Opens those that are encrypted, and encrypts the new one.

    Returns:
        The conflicts that were settled, and notes on what was kept.
    """
    require(not isinstance(paths, str | Path) and paths, "Give a list of the memories to merge.")
    files, report = {str(path): Path(path).expanduser() for path in paths}, Merged()
    distinct = len({file.resolve() for file in files.values()}) == len(paths)
    require(distinct, "A memory is named twice.")
    taken = f"{out} exists, and a merge never overwrites: name a new file."
    sources = {
        name: {"path": file, "device": device, "key": None if is_unencrypted(file) else key}
        for name, file in files.items()
    }
    with new_file(out, taken) as draft:
        made = {"path": draft, "device": device, "key": key}
        _classifiers(sources, made, budget, plugins, semantic_only, report)
        _conversations(sources, made, budget, plugins, semantic_only, report)
        why = "Conversations are all text, so a semantic-only merge has nothing to take from them."
        require(size_of(draft), why if semantic_only else "These files hold nothing to merge.")
    return report


def _classifiers(
    sources: dict[str, _Opening],
    made: _Opening,
    budget: str | int | None,
    plugins: Sequence[Any],
    semantic_only: bool,
    report: Merged,
) -> None:
    held, backends, erased = {}, {}, {}
    for name, opening in sources.items():
        memory = StoredMemory(**opening, read_only=True, plugins=plugins)
        with memory, (own := backend_of(memory)).transaction() as connection:
            erased[name] = Erasures(own.database).of("")
            if own.kinds:
                held[name] = own.kinds, own.mirror.sources(connection)
                backends[name] = own
    if not backends:
        return
    for name, (kinds, origins) in held.items():
        if (news := news_to(name, erased)) and any(counts := leave_out(kinds, origins, news)):
            what = " and ".join(
                plural(*own) for own in zip(counts, _COUNTED, strict=True) if own[0]
            )
            report.notes.append(f"{name}: left out {what} that another file had erased.")
    lead = leader({name: own.kinds[0].engine for name, own in backends.items()})
    held, first = {lead: held[lead]} | held, backends[lead]
    budget = largest([each.budget for each in backends.values()]) if budget == "auto" else budget
    memory = StoredMemory(**made, budget=budget, seed=first.seed, **asdict(first.settings))
    with memory, (out := backend_of(memory)).changing():
        out.intakes = first.intakes
        out.sources = merge_kinds(out, held, semantic_only, report)


def _conversations(
    sources: dict[str, _Opening],
    made: _Opening,
    budget: str | int | None,
    plugins: Sequence[Any],
    semantic_only: bool,
    report: Merged,
) -> None:
    with ExitStack() as stack:
        stores = {
            name: store_of(
                stack.enter_context(ConversationMemory(**opening, read_only=True, plugins=plugins))
            )
            for name, opening in sources.items()
        }
        for name, store in stores.items():
            stack.enter_context(store.reading())  # As it stands now, whatever is written meanwhile.
            if semantic_only and store.database.owners():
                report.notes.append(f"{name}: left out its conversations, which are all text.")
        if not semantic_only:
            out = store_of(stack.enter_context(ConversationMemory(**made, plugins=plugins)))
            out.ledger.erasures.inherit([store.ledger.erasures for store in stores.values()])
            merge_conversations(out, stores, budget, report)
