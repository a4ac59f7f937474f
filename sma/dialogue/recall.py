"""The context for a query: what bears on it, the standing profile and the latest turns.

A password stays out of every context but that of a query which asks for it. With hashed words, only
a query that names a password, a PIN or the like asks for one.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import chain, islice, permutations
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import expit, logit

from sma.data.messages.checking import USER
from sma.dialogue.candidates import candidates, named_speakers
from sma.dialogue.items import Item, Profile
from sma.dialogue.judgement import objections
from sma.dialogue.marks import ASKING, worded
from sma.dialogue.policy import AMENDS, APART, REPLACES
from sma.dialogue.privacy import KINDS, OWN
from sma.dialogue.schema import ENDING, SCENE_GAP, turn_number
from sma.dialogue.text.dates import absolute_dates, is_older_news, relative_dates
from sma.dialogue.text.words import count_tokens, excerpt, sentences, tells_of_change, terms
from sma.dialogue.view import View, as_item
from sma.storage.state import Array

FLOOR = 0.33  # The least score of an item.

_ROOT = 6  # A score is this root of the chance that the item is evidence.
_UNMATCHED, _UNLIKELY = -8.5, -2.0  # Logits: of the best fusion, and of the best entry.
_GUESSES = 3  # Items that reach the usual floor where none is likely.
_WORKING_TURNS = 6
_SHARE = 0.25  # Of the tokens: the most for the standing profile, and for working memory.
_REPLY_SHARE = 1 / 6  # The most for an assistant's turn, unless it is the best item.
_SURE = 4.0  # The logit of a statement that clearly must be heeded, and of a pinned item.
_FEW = 300  # Statements. With more, the errors grow in number, and the constraints hardly do.
_SHORTEST = 10  # The tokens of a date and a word.
_MOST_DOUBTERS = 4  # That one entry brings along.
_MOST_MISFITS = 8  # Items too long for the room that is left, before the context is called full.
_LEADING = 5  # Items among which the newer of two rivals is put first.
# The chances of a revision at which the later item is given, comes first, and marks the earlier.
_POSSIBLE, _RIVALRY, _OUTDATED = 0.005, 0.03, 0.25
_TOGETHER = 30  # Items that one query finds are so many times likelier to be on one matter.
_ON_TOPIC = 0.5  # The score from which an item is surely on the query's matter.

Count = Callable[[str], int]

_CREDENTIALS = KINDS.index("credentials")
# How near an entry must be to a query that asks for a credential, to any other query, and to any
# other if the entry seems to spell out no secret.
_ASKED, _UNASKED, _HARMLESS = 0.15, 0.7, 0.25
_RUNNER_UP = 0.3  # How far behind the best match another credential may be, and still be meant.
_MOST_MEANT = 4  # Turns, unless more have every term of the query.

# The chance, by meaning, from which a query asks for one. Less will do if one is on its topic.
_ASKS, _HINTING, _RELATED = 0.6, 0.35, 0.35
_SUSPECT = 0.25  # The chance, by meaning, from which a text may hold one.

_NAMES_ONE = re.compile(
    r"\b(?:pins?|pw|log-?ins?|credentials?|usernames?|combination|combo|my(?: \w+)? token"
    r"|(?:how (?:do|can) I|need to) (?:log|sign) ?(?:in|on|into)"
    r"|(?:code|key|token|secret) (?:for|to) (?:my|our|the)"
    r"|what(?:'s| is| was) (?:my|our|the) (?!zip|post|area|dress|country)(?:\w+ ){,2}code)\b",
    re.IGNORECASE,
)
_IN_GENERAL = re.compile(
    r"\b(?:a|an|strong|secure|good|random)(?: \w+)? pass(?:word|phrase)|password manager",
    re.IGNORECASE,
)
_SPELLS_OUT = re.compile(
    r"\d{3}|\d\W\d|[a-z]\d|\d[a-z]{3}|[=#_]|\w[!@$*]\w|\w-\w+-\w|(?-i:[a-z][A-Z])"
    r"|^(?=.{,60}$).*(?:[:\"\u201c]|\b(?:it|that|this)\b)"
    r"|\bpass(?:word|code|phrase)s?\b(?! (?:manager|reset|polic))"
    r"|\b(?:pwd?|pin|code|key|token|log-?in|answer|phrase)\b[^.]{,40}(?:\b(?:is|are|was|to)\b|'s|:)",
    re.IGNORECASE,
)
_ONESELF = re.compile(r"\b(?:i|my|we|our)\b", re.IGNORECASE)


class _Offer(NamedTuple):
    """An entry for the context. Its `worth` is its chance, over the root of its tokens."""

    score: float
    worth: float
    entry: int
    view: View
    allowed: Array


@torch.inference_mode()
def build_profile(
    memories: Sequence[View],
    query: str,
    now: datetime,
    history: bool,
    tokens: int,
    count: Count,
    floor: float = FLOOR,
) -> tuple[Profile, dict[str, tuple[int, int]]]:
    """The context, and by id the first and last sentence of each turn that is given in part.

    The standing profile and working memory come last, but have their room first.
    """
    standing, working, offers, excerpts = [], [], [], {}
    topics, share = [named_speakers(view, query)[1] for view in memories], int(_SHARE * tokens)
    # A query that names a speaker or a past date asks what was said, rather than what holds.
    dates = absolute_dates(query, now.date()) or relative_dates(query, now.date())
    looks_back = topics[0] != query or (dates and dates[0].last < now.date())
    floor *= memories[0].model.knows_meaning
    for view, topic in zip(memories, topics, strict=True):
        secrets, unasked = credentials(view, query, topic)
        if not (allowed := (view.known if history else view.holds) & ~unasked).any():
            continue
        entries, logits, cosines = ranked(view, query, now, allowed)
        against, out = objections(view, entries, cosines, history)
        order = np.argsort(against - logits, kind="stable")
        order = order[~out[order]]
        entries, scores = entries[order], expit(logits - against)[order] ** (1 / _ROOT)
        offers += _offers(view, entries, scores, allowed, tokens, floor)
        if not view.common:
            latest = _latest_turns(view, now.timestamp())
            latest = _welcome(view, latest[allowed[latest]], query, history)
            working = fitting((as_item(view, entry, 0.0) for entry in latest), share, count)
        if not view.common and view.scope.audience in (OWN, None):
            relevance = np.bincount(entries, scores, len(allowed))
            standing = _standing(view, query, relevance, view.holds & ~secrets, share, count)
    offers.sort(key=lambda offer: -offer.score)

    def items(given: Iterable[_Offer]) -> Iterator[Item]:
        for offer in given:
            score, _, entry, view, allowed = offer
            for each in [entry] if looks_back else _after_doubters(view, entry, allowed):
                # An update is given as its whole turn: "Finished it at last! On to Piranesi."
                turn = int(view.turn_entry[each])
                partial = view.updates[each] and len(view.text(each)) < len(view.text(turn))
                item = as_item(view, turn if partial and allowed[turn] else each, score)
                most = _REPLY_SHARE if offer is not offers[0] and item.role != USER else 0.5
                if span := _best_span(item, query, int(most * tokens), count):
                    excerpts[item.id], item = span, replace(item, text=excerpt(item.text, *span))
                yield item

    if not offers:
        return Profile(standing), excerpts
    leading = list(islice(_distinct(items(offers)), 1 if looks_back else _LEADING))
    leading = _newest_first(offers[0].view, leading, floor)
    others = sorted((each for each in offers if each.score >= floor), key=lambda each: -each.worth)
    room = tokens - size(standing + working, count)
    chosen = fitting(_distinct(chain(leading, items(others))), room, count, standing)
    chosen.sort(key=lambda item: -(item.score or 0))

    given = {item.id for item in chosen}
    whole = given - excerpts.keys()
    rest = [item for item in standing if item.id not in given and not whole >= set(item.sources)]
    cited = {item.id for item in standing}.union(*(item.sources for item in chosen))
    rest += [item for item in working[::-1] if item.id not in cited]
    return Profile(chosen + rest), excerpts


def ranked(view: View, query: str, now: datetime, allowed: Array) -> tuple[Array, Array, Array]:
    """Entries, best first, with the policy's logits, and each one's cosine to the query."""
    entries, cosines, seen = candidates(view, query, now, allowed)
    logits = view.model.policy.recall(seen).numpy()
    order = np.argsort(-logits, kind="stable")
    # Even if nothing is likely, the answer may be there: "Where do I work?", "I joined Globex".
    if logits.max() < _UNLIKELY:
        guesses, others = np.split(order, [_GUESSES])
        logits[guesses] = np.maximum(logits[guesses], logit((FLOOR + 0.01) ** _ROOT))
        logits[others] += _UNMATCHED * (seen.fusion.max().item() < _UNMATCHED)
    return entries[order], logits[order], cosines[order]


def _offers(
    view: View, entries: Array, scores: Array, allowed: Array, tokens: int, floor: float
) -> list[_Offer]:
    """If any reaches the floor, the first few are offered too, for one may replace the best."""
    reaching = int(np.count_nonzero(scores >= floor))
    lengths = np.minimum(view.column("text_bytes")[entries] / 4, _REPLY_SHARE * tokens)
    worths = scores**_ROOT / np.sqrt(_SHORTEST + lengths)
    rows = zip(scores.round(4).tolist(), worths.tolist(), entries.tolist(), strict=True)
    most = max(reaching, 2 * _LEADING) if reaching else 0
    return [_Offer(*row, view, allowed) for row in islice(rows, most)]


def _latest_turns(view: View, now: float) -> Array:
    """The last few, newest first, while the conversation is going on."""
    recent = view.turns[view.times[view.turns] <= now][::-1][:_WORKING_TURNS]
    gaps = -np.diff(view.times[recent], prepend=now)
    return np.asarray(recent[np.cumsum(gaps > SCENE_GAP) == 0])


def _standing(
    view: View, query: str, relevance: Array, allowed: Array, tokens: int, count: Count
) -> list[Item]:
    """What must always be heeded, the surest and most relevant first.

    The fuller the profile and the memory are, the surer it must be of the next: errors add up.
    """
    items, room = dict[str, Item](), tokens
    crowding = np.log(max(np.count_nonzero(view.kind[allowed]) / _FEW, 1))
    needs = np.maximum(view.index.column("heeded") - crowding, _SURE * view.column("pinned"))
    entries = np.flatnonzero(allowed & (needs > 0) & (view.kind < ENDING))
    entries, urgency = _welcome(view, entries, query, False), needs + _SURE * relevance
    for entry in entries[np.argsort(-urgency[entries], kind="stable")].tolist():
        if room > _SHORTEST and needs[entry] > _SURE * (1 - room / tokens):
            # It has its room before what doubts it, though it is shown after.
            group = [as_item(view, each, 0.0) for each in _after_doubters(view, entry, allowed)]
            new = fitting((item for item in group[::-1] if item.id not in items), room, count)
            items |= {item.id: item for item in new[::-1]}
            room -= size(new, count)
    return list(_distinct(items.values()))


def _after_doubters(view: View, entry: int, allowed: Array) -> list[int]:
    """What may have replaced an entry, the newest first, and then the entry."""
    waiting, newer = view.doubters(entry), list[int]()
    while waiting and len(newer) < _MOST_DOUBTERS:
        if allowed[later := waiting.pop(0)] and later not in (entry, *newer):
            newer.append(later)
            waiting += view.doubters(later)
    return [*view.newest_first(newer), entry]


def _welcome(view: View, entries: Array, query: str, history: bool) -> Array:
    """Those that no reward model rules out."""
    if view.model.reward and len(entries):
        cosines = view.index.vectors(entries) @ view.model.embed([query], "query")[0]
        entries = entries[~objections(view, entries, cosines, history)[1]]
    return entries


def _newest_first(view: View, items: Sequence[Item], floor: float) -> list[Item]:
    """In a new order, in which an item follows its newer rivals, even those under the `floor`.

    A pair alone seldom shows that one replaces the other: "I drive a Corolla", and later "rolling
    in a used Mazda". That one query finds both is the evidence that was lacking.
    """
    entries = {n: view.entry(item.id) for n, item in enumerate(items) if item.common == view.common}
    revising = [(a, b) for a, b in permutations(entries, 2) if _may_revise(items[a], items[b])]
    if not len(pairs := np.array(revising)):
        return [item for item in items if (item.score or 0) >= floor]
    texts = [(item.quote or item.text)[:2000] for item in items]
    vectors = view.index.vectors(np.array([entries.get(n, 0) for n in range(len(items))]))
    turns = np.array([turn_number(item.sources[-1]) for item in items])
    adjacent = np.isin(np.diff(turns[pairs])[:, 0], (1, 2))
    relations, _ = view.model.relations(texts, vectors, pairs, adjacent)
    scores = np.array([item.score or 0 for item in items])
    old, new = np.minimum(scores[pairs.T] / _ON_TOPIC, 1) ** _ROOT
    relations[:, APART] /= np.maximum(_TOGETHER * new, _TOGETHER / 6)
    replaces, amends = relations[:, [REPLACES, AMENDS]].T * old / relations.sum(axis=1)
    marked = list(items)
    for a, b in pairs[replaces > _OUTDATED].tolist():
        if not (items[a].until or items[b].until or items[b].id in items[a].doubted_by):
            marked[a] = replace(marked[a], doubted_by=(*marked[a].doubted_by, items[b].id))
    doubted = [items[b].id in items[a].doubted_by for a, b in pairs]
    rivals = pairs[(replaces + amends > _RIVALRY) | doubted]
    order = dict.fromkeys(_after_rivals(range(len(items)), rivals, items))
    needed = pairs[(replaces + amends > _POSSIBLE) & (scores[pairs[:, 0]] >= floor), 1]
    kept = [n for n in order if scores[n] >= floor or n in needed]
    falling = sorted(np.maximum(scores[kept], floor).tolist(), reverse=True)
    return [replace(marked[n], score=score) for n, score in zip(kept, falling, strict=True)]


def _after_rivals(places: Iterable[int], rivals: Array, items: Sequence[Item]) -> Iterator[int]:
    """Each place, after those of all its newer rivals."""
    for place in places:
        newer = sorted(rivals[rivals[:, 0] == place, 1], key=lambda n: items[n].time, reverse=True)
        yield from (*_after_rivals(newer, rivals, items), place)


def _may_revise(old: Item, new: Item) -> bool:
    one_user = old.name == new.name and old.role == new.role == USER
    if not one_user or old.time >= new.time or old.id in new.doubted_by:
        return False
    return not (new.since and is_older_news(new.text, new.time.date(), old.text, old.time.date()))


def size(items: Iterable[Item], count: Count = count_tokens) -> int:
    """In tokens. Each takes a line, and a token for its end."""
    return sum(count(str(item)) + 1 for item in items)


def fitting(
    items: Iterable[Item], tokens: int, count: Count, paid: Sequence[Item] = ()
) -> list[Item]:
    """As many as fit, in order. One that is among the `paid` takes the room that it has there."""
    chosen, misfits = [], 0
    for item in items:
        cost = size([item], count) - size((each for each in paid if each.id == item.id), count)
        if cost <= tokens:
            chosen.append(item)
            tokens -= cost
        else:
            misfits += 1
        if chosen and (misfits > _MOST_MISFITS or tokens < 2 * _SHORTEST):
            break
    return chosen


def _best_span(item: Item, query: str, tokens: int, count: Count) -> tuple[int, int] | None:
    """Of a turn that is over its tokens, the sentences around the one most like the query."""
    if item.kind != "turn" or count(item.text) <= tokens or len(parts := sentences(item.text)) < 2:
        return None
    wanted = set(terms(query))
    shared = [wanted.intersection(terms(part)) for part in parts]
    spread = Counter(chain.from_iterable(shared))
    first = last = int(np.argmax([sum(1 / spread[term] for term in each) for each in shared]))
    sizes = list(map(count, parts))
    for step in range(2 * len(parts)):
        wider = (max(first - 1, 0), last) if step % 2 else (first, min(last + 1, len(parts) - 1))
        if sum(sizes[wider[0] : wider[1] + 1]) > tokens:
            break
        first, last = wider
    return first, last


def _distinct(items: Iterable[Item]) -> Iterator[Item]:
    """A turn is given whole, or as its statements, whichever ranks higher."""
    seen, cited = set[str](), set[str]()
    for item in items:
        covered = (cited if item.kind == "turn" else seen) >= set(item.sources)
        if item.id not in seen and not covered:
            seen.add(item.id)
            cited.update(item.sources)
            yield item


def credentials(view: View, query: str, topic: str) -> tuple[Array, Array]:
    """Which of the entries marked as credentials seem secret, and which are not asked for.

    The other facts of a turn have its marks too, and so has mere talk of passwords. The `topic` is
    the query without speakers' names.
    """
    model, marked = view.model, view.known & (view.marks >> _CREDENTIALS & 1 > 0)
    secrets, withheld, entries = marked.copy(), marked.copy(), np.flatnonzero(marked)
    if not len(entries):
        return secrets, withheld
    vectors, (asked,) = view.index.vectors(entries), model.embed([topic], "query")
    for entry in entries[model.sensitivities(vectors)[:, _CREDENTIALS] < _SUSPECT].tolist():
        # A user's sentence about themselves is harmless, if nothing in it looks like a secret.
        text, by_user = view.text(entry), view.kind[entry] or view.bank["users"][entry]
        secrets[entry] = not (by_user and _ONESELF.search(text) and not _SPELLS_OUT.search(text))
    nearness = model.nearness(vectors @ asked, asked)
    withheld[entries[nearness >= np.where(secrets[entries], _UNASKED, _HARMLESS)]] = False

    particular = _IN_GENERAL.sub("", query)
    named = worded(particular)[_CREDENTIALS] or _NAMES_ONE.search(particular)
    on_topic = nearness.max() > _RELATED and particular == query
    if named or model.meant(ASKING, asked[None])[0, 0] > (_HINTING if on_topic else _ASKS):
        meant = _meant(view, query, entries, nearness)
        withheld[meant] = False
        # "I changed my password. It's tulip." has its secret in a sentence that matches nothing.
        for turn in np.setdiff1d(view.turn_entry[meant], -1).tolist():
            if view.holds[turn] and marked[turn] and sentences(view.text(turn))[1:]:
                withheld[view.turn_entry == turn] = True
                withheld[turn] = False
    return secrets, withheld


def _meant(view: View, query: str, entries: Array, nearness: Array) -> Array:
    """Those that match best, with what answers them and what has replaced them."""
    wanted, turns = set(terms(query)), view.turn[entries]
    shared = np.array([len(wanted & set(terms(view.text(entry)))) for entry in entries.tolist()])
    cover = shared / max(len(wanted), 1)
    match = nearness + cover / 2
    leading = list(dict.fromkeys(turns[np.argsort(-match)].tolist()))[:_MOST_MEANT]
    near = match >= match.max() - _RUNNER_UP
    if view.model.knows_meaning:  # Hashed words cannot tell which of them "my SSN" is.
        near &= np.isin(turns, leading) & (match >= _ASKED)
    meant = entries[near | (cover == 1)].tolist()
    for question, answer in zip(view.turns[:-1], view.turns[1:], strict=True):
        answers = view.bank["users"][answer] and not view.bank["users"][question]
        if answers and question in meant and not worded(view.text(answer))[_CREDENTIALS]:
            meant += np.flatnonzero(view.turn_entry == answer).tolist()
    # Another account's password may be taken for a new one, and must not come along.
    meant += [later for later in view.revisers(meant) if tells_of_change(view.text(later))]
    return np.array(meant, dtype=int)
