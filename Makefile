PYTHON ?= python3
BIN := .venv/bin

# What has been installed: the product alone, the tools to work on it, or its peers in venvs of their own.
PRODUCT := .venv/has-product
TOOLS := .venv/has-tools
PEERS := .venv/bench/has-peers
QUIX := .venv/quix/has-quix
SPARK := .venv/spark/has-spark
# The earlier commits that the benchmarks compare with. benchmarks/speed/versions.py names the same folders.
RELEASES := .venv/bench/release-8c40f05/installed .venv/bench/release-22432cd/installed

QUICK := not broker and not slow and not long

.PHONY: demo test test-long test-quick test-spark test-versions test-lowest test-newest constraints lint docs \
	broker stack picture chaos debezium fuzz bench help compiled

demo: $(PRODUCT)  ## Real data through stream-cp, with no broker
	@$(BIN)/stream-cp demo
	@echo "To put that command on your path: . $(BIN)/activate"

test: compiled  ## All but the longest tests; those that need Kafka skip without Java and Maven
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not long"

test-long: compiled  ## The longest tests, which make test leaves out
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m long

test-quick: compiled  ## The tests that need no broker and no long simulation
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "$(QUICK)"

test-spark: $(SPARK)  ## stream_cp.spark on a real local Spark, in a venv of its own; needs Java 17 or later
	.venv/spark/bin/python -m compileall -q stream_cp
	.venv/spark/bin/pytest tests/spark

test-versions: test-lowest test-newest  ## The README's examples and the quick tests, on both of these:

test-lowest: $(TOOLS)  ## the lowest Python and libraries that pyproject.toml allows; needs micromamba
	$(BIN)/python -m tests.requirements floors >.venv/floors.txt
	$(call test_afresh,python=$$($(BIN)/python -m tests.requirements python),--constraint .venv/floors.txt)

test-newest:  ## conda-forge's newest Python, with the newest libraries; needs micromamba
	$(call test_afresh,python)

# Arguments: the Python to ask conda-forge for, and options of pip. A library that has no wheel fails it.
define test_afresh
rm -rf .venv/$@
micromamba create --yes --quiet --prefix "$(CURDIR)/.venv/$@" --override-channels --channel conda-forge $(1) pip
.venv/$@/bin/python -m pip install --quiet --only-binary :all: $(2) --editable '.[dev]'
.venv/$@/bin/python -m compileall -q stream_cp
.venv/$@/bin/python -m pytest --numprocesses 2 --dist worksteal -m "($(QUICK)) or readme"
endef

constraints: $(TOOLS)  ## Pins the image's libraries at their newest versions, in deploy/constraints.txt
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --extra all --upgrade --only-binary :all: --python-platform linux \
		--python-version $$(sed -n 's/^FROM python:\(.*\)-slim$$/\1/p' deploy/Dockerfile) \
		--quiet --no-annotate --custom-compile-command "make constraints" --output-file deploy/constraints.txt

lint: $(TOOLS)  ## Style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(TOOLS)  ## The manual as a site with search, in site/; fails on a broken link or anchor
	$(BIN)/mkdocs build
	@echo "To read it with search: $(BIN)/mkdocs serve"

broker: $(PRODUCT)  ## Apache Kafka on 127.0.0.1:9092, until Ctrl-C; ARGS="--brokers 3" gives a cluster
	@$(BIN)/python -m tests.kafka.cluster $(ARGS)

stack: $(PRODUCT)  ## Kafka, a feeder whose data drifts halfway, two workers and Prometheus, without Docker
	@$(BIN)/python -m tests.kafka.stack $(ARGS)

picture: $(PRODUCT)  ## The README's picture of the report; needs Chromium
	$(BIN)/stream-cp demo --report .venv/report.html >/dev/null
	$(BIN)/python -m tests.browser .venv/report.html docs/report.png

chaos: $(TOOLS)  ## The whole fault campaign of docs/reliability.md
	$(BIN)/python -m tests.kafka.chaos $(ARGS)

debezium: $(PRODUCT)  ## Labels from PostgreSQL through Debezium to their outcomes; needs PostgreSQL's server
	$(BIN)/python -m tests.debezium.live $(ARGS)

fuzz: $(TOOLS)  ## Five minutes of coverage-guided fuzzing of every parser
	$(BIN)/pip install --quiet atheris
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: $(PEERS) $(QUIX) $(RELEASES)  ## Speed beside the peers and an earlier release, as in docs/performance.md
	.venv/bench/bin/python -m compileall -q stream_cp
	.venv/bench/bin/python -m benchmarks $(ARGS)

bench-%: $(TOOLS)  ## benchmarks/%.py, whose figures the docs quote; ARGS are its arguments
	$(BIN)/python -m benchmarks.$* $(ARGS)

help:  ## This list
	@awk -F ':.*## ' '/^[a-z%-]+:.*## / { printf "%-14s %s\n", $$1, $$2 }' Makefile

# Tests start many processes. With PYTHONDONTWRITEBYTECODE set, each would compile the package again.
compiled: $(TOOLS)
	@$(BIN)/python -m compileall -q stream_cp

$(PRODUCT): pyproject.toml
	@echo "Installing stream-cp into .venv, once."
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --no-compile --editable .
	@touch $@

$(TOOLS): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ $(PRODUCT)

$(SPARK): pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable '.[spark]' hypothesis pytest
	@touch $@

$(PEERS): pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable '.[confluent]' --requirement benchmarks/requirements.txt
	@touch $@

# Apart from the other peers, since it needs an older confluent-kafka than stream-cp takes.
$(QUIX): benchmarks/quix-requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	@touch $@

# The package alone, so that it runs on the same libraries as the checkout.
.venv/bench/release-%/installed: | $(PEERS)
	.venv/bench/bin/pip install --quiet --no-deps --upgrade --target $(@D) "git+file://$(CURDIR)@$$(git rev-parse $*)"
	@touch $@
