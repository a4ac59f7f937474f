from dataclasses import asdict

from sma.benchmarks import StreamSettings
from sma.reporting.ablations import ablation_table, robustness_table


def run(method, seed, accuracy, harmonic=None, **stream):
    record = {"benchmark": "intents", "method": method, "seed": seed, "final_accuracy": accuracy}
    record["config"] = {"stream": asdict(StreamSettings(**stream))}
    return record | ({"few_shot": {"harmonic": harmonic}} if harmonic else {})


def test_an_ablation_is_set_against_sma_on_its_own_stream_and_seed():
    runs = [run("sma", 0, 0.9), run("sma", 1, 0.8), run("a", 1, 0.78), run("a", 0, 0.88)]
    runs += [run("sma", 0, 0.85, 0.7, shots=1), run("b", 0, 0.85, 0.6, shots=1)]
    table = ablation_table(runs)
    assert table.header == ["Ablation", "intents", "intents, 1-shot growth"]
    assert table.rows == [
        ["sma", "85.0 ± 63.5", "70.0"],
        ["a", "-2.0 ± 0.0", ""],
        ["b", "", "-10.0"],
    ]


def test_each_harder_stream_has_its_column():
    streams = [{}, {"blur": 0.3}, {"imbalance": 20.0}, {"label_noise": 0.1}]
    table = robustness_table([run("sma", 0, n / 10, **stream) for n, stream in enumerate(streams)])
    assert table.header[1:] == ["plain", "30% blurred", "long tail 1:20", "10% wrong labels"]
    assert table.rows == [["sma", "0.0", "10.0", "20.0", "30.0"]]
