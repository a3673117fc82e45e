PYTHON ?= python3
# The index of CPU-only torch builds, from the "Get started" page of pytorch.org. Optional.
TORCH_INDEX ?=
BIN := $(CURDIR)/.venv/bin
PIP := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt
export PATH := $(BIN):$(PATH):/usr/sbin
export ORT_DISABLE_TELEMETRY := 1
# pip compiles nothing, to be quick. Unless the first import saves its bytecode, each one is slow.
unexport PYTHONDONTWRITEBYTECODE

# Programs that the tests run, and the Debian packages that hold them.
PROGRAMS := mosquitto mosquitto_sub openssl chromium systemd-analyze shellcheck strace dbus-daemon
PACKAGES := mosquitto mosquitto-clients openssl chromium systemd shellcheck strace dbus-daemon libgomp1

.PHONY: demo test lint benchmarks soak programs

demo: .venv/train.done
	vitalgate demo $(ARGS)

# The tests often wait for a broker, so there are more workers than cores.
test: programs .venv/dev.done
	pytest --quiet --numprocesses 3 --dist worksteal $(ARGS)

lint: .venv/dev.done
	ruff check .
	ruff format --check .
	mypy
	lint-imports

benchmarks: programs .venv/dev.done
	python -m tests.benchmarks $(ARGS)

# `make soak SEED=N` repeats a run.
soak: programs .venv/dev.done
	@seed=$(or $(SEED),$$(python -c 'import secrets; print(secrets.randbits(32))')); \
	echo "Property tests with SEED=$$seed"; \
	pytest --quiet -m hypothesis --hypothesis-seed=$$seed
	python -m tests.benchmarks.soak $(ARGS)

programs:
	@for program in $(PROGRAMS); do command -v $$program >/dev/null || missing=1; done; \
	if [ -z "$$missing" ]; then exit 0; fi; \
	if [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
		apt-get install -qq --no-install-recommends $(PACKAGES); \
	else \
		echo "The tests need these; on Debian: sudo apt-get install $(PACKAGES)"; exit 1; \
	fi

.venv/train.done: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(if $(TORCH_INDEX),$(PIP) --index-url $(TORCH_INDEX) torch)
	$(PIP) --editable '.[train]'
	touch $@

.venv/dev.done: .venv/train.done
	$(PIP) --editable '.[train,dev]'
	touch $@
