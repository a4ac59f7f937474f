"""The runs behind the dialogue tables, each kept as soon as it is made."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from sma._utils.errors import look_up
from sma._utils.tensors import choose_device
from sma.evaluation.dialogue.benchmarks import Run, ablations, baselines, cross_validated, left_out
from sma.evaluation.dialogue.costs import horizons, latency
from sma.evaluation.dialogue.judgement import judgement
from sma.evaluation.dialogue.rewording import false_recall
from sma.evaluation.dialogue.sensitivity import confaide
from sma.evaluation.dialogue.study import Study
from sma.evaluation.records import platform_of
from sma.evaluation.sweep import Sweep

JOBS: dict[str, Callable[[Study], Iterable[Run]]] = {
    "baselines": baselines,
    "left out": left_out,
    "cross-validated": cross_validated,
    "ablations": ablations,
    "judgement": judgement,
    "confaide": confaide,
    "false recall": false_recall,
    "latency": latency,
    "horizons": horizons,
}


def reproduce_dialogue(study: Study, say: Callable[[str], None]) -> Sweep:
    wanted = study.config.methods or list(JOBS)
    for name in wanted:
        look_up("method", name, JOBS)
    torch.set_num_threads(1)
    for name in wanted:
        if not _finished(study, name):
            say(f"Dialogue: {name}.")
            with threadpool_limits(1):
                runs = [run | {"job": name, "digest": study.digest} for run in JOBS[name](study)]
            runs[0] |= platform_of(str(choose_device(study.config.device)))
            Sweep(runs).save(_record_path(study, name))
    return Sweep([run for name in JOBS for run in _finished(study, name)])


def _record_path(study: Study, job: str) -> Path:
    return study.folder / "records" / f"dialogue-{job}-{study.digest}.json"


def _finished(study: Study, job: str) -> list[Run]:
    """A clone has the result file but not the records."""
    for path in (_record_path(study, job), study.folder / "dialogue.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            runs = json.loads(path.read_bytes())["runs"]
            return [run for run in runs if (run["job"], run["digest"]) == (job, study.digest)]
    return []
