PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PACKAGES := model stream replay web training api cli

.PHONY: install demo test test-kafka lint types bench

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/physiostream demo

test: install
	$(BIN)/pytest -m "not kafka" $(ARGS)

test-kafka: install
	$(BIN)/pytest --kafka -m "broker or kafka" $(ARGS)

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
	cd .typecheck && $(BIN)/lint-imports --config ../pyproject.toml --no-cache
