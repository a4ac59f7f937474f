from datetime import date

import numpy as np
import pytest

from sma.data.messages.checking import as_time
from sma.dialogue.index import Terms, bm25, hashed_terms, rarities
from sma.dialogue.text.dates import absolute_dates, relative_dates
from sma.dialogue.text.words import names, sentences

WEDNESDAY = date(2024, 3, 6)


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("I ran yesterday.", "2024-03-05", "2024-03-05"),
        ("The day before yesterday", "2024-03-04", "2024-03-04"),
        ("6 days ago", "2024-02-29", "2024-02-29"),
        ("two weeks ago", "2024-02-19", "2024-02-25"),
        ("last Wednesday", "2024-02-28", "2024-02-28"),
        ("next Monday", "2024-03-11", "2024-03-11"),
        ("last weekend", "2024-03-02", "2024-03-03"),
        ("last month", "2024-02-01", "2024-02-29"),
        ("我昨天去了", "2024-03-05", "2024-03-05"),
        ("on 7 May, 2023", "2023-05-07", "2023-05-07"),
        ("on May 7th", "2023-05-07", "2023-05-07"),
        ("in February", "2024-02-01", "2024-02-29"),
        ("in 2021", "2021-01-01", "2021-12-31"),
    ],
)
def test_dates_worked_out_on_a_calendar(text, first, last):
    (span,) = relative_dates(text, WEDNESDAY) + absolute_dates(text, WEDNESDAY)
    assert (str(span.first), str(span.last)) == (first, last)


@pytest.mark.parametrize(
    "text", ["May I ask?", "the last week of term", "31 June", "yesterdays", "9999-12-31"]
)
def test_what_is_no_date(text):
    assert relative_dates(text, WEDNESDAY) + absolute_dates(text, WEDNESDAY) == []


@pytest.mark.parametrize(
    "day", ["2025-01-13", "20250113", "2025/1/13", "13 Jan 2025", "January 13, 2025"]
)
def test_a_time_however_it_is_spelled(day):
    assert str(as_time(f"{day} 14:30+02:00")) == "2025-01-13 14:30:00+02:00"
    assert str(as_time(day, day_end=True)) == "2025-01-13 23:59:59.999999+00:00"


def test_sentences_and_names():
    text = "Dr. Lind paid $3.50, e.g. for tea. Then I met Ann Lee!\n好。是的"
    expected = ["Dr. Lind paid $3.50, e.g. for tea.", "Then I met Ann Lee!", "好。", "是的"]
    assert sentences(text) == expected
    assert names(text) == ["Lind", "Ann Lee"]


def test_bm25_worked_by_hand():
    terms = Terms([hashed_terms(text) for text in ("cats cat dog", "the dog")])
    edges = terms.edges(hashed_terms("cat"))
    expected = np.log(2) * 2 * 2.2 / (2 + 1.2 * (0.4 + 0.6 * 3 / 2))
    assert edges.texts.tolist() == [0]
    assert bm25(edges, terms.lengths, rarities(np.ones(1), 2)) == pytest.approx([expected])
