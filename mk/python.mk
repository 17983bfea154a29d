# The Python binding. `make python` leaves an importable package in $(PYTHON_PATH), and
# $(RUN_PYTHON) is an interpreter that finds it. `PYTHON_FEATURES=` leaves out the heavy features.

PYTHON_FEATURES ?= files remote cli
PYTHON_PATH := $(BUILD)/python
RUN_PYTHON := PYTHONPATH="$(PYTHON_PATH)" "$(PYTHON)"
PYTEST := $(RUN_PYTHON) -m pytest
PYTEST_ARGS ?= bindings/python/tests
RUFF := "$(TOOLS)/lint/bin/ruff"

# The extension is linked against an old glibc, in a folder of its own. The same build of the crate
# goes into the other binary packages.
PYTHON_TARGET := $(CURDIR)/target/python
PYTHON_BUILD := --profile $(PROFILE) --target-dir "$(PYTHON_TARGET)" \
	--no-default-features --features "$(PYTHON_FEATURES)"
PORTABLE_CC := $(CURDIR)/packaging/portable-cc
PORTABLE_ENV := PORTABLE_TOOLS="$(TOOLS)/portable" CC="$(PORTABLE_CC)" \
	CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER="$(PORTABLE_CC)"
MATURIN := "$(TOOLS)/python/bin/maturin"
# The stable ABI needs no interpreter to build against, and an extension links no libpython.
PYTHON_CARGO := PYO3_BUILD_EXTENSION_MODULE=1 PYO3_NO_PYTHON=1 $(CARGO)

.PHONY: python frameworks-page test-python lint-python bench-python

# It unpacks the wheel, so that the tests run what users get.
python: $(call tools,python portable) LICENSE-THIRD-PARTY
	rm -rf "$(BUILD)/wheel"
	$(PORTABLE_ENV) $(MATURIN) build $(PYTHON_BUILD) --interpreter "$(PYTHON)" \
		--compatibility manylinux_2_17 --auditwheel check --out "$(BUILD)/wheel"
	rm -rf "$(PYTHON_PATH)"
	"$(PYTHON)" -m zipfile --extract "$(BUILD)"/wheel/*.whl "$(PYTHON_PATH)"

frameworks-page: python
	cd bindings/python/tests && $(RUN_PYTHON) -m matrix.page

test: test-python
test-python: python
	$(PYTEST) $(PYTEST_ARGS)

lint: lint-python
lint-python: python $(call tools,lint)
	$(RUFF) check
	$(RUFF) format --check
	"$(PYTHON)" -m mypy
	@# One at a time, since several examples have a main.py.
	for example in $(sort $(dir $(wildcard examples/*/*.py))); do \
		MYPYPATH=bindings/python "$(PYTHON)" -m mypy $$example || exit; \
	done
	MYPYPATH=bindings/python $(RUN_PYTHON) -m mypy.stubtest --mypy-config-file mypy.ini \
		--allowlist bindings/python/stubtest-allowlist.txt dlferry._native
	$(PYTHON_CARGO) clippy --package dlferry-python --no-deps \
		--no-default-features --features "$(PYTHON_FEATURES)" -- -D warnings

bench: bench-python
bench-python: python
	$(RUN_PYTHON) benches/python_calls.py
