PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)

# Tests run side by side, a file to a worker, so each gets one thread.
# glibc's two settings keep freed memory for the next tensor, as the stages do.
PYTEST = OMP_NUM_THREADS=1 MALLOC_TRIM_THRESHOLD_=536870912 MALLOC_MMAP_THRESHOLD_=33554432 \
	.venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --max-worker-restart 0

.PHONY: repro install lint test test-fast benchmarks

repro: install
	.venv/bin/dvc repro

install: .venv/.installed

.venv/.installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --requirement requirements.txt
	@# Without its own requirements, since it pins a version of requests that DVC cannot use.
	.venv/bin/pip install --quiet --no-deps torchattacks==3.5.1 --editable .
	touch $@

lint: install
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/lint-imports
	.venv/bin/mypy

test: lint
	$(PYTEST)

test-fast: install
	$(PYTEST) -m "not workflow and not slow"

benchmarks: repro
	.venv/bin/python -m benchmarks.attacks
	.venv/bin/python -m benchmarks.scaling
	.venv/bin/python -m benchmarks.start_up
	.venv/bin/python -m benchmarks.photo_attacks
	.venv/bin/python -m benchmarks.matching
