# Each target sets up what it needs in .venv. Only Python 3.11 or later and a C++ compiler are assumed.
PYTHON ?= python3
VENV ?= .venv
JOBS ?= 2
# TensorFlow is large and pins much, so the lifter's further back ends get an environment of their own.
FRAMEWORKS ?= build/frameworks
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.symfuse-installed

.PHONY: demo setup test test-slow test-frameworks lint clean

demo: $(INSTALLED)
	mkdir -p build
	$(BIN)/symfuse compile examples/gated_mlp.mlir -o build/demo.vmfb --report build/demo.html
	$(BIN)/symfuse bench examples/gated_mlp.mlir
	@echo "build/demo.html shows what was fused, and the proof."

setup: $(INSTALLED)

test: $(INSTALLED)
	$(BIN)/lit --verbose --succinct --workers $(JOBS) .
	$(BIN)/pytest --numprocesses $(JOBS)

test-slow: $(INSTALLED)
	$(BIN)/pytest -m slow

test-frameworks: $(FRAMEWORKS)/.installed
	$(FRAMEWORKS)/bin/pytest -m slow test/lift -k "jax or tensorflow or mlx"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf build dist $(VENV)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): pyproject.toml CMakeLists.txt $(wildcard passes/* launcher/*) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

$(FRAMEWORKS)/.installed: pyproject.toml
	$(PYTHON) -m venv $(FRAMEWORKS)
	$(FRAMEWORKS)/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[frameworks]' pytest
	touch $@
