PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PACKAGES := model stream replay web training api cli

.PHONY: install demo test test-kafka test-lowest lint types bench

install: $(VENV)/installed

$(VENV)/serving: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed: $(VENV)/serving
	$(BIN)/python -m pip install --quiet --editable ".[dev,torch]"
	touch $@

demo: $(VENV)/serving
	$(BIN)/physiostream demo

test: install
	$(BIN)/pytest -m "not kafka" $(ARGS)

test-kafka: install
	$(BIN)/pytest --kafka -m "broker or kafka" $(ARGS)

test-lowest:
	uv venv --clear --python $(PYTHON) .venv-lowest
	uv pip install --python .venv-lowest --resolution lowest-direct --editable ".[dev,torch]"
	.venv-lowest/bin/pytest -m "not kafka" $(ARGS)

bench: install
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	$(BIN)/python benchmarks/run.py $(ARGS)

lint: install types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# The tools find the top-level folders under their namespace through one symlink.
types: install
	mkdir -p .typecheck && ln -sfn .. .typecheck/physiostream
	cd .typecheck && $(BIN)/mypy --config-file ../pyproject.toml $(PACKAGES:%=-p physiostream.%)
	$(BIN)/mypy deploy/kafka/local.py
	cd .typecheck && $(BIN)/lint-imports ../pyproject.toml --no-cache
