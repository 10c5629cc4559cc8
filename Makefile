PYTHON ?= python3
# Test processes. Many tests wait for Kafka, so three suit two cores.
JOBS ?= 3
BIN := .venv/bin
PINNED := --quiet --constraint constraints.txt
PEER_PINS := benchmarks/speed/constraints.txt
PIN := $(BIN)/uv pip compile pyproject.toml --universal --python-version 3.11 \
	--no-header --no-annotate --quiet
# Python compiles what it imports once, unless it may not keep the result.
COMPILE := $(if $(PYTHONDONTWRITEBYTECODE),--compile-bytecode)
# A folder of the public data sets beside the checkout saves downloading them.
ifneq ($(wildcard ../shared/data),)
export SIN_DATA ?= $(abspath ../shared/data)
endif

.PHONY: install demo check test pytest lint oldest speed postgres-example docs pins

install: .venv/installed

demo: install
	$(BIN)/python cli.py demo

check: lint
	$(BIN)/pytest --numprocesses $(JOBS) --ignore tests/with_broker -m 'not slow'

test: lint pytest

pytest: install .venv/quix/installed
	$(BIN)/pytest --numprocesses $(JOBS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# The quick tests, on the lowest versions that pyproject.toml allows.
oldest: | $(BIN)/uv
	$(PYTHON) -m venv --clear .venv-oldest
	$(BIN)/uv pip compile pyproject.toml --extra avro --extra parquet --resolution lowest-direct \
		--no-header --no-annotate --quiet > .venv-oldest/pins.txt
	$(call install,.venv-oldest,--quiet --constraint .venv-oldest/pins.txt --editable '.[dev]')
	.venv-oldest/bin/pytest --numprocesses $(JOBS) --ignore tests/with_broker -m 'not slow'

speed: .venv-peers/installed
	.venv-peers/bin/python -m benchmarks.speed $(ARGS)

postgres-example: install
	$(BIN)/python -m examples.postgres $(ARGS)

# Rewrites the reference's tables of settings, commands and routes.
docs: install
	$(BIN)/python -m docs.generate

# It keeps the present pins wherever pyproject.toml allows them.
pins: $(BIN)/uv
	$(PIN) --extra dev --output-file constraints.txt
	$(PIN) --extra peers --output-file $(PEER_PINS)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: run make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install $(PINNED) uv

# uv is several times faster than pip, but does not read its settings. So pip does the work where
# it has an index of its own, or where uv fails.
define install
	@echo "Installing into $(1). The first time can take a few minutes."
	! $(BIN)/pip config list | grep -q index \
		&& $(BIN)/uv pip install --python $(1)/bin/python $(COMPILE) $(2) \
		|| $(1)/bin/pip install $(2)
	@touch $@
endef

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(call install,.venv,$(PINNED) --editable '.[dev]')

# For the test of examples/quix_job.py. Quix Streams needs older clients than ours, so it lies apart.
.venv/quix/installed: $(PEER_PINS) | .venv/installed
	rm -rf $(@D)
	$(call install,.venv,--quiet --constraint $(PEER_PINS) --target $(@D) quixstreams)

.venv-peers/installed: pyproject.toml $(PEER_PINS) | $(BIN)/uv
	$(PYTHON) -m venv $(@D)
	$(call install,$(@D),--quiet --constraint $(PEER_PINS) --editable '.[peers]')
