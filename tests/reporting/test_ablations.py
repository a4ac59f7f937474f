from tests.reporting.records import run, table


def test_an_ablation_is_set_against_sma_on_its_own_stream_and_seed():
    runs = [run("sma", 0, 0.9), run("sma", 1, 0.8), run("a", 1, 0.78), run("a", 0, 0.88)]
    runs += [run(m, 0, final, 2**18, {"shots": 1}) for m, final in (("b", 0.6), ("sma", 0.7))]
    made = table(runs, "ablations")
    assert made.header == ["Method", "toy", "toy, 256 KiB, 1-shot growth"]
    assert made.rows == [
        ["sma", "85.0 ± 63.5", "70.0"],
        ["a", "-2.0 ± 0.0", ""],
        ["b", "", "-10.0"],
    ]


def test_each_harder_stream_has_its_column():
    streams = [{}, {"blur": 0.3}, {"imbalance": 20.0}, {"label_noise": 0.1}]
    made = table([run("sma", 0, n / 10, stream=own) for n, own in enumerate(streams)], "robustness")
    assert made.header[1:] == ["plain", "30% blurred", "long tail 1:20", "10% wrong labels"]
    assert made.rows == [["sma", "0.0", "10.0", "20.0", "30.0"]]
