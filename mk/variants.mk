# The tests on other builds: under AddressSanitizer, with leak detection, under ThreadSanitizer, and
# cross-built for aarch64 under qemu-user. They need an x86-64 machine, and only test-neon is a part of
# `make test-all`. tests/sanitizers says what is left out.
#
#   make test-asan                                        or test-asan-rust, test-asan-c
#   make test-tsan-rust SANITIZED_SUITES=store SANITIZED_TESTS=waits      only some of them
#   make test-aarch64 C_VARIANT_TESTS=test_views

.PHONY: test-c-variant test-asan test-asan-rust test-asan-c test-tsan test-tsan-rust test-tsan-c test-aarch64

VARIANT_CARGO := $(TOOLS)/rust-checks/bin/cargo

# $(call c_variant,FOLDER,TARGET) is the arguments of a make that runs every C program once, on the
# library that was built there. The caller may add C_TOOLCHAIN, C_FLAGS and C_EMULATOR.
c_variant = test-c-variant $(call done,test-build) TEST_OUT="$(1)/$(2)/debug" TEST_BUILD="$(1)/build"
C_VARIANT_TESTS ?= $(C_TESTS) static unload

test-c-variant: $(C_VARIANT_TESTS:%=$(C_PROGRAMS)/%)
	@ctest/run.sh $(foreach name,$(C_VARIANT_TESTS), \
		"$(C_EMULATOR) $(C_PROGRAMS)/$(name)$(if $(filter unload,$(name)), $(TEST_OUT)/libdlferry.so)")

SANITIZED_SUITES ?= lib $(patsubst tests/%/main.rs,%,$(wildcard tests/*/main.rs))
SANITIZED_TARGET := x86_64-unknown-linux-gnu
SANITIZED_FOLDER = $(CURDIR)/target/$(if $(filter thread,$(SANITIZER)),tsan,asan)
SANITIZED_PREFIX := $(TOOLS)/sanitizers/bin/x86_64-conda-linux-gnu-
SANITIZED_FLAGS = --target $(SANITIZED_TARGET) $(SANITIZED_STD) \
	--no-default-features --features files,remote,fault-injection

test-asan-rust test-asan-c: SANITIZER := address
test-tsan-rust test-tsan-c: SANITIZER := thread
# ThreadSanitizer knows only the locks and atomics that it has compiled.
test-tsan-rust test-tsan-c: SANITIZED_STD := -Zbuild-std
test-asan-c: SANITIZED_C_FLAGS := -fsanitize=undefined -fno-sanitize-recover=undefined

# Runs a command whose cargo builds with $(SANITIZER), and fails if any process made a report.
SANITIZED = $(WITH_REMOTE_TOOLS) RUSTC="$(TOOLS)/rust-checks/bin/rustc" RUSTC_BOOTSTRAP=1 \
	RUSTFLAGS=-Zsanitizer=$(SANITIZER) CARGO_TARGET_DIR="$(SANITIZED_FOLDER)" \
	CARGO_PROFILE_DEV_DEBUG=line-tables-only \
	CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER="tests/sanitizers/suite.sh $(SANITIZER)" \
	tests/sanitizers/watch.sh

test-asan: test-asan-rust test-asan-c
test-tsan: test-tsan-rust test-tsan-c

test-asan-rust test-tsan-rust: $(call tools,rust-checks valkey python)
	$(SANITIZED) $(SOME_PASSED) $(VARIANT_CARGO) test $(SANITIZED_FLAGS) --no-fail-fast \
		$(patsubst --test=lib,--lib,$(SANITIZED_SUITES:%=--test=%)) -- $(SANITIZED_TESTS)

# Naming a test gives the dependencies the features that they have above, so one build serves both.
test-asan-c test-tsan-c: $(call tools,rust-checks sanitizers dlpack valkey python)
	$(SANITIZED) $(VARIANT_CARGO) build $(SANITIZED_FLAGS) --lib --test core
	$(SANITIZED) $(MAKE) $(call c_variant,$(SANITIZED_FOLDER),$(SANITIZED_TARGET)) \
		C_TOOLCHAIN="$(SANITIZED_PREFIX)" C_FLAGS="-fsanitize=$(SANITIZER) $(SANITIZED_C_FLAGS)"

AARCH64_TARGET := aarch64-unknown-linux-gnu
AARCH64_FOLDER := $(CURDIR)/target/aarch64
AARCH64_PREFIX := $(TOOLS)/aarch64/bin/aarch64-conda-linux-gnu-
AARCH64_ROOT := $(TOOLS)/aarch64/aarch64-conda-linux-gnu
AARCH64_WHEELS := $(TOOLS)/aarch64/wheels
AARCH64_QEMU = $(TOOLS)/aarch64/bin/qemu-execve-aarch64 -L $(AARCH64_ROOT)/sysroot \
	-E LD_LIBRARY_PATH=$(dir $(shell $(AARCH64_PREFIX)g++ -print-file-name=libstdc++.so.6))

$(call tools,aarch64): export PIP_TARGET := $(AARCH64_WHEELS)

# $(call aarch64_cargo,COMMAND)
aarch64_cargo = RUSTC="$(TOOLS)/rust-checks/bin/rustc" \
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER="$(AARCH64_PREFIX)gcc" \
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="$(AARCH64_QEMU)" \
	TARGET_CC="$(AARCH64_PREFIX)gcc" TARGET_AR="$(AARCH64_PREFIX)ar" \
	$(VARIANT_CARGO) $(1) --lib --target $(AARCH64_TARGET) --target-dir "$(AARCH64_FOLDER)"

test-neon: $(call tools,rust-checks aarch64)
	@echo "== $@"
	@CARGO_PROFILE_DEV_OPT_LEVEL=1 $(SOME_PASSED) env $(call aarch64_cargo,test) --quiet --no-default-features -- copy::

bench-neon: $(call tools,rust-checks aarch64)
	$(call aarch64_cargo,build) --release --no-default-features
	$(AARCH64_PREFIX)gcc -O2 -Iinclude benches/instructions.c -o $(AARCH64_FOLDER)/instructions \
		$(AARCH64_FOLDER)/$(AARCH64_TARGET)/release/libdlferry.a -lpthread -ldl -lm
	python3 benches/instructions.py $(AARCH64_QEMU) $(AARCH64_FOLDER)/instructions

test-aarch64: test-neon $(call tools,dlpack)
	$(call aarch64_cargo,build)
	ORT_DYLIB_PATH="$$(echo "$(AARCH64_WHEELS)"/onnxruntime/capi/libonnxruntime.so.*)" \
	$(MAKE) $(call c_variant,$(AARCH64_FOLDER),$(AARCH64_TARGET)) C_TOOLCHAIN="$(AARCH64_PREFIX)" \
		C_EMULATOR="$(AARCH64_QEMU)"
