import json

import pytest

from sma.reporting.report import tables
from sma.reporting.results import read_results, told_apart
from tests.reporting.records import bold, by_example, column, results, run, table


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
    [("robustness", "51.1", "73.0"), ("ablations", "-6.4", "-3.2")],
)
def test_the_other_tables_lead_with_it_too(name, overall, incremental):
    assert table(tie(), name).rows[1] == ["klda", overall]
    assert table(tie(), name, metric="incremental_accuracy").rows[1] == ["klda", incremental]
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
        rows = [
            row[row.index("p") :][:3] for row in table(seeded(), name, reference="replay").rows[-2:]
        ]
        assert rows == [["p", "ncm", "0.035"], ["p", "knn", "0.007"]]


def test_seeds_that_cannot_be_paired_or_do_not_vary_get_no_p_value():
    runs = [run(m, seed, final) for m, final in (("sma", 0.9), ("ncm", 0.8)) for seed in (0, 1)]
    runs += [run("knn", 5, 0.7), run("knn", 6, 0.6), run("klda", 0, 0.8), run("klda", 1, 0.9)]
    made = table(runs)
    assert column(made, "vs SMA") == ["", "-10.0 ± 0.0", "n/a", "-5.0 ± 63.5"]
    assert column(made, "p") == ["", "n/a", "n/a", "0.500"]
    assert "Seeds in common with sma: knn 0." in " ".join(made.notes)
    assert "p" not in table(tie()).header


def test_bold_goes_to_the_best_that_is_held_to_the_budget():
    runs = [run("sma", 0, 0.8, calibration_error=0.05), run("ncm", 0, 0.7, calibration_error=0.02)]
    runs += [run("knn", 0, 0.80004), run("joint", 0, 0.9, None), run("klda", 0, 0.95, 2**22)]
    made = table(runs, skipped=[run("slda", 0, 0)])
    assert bold(made, "Accuracy") == bold(made, "Forgetting") == ["sma", "knn"]
    assert (bold(made, "Calibration"), bold(made, "Learning")) == (["ncm"], [])
    assert made.title == "toy: 2 tasks, 1 MiB, 1 seed"
    notes = {
        "Not held to the budget, so never bold: joint, klda.",
        "With a budget of its own: klda 4 MiB.",
    }
    assert notes <= set(made.notes)
    assert bold(table([runs[0], runs[3]]), "Accuracy") == []


def test_a_budget_of_exemplars_exempts_only_unbudgeted_methods():
    stream = {"label_exemplars": 20, "first_task": 60, "shots": 5, "label_order": 1993}
    few = {"few_shot": {"new": 0.2, "old": 0.8, "harmonic": 0.32}, "retention": {}}
    methods = {"sma": 0.7, "icarl": 0.6, "offline": 0.9}
    runs = [run(m, 0, methods[m], None, stream, budgeted=m != "offline", **few) for m in methods]
    runs[0]["other_bytes"], runs[1]["other_bytes"] = 300 * 2**10, 3 * 2**19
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
    assert "Not held to the budget, so never bold: offline, mine." in made.notes
    assert made.header[1:3] == ["Accuracy", "Other state"]
    assert column(made, "Other state") == ["300 KiB", "1.5 MiB", "", "", ""]


def test_runs_of_other_protocols_are_not_averaged_together():
    other = {"scoring": "task", "online": 10, "exemplars": 2000}
    plain, second = tables(
        "results", results([run("sma", 0, 0.5), run("sma", 0, 0.9, None, other)])
    )
    assert (plain.rows[0][1], second.rows[0][1]) == ("50.0", "90.0")
    assert plain.name != second.name
    assert "task-incremental, one pass in batches of 10, 2,000 exemplars in all" in second.title


def test_only_what_was_measured_has_a_column():
    assert not {"Other state", "Kept", "Worst decile"} & set(table(tie()).header)
    (made,) = tables("main", results([run("sma", 0, 0.5, retention={"worst_decile": 0.25})]))
    assert column(made, "Worst decile") == ["25.0"]


