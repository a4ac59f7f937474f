import gc

import pytest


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
