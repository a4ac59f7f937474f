"""Training a policy, stage by stage. It learns only from data whose licence allows any use."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sma._utils.arrays import seeded
from sma._utils.errors import look_up, require
from sma._utils.settings import at_least, within
from sma._utils.tensors import descend
from sma.data.conversations import written as talk
from sma.data.conversations.history import History, Question, Turn
from sma.data.messages.checking import checked_messages
from sma.dialogue.candidates import candidates, named_speakers
from sma.dialogue.core import DialogueCore
from sma.dialogue.judgement import recall_features
from sma.dialogue.model import DialogueModel
from sma.dialogue.policy import COLUMNS, Candidates, Policy, floats
from sma.dialogue.privacy import OWN
from sma.dialogue.reward import RewardModel, weights_of
from sma.dialogue.rules.narratives import kinship
from sma.dialogue.text.words import sentences, terms, words
from sma.dialogue.training.lessons import history_lessons, thread_lessons, train_cuts, train_reading
from sma.dialogue.view import View
from sma.encoders.frozen import HashingEncoder, Remembering
from sma.storage.weights import round_to_half

_ANCHORS = 512
_REWARDS = ("outcome", "stages", "contrast")
_LONG = 5000  # Turns. To learn binding from more would take minutes, and add little.
_ALL_THREADS = 400  # Steps.
_BRIDGING = 4.0  # Logits. It is fixed, since links are too rare to hold it up against the decay.
_QUESTIONS = 4  # From each source, in one step.
_GROUP, _LONGEST, _PIECES = 8, 24, 32  # Contexts for a question; their items; pieces of evidence.
_TOKENS = 512
_SILENCE = 4  # The logits by which saying nothing must win, where there is no evidence.
_PAIRS, _KINDRED = 500, 3  # In binding, the weights of a whole history and of a true pair.
_STALE = 3  # The logits by which evidence must beat what no longer holds.
_QUOTING = 0.7  # The share of a phrase's terms that an entry must have.


@dataclass
class Training:
    """`steps` are those of recall. The stages before it take three times as many."""

    steps: int = 2000
    learning_rate: float = 0.01
    decay: float = 1.0  # Towards plain fusion. With less, recall does worse on other kinds of chat.
    rewards: list[str] = field(default_factory=lambda: list(_REWARDS))
    narratives: bool = True  # Whether recall sees scenes and narratives.
    gnn: bool = True  # Whether it sees any message at all.
    seed: int = 0

    def __post_init__(self) -> None:
        within(self, steps=at_least(1), learning_rate=(0, 1), decay=at_least(0), seed=at_least(0))
        for name in self.rewards:
            look_up("reward", name, dict.fromkeys(_REWARDS))

    @property
    def thinning(self) -> int:
        """A few steps meet only a few threads, so only one in so many is prepared."""
        return min(_ALL_THREADS // self.steps + 1, 20)


class Case(NamedTuple):
    """A question's n candidates, of which those whose `costs` [n] sum to 1 make a context.

    `hits` [n, 32] says which has which piece of evidence, and `stale` [n] which shows what no
    longer holds. `rewards` [n] are any reward model's.
    """

    seen: Candidates
    costs: Tensor
    hits: Tensor
    stale: Tensor
    rewards: Tensor


def read_ahead(encoder: Remembering, history: History) -> None:
    """Through the cache, most of the texts that a memory of it will encode."""
    parts = [part for t in history.turns if t.role == "user" for part in sentences(t.content)]
    encoder.read([t.content for t in history.turns] + parts + [q.text for q in history.questions])


def prepare(
    encoder: Remembering,
    sources: Sequence[Sequence[History]],
    settings: Training,
    reward: RewardModel | None = None,
) -> tuple[Policy, list[list[Case]]]:
    """What `train_recall` takes, from the model-written threads and the histories of `sources`.

    The cases are by source, with long histories apart. The threads are one more source, partly
    under hashing.
    """
    threads = talk.written_threads()[:: settings.thinning]
    policy = trained_reader(encoder, threads, sources, settings)
    model, hashing = DialogueModel(encoder, policy), DialogueModel(HashingEncoder(384), policy)
    told = [talk.thread_history(threads, seed) for seed in range(settings.steps // 6 + 1)]
    cases = defaultdict[object, list[Case]](list)
    for source, histories in enumerate([*sources, told]):
        for number, history in enumerate(histories):
            hashed = histories is told and number % 5 == 4
            view = remembered(hashing if hashed else model, history.turns).visible()
            is_long = len(history.turns) > _LONG
            cases[source, is_long] += [case_of(view, q, reward) for q in history.questions]
            if history.turns[0].name:
                echoing = _in_own_words(history)
                encoder.read(named_speakers(view, question.text)[1] for question in echoing)
                cases[source, "echoing"] += [case_of(view, q, reward) for q in echoing]
    return policy, list(cases.values())


def trained_reader(
    encoder: Remembering,
    threads: Sequence[talk.Thread],
    sources: Sequence[Sequence[History]],
    settings: Training,
) -> Policy:
    """A policy that takes every decision before recall."""
    histories = [history for source in sources for history in source]
    threads = [*threads, *list(talk.invented_threads())[:: settings.thinning]]
    encoder.read(text for thread in threads for _, text in thread.lines)
    for history in histories:
        read_ahead(encoder, history)
    with seeded(settings.seed) as random, torch.enable_grad():
        lessons = [thread_lessons(threads, encoder, random)]
        lessons += [history_lessons(history, encoder, random) for history in histories]
        policy = Policy(random.choice(lessons[0].texts, _ANCHORS, replace=False).tolist())
        train_reading(DialogueModel(encoder, policy), lessons, 3 * settings.steps)
        claims = [text for t in threads for text in t.labelled("fact", "new", "over", "link")]
        train_cuts(policy, talk.compounds(), claims, random)
    round_to_half(policy.eval().requires_grad_(False))
    _train_binding(DialogueModel(encoder, policy), [h for h in histories if len(h.turns) < _LONG])
    return policy


def _train_binding(model: DialogueModel, histories: Sequence[History]) -> None:
    """Each scene is set beside the threads before it, as if those had been bound rightly."""
    features, answers, weights = [], [], []
    for history in histories:
        core = remembered(model, history.turns)
        stories, scenes, kindred = dict[str, np.ndarray](), core.bank["scene"], []
        for scene in np.unique(scenes[scenes > 0]):
            rows, thread = np.flatnonzero(scenes == scene), history.turns[scene - 1].thread
            # Whether two idle chats are one story is anyone's guess.
            if thread.startswith("chat"):
                continue
            others = [name for name in stories if name == thread or name in [*stories][-12:]]
            features += list(kinship(core.context(), rows, map(stories.__getitem__, others)))
            kindred += [name == thread for name in others]
            stories[thread] = np.append(stories.get(thread, rows[:0]), rows)
        answers += kindred
        weights += [_PAIRS / max(len(kindred), 1)] * len(kindred)
    fitted = LogisticRegression(class_weight={True: _KINDRED}).fit(features, answers, weights)
    bind = model.policy.bind
    bind.weight.data, bind.bias.data = floats(fitted.coef_), floats(fitted.intercept_)


def remembered(
    model: DialogueModel, turns: Sequence[Turn], budget: int | None = None
) -> DialogueCore:
    core = DialogueCore(model, model.embed([]).shape[1], budget)
    hear(core, turns)
    return core


def hear(core: DialogueCore, turns: Sequence[Turn]) -> None:
    """Labels rely on the nth turn that a memory hears having the id n."""
    expected = core.bank.last_id + len(turns)
    core.add(checked_messages(turn.message for turn in turns))
    require(core.bank.last_id == expected, "A turn of the history is empty, or was heard before.")


def _in_own_words(history: History) -> list[Question]:
    """Its questions, each with two words of its evidence. People echo more than writers do."""
    random, echoing = Random(0), []
    for question in history.questions:
        turn = history.turns[min(random.choice(question.evidence))]
        telling = [word for word in words(turn.content) if len(word) > 3 and terms(word)]
        added = " ".join(random.sample(telling, min(2, len(telling))))
        echoing.append(replace(question, text=f"{question.text.rstrip('?')} {added}?"))
    return echoing


def case_of(view: View, question: Question, reward: RewardModel | None) -> Case:
    entries, cosines, seen = candidates(view, question.text, question.time, view.holds)
    places, texts = view.turn[entries] - 1, [view.text(entry).casefold() for entry in entries]
    hits, stale = np.zeros((len(entries), _PIECES), bool), np.zeros(len(entries))
    for piece, turns in enumerate(question.evidence[:: -(len(question.evidence) // _PIECES + 1)]):
        wanted = set(terms(question.phrases[~piece])) if question.phrases else set()
        for n in np.flatnonzero(np.isin(places, list(turns))):
            hits[n, piece] = len(wanted & set(terms(texts[n]))) >= _QUOTING * len(wanted)
    for value, enders in question.forgotten:
        stale += [value.casefold() in text for text in texts] & ~np.isin(places, list(enders))
    costs = np.array([10 + min(len(text) / 4, _TOKENS / 4) for text in texts]) / _TOKENS
    rewards = np.zeros(len(entries))
    if reward:
        rewards = recall_features(view, entries, cosines) @ weights_of(reward, "recall", OWN)
    stale /= max(len(question.forgotten), 1)
    return Case(seen, floats(costs), torch.from_numpy(hits), floats(stale), floats(rewards))


def train_recall(policy: Policy, sources: Sequence[Sequence[Case]], settings: Training) -> Policy:
    """What `settings` hide from recall keeps weights of 0."""
    unseen = () if settings.narratives else ("from scene", "from narrative")
    hidden = torch.tensor([name.startswith(unseen if settings.gnn else "from") for name in COLUMNS])
    parts = torch.nn.ModuleList([policy.intent, policy.correction, policy.direct])
    parts += [policy.gnn] * settings.gnn
    policy.bridging.fill_(_BRIDGING * settings.gnn)
    rate, decay = settings.learning_rate, settings.decay
    optimiser = torch.optim.AdamW(parts.parameters(), rate, weight_decay=decay)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.02, settings.steps)
    with seeded(settings.seed) as random, torch.enable_grad():
        parts.train().requires_grad_()
        for _ in range(settings.steps):
            cases = [s[n] for s in sources for n in random.integers(len(s), size=_QUESTIONS)]
            descend(optimiser, recall_loss(policy, cases, settings.rewards))
            schedule.step()
            for layer in (policy.correction[0], policy.direct):
                layer.get_parameter("weight").data[:, : len(hidden)] *= ~hidden
    round_to_half(policy.eval().requires_grad_(False))
    return policy


def recall_loss(policy: Policy, cases: Sequence[Case], rewards: Sequence[str]) -> Tensor:
    sizes = [len(case.costs) for case in cases]
    starts = np.cumsum([0, *sizes])
    shifted = [c.seen._replace(targets=c.seen.targets + starts[n]) for n, c in enumerate(cases)]
    logits = policy.recall(Candidates(*map(torch.cat, zip(*shifted, strict=True))))
    logits = pad_sequence(list(logits.split(sizes)), True, -1e4)
    costs, hits, stale, judged = (pad_sequence([c[n] for c in cases], True) for n in range(1, 5))  # type: ignore[misc]
    loss = 0 * logits.sum()
    if "stages" in rewards:
        # Each piece of evidence must win over all that is no evidence, and over saying nothing.
        idle = (logits + _STALE * stale.sign()).masked_fill(hits.any(2), -1e4).logsumexp(1)
        pieces = logits[..., None].masked_fill(~hits, -1e4).logsumexp(1)
        missed = F.softplus(F.softplus(idle)[:, None] - pieces) * hits.any(1)
        padding = torch.where(hits.flatten(1).any(1), F.softplus(idle), F.softplus(idle + _SILENCE))
        loss += (missed.sum(1) / hits.any(1).sum(1).clamp_min(1) + padding / 4).mean()

    # Gumbel noise turns sorting into drawing without replacement (Plackett and Luce).
    group = logits.expand(_GROUP, -1, -1)
    order = (group - torch.empty_like(group).exponential_().log()).argsort(2, descending=True)
    ranked, picks, asked = group.gather(2, order), order[..., :_LONGEST], torch.arange(len(cases))
    chosen = (costs[asked[:, None], picks].cumsum(2) <= 1) & (ranked[..., :_LONGEST] > -1e3)
    log_chances = (ranked - ranked.flip(2).logcumsumexp(2).flip(2))[..., :_LONGEST] * chosen
    given = torch.zeros_like(group).scatter(2, picks, chosen.float())  # [group, cases, n]
    recalled = torch.einsum("gcn,cnp->gcp", given, hits.float()).clamp_max(1)
    outcomes = recalled.sum(2) / hits.any(1).sum(1).clamp_min(1) - (given * stale).sum(2)
    for earned in (outcomes * ("outcome" in rewards), (given * judged).sum(2)):
        loss -= (advantages(earned) * log_chances.sum(2) / chosen.sum(2).clamp_min(1)).mean()
    if "contrast" in rewards:
        # What the best context had and the worst lacked must outrank what took its place.
        gaps = given[outcomes.argmax(0), asked] - given[outcomes.argmin(0), asked]
        sides = (gaps > 0) & hits.any(2), (gaps < 0) & ~hits.any(2)
        better, worse = ((logits * side).sum(1) / side.sum(1).clamp_min(1) for side in sides)
        loss += (F.softplus(worse - better) * sides[0].any(1) * sides[1].any(1)).mean() / 2
    return loss


def advantages(rewards: Tensor) -> Tensor:
    """(r - mean) / deviation, over the group along the first axis."""
    return (rewards - rewards.mean(0)) / (rewards.std(0) + 1e-4)
