"""Joining stored memories that learned apart into a new one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sma._utils.errors import require
from sma.merging.classifiers import merge_classifiers
from sma.merging.conversations import merge_conversations
from sma.merging.report import Job, Merged
from sma.storage.database import is_unencrypted, new_file, size_of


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
    """Make a new stored memory from several, whole or not at all, and report their conflicts.

    Args:
        paths: The memories, which are only read. The new one has the first's settings.
        out: A file that does not exist yet.
        semantic_only: Whether to take only concepts, and no episode or text.
        budget: By default, the largest of theirs.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        plugins: The parts of your own that they were made with, by name or as objects.
        key: Opens those that are encrypted, and encrypts the new one.
    """
    require(not isinstance(paths, str | Path) and paths, "Give a list of the memories to merge.")
    distinct = {Path(path).expanduser().resolve() for path in paths}
    require(len(distinct) == len(paths), "A memory is named twice.")
    shared, sources = {"device": device, "plugins": plugins}, {}
    for path in paths:
        its_key = None if is_unencrypted(Path(path).expanduser()) else key
        sources[str(path)] = shared | {"path": path, "key": its_key, "read_only": True}
    with new_file(out, f"{out} exists, and a merge never overwrites: name a new file.") as draft:
        job = Job(sources, shared | {"path": draft, "key": key}, semantic_only, budget, Merged())
        merge_classifiers(job)
        merge_conversations(job)
        why = "Conversations are all text, so a semantic-only merge has nothing to take from them."
        require(size_of(draft), why if semantic_only else "These files hold nothing to merge.")
    return job.report
