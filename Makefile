PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install lint test failover faults soak torchrun frameworks chart demo bench proto

install: $(INSTALLED)

$(INSTALLED): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Phalanx needs Python 3.11 or newer; name one with PYTHON=")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	$(BIN)/python -m compileall -q services
	@touch $@

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	tests/tools.sh $(BIN)
	$(BIN)/pytest --numprocesses=3 --dist=loadfile --durations=15 -rsfE

faults: $(INSTALLED)
	$(BIN)/python -m tests.faults --seed $(or $(SEED),1) $(ARGS)

soak: $(INSTALLED)
	$(BIN)/python -m tests.faults.soak

failover: $(INSTALLED)
	tests/tools.sh $(BIN)
	$(BIN)/pytest tests/failover/check_*.py

torchrun frameworks chart: $(INSTALLED)
	CI=1 $(BIN)/pytest -rP tests/real/check_$@.py

demo: $(INSTALLED)
	$(BIN)/phalanx demo

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

proto: $(INSTALLED)
	$(BIN)/python -m grpc_tools.protoc -Iproto --python_out=services --pyi_out=services proto/phalanx/v1/*.proto
	$(BIN)/python -m phalanx.contract.schema < proto/phalanx/v1/commands.proto > docs/job.schema.json
