# Each target sets up what it needs: a virtual environment, and a Vulkan driver where there is none.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test test-slow fuzz lint bench clean driver layers

run: $(VENV)/installed-run driver
	$(BIN)/tpx run programs/demo.tp

test: $(VENV)/installed-test driver layers
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal $(PYTEST_FLAGS)

test-slow: $(VENV)/installed-test driver layers
	$(BIN)/python -m pytest -m slow $(PYTEST_FLAGS)

fuzz: $(VENV)/installed-test driver
	TPX_FUZZ_EXAMPLES=10000 $(BIN)/python -m pytest tests/fuzz/test_readers.py
	$(BIN)/python -m tests.fuzz.long_run $(FUZZ_FLAGS)

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/installed-run driver
	$(BIN)/tpx bench

clean:
	rm -rf $(VENV) dist .mypy_cache .ruff_cache .pytest_cache .hypothesis

# Where it cannot install, it says what is missing and carries on: tpx then runs on NumPy.
apt_install = { \
	as_root=$$([ "$$(id -u)" = 0 ] || echo sudo $$([ -t 0 ] || echo -n)); \
	command -v apt-get >/dev/null && echo "Installing $(1)" && { $$as_root apt-get update -qq; \
	$$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $(1) >/dev/null; } \
	|| echo "Could not install these Debian packages; install them or their equivalents: $(1)" >&2; }

$(BIN)/pip:
	@$(PYTHON) -V 2>/dev/null | grep -qF ' $(PYTHON_VERSION).' \
		|| { echo "tpx needs Python $(PYTHON_VERSION): install it, or name it with PYTHON=" >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || $(call apt_install,python$(PYTHON_VERSION)-venv)
	$(PYTHON) -m venv $(VENV)

extras_test := [test]
extras_lint := [test,lint]
$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.$(extras_$*)'
	@touch $@

driver: | $(VENV)/installed-run
	@$(BIN)/tpx devices 2>/dev/null | grep -q '^0 ' || $(call apt_install,libvulkan1 mesa-vulkan-drivers)

layers: driver
	@ls /usr/share/vulkan/explicit_layer.d /usr/local/share/vulkan/explicit_layer.d 2>/dev/null \
		| grep -q khronos_validation || $(call apt_install,vulkan-validationlayers)
