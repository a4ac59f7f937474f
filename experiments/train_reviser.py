"""Train the reviser on the model-written talk, and replace the one that comes with SMA.

python experiments/train_reviser.py
"""

import torch

from sma.data.conversations.threads import compounds, invented_threads, written_threads
from sma.dialogue.models.reviser import SHIPPED
from sma.dialogue.training.revision import Recipe, train_reviser
from sma.encoders.frozen import Remembering, build_encoder

if __name__ == "__main__":
    torch.set_num_threads(1)  # Sums depend on it in their last digit.
    torch.set_flush_denormal(True)  # The moments of unused words' embeddings would slow each step.
    encoder = Remembering(build_encoder("text", "cpu"))
    sources = written_threads(), list(invented_threads())
    for threads in sources:
        encoder.read(text for thread in threads for _, text in thread.lines)
    train_reviser([*sources[0], *sources[1]], compounds(), encoder, Recipe()).save(SHIPPED)
