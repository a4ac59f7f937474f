import json

import pytest

from sma.learners import METHODS
from sma.reporting.protocol import UNBUDGETED
from sma.reporting.published import published_table
from sma.reporting.report import tables
from sma.reporting.results import read_results
from sma.reporting.view import View
from tests.reporting.records import bold, by_example, column, results, run


def table(runs, name="main", skipped=(), **view):
    return tables(name, results(runs, skipped), View(**view))[0]


def tie(**more):
    """Level by task, and far apart by example."""
    return [by_example("sma", 0, 0.359, 0.575, **more), by_example("klda", 0, 0.36, 0.511, **more)]


def test_unequal_tasks_are_led_by_overall_accuracy():
    made = table(tie())
    assert made.header[1:5] == ["Overall", "Incremental", "vs SMA", "By task"]
    assert made.rows[1][:5] == ["klda", "51.1", "73.0", "-6.4", "36.0"]
    assert (bold(made, "Overall"), bold(made, "By task")) == (["sma"], ["klda"])
    assert column(table(tie(), metric="final_accuracy"), "vs SMA") == ["", "+0.1"]
    assert table(tie(equal_tasks=True)).header[1:4] == ["Accuracy", "vs SMA", "Incremental"]


def test_older_records_lead_with_overall_accuracy_only_if_all_have_it(tmp_path):
    stored = [run("sma", 0, 0.4, plain_accuracy=0.6), run("ncm", 0, 0.4, plain_accuracy=0.5)]
    (tmp_path / "results.json").write_text(json.dumps({"format": 1, "runs": stored}))
    old = read_results(tmp_path / "results.json")["runs"]
    assert column(table(old), "Overall") == ["60.0", "50.0"]
    assert table([*old, run("knn", 0, 0.3)]).header[1] == "Accuracy"
    assert table([run("sma", 0, 0.4, overall_accuracy=0.4)]).header[1] == "Accuracy"


@pytest.mark.parametrize(
    ("name", "overall", "incremental"),
    [("budget", "51.1", "73.0"), ("robustness", "51.1", "73.0"), ("ablations", "-6.4", "-3.2")],
)
def test_the_other_tables_lead_with_it_too(name, overall, incremental):
    rows = table(tie(), name).rows
    assert [rows[1], rows[3]] == [
        ["Overall", "klda", overall],
        ["Incremental", "klda", incremental],
    ]
    assert table(tie(), name, metric="final_accuracy").rows[0] == ["sma", "35.9"]


def test_the_gain_from_unlabelled_rows_is_by_example():
    runs = [
        by_example("sma", 0, 0.3, overall, stream={"labelled": 1, "unlabelled": given})
        for overall, given in ((0.6, True), (0.5, False))
    ]
    assert table(runs, "knowledge").rows == [["toy", "1", "sma", "60.0", "+10.0"]]


def seeded():
    scores = {"ncm": [0.52, 0.63, 0.74], "replay": [0.5, 0.6, 0.7], "knn": [0.59, 0.7, 0.81]}
    return [run(m, seed, own[seed]) for m, own in scores.items() for seed in (2, 0, 1)]


def test_any_row_can_be_the_reference():
    """t is 3√3 and 10√3, so p is 0.0351 and 0.0033 before the smaller is doubled."""
    made = table(seeded(), reference="replay")
    assert column(made, "vs replay") == ["+3.0 ± 2.5", "", "+10.0 ± 2.5"]
    assert column(made, "p") == ["0.035", "", "0.007"]
    assert column(table(seeded()), "vs ncm")[1] == "-3.0 ± 2.5"
    for name in ("budget", "robustness", "ablations"):
        rows = table(seeded(), name, reference="replay").rows
        assert rows[-2:] == [["p", "ncm", "0.035"], ["p", "knn", "0.007"]]


