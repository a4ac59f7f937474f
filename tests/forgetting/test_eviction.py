import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sma._utils.plugins import pinned
from sma.consolidation import Context
from sma.episodic.bank import EpisodicBank
from sma.forgetting.eviction import ByImportance, Forgetting
from sma.forgetting.settings import SIGNALS, ForgettingSettings, Importance
from sma.storage.codec import RotatedCodec


def filled(size, bits=8, pending=0, **columns):
    bank = EpisodicBank(RotatedCodec(32))
    bank.add(np.random.default_rng(0).normal(size=(size, 32)), bits, **columns)
    bank.consolidated_id = size - pending
    return bank


def forget(bank, nbytes, settings, seed):
    """Gives how many episodes went."""
    size, importance = len(bank), Importance(settings.signals, {})(bank, None)
    priorities = ByImportance(settings, seed)(Context(bank, None, None), importance)
    ids = bank["id"].copy()
    Forgetting(bank, None, settings, ids, importance, priorities).free_episodes(nbytes)
    return size - len(bank)


def test_signals_worked_by_hand():
    bank = filled(4, concept=[7, 7, 2, 7], surprise=[0, 51, 255, 0], uses=[0, 1, 3, 0])
    values = {name: signal(bank).tolist() for name, signal in SIGNALS.built_in.items()}
    assert values == {
        "plausibility": [1, 1, 0, 1],
        "use": [0, 1 / 2, 3 / 4, 0],
        "recency": pytest.approx([2**-0.75, 2**-0.5, 2**-0.25, 1]),
    }


@given(st.integers(1, 3000), st.integers(0, 20), st.integers(1, 8))
def test_enough_is_freed_and_never_from_the_protected(wanted, pending, fewest):
    bank = filled(60, pending=pending, pinned=np.arange(60) % 7 == 0)
    before = bank.nbytes
    forget(bank, wanted, ForgettingSettings(fewest_bits=fewest), seed=0)
    assert len(bank.pending) == pending
    assert bank["bits"][bank["pinned"]].tolist() == [8] * 9
    assert bank["bits"].min() >= fewest
    assert bank["bits"][bank.pending].min(initial=8) >= 4
    nothing_left = (bank["pinned"] | (bank["id"] > 60 - pending)).all()
    assert nothing_left or wanted <= before - bank.nbytes < wanted + 50


def test_episodes_fade_before_any_is_evicted():
    bank = filled(100)
    assert forget(bank, 100 * 6 * bank.plane_bytes, ForgettingSettings(), seed=0) == 0
    assert set(bank["bits"]) == {2}


def surprise(bank):
    return bank["surprise"] / 255


@pytest.mark.parametrize(("chance", "share"), [(0, 1), (1, 0.75)])
def test_episodes_are_kept_in_proportion_to_importance(chance, share):
    bank = filled(20_000, bits=1, surprise=np.tile([60, 180], 10_000))
    settings = ForgettingSettings({pinned(surprise): 1}, chance=chance)
    for _ in range(19):  # Little by little: fresh draws each time would leave only the important.
        forget(bank, 1000 * (bank.row_bytes + bank.plane_bytes), settings, seed=0)
    assert len(bank) == 1000
    assert (bank["surprise"] == 180).mean() == pytest.approx(share, abs=0.04)
