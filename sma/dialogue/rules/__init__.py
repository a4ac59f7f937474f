"""The consolidation rules of a conversation, and what each is given."""

from dataclasses import dataclass

from sma.consolidation import Context
from sma.dialogue.echoes import LastContext
from sma.dialogue.index import Index
from sma.dialogue.model import DialogueModel
from sma.dialogue.privacy import Scope
from sma.storage.labels import Vocabulary


@dataclass(frozen=True, kw_only=True)
class DialogueContext(Context[DialogueModel]):
    """Any rule's context, and what only conversations have.

    Attributes:
        index: The unit vectors and terms of the turns and the nodes.
        speakers: The roles and names that the column `speaker` refers to.
        common: Whether this is the memory that all users share.
        scope: The privacy policy, and the consents of the user who is writing.
        last_context: What that user was last shown.
    """

    index: Index
    speakers: Vocabulary
    common: bool
    scope: Scope
    last_context: LastContext
