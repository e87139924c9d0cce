PYTHON ?= python3
BIN := .venv/bin

# What has been installed: the product alone, the tools to work on it, or its peers in a venv of their own.
PRODUCT := .venv/has-product
TOOLS := .venv/has-tools
PEERS := .venv/bench/has-peers
# The earlier commits that the benchmarks compare with. benchmarks/speed/versions.py names the same folders.
RELEASES := .venv/bench/release-8c40f05/installed .venv/bench/release-22432cd/installed

.PHONY: demo test test-long test-quick lint docs broker stack picture chaos debezium fuzz bench help compiled

demo: $(PRODUCT)  ## Real data through stream-cp, with no broker
	@$(BIN)/stream-cp demo
	@echo "To put that command on your path: . $(BIN)/activate"

test: compiled  ## All but the longest tests; those that need Kafka skip without Java and Maven
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not long"

test-long: compiled  ## The longest tests, which make test leaves out
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m long

test-quick: compiled  ## The tests that need no broker and no long simulation
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not broker and not slow and not long"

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

bench: $(PEERS) $(RELEASES)  ## Speed beside the peers and an earlier release, as in docs/performance.md
	.venv/bench/bin/python -m compileall -q stream_cp
	.venv/bench/bin/python -m benchmarks $(ARGS)

bench-%: $(TOOLS)  ## benchmarks/%.py, whose figures the docs quote; ARGS are its arguments
	$(BIN)/python -m benchmarks.$* $(ARGS)

help:  ## This list
	@awk -F ':.*## ' '/^[a-z%-]+:.*## / { printf "%-10s %s\n", $$1, $$2 }' Makefile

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

# Apart from the rest, since a peer pins confluent-kafka.
$(PEERS): pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable '.[confluent,files]' --requirement benchmarks/requirements.txt
	@touch $@

# The package alone, so that it runs on the same libraries as the checkout.
.venv/bench/release-%/installed: | $(PEERS)
	.venv/bench/bin/pip install --quiet --no-deps --upgrade --target $(@D) "git+file://$(CURDIR)@$$(git rev-parse $*)"
	@touch $@
