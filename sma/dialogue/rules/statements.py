"""The rules that make statements of users' claims, and find which repeat, end or replace others.

That is decided for a pair, in order of time. So it does not matter which of them arrived first.
Hiding a true fact is far worse than showing an old one, so most of what may have been replaced is
only doubted: it is still recalled, after the later statement.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from operator import ne

import numpy as np
from scipy.special import logit

from sma._utils.arrays import rank_in_group
from sma._utils.settings import at_least, within
from sma.dialogue import schema
from sma.dialogue.policy import AMENDS, PASTES, REPEATS, REPLACES, STATES, UNDOES
from sma.dialogue.schema import ENDING, FACT, REVISES, SAME, linked_rows, quote, statements
from sma.dialogue.text.dates import is_older_news
from sma.dialogue.text.words import exact_terms, names, tells_of_change, terms, words
from sma.dialogue.view import DialogueContext
from sma.semantic.graph import SemanticGraph
from sma.storage.state import Array

_MOST_STATEMENTS = 12  # From one message. The rest of a long one is recalled as its turn.
_INHERITED = "zone", "speaker", "marks", "pinned", "expires"  # From a statement's turn.
_PASTED = 0.7  # The chance at which a claim is believed to open a paste.
_MOST_DOUBTED = 4  # By one statement.
_RECENT = 4  # Statements that a new one is compared with, whatever they are about.
_PER_TERM = 0.5  # Logits, for each term of the earlier claim that an ending would hide.
_SHORT = 5  # Terms. A longer claim has details that no one revision covers.
_SAME_SUBJECT = 0.85  # A cosine. "I was born in Leeds" and "I live in Leeds" have 0.7.


@dataclass
class Distil:
    """Filter the claims of users' new turns, and make statements of those worth keeping."""

    threshold: float = 0.5  # A claim is kept if the filter gives it a higher chance.

    def __post_init__(self) -> None:
        within(self, threshold=(0, 1))

    def __call__(self, context: DialogueContext) -> None:
        bank, turns, claims = context.bank, list[int](), []
        for row in bank.pending[bank["users"][bank.pending]]:
            claims += context.model.claims(bank.text(row) or "")
            turns += [bank["id"][row]] * (len(claims) - len(turns))
        if claims:
            self.state(context, turns, claims)

    def state(self, context: DialogueContext, turns: Sequence[int], claims: list[str]) -> Array:
        """Each claim is from the turn with that id. Returns the ids of the new statements."""
        bank, graph, nodes, model = context.bank, context.graph, context.graph.nodes, context.model
        rows, vectors = bank.rows(np.array(turns)), model.embed(claims)
        readings = model.read(claims, vectors)
        stances = model.chances("filter", readings)
        # From a claim such as "Proofread this:" to the end of its turn, the words are another's.
        pasting = np.where(stances[:, PASTES] > _PASTED, np.arange(len(rows)), -1)
        opening = np.maximum.accumulate(pasting)
        chances = model.salience(readings) * ((opening < 0) | (rows[opening] != rows))
        salience, rising = np.rint(255 * chances), chances.argsort()
        bank.set(rows[rising], salience=salience[rising])
        worthy, best = chances > self.threshold, np.argsort(-chances, kind="stable")
        worthy[best[rank_in_group(rows[best]) >= _MOST_STATEMENTS]] = False
        # What was just recalled is no news, unless a statement since then may have outdated it.
        newest = nodes["id"][statements(nodes)].max(initial=0)
        news = worthy & [context.recalled.get(claim, -1) < newest for claim in claims]
        if not news.any():
            return rows[:0]

        kept = np.flatnonzero(news | (worthy & (rows > rows[news].min())))
        rows, quotes = rows[kept], [claims[place] for place in kept]
        kinds = FACT + model.chances("store", readings)[kept].argmax(axis=1)
        ids = nodes.add(
            vectors[kept],
            graph.bits,
            kind=np.where(stances[kept].argmax(axis=1) == UNDOES, ENDING, kinds),
            episode=bank["id"][rows],
            valid_from=bank["time"][rows],
            valid_until=np.nan,
            salience=salience[kept],
            **{name: bank[name][rows] for name in _INHERITED},
            narrative=bank["concept"][rows],
        )
        texts = []
        for claim, turn in zip(quotes, bank.texts(rows), strict=True):
            wording = model.llm and model.llm.fact(claim, turn)
            texts.append(f"{claim}\n{wording}" if wording else claim)
        nodes.set_texts(nodes.rows(ids), texts, list(map(bank.note, rows)))
        schema.mention(graph, ids, map(names, quotes))
        return ids


