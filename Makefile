PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal
INSTALLED := $(VENV)/.installed

.PHONY: setup demo test test-slow test-oldest-peft lint verify tables board speed speed-gpu growth gradients memory

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/factbench eval --method statement_only,residual_shift --model pythia-70m

test: setup
	$(PYTEST) -m "not slow"

test-slow: setup
	$(PYTEST) -m slow

# The oldest that pyproject.toml allows, in front of the installed one.
test-oldest-peft: setup
	$(BIN)/pip install --quiet --no-deps --upgrade --target $(VENV)/oldest "$$(grep -o 'peft>=[0-9.]*' pyproject.toml | tr '>' '=')"
	PYTHONPATH=$(abspath $(VENV))/oldest $(BIN)/pytest -q tests/test_methods.py tests/test_saving.py -k "adapter and not qwen3"

# Neither import-linter nor mypy can follow the mapping of folders to packages, so they read a built tree.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/pip install --quiet --no-deps --target build/typecheck .
	cd build/typecheck && $(BIN)/lint-imports ../../pyproject.toml --no-cache
	cd build/typecheck && $(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache factbench

verify: setup
	$(BIN)/factbench verify

tables: setup
	$(BIN)/python -m factbench.leaderboard.doc_tables README.md docs/*.md

board: setup
	$(BIN)/python scripts/board.py $(ARGS)

speed: setup
	$(BIN)/python tests/speed/cpu.py $(ARGS)
	$(BIN)/python tests/speed/paper.py --device cpu --shapes pythia-70m --updates 3 --rounds 1

speed-gpu: setup
	$(BIN)/python tests/speed/paper.py --compile $(ARGS)

growth: setup
	$(BIN)/python tests/speed/growth.py $(ARGS)

memory: setup
	$(BIN)/python tests/speed/memory.py $(ARGS)

gradients: setup
	$(BIN)/python tests/speed/gradients.py $(ARGS)
