# Each target sets up what it needs in the virtual environment .venv, CHOLMOD included. SuiteSparse comes from
# conda-forge where micromamba, mamba or conda exists. `make CONDA= ...` takes the system's in any case.

CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
PYTHON ?= $(shell command -v python3.15 || echo python3)
VENV ?= .venv
# Two processes, each with one BLAS thread.
PYTEST = OPENBLAS_NUM_THREADS=1 $(VENV)/bin/python -m pytest -q -n 2 --dist loadfile $(ARGS)
# The commit of the last release. A program that follows its manual must keep working.
RELEASE := 89b3120

.PHONY: demo install test test-released lint clean

demo: install
	$(VENV)/bin/cenpois demo --out output --force

install: $(VENV)/.installed $(VENV)/.cholmod

test: install $(VENV)/.installed-test
	$(PYTEST)

test-released: install $(VENV)/.installed-test
	rm -rf build/released && mkdir -p build/released
	git archive --output build/released/manual.tar $(RELEASE) README.md docs
	tar -xf build/released/manual.tar -C build/released
	CENPOIS_MANUAL="$(CURDIR)/build/released" $(PYTEST) tests/test_examples.py::test_page_runs

lint: $(VENV)/.installed-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/.created: .python-version
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' || { \
	  echo "This needs Python 3.15 or later. Name one, as in: make PYTHON=/path/to/python3.15"; exit 1; }
	$(PYTHON) -m venv --clear $(VENV)
	touch $@

$(VENV)/.installed: pyproject.toml $(VENV)/.created
	$(VENV)/bin/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.cholmod: scripts/install-cholmod $(VENV)/.created | $(VENV)/.installed
	scripts/install-cholmod $(VENV)/bin/python "$(CONDA)" "$(abspath $(VENV))/suitesparse"
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(VENV)/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@

clean:
	rm -rf $(VENV) build output
