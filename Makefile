# Each target first does the set-up that it needs, once.
export PATH := $(CURDIR)/.venv/bin:$(PATH)
.PHONY: demo test lint setup

demo: setup
	.venv/bin/intently demo $(if $(PORT),--port $(PORT))

test: setup
	.venv/bin/pytest -q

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
