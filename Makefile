PYTHON ?= python3
VENV := .venv
INSTALLED := $(VENV)/.installed
INSTALL := $(VENV)/bin/uv pip install --quiet --python $(VENV) --compile-bytecode --constraints requirements.lock
PYTEST := $(VENV)/bin/pytest -c pyproject.toml -rfEs --dist loadscope --no-loadscope-reorder

.PHONY: install sweep compiled test quick lint bench lock

install: $(INSTALLED)

sweep: $(INSTALLED)
	$(VENV)/bin/python -m orchestrator.sweep components --local --set run.executor=ray $(ARGS)

compiled: $(INSTALLED)
	$(VENV)/bin/python -m compileall -q peacock orchestrator search_spaces trainables

# Three workers keep two cores busy, since a test on Ray often waits.
test: compiled
	$(PYTEST) --numprocesses 3 $(ARGS)

quick: compiled
	$(PYTEST) --numprocesses 2 -m 'not slow' $(ARGS)

bench: $(INSTALLED)
	$(INSTALL) --editable '.[bench]'
	$(VENV)/bin/python -m benchmarks $(ARGS)

lint: $(INSTALLED)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

lock: $(VENV)/bin/uv
	$(VENV)/bin/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 --no-annotate \
		--custom-compile-command 'make lock' --output-file requirements.lock $(ARGS)

$(VENV)/bin/uv:
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --constraint requirements.lock uv

$(INSTALLED): pyproject.toml requirements.lock | $(VENV)/bin/uv
	$(INSTALL) --editable '.[dev]'
	touch $@
