# Each target makes its own virtual environment from PYTHON, which must be 3.11 or newer.
PYTHON ?= python3
VENVS ?= .venv
# Extra requirements for a new environment, such as PINS="jax==0.10.2".
PINS ?=

EXTRAS_test = [test]
EXTRAS_lint = [lint]
EXTRAS_bench = [bench]
EXTRAS_notebooks = [notebooks]
EXTRAS_docs = [docs]

.PHONY: demo test lint bench sweep notebooks docs
.PRECIOUS: $(VENVS)/%/installed

demo: $(VENVS)/demo/installed
	$(VENVS)/demo/bin/python examples/label_text.py

test: $(VENVS)/test/installed
	$(VENVS)/test/bin/python -m pytest -q -n auto --maxprocesses 4 $(ARGS)

lint: $(VENVS)/lint/installed
	$(VENVS)/lint/bin/ruff check .
	$(VENVS)/lint/bin/ruff format --check .
	$(VENVS)/lint/bin/mypy
	$(VENVS)/lint/bin/mypy tests/inferred_types.py

bench: $(VENVS)/bench/installed
	$(VENVS)/bench/bin/python -m benchmarks $(ARGS)

sweep: $(VENVS)/bench/installed
	$(VENVS)/bench/bin/python -m benchmarks.sweep $(ARGS)

# ARGS=--inplace stores the new outputs.
notebooks: $(VENVS)/notebooks/installed
	PATH="$(abspath $(VENVS))/notebooks/bin:$$PATH" jupyter execute $(ARGS) notebooks/*.ipynb

docs: $(VENVS)/docs/installed
	$(VENVS)/docs/bin/sphinx-build --quiet --fail-on-warning docs build/docs
	@echo "Open build/docs/index.html"

$(VENVS)/%/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --editable ".$(EXTRAS_$*)" $(PINS)
	touch $@