@dataclass
class Relate:
    """Compare each new statement with its speaker's nearest: it may repeat or revise them."""

    neighbours: int = 32  # The most that a new statement is compared with.
    least_cosine: float = 0.2  # Of a pair that is compared, unless the earlier one is recent.
    margin: float = 1.0  # In logits: how sure it must be to merge or end.
    unhinted_margin: float = 4.0  # The same for an ending, where no word hints at a change.
    doubt: float = 0.5  # The chance of a revision above which a statement is possibly outdated.
    ask_llm: bool = False  # Whether the memory's LLM settles the doubts.

    def __post_init__(self) -> None:
        within(self, neighbours=at_least(1), least_cosine=(0, 1), doubt=(0, 1))
        within(self, margin=at_least(0), unhinted_margin=at_least(0))

    def __call__(self, context: DialogueContext) -> None:
        nodes, rows = context.graph.nodes, statements(context.graph.nodes)
        self.between(context, rows[nodes["episode"][rows] > context.bank.consolidated_id], rows)

    def between(self, context: DialogueContext, new: Array, rows: Array) -> None:
        """Relate the `new` statements to those in `rows`."""
        graph, nodes = context.graph, context.graph.nodes
        if not len(new) or not len(pairs := self._likely_pairs(context, new, rows)):
            return

        def said(row: int) -> tuple[str, date]:
            time = schema.local_time(nodes["valid_from"][row], nodes["zone"][row])
            return quote(nodes, row), time.date()

        belated = context.index.nodes["days"][pairs[:, 1], 0] > 0
        belated[belated] = [is_older_news(*said(b), *said(a)) for a, b in pairs[belated]]
        pairs[belated] = pairs[belated, ::-1]
        merged, doubted, ended, undoes = self._judged(context, pairs)
        # What will expire must not take a lasting statement with it.
        ended &= (nodes["expires"][pairs[:, 1]] == 0) & ~belated

        for kind, chosen in ((SAME, pairs[merged & ~ended]), (REVISES, pairs[doubted | ended])):
            # After an edit, some may be linked already.
            linked = np.isin(chosen @ [1, len(nodes)], [len(nodes), 1] @ linked_rows(graph, kind))
            earlier, later = nodes["id"][chosen[~linked]].T
            graph.connect(kind, later, earlier)
        _end(graph, *pairs[ended].T)
        _take_back(graph, pairs[ended & undoes, 0])

    def _likely_pairs(self, context: DialogueContext, new: Array, rows: Array) -> Array:
        """The rows [pairs, 2] of an earlier and a later statement by one speaker, one `new`."""
        nodes, spaces = context.graph.nodes, [context.index.nodes[n] for n in ("vector", "subject")]
        nearness = np.maximum(*(vectors[new] @ vectors[rows].T for vectors in spaces))
        eligible = (rows < new[:, None]) | ~np.isin(rows, new)
        eligible &= nodes["speaker"][rows] == nodes["speaker"][new, None]
        # A correction such as "no wait, 6,000" is like nothing else.
        ranks = np.argsort(np.argsort(nodes["valid_from"], kind="stable"))
        apart = np.where(eligible, abs(ranks[rows] - ranks[new, None]), np.inf)
        recent = np.argsort(apart, axis=1, kind="stable")[:, :_RECENT]
        np.put_along_axis(nearness, recent, np.take_along_axis(nearness, recent, 1) + 0.999, 1)
        nearness[~eligible] = -1
        nearest = np.argsort(-nearness, axis=1, kind="stable")[:, : self.neighbours]
        which, rank = np.nonzero(np.take_along_axis(nearness, nearest, 1) >= self.least_cosine)
        pairs = np.stack([rows[nearest[which, rank]], new[which]], axis=1)
        return np.take_along_axis(pairs, ranks[pairs].argsort(axis=1), 1)

    def _judged(self, context: DialogueContext, pairs: Array) -> tuple[Array, Array, Array, Array]:
        """By pair, whether the later one repeats, doubts, ends and takes back the earlier."""
        rows, places = np.unique(pairs, return_inverse=True)
        index, adjacent, later = context.index.nodes, _adjacent(context, pairs), places[:, 1]
        texts = [quote(context.graph.nodes, row) for row in rows]
        relations, stances = context.model.relations(texts, index["vector"][rows], places, adjacent)
        relations, stances = relations.clip(1e-6, 1 - 1e-6), stances[later].clip(1e-6, 1 - 1e-6)
        amends = adjacent & (relations[:, AMENDS] > relations[:, REPLACES])
        revises = relations[:, REPLACES] + adjacent * relations[:, AMENDS]

        # An ending needs more, the more it would hide. Both claims must state what has happened.
        said = [set(terms(text)) for text in texts]
        hidden = [len(said[a] - said[b]) + max(len(said[a]) - _SHORT, 0) for a, b in places]
        evidence = logit(relations[:, REPLACES]) - _PER_TERM * np.add(hidden, 1)
        evidence = np.minimum(evidence, 2 * logit(stances[:, STATES]))
        quoted = np.array([text.startswith(('"', "\u201c")) for text in texts])
        evidence[quoted[later]] = -np.inf  # They may be someone else's words.
        undoes = adjacent & (stances[:, UNDOES] > 0.5)
        revises[undoes] = stances[undoes, UNDOES]
        evidence[undoes] = logit(stances[undoes, UNDOES]) - 1

        spelt, repeats = list(map(words, texts)), relations[:, REPEATS]
        same = np.array([spelt[a] == spelt[b] for a, b in places])
        repeats[same], revises[same], evidence[same] = 1 - 1e-6, 0, -np.inf
        for place in np.flatnonzero(repeats > 0.5):
            paraphrase = np.vecdot(*index["subject"][pairs[place]]) > _SAME_SUBJECT
            repeats[place] *= _covers(texts[places[place, 0]], texts[later[place]], paraphrase)
        hinted = np.array(list(map(tells_of_change, texts)))[later] | undoes
        ended = evidence > np.where(hinted, self.margin, max(self.unhinted_margin, self.margin))
        merged = logit(repeats) > self.margin
        doubted = (revises > self.doubt) & ~merged
        order = np.flatnonzero(doubted)[np.argsort(-revises[doubted], kind="stable")]
        doubted[order[rank_in_group(later[order]) >= _MOST_DOUBTED]] = False
        if self.ask_llm and (llm := context.model.llm):
            for place in np.flatnonzero(doubted & ~ended & ~amends):
                if (outdated := llm.outdates(*(texts[n] for n in places[place]))) is not None:
                    doubted[place] = ended[place] = outdated
        return merged, doubted, ended, undoes


