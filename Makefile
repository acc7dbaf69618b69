PYTHON ?= python3
VENV := .venv
INSTALLED := $(VENV)/.installed

.PHONY: install sweep test lint bench

install: $(INSTALLED)

sweep: $(INSTALLED)
	$(VENV)/bin/python -m orchestrator.sweep components --local $(ARGS)

test: $(INSTALLED)
	$(VENV)/bin/pytest $(ARGS)

bench: $(INSTALLED)
	$(VENV)/bin/pip install --quiet --editable '.[bench]'
	$(VENV)/bin/python -m benchmarks $(ARGS)

lint: $(INSTALLED)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

$(INSTALLED): pyproject.toml
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable '.[dev]'
	touch $@
