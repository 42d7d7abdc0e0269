# The first Python 3.11+ that runs, preferring one that can make a virtualenv with pip in it.
CANDIDATES := python3 python /usr/bin/python3 python3.14 python3.13 python3.12 python3.11
NEW_ENOUGH := import sys; sys.exit(sys.version_info < (3, 11))
first_python = $(shell for p in $(CANDIDATES); do $$p -c '$(1)' 2>/dev/null && echo $$p && break; done)
PYTHON ?= $(or $(call first_python,import ensurepip; $(NEW_ENOUGH)),$(call first_python,$(NEW_ENOUGH)))
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
APT_INSTALL := $(SUDO) apt-get update && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y
# Most tests wait for real processes, so three at once suit even two cores.
PYTEST := .venv/bin/pytest -n 3 --dist worksteal
POOLED := tests/cluster/runner tests/jobs/commands tests/jobs/operations/test_tasks.py \
	$(patsubst %,tests/cluster/%.py,test_firing test_outages test_policies node/test_roles node/test_stopping)
# The tests start hundreds of processes, and each would compile the project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: up test test-slow install postgresql

up: install
	.venv/bin/tickwell up --demo

test: install .venv/projects/installed
	$(PYTEST) -m "not slow"

# The browser, RabbitMQ, `up`, outages and the fault suite; then the nodes through PgBouncer.
test-slow: install .venv/projects/installed
	$(PYTEST) -m slow
	$(PYTEST) --through-pgbouncer $(POOLED)

install: .venv/installed postgresql

.venv/bin/pip:
	@test -n "$(PYTHON)" || { echo "Tickwell needs Python 3.11 or later." >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { \
		echo "This Python cannot make a virtualenv. Installing python3-venv."; \
		$(APT_INSTALL) python3-venv; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | .venv/bin/pip
	.venv/bin/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@touch $@

.venv/projects/installed: tests/client/environments.sh | .venv/installed
	tests/client/environments.sh
	@touch $@

# A package may also start a PostgreSQL service of the system's. Tickwell never uses that one.
postgresql: | .venv/bin/pip
	@.venv/bin/python -I cluster/database/programs.py || { \
		echo "PostgreSQL's server programs (14 or later) are missing. Installing them."; \
		if command -v apt-get >/dev/null; then $(APT_INSTALL) postgresql; \
		elif command -v dnf >/dev/null; then $(SUDO) dnf install -y postgresql-server; \
		elif command -v pacman >/dev/null; then $(SUDO) pacman -S --noconfirm postgresql; \
		elif command -v apk >/dev/null; then $(SUDO) apk add postgresql; \
		elif command -v brew >/dev/null; then brew install postgresql@17; fi; \
		.venv/bin/python -I cluster/database/programs.py || { \
			echo "Install PostgreSQL 14 or later, put its initdb on PATH, and try again." >&2; \
			exit 1; }; }
