"""The jobs behind the dialogue tables, which are kept and found again as a stream's jobs are."""

from collections.abc import Callable

from sma._utils.errors import look_up
from sma._utils.tensors import resolved_device
from sma.evaluation.dialogue import answers, benchmarks, judgement
from sma.evaluation.dialogue.study import Study, summed
from sma.evaluation.fingerprint import digest, fingerprint
from sma.evaluation.jobs import limited_threads, platform_of
from sma.evaluation.sweep import Sweep, keep, kept, recover

JOBS = {
    "baselines": benchmarks.baselines,
    "left out": benchmarks.left_out,
    "cross-validated": benchmarks.cross_validated,
    "ablations": benchmarks.ablations,
    "judgement": judgement.judgement,
    "confaide": judgement.confaide,
    "false recall": answers.false_recall,
    "latency": benchmarks.latency,
    "horizons": benchmarks.horizons,
}


def reproduce_dialogue(study: Study, say: Callable[[str], None]) -> Sweep:
    keys = {
        name: f"dialogue-{name}-{digest([study.digest, fingerprint(job.__module__)])}"
        for name, job in JOBS.items()
    }
    wanted = {name: look_up("method", name, keys) for name in study.config.methods or JOBS}
    recover(keys.values(), ["dialogue"], study.folder)
    for name, key in wanted.items():
        if not kept(key, study.folder):
            say(f"Dialogue: {name}.")
            with limited_threads(1):
                runs = [run | {"key": key} for run in summed(JOBS[name](study))]
            runs[0] |= platform_of(resolved_device(study.config.device))
            keep(key, study.folder, runs)
    return Sweep([run for key in keys.values() for run in kept(key, study.folder)])
