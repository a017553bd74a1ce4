PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PORT ?= 8000

.PHONY: demo test lint bench

demo: $(VENV)/.package
	mkdir -p var && echo http://127.0.0.1:$(PORT) > var/url
	$(BIN)/python manage.py migrate
	$(BIN)/python manage.py fill_shop 60000 --editor
	$(BIN)/python manage.py play_history
	$(BIN)/python manage.py build_sitemaps
	@echo "Open http://127.0.0.1:$(PORT)/sitemap.xml, and edit at /admin/ as demo, password demo"
	$(BIN)/python manage.py build_sitemaps --watch & watcher=$$!; \
	trap 'kill $$watcher' EXIT; trap exit INT TERM; \
	$(BIN)/python manage.py runserver 127.0.0.1:$(PORT)

# `THOROUGH=1 make test` adds the slow tests and every generated example, as CI does.
# Many tests start processes, which would each compile Django anew if bytecode were not kept.
test: $(VENV)/.test
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 $(ARGS)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

$(VENV)/.package: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.ci $(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: $(VENV)/.package
	$(BIN)/python -m pip install --quiet --no-compile --group $*
	$(if $(filter ci,$*),$(BIN)/python -m pip install --quiet --no-deps --group ci-capped)
	touch $@
