VENV ?= .venv
BIN := $(VENV)/bin
# uv selects the Python version in .python-version, and downloads it if it is absent.
UV := $(or $(shell command -v uv),.uv/bin/uv)

.PHONY: demo test test-slurm lint benchmark

demo: $(VENV)/.installed
	$(BIN)/motionfold fit --config configs/demo.yaml

# Busy-waiting OpenMP threads would take CPU time from the other worker.
test: lint
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses=2 --dist=loadfile

test-slurm: $(VENV)/.installed-dev
	shellcheck --external-sources slurm/* .ci/run
	$(BIN)/pytest tests/slurm/test_scripts.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.installed
	$(BIN)/python -m benchmarks

.uv/bin/uv:
	@python3 -m venv .uv && .uv/bin/pip install --quiet uv || \
	    { echo "Install uv (https://docs.astral.sh/uv/), then run make again."; exit 1; }

$(VENV)/.checked: .python-version | $(UV)
	test -e $(VENV) || $(UV) venv --quiet --seed $(VENV)
	@$(BIN)/python --version | grep -qF " $$(cat $<)." || \
	    { echo "$(VENV) does not have Python $$(cat $<). Remove it, then run make again."; exit 1; }
	touch $@

$(VENV)/.installed: pyproject.toml $(VENV)/.checked | $(UV)
	$(UV) pip install --quiet --compile-bytecode --python $(VENV) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml $(VENV)/.checked | $(UV)
	$(UV) pip install --quiet --compile-bytecode --python $(VENV) --editable '.[dev]'
	touch $@ $(VENV)/.installed