def test_runs_of_different_code_are_not_averaged_together():
    runs = [run("sma", 0, 0.5, code="a1"), run("sma", 1, 0.9, code="b2"), run("ncm", 0, 0.7)]
    made = table(runs)
    assert [row[:2] for row in made.rows[:2]] == [["sma (code=a1)", "50.0"], ["sma", "90.0"]]
    assert "several versions" in made.notes[-1]
    assert table(runs, "headline").rows[0][1::2] == ["90.0", "70.0 (ncm)"]
    for record in runs:
        record["config"] |= {"settings": {}, "eval_every": 1, "probes": 0, "probe_shots": []}
    named = [record["method"] for record in told_apart(results(runs))["runs"]]
    assert named == ["sma (code=a1)", "sma (code=b2)", "ncm"]


def test_probes_make_no_other_version():
    probes = {"1": {"means": [0.5], "finetuned": [0.5]}}
    runs = [run("sma", 0, 0.5), run("sma", 0, 0.9, code="b2", benchmark="other", probes=probes)]
    assert "several versions" not in " ".join(table(runs).notes)


def test_the_headlines_rival_is_the_best_that_is_held_to_the_budget():
    runs = [run("sma", 0, 0.8), run("sma", 1, 0.9), run("new", 0, 0.7), run("newer", 0, 0.75)]
    runs += [run("joint", 0, 0.95, None), run("large", 0, 0.99, 2**22), run("ewc", 0, 0.1, None)]
    made = table([*runs, run("sma", 0, 0.5, benchmark="other")], "headline")
    assert made.header == ["Benchmark", "SMA", "SMA's forgetting", "Best rival", "EWC", "Joint"]
    assert made.rows == [
        ["toy", "85.0 ± 63.5", "15.0 ± 63.5", "75.0 (newer)", "10.0", "95.0"],
        ["other", "50.0", "50.0", "n/a", "n/a", "n/a"],
    ]


def test_each_budget_has_smas_paired_lead_over_its_best_rival():
    finals = {("sma", 2**20): 0.8, ("sma", 2**16): 0.7, ("a", 2**20): 0.6, ("a", 2**16): 0.5}
    finals["b", 2**20] = 0.85
    runs = [
        run(m, n, final + n / 10, budget) for (m, budget), final in finals.items() for n in (0, 1)
    ]
    made = table(runs, "budget", [run("b", 0, 0, 2**16)])
    assert made.header == ["Benchmark", "Method", "64 KiB", "1 MiB", "Seconds at 1 MiB"]
    assert [row[1:] for row in made.rows[2:]] == [
        ["b", "does not fit", "90.0 ± 63.5", "1.0"],
        ["best rival", "a", "b", ""],
        ["SMA's lead", "+20.0 ± 0.0", "-5.0 ± 0.0", ""],
    ]
    assert (bold(made, "64 KiB"), bold(made, "1 MiB")) == (["sma"], ["b"])


def test_in_transfer_ewc_gets_its_better_readout():
    def probed(method, means, finetuned):
        return run(
            method, 0, 0.5, probes={"5": {"means": [means] * 4, "finetuned": [finetuned] * 4}}
        )

    made = table([probed("ewc", 0.9, 0.2), probed("sma", 0.1, 0.3)], "transfer")
    assert made.rows[1] == ["5", "sma", "means", "10.0", "2.0× (2.0 to 2.0)"]
    assert made.header[-1] == "Against EWC" and "Efficiency" not in made.header


def test_the_published_table_pairs_with_sma_and_marks_what_was_not_run():
    scores = [("sma", 0, 0.95), ("sma", 1, 0.97), ("slda", 0, 0.92), ("slda", 1, 0.94)]
    runs = [
        by_example(name, seed, 0.5, own, benchmark="clinc150-bart") for name, seed, own in scores
    ]
    rows = {tuple(row[:2]): row[2:] for row in table(runs, "published").rows}
    assert rows["clinc150-bart", "slda"] == ["93.7", "93.0 ± 12.7", "-3.0 ± 0.0", "2 KiB"]
    assert rows["clinc150-bart", "five KLDAs"] == ["96.6", "", "", ""]
    assert rows["cifar100-vit", "ncm"] == ["83.4", "not run", "", ""]
