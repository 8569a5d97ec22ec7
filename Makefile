PYTHON ?= python3
BIN := .venv/bin
# A process for each core, with one thread. A file's tests stay together, since they share fixtures.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 \
	--dist loadfile --no-loadscope-reorder

.PHONY: demo test quick lint docs bench install

demo: install
	$(BIN)/tracejury demo tracejury-demo

test: install
	$(PYTEST)

# Statistics, files, labels and review: nothing that needs a browser, Argilla, Ray or a download.
quick: install
	$(PYTEST) --quiet tests/stats tests/formats tests/datasets/imports tests/datasets/prompts \
		tests/annotate/labels tests/annotate/measure tests/annotate/review \
		--ignore tests/annotate/measure/test_histories.py

lint: install node_modules/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/eslint .
	node .ci/typecheck.js

# The reference of commands, and the schemas of rubrics and tracejury.toml.
docs: install
	$(BIN)/python -m tests.docs.generate

bench: install
	$(BIN)/python -m benchmarks $(ONLY)

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tracejury needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[inspect,local,ray,dev]"
	touch $@

node_modules/installed: package-lock.json
	npm ci --no-audit --no-fund --ignore-scripts
	touch $@