def test_seeds_that_cannot_be_paired_or_do_not_vary_get_no_p_value():
    runs = [run(m, seed, final) for m, final in (("sma", 0.9), ("ncm", 0.8)) for seed in (0, 1)]
    made = table([*runs, run("knn", 5, 0.7), run("knn", 6, 0.6)])
    assert column(made, "vs SMA") == ["", "-10.0 ± 0.0", "n/a"]
    assert column(made, "p") == ["", "n/a", "n/a"]
    assert "Seeds in common with sma: knn 0." in " ".join(made.notes)
    assert "p" not in table(tie()).header


def test_bold_goes_to_the_best_that_is_held_to_the_budget():
    runs = [run("sma", 0, 0.8, calibration_error=0.05), run("ncm", 0, 0.7, calibration_error=0.02)]
    runs += [run("knn", 0, 0.80004), run("joint", 0, 0.9, None), run("klda", 0, 0.95, 2**22)]
    made = table(runs, skipped=[run("slda", 0, 0)])
    assert bold(made, "Accuracy") == bold(made, "Forgetting") == ["sma", "knn"]
    assert (bold(made, "Calibration"), bold(made, "Learning")) == (["ncm"], [])
    assert made.title == "toy: 2 tasks, 1 MiB, 1 seed"
    notes = {"Not held to the budget: joint.", "With a budget of its own: klda 4 MiB."}
    assert notes <= set(made.notes)
    assert bold(table([runs[0], runs[3]]), "Accuracy") == []


def test_a_budget_of_exemplars_exempts_only_unbudgeted_methods():
    stream = {"label_exemplars": 20, "first_task": 60, "shots": 5, "label_order": 1993}
    few = {"few_shot": {"new": 0.2, "old": 0.8, "harmonic": 0.32}, "retention": {}}
    methods = {"sma": 0.7, "icarl": 0.6, "offline": 0.9}
    runs = [run(method, 0, final, None, stream, **few) for method, final in methods.items()]
    runs += [run("mine", 0, 0.8, None, stream, budgeted=False), run("klda", 0, 0.5, 2**20, stream)]
    (made,) = tables("protocols", results(runs))
    assert made.title == (
        "toy: 2 tasks, 60 labels in the first task, 5-shot sessions, label order 1993, "
        "20 exemplars a label, 1 seed"
    )
    assert [column(made, part)[0] for part in ("New", "Old", "Harmonic")] == [
        "20.0",
        "80.0",
        "32.0",
    ]
    assert bold(made, "Accuracy") == ["sma"]
    assert "Not held to the budget: offline, mine." in made.notes


def test_runs_of_other_protocols_are_not_averaged_together():
    other = {"scoring": "task", "online": 10, "exemplars": 2000}
    plain, second = tables(
        "results", results([run("sma", 0, 0.5), run("sma", 0, 0.9, None, other)])
    )
    assert (plain.rows[0][1], second.rows[0][1]) == ("50.0", "90.0")
    assert plain.name != second.name
    assert "task-incremental, one pass in batches of 10, 2,000 exemplars in all" in second.title


def test_the_unbudgeted_methods_are_known_by_name():
    assert set(UNBUDGETED) == {name for name, method in METHODS.items() if not method.budgeted}


def test_the_published_table_pairs_with_sma_and_marks_what_was_not_run():
    scores = [("sma", 0, 0.95), ("sma", 1, 0.97), ("slda", 0, 0.92), ("slda", 1, 0.94)]
    runs = [
        by_example(name, seed, 0.5, own, benchmark="clinc150-bart") for name, seed, own in scores
    ]
    rows = {tuple(row[:2]): row[2:] for row in published_table(runs).rows}
    assert rows["clinc150-bart", "slda"] == ["93.7", "93.0 ± 12.7", "-3.0 ± 0.0", "2 KiB"]
    assert rows["clinc150-bart", "five KLDAs"] == ["96.6", "", "", ""]
    assert rows["cifar100-vit", "ncm"] == ["83.4", "not run", "", ""]
