# Each target first does the set-up that it needs, once.
export PATH := $(CURDIR)/.venv/bin:$(PATH)
.PHONY: demo test lint setup

demo: setup
	.venv/bin/intently demo $(if $(PORT),--port $(PORT))

test: setup
	OMP_NUM_THREADS=1 .venv/bin/pytest -q -n 3 --dist loadfile

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

setup: .venv/installed
	@sh scripts/setup.sh redis

.venv/installed: pyproject.toml constraints.txt
	@sh scripts/setup.sh python
	@touch $@
