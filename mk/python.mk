# The Python binding, and the command, whose tests are in Python. `make python` builds the wheel and
# unpacks it in $(PYTHON_PATH). `PYTHON_FEATURES=` leaves the heavy features out of it.
#
#   make test-python PYTHON_TESTS='-k store'      pytest's arguments; test-wheel and test-free-threaded take them too
#   make test-cli CLI_TESTS='-k diff'

.PHONY: python test-package frameworks-page wheel-free-threaded \
	free-threaded-test-build test-free-threaded

# The second interpreter has all that the first has, and PyTorch, TensorFlow and JAX.
PYTHON := $(TOOLS)/python/bin/python
FRAMEWORKS_PYTHON := $(TOOLS)/frameworks/bin/python

# The test build's extension, in a copy of the package.
TEST_PYTHON_PATH := $(TEST_BUILD)/python
PYTEST := PYTHONPATH="$(TEST_PYTHON_PATH)" "$(PYTHON)" -m pytest -m 'not frameworks and not large'

TEST_NEEDS += test-package
test-package: test-build $(call tools,python)
	@rm -rf "$(TEST_PYTHON_PATH)" && mkdir -p "$(TEST_PYTHON_PATH)"
	@cp -Rp bindings/python/dlferry "$(TEST_PYTHON_PATH)"
	@cp "$(TEST_OUT)/libdlferry_python.so" "$(TEST_PYTHON_PATH)/dlferry/_native.abi3.so"

# The wheel is linked against an old glibc, in a folder of its own. The same build of the crate goes
# into the other binary packages.
PYTHON_FEATURES ?= files remote cli
PYTHON_PATH := $(BUILD)/python
PYTHON_TARGET := $(CURDIR)/target/python
PYTHON_BUILD := --profile $(PROFILE) --target-dir "$(PYTHON_TARGET)" \
	--no-default-features --features "$(PYTHON_FEATURES)"
PORTABLE_CC := $(CURDIR)/packaging/portable-cc
PORTABLE_ENV := PORTABLE_TOOLS="$(TOOLS)/portable" CC="$(PORTABLE_CC)" \
	CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER="$(PORTABLE_CC)"
MATURIN := "$(TOOLS)/maturin/bin/maturin"

# $(call wheel,INTERPRETER,CARGO'S OPTIONS,FOLDER) builds a wheel in FOLDER/wheel, and unpacks it in FOLDER/python.
define wheel
rm -rf "$(3)/wheel"
$(PORTABLE_ENV) $(MATURIN) build $(2) --interpreter "$(1)" \
	--compatibility manylinux_2_17 --auditwheel check --out "$(3)/wheel"
rm -rf "$(3)/python"
"$(1)" -m zipfile --extract "$(3)"/wheel/*.whl "$(3)/python"
endef

python: $(call tools,python portable maturin) LICENSE-THIRD-PARTY
	$(call wheel,$(PYTHON),$(PYTHON_BUILD),$(BUILD))

# A free-threaded Python has no stable ABI, so it gets a wheel of its own. Its tests run on one that is not optimised.
FREE_PYTHON := $(TOOLS)/free-threaded/bin/python
FREE_NEEDS := $(call tools,free-threaded portable maturin) LICENSE-THIRD-PARTY
free_wheel = $(call wheel,$(FREE_PYTHON),--profile $(1) --target-dir "$(CURDIR)/target/free-threaded",$(2)/free-threaded)

wheel-free-threaded: $(FREE_NEEDS)
	$(call free_wheel,$(PROFILE),$(BUILD))
	install -D -m 644 -t dist "$(BUILD)"/free-threaded/wheel/*.whl

RELEASE_NEEDS += free-threaded-test-build
free-threaded-test-build: $(FREE_NEEDS)
	$(call free_wheel,dev,$(TEST_BUILD))

# A rule that has $(FRAMEWORKS) as prerequisites can run these, which import the wheel.
FRAMEWORKS := $(call tools,frameworks) python
RUN_FRAMEWORKS := PYTHONPATH="$(PYTHON_PATH)" "$(FRAMEWORKS_PYTHON)"
RELEASE_NEEDS += $(FRAMEWORKS)

# The binding must find ONNX Runtime by itself, so only Valkey is put within its reach.
WITH_VALKEY = PATH="$(TOOLS)/valkey/bin:$$PATH"

test-python: test-package $(call tools,valkey)
	@echo "== $@"
	@$(WITH_VALKEY) $(PYTEST) --ignore bindings/python/tests/frameworks bindings/python/tests $(PYTHON_TESTS)

# All of the binding's tests, on the optimised code that users get.
test-wheel: $(FRAMEWORKS) $(call tools,valkey)
	@echo "== $@"
	@$(WITH_VALKEY) $(RUN_FRAMEWORKS) -m pytest bindings/python/tests $(PYTHON_TESTS)

test-free-threaded: free-threaded-test-build $(call tools,valkey)
	@echo "== $@"
	@$(WITH_VALKEY) PYTHONPATH="$(TEST_BUILD)/free-threaded/python" "$(FREE_PYTHON)" -m pytest \
		-m 'not frameworks and not large' --ignore bindings/python/tests/frameworks bindings/python/tests $(PYTHON_TESTS)

test-cli: test-build $(REMOTE_TOOLS)
	@echo "== $@"
	@$(WITH_REMOTE_TOOLS) DLFERRY_BUILD="$(TEST_OUT)" $(PYTEST) tests/cli $(CLI_TESTS)

test-cli-large: lib $(call tools,python)
	@echo "== $@"
	@DLFERRY_BUILD="$(OUT)" "$(PYTHON)" -m pytest -m large tests/cli

frameworks-page: $(FRAMEWORKS)
	cd bindings/python/tests && $(RUN_FRAMEWORKS) -m matrix.page

lint-python: test-package $(call tools,lint)
	"$(TOOLS)/lint/bin/ruff" check
	"$(TOOLS)/lint/bin/ruff" format --check
	"$(PYTHON)" -m mypy
	@# One at a time, since several examples have a main.py.
	for example in $(sort $(dir $(wildcard examples/*/*.py))); do \
		MYPYPATH=bindings/python "$(PYTHON)" -m mypy $$example || exit; \
	done
	MYPYPATH=bindings/python PYTHONPATH="$(TEST_PYTHON_PATH)" "$(PYTHON)" -m mypy.stubtest \
		--mypy-config-file mypy.ini --allowlist bindings/python/stubtest-allowlist.txt dlferry._native
