import math

import pytest

from sma._utils.files import configs_folder
from sma.evaluation.config import tuned_settings
from sma.evaluation.tuning import Trial, edges, grid, leader, next_trial, proposal, winner

AXES = {"rate": "x3", "steps": "x2", "bits": [1, 2, 4, 8]}
START = {"rate": 0.1, "steps": 2, "bits": 2, "head": "linear"}


def searched(score, count, starts=(START,), axes=AXES):
    trials = []
    while len(trials) < count and (settings := next_trial(starts, axes, trials)):
        trials.append(Trial(settings, score(settings)))
    return trials


def bowl(own):
    gaps = math.log(own["rate"] / 8.1, 3), math.log2(own["steps"] / 4), math.log2(own["bits"])
    return 0.9 - 0.02 * sum(gap**2 for gap in gaps)


def test_the_search_walks_past_its_start_until_the_best_is_enclosed():
    assert edges(AXES, searched(bowl, 4)) and not edges(AXES, trials := searched(bowl, 12))
    assert leader(trials).settings == START | {"rate": 8.1, "steps": 4, "bits": 1}
    assert len({str(trial.settings) for trial in trials}) == 12


def test_the_end_of_a_list_stays_an_edge_and_a_failed_trial_never_leads():
    trials = searched(lambda own: None if own["rate"] > 0.2 else own["bits"] / 10, 16)
    assert edges(AXES, trials) == [("bits", 1)] and leader(trials).settings["rate"] == 0.1


@pytest.mark.parametrize(
    ("scores", "leads"),
    [((0.7, 0.704), 0), ((0.92, 0.922), 1), ((0.02, 0.021), 1), ((None, 0.1), 1)],
)
def test_a_lead_needs_a_margin_that_narrows_towards_the_ends(scores, leads):
    assert leader([Trial({"n": n}, score) for n, score in enumerate(scores)]).settings["n"] == leads


@pytest.mark.parametrize(("peak", "count"), [(1, 4), (27, 5), (1e9, 8)])
def test_extra_trials_go_only_to_a_leader_on_an_edge(peak, count):
    spaces = {"slda": {"starts": [{"shrinkage": 1}], "axes": {"shrinkage": "x3"}, "trials": 4}}
    trials = []
    while settings := proposal("slda", spaces, {}, trials):
        trials.append(Trial(settings, 0.9 - 0.03 * abs(math.log(settings["shrinkage"] / peak))))
    assert len(trials) == count


def test_a_small_space_is_tried_whole():
    trials = searched(bowl, 16, axes={"bits": AXES["bits"]})
    assert sorted(trial.settings["bits"] for trial in trials) == AXES["bits"]


STREAMS = sorted(path.stem for path in (configs_folder() / "tuned").iterdir())


@pytest.mark.parametrize("stream", STREAMS)
def test_every_shipped_winner_led_its_trials_and_sits_on_no_edge(stream):
    spaces, tuned = grid(stream)[1], tuned_settings(stream)
    assert tuned.keys() == spaces.keys() | {"validation_accuracy"} and "sma" not in tuned
    for name in spaces:
        trials = []
        for score in tuned["validation_accuracy"][name]:
            trials.append(Trial(proposal(name, spaces, tuned, trials), score))
        assert proposal(name, spaces, tuned, trials) is None
        assert winner(name, spaces[name], trials) == tuned[name]
        assert (name, edges(spaces[name].get("axes", {}), trials)) == (name, [])
