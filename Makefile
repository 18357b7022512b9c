PYTHON ?= python3
BIN := .venv/bin
QUERY ?= a cat
PHOTOS ?= $(shell $(BIN)/python -c "import importlib.resources as r; print(r.files('skimage') / 'data')")
export QUERY

.PHONY: run test benchmark wheel

# Each set of photos gets a collection of its own, so that the samples do not turn up among yours.
run: .venv/samples.installed
	@export LOOKALIKE_COLLECTION=".venv/collections/$$(printf %s "$(PHOTOS)" | cksum | cut -d' ' -f1)" && \
	$(BIN)/lookalike index "$(PHOTOS)" && $(BIN)/lookalike search -k 5 -- "$$QUERY"

test: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

benchmark: .venv/benchmarks.installed
	$(BIN)/python -m benchmarks $(ARGS)

wheel: $(BIN)/python
	$(BIN)/pip wheel --no-deps --wheel-dir dist .

$(BIN)/python:
	$(PYTHON) -m venv .venv

.PRECIOUS: .venv/%.installed
.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
