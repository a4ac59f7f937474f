"""The commands that train a conversation memory's policy and its reward model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from sma._utils.errors import require
from sma.cli import dialogue
from sma.cli.common import Options, read_keys, say, show, show_table

app = Typer(name="reward", help="A model of which decisions people prefer.", no_args_is_help=True)

Pairs = Annotated[Path, Argument(metavar="PAIRS")]


@dialogue.app.command("train")
def train_policy(out: Annotated[Path, Argument(metavar="POLICY")], options: Options = None) -> None:
    """Train a policy as the shipped one was, and save it.

    \b
    encoder=text device=auto
    reward=FILE          a reward model, or shipped, as a further reward
    training.steps=2000  also training.seed=, training.rewards=[outcome,stages,contrast]
    """
    import torch

    from sma.dialogue import RewardModel
    from sma.dialogue.training import Training, prepare, train_recall
    from sma.evaluation.dialogue.study import DialogueConfig, Study

    keys = read_keys(options, encoder=str, device=str, reward=str | None, training=Training)
    require(out.suffix == ".safetensors", f"A policy's file must end in .safetensors, not {out}.")
    file = keys.pop("reward", None)
    reward, study = RewardModel.load(file) if file else None, Study(DialogueConfig(**keys))
    torch.set_num_threads(1)  # Sums depend on it in their last digit, and the policy with them.
    say("Learning to read claims. The first time, encoding them takes ten minutes on a CPU.")
    policy, cases = prepare(study.encoder, [*study.sources.values()], keys["training"], reward)
    say("Training recall.")
    train_recall(policy, cases, keys["training"]).save(out)
    show(f"Wrote {out}.")


@app.command("train")
def train_reward(
    file: Pairs, out: Annotated[Path, Argument(metavar="MODEL")], options: Options = None
) -> None:
    """Fit a model to JSON Lines of context, chosen and rejected, and save it as JSON.

    \b
    encoder=text device=auto     for decisions that are given by their text
    """
    from sma.dialogue.judgement import read_pairs
    from sma.dialogue.reward import RewardModel, fit, margin

    keys = read_keys(options, encoder=str, device=str)
    named = out.suffix == ".json" and out.resolve() != file.resolve()
    require(named, f"A model needs a file of its own that ends in .json, and {out} is not one.")
    if out.exists():  # Nothing but an earlier model is overwritten.
        RewardModel.load(out)
    pairs = read_pairs(file, keys.get("encoder", "text"), keys.get("device", "auto"))
    model = fit(pairs)
    model.save(out)
    show_weights(str(out))
    right = sum(margin(model, pair) > 0 for pair in pairs)
    show(f"Wrote {out}. It agrees with {right:,} of its {len(pairs):,} pairs.")


@app.command("show")
def show_weights(file: Annotated[str, Argument(metavar="[MODEL]")] = "shipped") -> None:
    """Print a model's weights, by default the shipped one's."""
    from sma.dialogue.reward import FEATURES, RewardModel

    model = RewardModel.load(file)
    for action, shared in model.weights().items():
        if any(shared.values()):
            by_context = {context: model.weights(context)[action] for context in model.contexts}
            columns = {c: w for c, w in by_context.items() if w != shared} | {"any other": shared}
            rows = [[name, *(f"{w[name]:+z.2f}" for w in columns.values())] for name in FEATURES]
            show_table(f"The reward to {action}, by context", ["", *columns], rows, len(columns))


@app.command("pairs")
def write_pairs(out: Pairs, options: Options = None) -> None:
    """Write the synthetic pairs that the shipped model learned from."""
    import torch

    from sma._utils.files import write_atomically
    from sma.dialogue.judgement import as_line
    from sma.evaluation.dialogue.judgement import pairs_of, personas
    from sma.evaluation.dialogue.study import DialogueConfig, Study

    require(not out.exists(), f"{out} exists: name a new file.")
    study = Study(DialogueConfig(**read_keys(options, encoder=str, device=str)))
    torch.set_num_threads(1)
    say("Reading Memora, which the first time takes ten minutes on a CPU.")
    pairs = pairs_of(personas(study.memora, lambda _: study.shipped))
    write_atomically(out, "".join(map(as_line, pairs)))
    show(f"Wrote {len(pairs):,} synthetic pairs to {out}.")
