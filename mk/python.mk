# The Python binding. `make python` leaves an importable package in $(PYTHON_PATH), and
# $(RUN_PYTHON) is an interpreter that finds it. `PYTHON_FEATURES=` leaves out the heavy features.

PYTHON_FEATURES ?= files remote
PYTHON_PATH := $(BUILD)/python
RUN_PYTHON := PYTHONPATH="$(PYTHON_PATH)" "$(PYTHON)"
PYTEST := $(RUN_PYTHON) -m pytest
PYTEST_ARGS ?= bindings/python/tests
RUFF := "$(TOOLS)/lint/bin/ruff"

# The extension's build of the crate has other features, and would replace libdlferry.so.
PYTHON_TARGET := $(CURDIR)/target/python
# The stable ABI needs no interpreter to build against, and an extension links no libpython.
PYTHON_CARGO := PYO3_BUILD_EXTENSION_MODULE=1 PYO3_NO_PYTHON=1 $(CARGO)

.PHONY: python wheel frameworks-page test-python lint-python bench-python

python: $(call tools,python)
	$(PYTHON_CARGO) build --profile $(PROFILE) --package dlferry-python --target-dir "$(PYTHON_TARGET)" \
		--no-default-features --features "$(PYTHON_FEATURES)"
	rm -rf "$(PYTHON_PATH)"
	mkdir -p "$(PYTHON_PATH)"
	cp -R bindings/python/dlferry "$(PYTHON_PATH)"
	cp "$(PYTHON_TARGET)/$(notdir $(OUT))/libdlferry_python.so" "$(PYTHON_PATH)/dlferry/_native.abi3.so"

wheel: $(call tools,python)
	"$(TOOLS)/python/bin/maturin" build --profile $(PROFILE) --interpreter "$(PYTHON)" \
		--manifest-path bindings/python/Cargo.toml --out dist --target-dir "$(PYTHON_TARGET)" \
		--no-default-features --features "$(PYTHON_FEATURES)"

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
