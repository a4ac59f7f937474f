"""Training the last stages, on the memories that the earlier ones have made of some histories."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sma.data.conversations.history import History, Question
from sma.data.messages.checking import checked_messages
from sma.dialogue.candidates import candidates
from sma.dialogue.core import DialogueCore
from sma.dialogue.judgement import recall_features
from sma.dialogue.model import DialogueModel
from sma.dialogue.policy import Candidates, Policy, floats
from sma.dialogue.privacy import OWN
from sma.dialogue.reward import RewardModel, weights_of
from sma.dialogue.rules.narratives import kinship
from sma.dialogue.text.words import terms, words
from sma.dialogue.view import Searchable

_GROUP, _LONGEST, _PIECES = 8, 24, 32  # Contexts for a question; their items; pieces of evidence.
_TOKENS = 512
_SILENCE = 4  # The logits by which saying nothing must win, where there is no evidence.
_PAIRS, _KINDRED = 500, 3  # In binding, the weights of a whole history and of a true pair.
_STALE = 3  # The logits by which evidence must beat what no longer holds.
_QUOTING = 0.7  # The share of a phrase's terms that an entry must have.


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


def remembered(model: DialogueModel, history: History) -> DialogueCore:
    """Its turn with the id n is at the place n - 1 of the history."""
    core = DialogueCore(model, model.embed([]).shape[1], None)
    core.add(checked_messages(turn.message for turn in history.turns))
    return core


def in_own_words(history: History) -> list[Question]:
    """Its questions, each with two words of its evidence. People echo more than writers do."""
    random, echoing = Random(0), []
    for question in history.questions:
        turn = history.turns[min(random.choice(question.evidence))]
        telling = [word for word in words(turn.content) if len(word) > 3 and terms(word)]
        added = " ".join(random.sample(telling, min(2, len(telling))))
        echoing.append(replace(question, text=f"{question.text.rstrip('?')} {added}?"))
    return echoing


def case_of(memory: Searchable, question: Question, reward: RewardModel | None) -> Case:
    view = memory.view
    allowed = view.known & np.isnan(view.until)
    entries, cosines, seen = candidates(memory, question.text, question.time, allowed)
    places, texts = view.turn[entries] - 1, [view.text(entry).casefold() for entry in entries]
    hits, stale = np.zeros((len(entries), _PIECES), bool), np.zeros(len(entries))
    for piece, turns in enumerate(question.evidence[:: -(len(question.evidence) // _PIECES + 1)]):
        wanted = set(terms(question.phrases[~piece])) if question.phrases else set()
        for n in np.flatnonzero(np.isin(places, list(turns))):
            hits[n, piece] = len(wanted & set(terms(texts[n]))) >= _QUOTING * len(wanted)
    for value, enders in question.forgotten:
        stale += [
            value.casefold() in t and n not in enders for t, n in zip(texts, places, strict=True)
        ]
    costs = np.array([10 + min(len(text) / 4, _TOKENS / 4) for text in texts]) / _TOKENS
    rewards = np.zeros(len(entries))
    if reward:
        rewards = recall_features(memory, entries, cosines) @ weights_of(reward, "recall", OWN)
    stale /= max(len(question.forgotten), 1)
    return Case(seen, floats(costs), torch.from_numpy(hits), floats(stale), floats(rewards))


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
    found = torch.einsum("gcn,cnp->gcp", given, hits.float()).clamp_max(1)
    outcomes = found.sum(2) / hits.any(1).sum(1).clamp_min(1) - (given * stale).sum(2)
    for earned in (outcomes * ("outcome" in rewards), (given * judged).sum(2)):
        loss -= (advantages(earned) * log_chances.sum(2) / chosen.sum(2).clamp_min(1)).mean()
    if "contrast" in rewards:
        # What the best context had and the worst lacked must outrank what took its place.
        gaps = given[outcomes.argmax(0), asked] - given[outcomes.argmin(0), asked]
        sides = (gaps > 0) & hits.any(2), (gaps < 0) & ~hits.any(2)
        better, worse = ((logits * own).sum(1) / own.sum(1).clamp_min(1) for own in sides)
        loss += (F.softplus(worse - better) * sides[0].any(1) * sides[1].any(1)).mean() / 2
    return loss


def advantages(rewards: Tensor) -> Tensor:
    """(r - mean) / deviation, over the group along the first axis."""
    return (rewards - rewards.mean(0)) / (rewards.std(0) + 1e-4)


def train_binding(policy: Policy, memories: Sequence[tuple[History, DialogueCore]]) -> None:
    """Each scene is set beside the threads before it, as if those had been bound rightly."""
    features, answers, weights = [], [], []
    for history, core in memories:
        stories, scenes, own = dict[str, np.ndarray](), core.bank["scene"], []
        for scene in np.unique(scenes[scenes > 0]):
            rows, thread = np.flatnonzero(scenes == scene), history.turns[scene - 1].thread
            # Whether two idle chats are one story is anyone's guess.
            if thread.startswith("chat"):
                continue
            others = [name for name in stories if name == thread or name in [*stories][-12:]]
            features += list(kinship(core.context(), rows, map(stories.__getitem__, others)))
            own += [name == thread for name in others]
            stories[thread] = np.append(stories.get(thread, rows[:0]), rows)
        answers += own
        weights += [_PAIRS / max(len(own), 1)] * len(own)
    fitted = LogisticRegression(class_weight={True: _KINDRED}).fit(features, answers, weights)
    policy.bind.weight.data, policy.bind.bias.data = floats(fitted.coef_), floats(fitted.intercept_)
