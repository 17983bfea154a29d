# The library, cross-built for aarch64 Linux, and the C and C++ tests on it under qemu-user.
# It needs an x86-64 machine, and is not part of `make test`.
#
#   make test-aarch64 C_VARIANT_TESTS=test_views      only some of them

.PHONY: test-aarch64

AARCH64_TARGET := aarch64-unknown-linux-gnu
AARCH64_FOLDER := $(CURDIR)/target/aarch64
AARCH64_PREFIX := $(TOOLS)/aarch64/bin/aarch64-conda-linux-gnu-
AARCH64_ROOT := $(TOOLS)/aarch64/aarch64-conda-linux-gnu
AARCH64_WHEELS := $(TOOLS)/aarch64/wheels
AARCH64_QEMU = $(TOOLS)/aarch64/bin/qemu-execve-aarch64 -L $(AARCH64_ROOT)/sysroot \
	-E LD_LIBRARY_PATH=$(dir $(shell $(AARCH64_PREFIX)g++ -print-file-name=libstdc++.so.6))

$(call tools,aarch64): export PIP_TARGET := $(AARCH64_WHEELS)

test-aarch64: $(call tools,rust-checks aarch64 dlpack)
	RUSTC="$(TOOLS)/rust-checks/bin/rustc" \
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER="$(AARCH64_PREFIX)gcc" \
	TARGET_CC="$(AARCH64_PREFIX)gcc" TARGET_AR="$(AARCH64_PREFIX)ar" \
	ORT_DYLIB_PATH="$$(echo "$(AARCH64_WHEELS)"/onnxruntime/capi/libonnxruntime.so.*)" \
	$(MAKE) test-c-variant PROFILE=dev CARGO="$(TOOLS)/rust-checks/bin/cargo" \
		CARGO_FLAGS="--target $(AARCH64_TARGET)" C_TOOLCHAIN="$(AARCH64_PREFIX)" \
		C_EMULATOR="$(AARCH64_QEMU)" OUT="$(AARCH64_FOLDER)/$(AARCH64_TARGET)/debug" \
		BUILD="$(AARCH64_FOLDER)/build" LIB_TARGET="$(AARCH64_FOLDER)"
