"""Real worker processes and a real two-node Ray cluster, each losing a worker part way."""

import multiprocessing
import shutil
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from sma import SMAError
from sma._utils.files import cache_folder
from sma.evaluation import jobs as running
from sma.evaluation.config import plan
from sma.evaluation.jobs import launch
from sma.evaluation.sweep import sweep
from tests.platforms.pretend import pretend_gpu

NODE = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
NODE |= {"include_dashboard": False}
OPTIONS = {
    "encoder": "hashing:32",
    "stop_after": 20,
    "tuned": False,
    "methods": ["finetune", "wild", "slda"],
    "finetune": {"epochs": 12},
    "wild": {"method": "finetune", "optimiser": "sgd", "learning_rate": 1e30},
}


def outcome(folder, **options):
    config, jobs = plan(OPTIONS | {"out": str(folder)} | options)
    result = sweep(jobs, config)
    return [run["accuracy_matrix"] for run in result.runs], [run["reason"] for run in result.failed]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    matrices, failures = outcome(tmp_path_factory.mktemp("serial"))
    assert (len(matrices), len(failures)) == (2, 1)
    return matrices, failures


def outcome_after_a_loss(folder, find_workers, **options):
    killed, over = [], threading.Event()

    def kill_once_under_way():
        while not over.is_set() and not list(folder.glob("checkpoints/*finetune*.safetensors")):
            time.sleep(0.01)
        for worker in find_workers():
            worker.kill()
            killed.append(worker)

    killer = threading.Thread(target=kill_once_under_way)
    killer.start()
    try:
        result = outcome(folder, **options)
        assert killed
        return result
    finally:
        over.set()
        killer.join()


@pytest.mark.slow
def test_local_processes(tmp_path, expected):
    assert outcome_after_a_loss(tmp_path, multiprocessing.active_children, workers=2) == expected


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two nodes, each with one CPU."""
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # Or Ray asks clouds' metadata servers.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Keeps Ray on loopback.
        patch.setenv("RAY_worker_niceness", "0")  # Or a busy machine starves them.
        cluster = pytest.importorskip("ray.cluster_utils").Cluster()
        try:
            for _ in range(2):
                cluster.add_node(**NODE)
            yield cluster
        finally:
            cluster.shutdown()


@pytest.mark.slow
def test_a_ray_cluster(tmp_path, expected, cluster):
    def busy_workers():
        ours = psutil.Process().children(recursive=True)
        return [p for p in ours if p.is_running() and "ray::_on_node" in " ".join(p.cmdline())]

    options = {"launcher": "ray", "address": cluster.address}
    assert outcome_after_a_loss(tmp_path, busy_workers, **options) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("asked", "lacking"), [({"threads": 2}, "2 CPUs"), ({"device": "cuda"}, "1 CPU and a GPU")]
)
def test_what_no_node_has_is_an_error(tmp_path, cluster, asked, lacking):
    with pytest.warns(match="Waiting up to 1 s"), pytest.raises(SMAError, match=f"has {lacking}:"):
        outcome(tmp_path, launcher="ray", address=cluster.address, wait=1, **asked)


@pytest.fixture
def own_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"{n % 2 * 9 + n / 50},{'ab'[n % 2]}" for n in range(30)]
    Path("rows.csv").write_text("\n".join(["x,label", *rows]))
    return {"data": {"train": "rows.csv"}, "methods": ["ncm"], "out": "out", "launcher": "ray"}


@pytest.mark.slow
def test_a_run_with_relative_paths_waits_for_a_node_and_uses_its_gpu(
    cluster, own_file, monkeypatch
):
    import ray

    asked, nodes, remote = [], [], ray.remote
    monkeypatch.setattr(ray, "remote", lambda **own: asked.append(own) or remote(**own))

    def grow(*_, **__):
        nodes.append(cluster.add_node(**NODE | {"num_cpus": 2, "num_gpus": 1}))

    monkeypatch.setattr(running, "warnings", SimpleNamespace(warn=grow))
    config, jobs = plan(own_file | {"address": cluster.address, "threads": 2})
    try:
        result = sweep(jobs, config)
    finally:
        for node in nodes:
            cluster.remove_node(node)
    assert ([run["final_accuracy"] for run in result.runs], result.failed) == ([1], [])
    assert [own["num_gpus"] for own in asked] == [1]
    assert list(Path("out/tensorboard").rglob("events.*"))


def test_a_client_address_is_refused_by_name(own_file):
    config, jobs = plan(own_file | {"address": "ray://127.0.0.1:10001"})
    with pytest.raises(SMAError, match="ray:// is not supported"):
        sweep(jobs, config)


def test_the_node_chooses_the_device_and_a_folder_that_it_can_write(own_file, monkeypatch):
    monkeypatch.setattr(running, "run_job", lambda *given: given)
    (job,) = plan(own_file | {"address": "127.0.0.1:6379"})[1]
    with pretend_gpu("cuda"):
        given = running._on_node(job, "auto", "absent", "rows.csv/out", {})
    assert (job.device, given[0].device, given[1].parent) == ("cpu", "cuda", cache_folder())
    with pytest.raises(SMAError, match="use device=cuda"):
        plan(own_file | {"address": "127.0.0.1:6379", "device": "cuda:1"})


@pytest.mark.parametrize("name", ["rows.csv", "model/weights"])
@pytest.mark.parametrize("change", [Path.unlink, lambda path: path.write_text("stale")])
def test_a_node_with_other_files_is_refused(own_file, name, change, monkeypatch):
    monkeypatch.setattr(running, "run_job", lambda *_: Path.cwd())
    Path("model").mkdir()
    Path("model/weights").write_text("1")
    (job,) = plan(own_file | {"address": "127.0.0.1:6379"})[1]
    job.stream.encoder = "image:model@8"
    digests = {path: running._digest(path) for path in running._paths(job)}
    shutil.copytree(".", node := Path.cwd().with_name(f"{Path.cwd().name}-node"))
    arguments = job, "cpu", str(node), "out", digests
    assert running._on_node(*arguments) == node
    change(node / name)
    with pytest.raises(SMAError, match=f"node lacks {Path(name).parts[0]},"):
        running._on_node(*arguments)


@pytest.mark.slow
def test_a_worker_lost_between_jobs_is_replaced(tmp_path):
    config, jobs = plan(OPTIONS | {"methods": ["ncm"], "seeds": [0, 1, 2], "workers": 2})
    outcomes = launch(jobs, tmp_path, config, lambda *_: None)
    first = next(outcomes)
    for worker in multiprocessing.active_children():
        worker.kill()
    time.sleep(0.5)  # For the idle pool to notice.
    assert sorted(record["seed"] for _, record in [first, *outcomes]) == [0, 1, 2]
