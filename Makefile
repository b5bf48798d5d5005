# Each target first does the set-up that it needs, once.
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# The tests start intently over a hundred times, so its bytecode is worth keeping.
PYTEST = OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= .venv/bin/pytest -q -n 3 --dist loadfile
.PHONY: demo test test-slow test-cluster lint install setup

demo: install
	.venv/bin/intently demo $(if $(PORT),--port $(PORT))

test: setup
	$(PYTEST) -m "not slow"

test-slow: setup
	$(PYTEST) -m slow

test-cluster: setup
	$(PYTEST) --cluster tests/service/api tests/service/store

lint: .venv/tools
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

# What running intently needs.
install: .venv/installed
	@sh scripts/setup.sh redis

# What its tests need too.
setup: install .venv/tools
	@sh scripts/setup.sh chromium

.venv/installed: pyproject.toml constraints.txt .python-version
	@sh scripts/setup.sh python
	@touch $@

.venv/tools: .venv/installed
	@sh scripts/setup.sh tools
	@touch $@
