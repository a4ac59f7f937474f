import pytest

from sma.reporting import figures
from sma.reporting.figures import budget_figure, styles
from sma.reporting.runs import View, frame
from tests.reporting.records import by_example, run


def curves(runs, view=None):
    return figures.curves(frame(runs), view or View())


def drawn(figure, panel=0):
    return {line.get_label(): line.get_xydata().tolist() for line in figure.axes[panel].lines}


def dots(axes):
    names = [label.get_text() for label in axes.get_xticklabels()]
    return dict(zip(names, [line.get_xydata()[0].tolist() for line in axes.lines], strict=True))


def test_no_two_methods_look_alike_in_grey():
    looks = styles([f"variant {n}" for n in range(26)])
    assert len({(look["marker"], look["markerfacecolor"] == "white") for look in looks}) == 26


def test_a_crowd_is_cut_to_sma_joint_and_the_best_with_the_baselines_apart():
    runs = [run(f"m{n}", 0, 0.7 + n / 100) for n in range(9)] + [run("twin", 0, 0.7 + 8 / 100)]
    runs += [run("sma", 0, 0.6), run("joint", 0, 0.65, None), run("free", 0, 0.9, None)]
    figure = curves([*runs, run("ewc", 0, 0.1, None)])
    assert set(drawn(figure)) == {"sma", "joint", "m4", "m5", "m6", "m7", "m8"}
    assert set(drawn(figure, 1)) == {"sma", "ewc"}
    assert figure.legends[0].get_title().get_text() == "Not drawn: m0, m1, m2, m3, twin, free."
    low, high = figure.axes[0].get_ylim()
    assert 55 < low < 60 and 95 < high < 100
    asked = curves(runs, View(methods=[own["method"] for own in runs], range=[60, 100]))
    assert (len(drawn(asked)), asked.axes[0].get_ylim()) == (13, (60, 100))


def test_runs_tested_only_at_the_end_are_dots_side_by_side():
    ended = [run(m, n, 0.5, accuracy_curve=[None, 0.5 + n / 2]) for m in "ab" for n in (0, 1)]
    figure = curves([run("sma", 0, 0.6, stream={"stop_after": 2}), *ended])
    lines, ends = figure.axes
    assert dots(ends) == {"a": [0, 75], "b": [1, 75]} and ends.get_ylim() == lines.get_ylim()
    assert len(ends.collections) == 2  # Their intervals.
    assert "only the first 2 tasks" in figure.get_suptitle().replace("\n", " ")


def test_a_collapsed_method_does_not_stretch_the_budgets_axis():
    finals = {"sma": 0.9, "a": 0.88, "b": 0.86, "collapsed": 0.05}
    runs = [run(m, 0, finals[m], budget) for m in finals for budget in (2**18, 2**20)]
    runs += [run("b", 0, 0.5, benchmark="other"), run("joint", 0, 0.91, None)]
    figure = budget_figure(frame(runs), View())
    top, other, bottom, _ = figure.axes
    assert top.get_ylim()[0] > 80 and len(top.lines) == len(bottom.lines) == 5
    assert [label.get_text() for label in top.get_xticklabels()] == ["256 KiB", "1 MiB"]
    assert drawn(figure, 2)["sma"] == [[1, 90]]
    assert other.lines[0].get_color() == top.lines[2].get_color()
    assert [text.get_text() for text in figure.legends[0].texts] == [*finals, "joint"]


def test_the_curve_follows_the_metric():
    runs = [by_example("sma", 0, 0.25, 0.5), by_example("sma", 1, 0.25, 1.0)]
    assert drawn(curves(runs)) == {"sma": [[1, 95], [2, 75]]}
    assert drawn(curves(runs, View(metric="final_accuracy"))) == {"sma": [[1, 95], [2, 25]]}
    figure = curves(runs, View(metric="forgetting"))
    assert (dots(*figure.axes), figure.legends) == ({"sma": [0, 75]}, [])


@pytest.mark.parametrize("metric", [None, "online_accuracy"])
def test_an_online_run_is_drawn_against_examples(metric):
    runs = [
        by_example("sma", seed, 0.5, 0.5, online_accuracy=0.6, online_curve=[[x, 0.75], [90, 0.5]])
        for seed, x in enumerate([40, 50])
    ]
    figure = curves([*runs, by_example("joint", 0, 0.5, 1.0)], View(metric=metric))
    assert drawn(figure) == {"sma": [[45, 75], [90, 50]]}
    assert dots(figure.axes[1]) == {"joint": [0, 100]}
    assert figure.axes[0].get_xlabel() == "Examples learned"
