PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-bolts test-third-party test-label-studio test-oldest test-newest lint docs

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

test-third-party: .venv-third-party/installed
	OMP_NUM_THREADS=1 .venv-third-party/bin/pytest -q tests/third_party

test-label-studio: .venv/installed .venv-label-studio/installed
	LABEL_STUDIO=$(CURDIR)/.venv-label-studio/bin/label-studio $(BIN)/pytest -q tests/with_label_studio.py

# Each of these two downloads its own torch, of several gigabytes.
test-oldest: .venv-oldest/installed
	OMP_NUM_THREADS=1 .venv-oldest/bin/pytest -q -n 2

test-newest:
	$(PYTHON) -m venv .venv-$@
	.venv-$@/bin/pip install -q -e '.[dev]' --upgrade torch torchvision pytorch-lightning lightning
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

# The floors have wheels for Python 3.11, the oldest that we support.
.venv-oldest/installed: pyproject.toml tests/oldest.py
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python tests/oldest.py > .venv-oldest/floors.txt
	.venv-oldest/bin/pip install -q -e '.[dev]' -c .venv-oldest/floors.txt
	touch $@

.venv-bolts/installed: pyproject.toml
	$(PYTHON) -m venv .venv-bolts
	.venv-bolts/bin/pip install -q -e '.[bolts]' pytest
	touch $@

.venv-third-party/installed: pyproject.toml tests/third_party/requirements.txt
	$(PYTHON) -m venv .venv-third-party
	.venv-third-party/bin/pip install -q -e . -r tests/third_party/requirements.txt
	touch $@

.venv-label-studio/installed:
	$(PYTHON) -m venv .venv-label-studio
	.venv-label-studio/bin/pip install -q 'label-studio==1.23.2'
	touch $@
