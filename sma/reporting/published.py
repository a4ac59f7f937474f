"""Our accuracy beside published figures, in the settings that they were published for."""

from sma.reporting.measures import measured, reader
from sma.reporting.results import Run, by, grouped, paired, seed_range
from sma.reporting.table import Table, percent, size

# Final accuracy in %. A row that is no method of ours has only the published figure.
FIGURES = {
    "clinc150-bart": {
        "klda-published": 95.9,
        "slda": 93.7,
        "five KLDAs": 96.6,
        "BART, fine-tuned on all tasks": 95.3,
    },
    "banking77-bart": {
        "klda-published": 92.2,
        "slda": 89.1,
        "five KLDAs": 93.0,
        "BART, fine-tuned on all tasks": 91.4,
    },
    "split-mnist-online": {
        "RanDumb": 98.3,
        "CLS-ER, 500 stored": 92.05,
        "DER++, 500 stored": 91.0,
    },
    "cifar100-vit": {"ranpac": 89.0, "ncm": 83.4, "RanPAC, adapted to the first task": 92.2},
}
_DIFFERENCES = (
    "BART: Momeni et al. 2025. They test on splits of their own, of 750 and 1,000 texts, and we on "
    "the official 4,500 and 3,080. Both average the model's last layer over the tokens, but our "
    "vectors then get unit length. klda-published has their 5,000 features, and a kernel width and "
    "shrinkage that we tuned.",
    "Split MNIST: Prabhu et al. 2024, Arani et al. 2022 and Buzzega et al. 2020. All make one pass "
    "with nothing pretrained. RanDumb has no budget, and the other two train an MLP and store "
    "whole images. Our methods have 1 MiB, may train a conv net, and compress what they store.",
    "ViT-B/16: McDonnell et al. 2023. Encoding CIFAR-100 at 224 pixels needs a GPU.",
    "The figures for BART, RanDumb and ViT-B/16 are second-hand: we could not check them against "
    "the papers' own tables.",
)


def published_table(runs: list[Run]) -> Table:
    rows, groups, settings = [], list[list[Run]](), by("benchmark", runs)
    for setting in dict.fromkeys([*settings, *FIGURES]):
        methods, figures = by("method", settings.get(setting, [])), FIGURES.get(setting, {})
        groups += methods.values()
        for method in dict.fromkeys([*methods, *figures]):
            cells = ["" if methods else "not run", "", ""]
            if own := methods.get(method):
                gaps = paired(own, methods.get("sma", []), reader("overall_accuracy"))
                cells = [
                    percent(measured("overall_accuracy", own)),
                    "" if method == "sma" else percent(gaps, "+"),
                    size(max(run["state_bytes"] for run in own)),
                ]
            theirs = str(figures.get(method, ""))
            rows.append([setting, method, theirs, *cells])
    note = (
        "Accuracy by example after the last task, in %. Ours: the mean and 95% interval over "
        f"{seed_range(groups)} seeds. vs SMA: the difference, paired by seed."
    )
    header = ["Protocol", "Method", "Published", "Ours", "vs SMA", "State"]
    return Table("published", "Beside published figures", header, rows, [note, *_DIFFERENCES], 2)


# Final accuracy in %, from Buzzega et al. 2020; CLS-ER's is from Arani et al. 2022.
_CALIBRATION = {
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


def calibration_table(runs: list[Run]) -> Table:
    rows = []
    groups = grouped(runs, lambda run: (run["benchmark"], run["method"]))
    for (benchmark, method), own in groups.items():
        if (published := _CALIBRATION.get(benchmark, {}).get(method)) is not None:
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
