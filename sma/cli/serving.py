"""`sma dialogue serve`. A host waits only seconds for the handshake, so the memory comes later."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from sma._utils.errors import require
from sma.integrations.mcp import memory_server

if TYPE_CHECKING:
    from sma.dialogue import ConversationMemory


def serve(
    path: Path, user: str, audience: str, allow_changes: bool, arguments: Sequence[str]
) -> None:
    require(user and audience.strip(), "Neither --user nor --audience may be empty.")
    closing, loading = ExitStack(), Lock()

    @cache
    def load() -> "ConversationMemory":
        from sma.cli.conversations import opened

        return closing.enter_context(opened(path, arguments, creating=True))

    def memory() -> "ConversationMemory":
        with loading:  # Tools are called side by side.
            return load()

    with closing:
        memory_server(memory, user, audience, allow_changes=allow_changes).run()
