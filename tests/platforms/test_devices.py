"""Choosing a device, and running on a GPU, which may be a pretend one."""

import json

import numpy as np
import pytest
import torch

from sma import SMAError, StoredMemory, SyntheticMemory
from sma._utils import tensors
from sma._utils.settings import fill
from sma.data.dataset import Examples
from sma.dialogue import ConversationMemory
from sma.encoders.frozen import build_encoder
from sma.evaluation.config import plan
from sma.evaluation.transfer import probe_errors
from sma.learners import METHODS, Setup
from sma.merging import merge
from tests.helpers import bars, blobs, daily
from tests.platforms.pretend import pretend_gpu, some_gpu

KINDS = ["cuda", "mps"]
BRIEF = {"represent": {"passes": 1}}


@pytest.fixture
def machine(monkeypatch):
    """Makes torch report some GPUs, on which only the `working` ones can run anything."""
    ones = torch.ones

    def have(cuda=0, mps=False, working=()):
        def on(*shape, device):
            if device not in working:
                raise RuntimeError("CUDA error: no kernel image is available\nFor debugging...")
            return ones(*shape)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        monkeypatch.setattr(torch, "ones", on)
        tensors._fault.cache_clear()

    yield have
    tensors._fault.cache_clear()


@pytest.mark.parametrize(
    ("gpus", "chosen", "warned"),
    [
        ({}, "cpu", 0),
        ({"cuda": 2, "working": ["cuda:0", "cuda:1"]}, "cuda", 0),
        ({"cuda": 2, "working": ["cuda:1"]}, "cuda:1", 1),
        ({"cuda": 1}, "cpu", 1),
        ({"mps": True, "working": ["mps"]}, "mps", 0),
        ({"mps": True}, "cpu", 1),
    ],
)
def test_auto_takes_the_first_gpu_that_works(machine, recwarn, gpus, chosen, warned):
    machine(**gpus)
    assert [str(tensors.choose_device("auto")) for _ in "12"] == [chosen] * 2
    assert sum("no kernel image" in str(own.message) for own in recwarn) == warned


@pytest.mark.filterwarnings("ignore:The GPU")
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("cuda", "cannot use 'cuda' .*no kernel image"),
        ("cuda:1", "no device"),
        ("cuda:256", "no device"),
        ("mps", "no device"),
        ("cuda:x", "Unknown device"),
    ],
)
def test_a_device_that_cannot_be_used_is_refused(machine, name, cause):
    machine(cuda=1)
    with pytest.raises(SMAError, match=cause):
        tensors.choose_device(name)


def test_a_run_on_a_mac_is_the_run_that_was_made_on_its_cpu(machine):
    machine(mps=True, working=["mps"])
    (auto,), (cpu,) = (plan({"methods": ["ncm"], "device": d})[1] for d in ("auto", "cpu"))
    assert (auto.device, auto.key) == ("mps", cpu.key)


@pytest.mark.parametrize(
    ("kind", "mistake", "fault"),
    [
        ("cuda", lambda x: x[:2].exp() + torch.ones(2, 3), "add mixes"),
        ("cuda", lambda x: x * x.cpu(), "mul mixes"),
        ("cuda", lambda x: torch.cat([x, torch.zeros(0, 3)]), "cat mixes"),
        ("cuda", lambda x: torch.nn.Linear(3, 1)(x), "linear mixes"),
        ("cuda", lambda x: torch.ones(3)[x.argmax(1)], "__getitem__ mixes"),
        ("cuda", lambda x: x.detach().numpy(), "numpy needs"),
        ("cuda", lambda x: np.ones(3)[x.argmax(1)], "__array__ needs"),
        ("cuda", lambda x: x.multinomial(1, generator=torch.Generator()), "CPU generator"),
        ("mps", lambda x: x.double(), "double is not on MPS"),
        ("mps", lambda x: torch.as_tensor(np.ones(3), device=x.device), "as_tensor is not"),
        ("mps", lambda x: torch.linalg.eigh(x), "eigh is not on MPS"),
    ],
)
def test_the_pretend_gpu_notices(kind, mistake, fault):
    with pytest.raises(AssertionError, match=fault), pretend_gpu(kind):
        mistake(torch.eye(3).to(kind))


def live(device, inputs, labels, folder, **settings):
    """Everything that a memory does. Gives its probabilities at the end."""
    memory, queries = SyntheticMemory(device=device, period=48, **settings), inputs[::9]
    memory.observe(inputs[:1], labels[:1])
    memory.predict(queries)
    memory.observe(inputs, labels)
    if "network" not in settings:
        memory.describe(dict(zip([0, 1, 9], inputs[:3], strict=True)), parents={0: 9, 1: 9})
    memory.observe(inputs[::2] + 0.01)
    memory.observe(inputs[labels == 0], labels[labels == 0] + 1)  # A label changes its meaning.
    memory.observe(inputs[:2] + 1, [7, 7])
    memory.predict(queries, abstain=0.1)
    memory.consolidate()
    memory.explain(queries[:2]), memory.discover(), memory.themes(), memory.graph()
    memory.erase([memory.recall(queries)[0][0].id], labels=[2])
    memory.rename({3: 1})
    memory.save(folder / "memory")
    plugins = [settings["gnn"]] if "gnn" in settings else []
    memory = SyntheticMemory.load(folder / "memory", device=device, plugins=plugins)
    memory.observe(inputs[:50], labels[:50])
    return memory.predict_proba(queries)


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        (blobs(4, 40, noise=1.5), {"gnn": "torch_geometric.nn:SAGEConv"}),
        (blobs(4, 40, 160, noise=3), {"budget": 24_000, "gnn": "torch_geometric.nn:SAGEConv"}),
        (bars(64, (1, 8, 8)), {"network": "conv:4-8", "rule_settings": BRIEF}),
    ],
    ids=["narrow", "wide and tight", "network"],
)
def test_a_memory_keeps_to_its_device(data, settings, tmp_path):
    with some_gpu("cuda") as gpu:
        found = live("auto", *data, tmp_path, **settings)
    assert gpu.operations
    np.testing.assert_allclose(found, live("cpu", *data, tmp_path, **settings), atol=1e-3)


