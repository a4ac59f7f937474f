"""Our measurements beside other people's figures."""

from sma.evaluation.statistics import estimate
from sma.reporting.results import Run, by, grouped, seed_range
from sma.reporting.table import Table, percent
from sma.reporting.transfer import HEADLINE_SHOTS, error_ratio, times

_CLAIMED_FORGETTING, _CLAIMED_TRANSFER = 0.16, 2.4

# Final accuracy in %, from Buzzega et al. 2020; CLS-ER's is from Arani et al. 2022.
PUBLISHED = {
    "permuted-mnist-full": {
        "finetune": 40.7,
        "ewc": 75.8,
        "replay": 80.6,
        "derpp": 88.2,
        "joint": 94.3,
    },
    "split-mnist": {
        "finetune": 19.6,
        "ewc": 20.5,
        "replay": 86.1,
        "derpp": 91.0,
        "cls-er": 92.05,
        "joint": 95.6,
    },
}


def claims_table(runs: list[Run]) -> Table:
    rows = []
    for benchmark, own in by("benchmark", runs).items():
        methods = by("method", own)
        if "probes" in own[0]:
            for method in (name for name in methods if name != "ewc"):
                ratio = error_ratio(methods.get("ewc", []), methods[method], HEADLINE_SHOTS)
                claim, met = f"≥ {_CLAIMED_TRANSFER}×", ratio and ratio[0] >= _CLAIMED_TRANSFER
                cells = (
                    [claim, times(ratio), _verdict(met)]
                    if method == "sma"
                    else ["", times(ratio), ""]
                )
                rows.append([f"{method}: transfer against EWC", benchmark, *cells])
            continue
        for method, repeats in methods.items():
            values = [run["forgetting"] for run in repeats]
            claim, verdict = "89" * (method == "finetune"), ""
            if method == "sma" and (measured := estimate(values)):
                claim = f"≤ {100 * _CLAIMED_FORGETTING:.0f}"
                verdict = _verdict(measured.mean <= _CLAIMED_FORGETTING)
            rows.append([f"{method}: forgetting (%)", benchmark, claim, percent(values), verdict])
    notes = [
        "The claims come from a description of this architecture that names no data set and "
        "defines no metric, so they are targets and not results to reproduce. Fine-tuning is tuned "
        "for accuracy, never towards its claim. Transfer is with 5 shots."
    ]
    header = ["Claim", "Benchmark", "Target", "Measured", "Outcome"]
    return Table("claims", "Claims, and what we measure", header, rows, notes, text_columns=2)


def _verdict(met: object) -> str:
    return "not measured" if met is None else "met" if met else "missed"


def calibration_table(runs: list[Run]) -> Table:
    rows = []
    groups = grouped(runs, lambda run: (run["benchmark"], run["method"]))
    for (benchmark, method), own in groups.items():
        if (published := PUBLISHED.get(benchmark, {}).get(method)) is not None:
            ours = [run["final_accuracy"] for run in own]
            difference = percent([sum(ours) / len(ours) - published / 100], "+")
            rows.append([benchmark, method, f"{published:.1f}", percent(ours), difference])
    notes = [
        "Final accuracy in %, with 500 stored examples where any are. Published: Buzzega et al. "
        "2020, and Arani et al. 2022 for CLS-ER. Ours: the mean and 95% interval over "
        f"{seed_range(groups.values())} seeds."
    ]
    header = ["Benchmark", "Method", "Published", "Ours", "Difference"]
    return Table("calibration", "Our baselines beside the published ones", header, rows, notes, 2)
