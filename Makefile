PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST ?= $(VENV)/lowest
CORE := memory prediction consolidation forgetting semantic episodic storage formats plugins

.PHONY: run test test-core test-quick test-lowest lint docs install install-dev install-gpu

run: install
	$(BIN)/sma run workers=2 $(ARGS)

test: install-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

test-core: install-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow" $(addprefix tests/,$(CORE)) $(ARGS)

test-quick: install-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow" $(ARGS)

# The quick tests, on the oldest versions that pyproject.toml allows. What has no wheel is too old.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install uv
	$(LOWEST)/bin/uv pip compile pyproject.toml --quiet --output-file $(LOWEST)/oldest.txt \
	    --python $(LOWEST) --resolution lowest-direct \
	    $(addprefix --extra ,avalanche encryption private ray river) \
	    --only-binary :all: --no-binary antlr4-python3-runtime --no-binary gputil
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --compile-bytecode -r $(LOWEST)/oldest.txt \
	    --editable . build hypothesis ipykernel ipywidgets nbclient pytest
	$(LOWEST)/bin/pytest -m "not slow" $(ARGS)

docs: install-dev
	$(BIN)/sphinx-build --fresh-env --fail-on-warning --quiet --conf-dir docs . build/manual

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed
install-dev: $(VENV)/.installed-dev

# Both builds own the `faiss` module, so one has to go before the other comes. Any later install
# would bring faiss-cpu back, so all are done first.
install-gpu: install-dev
	$(BIN)/pip download --no-deps --dest $(VENV)/faiss-gpu faiss-gpu
	$(BIN)/pip uninstall --yes faiss-cpu
	$(BIN)/pip install --find-links $(VENV)/faiss-gpu faiss-gpu

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml setup.py | $(BIN)/python
	$(BIN)/pip install --editable .
	touch $@

# Most modules of the extras are never imported, so each is compiled only when it first is.
unexport PYTHONDONTWRITEBYTECODE
$(VENV)/.installed-dev: pyproject.toml setup.py | $(BIN)/python
	$(BIN)/pip install --no-compile --editable ".[dev]"
	touch $@ $(VENV)/.installed
