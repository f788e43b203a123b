PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-bolts test-label-studio test-oldest test-newest lint docs

demo: .venv/installed
	$(BIN)/al-lightning demo

# One thread for each test process: on two cores, their thread pools would fight.
test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2

test-slow: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -m slow -n 2

# Bolts holds pytorch-lightning below 2.0, so it gets an environment of its own.
test-bolts: .venv-bolts/installed
	.venv-bolts/bin/pytest -q --noconftest tests/with_bolts.py

test-label-studio: .venv/installed .venv-label-studio/installed
	LABEL_STUDIO=$(CURDIR)/.venv-label-studio/bin/label-studio $(BIN)/pytest -q tests/with_label_studio.py

# Each downloads its own torch, of several gigabytes.
test-oldest: VERSIONS := torch==2.11.0 torchvision==0.26.0 pytorch-lightning==2.6.0 lightning==2.6.0
test-newest: VERSIONS := --upgrade torch torchvision pytorch-lightning lightning
test-oldest test-newest:
	$(PYTHON) -m venv .venv-$@
	.venv-$@/bin/pip install -q -e '.[dev]' $(VERSIONS)
	OMP_NUM_THREADS=1 .venv-$@/bin/pytest -q -n 2 -m ''

docs: .venv/installed
	$(BIN)/zensical build --strict --clean

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy al_lightning
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.[dev]'
	touch $@

.venv-bolts/installed: pyproject.toml
	$(PYTHON) -m venv .venv-bolts
	.venv-bolts/bin/pip install -q -e '.[bolts]' pytest
	touch $@

.venv-label-studio/installed:
	$(PYTHON) -m venv .venv-label-studio
	.venv-label-studio/bin/pip install -q 'label-studio==1.23.2'
	touch $@
