PYTHON ?= python3
BIN := .venv/bin
PIP := -m pip install --quiet --constraint constraints.txt
# pip compiles every file, on one core. This uses all the cores, and passes over the packages' own tests.
# As in pip, a file that this Python cannot compile is no failure: torch has some for later versions.
COMPILE := $(BIN)/python -m compileall -qq -j0 -x /tests/ .venv/lib icswidget || true
# Most tests use one core, and some wait for a browser or a worker, so three processes of one thread each fill two cores.
THREADS := OMP_NUM_THREADS=1
# Files run in the order of their names. By default, xdist starts last the files with the fewest tests, which are slow.
IN_PARALLEL := -q --numprocesses=3 --dist=loadfile --no-loadscope-reorder
HAS_CHROMIUM := command -v chromium >/dev/null || command -v chromium-browser >/dev/null
# Installs packages, but only for root on Debian itself.
FROM_DEBIAN = if [ "$$(id -u)" = 0 ] && [ -f /etc/debian_version ] && ! grep -qi ubuntu /etc/os-release; then \
  apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(1); fi
NOTEBOOK := example_notebooks/quick_start.ipynb
# Jupyter must start this environment's kernel, whatever others are installed.
export JUPYTER_PREFER_ENV_PATH := 1

.PHONY: demo test test-quick test-notebooks lint lint-python lint-js format bundle reference browser debian-chromium test-hosts test-zoo test-versions bench reproduce notebooks screenshots

demo: .venv/demo
	@if [ -t 0 ] && [ -t 1 ]; then \
	  $(BIN)/jupyter lab $$([ "$$(id -u)" = 0 ] && echo --allow-root) $(NOTEBOOK); \
	else \
	  $(BIN)/python -m scripts.notebooks --demo build/quick_start.html; \
	fi

test:
	$(MAKE) --jobs=3 browser lint
	$(THREADS) $(BIN)/pytest $(IN_PARALLEL)

# Leaves out the browser, and the tests that are marked slow.
test-quick: .venv/dev
	$(THREADS) $(BIN)/pytest $(IN_PARALLEL) -m 'not slow and not zoo and not hosts' --ignore=tests/browser

# Runs every example notebook, as `notebooks` does, and rewrites none.
test-notebooks: .venv/demo
	$(BIN)/python -m scripts.notebooks --check $(PARTS)

lint: lint-python lint-js

lint-python: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-js: js/node_modules
	cd js && npm run check

format: .venv/dev js/node_modules
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	cd js && npm run format

bundle: .venv/dev js/node_modules
	$(BIN)/python -m scripts.protocol
	cd js && npm run build

reference: .venv/demo
	$(BIN)/python -m scripts.reference

browser: .venv/dev js/node_modules debian-chromium
	@$(HAS_CHROMIUM) || $(BIN)/playwright install chromium

debian-chromium:
	@$(HAS_CHROMIUM) || { $(call FROM_DEBIAN,chromium fonts-dejavu-core); }

test-hosts: browser
	@command -v firefox-esr >/dev/null || command -v firefox >/dev/null || { $(call FROM_DEBIAN,firefox-esr); }
	$(BIN)/python $(PIP) notebook voila marimo marionette_driver
	$(BIN)/pytest -q -m hosts tests/browser

# torchvision needs a build of torch that matches it.
ZOO ?= $(if $(filter aarch64,$(shell uname -m)),torch==2.9.1 torchvision==0.24.1,torch==2.14.1 torchvision==0.29.1)
test-zoo:
	$(PYTHON) -m venv .venv-zoo
	.venv-zoo/bin/python $(PIP) $(ZOO) timm transformers pytest --editable .
	.venv-zoo/bin/pytest -q -m zoo tests/models/test_zoo.py

# RESOLUTION is lowest-direct or highest; PYTHON chooses the interpreter.
# torch goes in first, or uv would pass over its lowest version to get a newer sympy.
RESOLUTION ?= lowest-direct
test-versions: browser
	$(BIN)/python $(PIP) uv
	$(BIN)/uv venv --clear --seed --python $(PYTHON) .venv-versions
	$(BIN)/uv pip install --python .venv-versions --resolution $(RESOLUTION) "$$(grep -o 'torch>=[^"]*' pyproject.toml)"
	$(BIN)/uv pip install --python .venv-versions --resolution $(RESOLUTION) --editable '.[demo,dask]'
	$(BIN)/uv pip install --python .venv-versions --requirement requirements-dev.txt
	$(THREADS) .venv-versions/bin/pytest $(IN_PARALLEL)

bench: browser
	$(BIN)/python -m benchmarks.speed $(PARTS)

reproduce: .venv/demo
	$(BIN)/python -m benchmarks.reproduce $(PARTS)

notebooks: .venv/demo
	$(BIN)/python -m scripts.notebooks $(PARTS)

screenshots: browser
	$(BIN)/python -m scripts.screenshots

.venv/demo: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "icswidget needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@echo "Installing into .venv; the first time takes a few minutes."
	$(BIN)/python $(PIP) --no-compile torch==2.13.0
	$(BIN)/python $(PIP) --no-compile --editable '.[demo]'
	@$(COMPILE)
	touch $@

.venv/dev: .venv/demo requirements-dev.txt
	$(BIN)/python $(PIP) --no-compile --requirement requirements-dev.txt
	@$(COMPILE)
	touch $@

js/node_modules: js/package-lock.json
	@command -v npm >/dev/null || { echo "This needs Node.js 20 or later, with npm."; exit 1; }
	cd js && npm ci --no-audit --no-fund
	touch $@
