"""The cache is used without asking the hub, which is a server of the tests' own here."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import huggingface_hub
import numpy as np
import pytest
import transformers as hf
from huggingface_hub import constants
from sentence_transformers import SentenceTransformer

from sma import SMAError
from sma.encoders import pretrained
from tests.encoders.checkpoints import IMAGES, encoder, save_bert, save_siglip, texts

NAME, COMMIT = "someone/tiny", "c0ffee" + "0" * 34
SAID = texts("a b c", "d e")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append(path)
        if hub.silent:
            hub.closing.wait()
            return
        status, content = self.answer(path)
        self.send_response(status)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        if status == 404:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET

    def answer(self, path):
        folder = self.server.folder
        found = [file for file in folder.rglob("*") if file.is_file()]
        files = {file.relative_to(folder).as_posix(): file.read_bytes() for file in found}
        if "/resolve/" in path:
            name = path.partition("/resolve/")[2].partition("/")[2]
            return (200, files[name]) if name in files else (404, b"")
        if "/tree/" in path:
            within = path.partition("/tree/")[2].partition("/")[2]
            listing = [
                {"type": "file", "path": n, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
                for n, c in files.items()
                if n.startswith(within)
            ]
            return 200, json.dumps(listing).encode()
        siblings = [{"rfilename": name} for name in files]
        return 200, json.dumps({"id": NAME, "sha": COMMIT, "siblings": siblings}).encode()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    hub = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    hub.folder, hub.requests = tmp_path / "model", []
    hub.silent, hub.closing = False, threading.Event()
    address, usual = f"http://127.0.0.1:{hub.server_port}", constants.ENDPOINT
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    # The libraries keep their clients, which outlive a test.
    endpoint = property(lambda api: address, lambda api, _: vars(api).update(endpoint=usual))
    monkeypatch.setattr(huggingface_hub.HfApi, "endpoint", endpoint, raising=False)
    monkeypatch.delenv("SENTENCE_TRANSFORMERS_HOME", raising=False)
    threading.Thread(target=hub.serve_forever, args=[0.01]).start()
    yield hub
    hub.closing.set()
    hub.shutdown()
    hub.server_close()


def save_pooling_by_first_token(folder):
    SentenceTransformer(str(save_bert(folder)), device="cpu").save(
        str(folder), create_model_card=False
    )
    pooling = {"word_embedding_dimension": 16, "pooling_mode": "cls"}
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))


def gives_what_its_folder_does(server, form, inputs):
    expected = encoder(form.format(server.folder))(inputs)
    np.testing.assert_allclose(encoder(form.format(NAME))(inputs), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("save", "form", "inputs"),
    [
        (save_bert, "text:{}", SAID),
        (save_pooling_by_first_token, "text:{}", SAID),
        (save_siglip, "image:{}@8", IMAGES),
        (save_siglip, "clip:{}@8", SAID),
    ],
)
def test_a_model_is_fetched_once_and_the_hub_is_never_asked_again(server, save, form, inputs):
    save(server.folder)
    gives_what_its_folder_does(server, form, inputs)
    assert f"/{NAME}/resolve" in " ".join(server.requests)
    server.requests.clear()
    gives_what_its_folder_does(server, form, inputs)
    assert not server.requests


def test_a_whole_copy_in_the_cache_needs_no_hub(server):
    (save_bert(server.folder) / ".gitattributes").write_text("*.safetensors binary")
    huggingface_hub.snapshot_download(NAME)
    server.requests.clear()
    gives_what_its_folder_does(server, "text:{}", SAID)
    assert not server.requests


def test_a_model_that_transformers_cached_gets_its_pooling(server):
    save_pooling_by_first_token(server.folder)
    hf.AutoModel.from_pretrained(NAME)
    hf.AutoTokenizer.from_pretrained(NAME)
    gives_what_its_folder_does(server, "text:{}", SAID)


def test_a_hub_that_never_answers_is_asked_only_once_about_such_a_model(server, monkeypatch):
    save_bert(server.folder)
    hf.AutoModel.from_pretrained(NAME)
    hf.AutoTokenizer.from_pretrained(NAME)
    monkeypatch.setattr(pretrained, "_HUB_SECONDS", 0.2)
    server.silent, server.requests = True, []
    gives_what_its_folder_does(server, "text:{}", SAID)
    assert len(server.requests) <= 1


def test_a_model_that_was_cached_without_its_tokeniser_gets_it(server):
    save_bert(server.folder)
    hf.AutoModel.from_pretrained(NAME)
    gives_what_its_folder_does(server, "text:{}", SAID)


def test_a_joint_model_that_was_cached_for_images_gets_its_tokeniser(server):
    save_siglip(server.folder)
    gives_what_its_folder_does(server, "image:{}@8", IMAGES)
    gives_what_its_folder_does(server, "clip:{}@8", SAID)


def test_a_download_that_was_cut_short_is_finished(server, tmp_path):
    save_pooling_by_first_token(server.folder)
    gives_what_its_folder_does(server, "text:{}", SAID)
    shutil.rmtree(next((tmp_path / "cache").rglob("1_Pooling")))
    gives_what_its_folder_does(server, "text:{}", SAID)


def test_a_folder_without_its_tokeniser_is_refused(tmp_path):
    for file in save_bert(tmp_path).glob("token*"):
        file.unlink()
    with pytest.raises(SMAError, match="Could not load"):
        encoder(f"text:{tmp_path}")(SAID)
