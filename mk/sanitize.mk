# The Rust, C and C++ tests under AddressSanitizer, with leak detection, and under ThreadSanitizer.
# They need an x86-64 machine, and are not part of `make test`. tests/sanitizers says what is left out.
#
#   make test-asan                                        or test-asan-rust, test-asan-c
#   make test-tsan-rust SANITIZED_SUITES=store SANITIZED_TESTS=waits      only some of them

.PHONY: test-asan test-asan-rust test-asan-c test-tsan test-tsan-rust test-tsan-c

SANITIZED_SUITES ?= lib core copy files store remote
SANITIZED_TARGET := x86_64-unknown-linux-gnu
SANITIZED_FOLDER = $(CURDIR)/target/$(if $(filter thread,$(SANITIZER)),tsan,asan)
SANITIZED_PREFIX := $(TOOLS)/sanitizers/bin/x86_64-conda-linux-gnu-
SANITIZED_CARGO := $(TOOLS)/rust-checks/bin/cargo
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
	$(SANITIZED) $(SANITIZED_CARGO) test $(SANITIZED_FLAGS) --no-fail-fast \
		$(patsubst --test=lib,--lib,$(SANITIZED_SUITES:%=--test=%)) -- $(SANITIZED_TESTS)

# Naming a test gives the dependencies the features that they have above, so one build serves both.
test-asan-c test-tsan-c: $(call tools,rust-checks sanitizers dlpack valkey python)
	$(SANITIZED) $(MAKE) test-c-variant PROFILE=dev CARGO="$(SANITIZED_CARGO)" \
		CARGO_FLAGS="$(SANITIZED_FLAGS) --lib --test core" LIB_TARGET="$(SANITIZED_FOLDER)" \
		C_TOOLCHAIN="$(SANITIZED_PREFIX)" C_FLAGS="-fsanitize=$(SANITIZER) $(SANITIZED_C_FLAGS)" \
		OUT="$(SANITIZED_FOLDER)/$(SANITIZED_TARGET)/debug" BUILD="$(SANITIZED_FOLDER)/build"
