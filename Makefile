PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: setup demo docs test test-quick

setup: .venv/installed

.venv/installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[onnx,sam,dev]'
	touch $@

demo: setup
	$(BIN)/iboxcla demo

docs: setup
	$(BIN)/python -m tools.reference

test-quick: setup
	$(BIN)/pytest -m "not slow"

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@# The exact-resume and multi-process tests require the CPU, so any GPU is hidden.
	CUDA_VISIBLE_DEVICES= $(BIN)/pytest --ignore tests/test_cuda.py
	$(BIN)/pytest tests/test_cuda.py