def _end(graph: SemanticGraph, earlier: Array, later: Array) -> None:
    """A statement ends when the first later one ends it, or ends one that says the same."""
    nodes, groups = graph.nodes, schema.same_groups(graph)
    starts, until = nodes["valid_from"], nodes["valid_until"].copy()
    np.fmin.at(until, earlier, starts[later])
    for row in np.flatnonzero(~np.isnan(until) & (np.bincount(groups)[groups] > 1)):
        alike = (groups == groups[row]) & (starts < until[row])
        until[alike] = np.fmin(until[alike], until[row])
    changed = np.flatnonzero(~np.isnan(until) & (until != nodes["valid_until"]))
    nodes.set(changed, valid_until=until[changed])


def _take_back(graph: SemanticGraph, rows: Array) -> None:
    """What these statements had ended or doubted holds again."""
    nodes, (later, earlier) = graph.nodes, linked_rows(graph, REVISES)
    if (undone := np.isin(later, rows)).any():
        groups = schema.same_groups(graph)
        ended = np.isin(nodes["valid_until"], nodes["valid_from"][rows])
        revised = np.isin(groups, groups[earlier[undone]])
        nodes.set(np.flatnonzero(ended & revised), valid_until=np.nan)
        graph.edges.remove(graph.links(REVISES)[undone])


def _adjacent(context: DialogueContext, pairs: Array) -> Array:
    """Whether the later one follows straight on: in one turn, or from the speaker's last."""
    bank, nodes, rows = context.bank, context.graph.nodes, statements(context.graph.nodes)
    (start, end), turns = nodes["valid_from"][pairs.T], nodes["episode"][pairs]
    between, speakers = np.zeros(len(pairs), int), nodes["speaker"][pairs[:, 0]]
    for speaker in np.unique(speakers):
        spoken = np.sort(bank["time"][bank["speaker"] == speaker])
        counts = spoken.searchsorted(end) - spoken.searchsorted(start, "right")
        between[speakers == speaker] = counts[speakers == speaker]
    first = np.diff(nodes["episode"][rows], prepend=0)[rows.searchsorted(pairs[:, 1])] != 0
    in_a_row = np.diff(rows.searchsorted(pairs))[:, 0] == 1
    # Turns that share a date tell their order by their ids.
    near = (between <= 0) & ((start < end) | (np.diff(turns)[:, 0] <= 2))
    return np.asarray(np.where(turns[:, 0] == turns[:, 1], in_a_row, near & first))


def _covers(earlier: str, later: str, paraphrase: bool) -> bool:
    """A merge shows only the later words, so those need every term of the earlier.

    Of a `paraphrase` they need only the names and numbers. Not every name has its capital, so no
    sentence repeats one in which only a word or two differ.
    """
    a, b = words(earlier), words(later)
    if len(a) == len(b) and 0 < sum(map(ne, a, b)) <= min(2, len(a) // 2):
        return False
    return (exact_terms(earlier) if paraphrase else set(terms(earlier))) <= set(terms(later))