@pytest.mark.parametrize("network", ["none", "mlp:8"])
def test_a_memory_on_a_mac_learns_on_the_cpu(network, tmp_path):
    points, labels = blobs(2, 10)
    with some_gpu("mps") as gpu:
        memory = SyntheticMemory(period=16, network=network)
        memory.observe(points, labels)
        memory.save(tmp_path / "memory")
        assert SyntheticMemory.load(tmp_path / "memory").predict(points).tolist() == list(labels)
    assert not gpu.operations


def test_memories_with_no_torch_module_leave_the_gpu_alone(tmp_path):
    with some_gpu("cuda") as gpu:
        for seed in (0, 1):
            with StoredMemory(tmp_path / f"{seed}.db", period=32) as memory:
                points, labels = blobs(3, 20, seed=seed)
                memory.observe(points, labels + seed)
        merge([tmp_path / "0.db", tmp_path / "1.db"], tmp_path / "both.db")
        with StoredMemory(tmp_path / "both.db") as memory:
            assert memory.predict(points[-1:]).tolist() in ([2], [3])
    assert not gpu.operations


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", METHODS)
def test_every_method_keeps_to_its_device(method, kind):
    (points, labels), learner = blobs(4, 8), METHODS[method]
    with some_gpu(kind):
        first, second = (
            learner(Setup((16,), 4, 24_000, 0, kind), learner.Settings()) for _ in "12"
        )
        first.learn(points[:16], labels[:16])
        first.learn(points[16:24], labels[16:24])
        second.restore(first.state())
        second.learn(points[24:], labels[24:])
        assert set(second.predict(points)) <= {0, 1, 2, 3}
        second.probabilities(points), second.strangeness(points, 0.1)


@pytest.mark.parametrize("method", ["ewc", "derpp"])
def test_convolutions_and_transfer_probes_keep_to_their_device(method):
    learner, (images, labels) = METHODS[method], bars(16, (1, 8, 8))
    settings = fill(learner.Settings, {"network": "conv:4-8", "distortion": 0.1})
    unseen = Examples(bars(110, (1, 8, 8))[0], np.arange(110) % 10)
    with some_gpu("cuda") as gpu:
        made = learner(Setup((1, 8, 8), 4, 50_000, 0, "cuda"), settings)
        made.learn(images[:8], labels[:8])
        made.learn(images[8:], labels[8:])
        probe_errors(made.backbone(), unseen, 1, range(1), gpu.device)
    assert gpu.operations


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A folder of tiny checkpoints with random weights, one for each kind of encoder."""
    import transformers as hf

    folder = tmp_path_factory.mktemp("models")
    small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    small |= {"num_attention_heads": 2}
    words, sight = small | {"vocab_size": 8}, small | {"image_size": 8, "patch_size": 4}
    ends = {"bos_token_id": 2, "eos_token_id": 3, "pad_token_id": 0}
    torch.manual_seed(0)
    networks = {
        "text": hf.BertModel(hf.BertConfig(**words)),
        "image": hf.Dinov2Model(hf.Dinov2Config(**sight)),
        "clip": hf.CLIPModel(hf.CLIPConfig(text_config=words | ends, vision_config=sight)),
    }
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\ni\nlive\nin\n")
    processor = {"image_processor_type": "CLIPImageProcessor", "size": 8, "crop_size": 8}
    for name, network in networks.items():
        network.save_pretrained(folder / name)
        hf.BertTokenizer(str(folder / "vocab.txt")).save_pretrained(folder / name)
        if name != "text":
            (folder / name / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("name", "given"),
    [("text", "texts"), ("image", "images"), ("clip", "texts"), ("clip", "images")],
)
def test_pretrained_encoders_run_on_the_gpu(models, name, given, kind):
    inputs = np.array(["i live", "in"], dtype=object) if given == "texts" else bars(2)[0]
    name = f"{name}:{models / name}" + "@12" * (name != "text")
    with some_gpu(kind) as gpu:
        vectors = build_encoder(name, kind)(inputs)
    assert gpu.operations
    np.testing.assert_allclose(vectors, build_encoder(name, "cpu")(inputs), atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_users_module_goes_to_cuda_but_not_to_mps(kind):
    module, seen = torch.nn.Linear(16, 8), set()
    module.register_forward_hook(lambda _, __, output: seen.add(output.device.type))
    with some_gpu(kind):
        SyntheticMemory(encoder=module).observe(*blobs(2, 5))
    assert seen == {"cuda" if kind == "cuda" else "cpu"}


@pytest.mark.parametrize("kind", KINDS)
def test_a_conversation_memory_keeps_to_its_device(models, kind):
    with some_gpu(kind) as gpu:
        memory = ConversationMemory(encoder=f"text:{models / 'text'}")
        memory.add(daily(["I live in Paris.", "I love jazz.", "I live in Rome."]), "ann")
        assert "Rome" in str(memory.recall("Where do I live?", "ann"))
    assert gpu.operations
