import numpy as np
import pytest

from sma import SMAError
from sma.storage.state import state_bytes
from sma.storage.table import Table


def test_columns_cost_only_what_their_values_need():
    table = Table(unused=int, small=int, large=int, real=np.float32)
    table.append(3, small=[0, 1, 255], large=[0, 0, 256], real=0.5)
    assert table.row_bytes == 0 + 1 + 2 + 4
    assert table.nbytes == state_bytes(table.state()) == 8 + 3 * 7


def test_a_new_row_does_not_inherit_a_removed_rows_values():
    table = Table(value=int)
    table.append(3, value=[5, 6, 7])
    table.remove(np.array([0]))
    table.append(1)
    assert table["value"].tolist() == [6, 7, 0]


def test_columns_that_a_rule_declared_come_back_unasked():
    table, other = Table(), Table()
    table.declare("pair", np.float16, (2,))
    table.append(2, pair=[[1, 2], [3, 4]])
    other.restore(table.state())
    assert other["pair"].tolist() == [[1, 2], [3, 4]]
    assert other.nbytes == table.nbytes == 8 + 8


def test_writes_that_the_state_would_lose_are_refused():
    table = Table(value=int)
    table.append(1)
    with pytest.raises(SMAError, match="negative"):
        table.set(np.array([0]), value=-1)
    with pytest.raises(ValueError, match="read-only"):
        table["value"][0] = 1
