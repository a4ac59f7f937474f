import gc
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import pytest

from sma.dialogue import ConversationMemory


@pytest.fixture(scope="module")
def memory():
    return ConversationMemory()


@pytest.fixture
def user():
    return uuid4().hex


@pytest.fixture
def on_disk(tmp_path):
    """Whether a word is in any byte of the test's files."""
    return lambda word: any(
        word.casefold().encode() in file.read_bytes().lower()
        for file in tmp_path.rglob("*")
        if file.is_file()
    )


@pytest.fixture
def in_process():
    """Whether any text that `roots` lead to has a word. Modules and classes lead nowhere."""

    def search(word, *roots):
        seen, waiting = {}, list(roots)
        while waiting:
            if id(each := waiting.pop()) in seen or isinstance(each, type | type(gc)):
                continue
            seen[id(each)] = each
            if isinstance(each, bytes | str):
                if (
                    word
                    in (each.decode(errors="ignore") if isinstance(each, bytes) else each).lower()
                ):
                    return True
            elif hasattr(each, "dtype") and hasattr(each, "flat"):
                waiting += list(each.flat) if each.dtype == object else [each.tobytes()]
            elif not hasattr(each, "__globals__"):
                waiting += [*gc.get_referents(each), *(each if isinstance(each, dict) else ())]
        return False

    return search


@pytest.fixture
def server():
    """It answers with `server.reply`: a status and a body, a function that gives those for a
    request, or None, for which it hangs."""
    done = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            running.requests.append((self.path, self.headers, body))
            if running.reply is None:
                done.wait()
                return
            status, reply = running.reply(body) if callable(running.reply) else running.reply
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.requests, running.url = [], f"http://127.0.0.1:{running.server_port}/v1"
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        done.set()
        running.shutdown()
