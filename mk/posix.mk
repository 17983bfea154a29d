# The portable backend, which runs on Linux, and macOS, which is linted and linked but cannot run here.
#
#   make test-posix POSIX_TESTS=test-rust RUST_TESTS=waits      each suite takes its usual options
#   make dist-macos                                             the packages, in dist/

.PHONY: posix-build test-posix-c macos-build macos-lib dist-macos

POSIX_TESTS ?= test-python test-remote test-rust test-cli test-posix-c
POSIX_TARGET := $(CURDIR)/target/posix
# The usual rules, on a build that has this backend and the store's crash points.
ON_POSIX := TEST_OUT="$(POSIX_TARGET)/debug" TEST_BUILD="$(POSIX_TARGET)/build" \
	IN_TARGET="CARGO_TARGET_DIR=target/posix CARGO_BUILD_BUILD_DIR=target/posix" \
	TEST_PACKAGES="$(TEST_PACKAGES) --features dlferry/posix-backend,dlferry/fault-injection" \
	DLFERRY_TEST_STORES=/var/tmp

# Under its own name it would run in a dry run too, and the suites' make hands on no --dry-run.
POSIX_MAKE := $(MAKE)

# The dependencies are those of the test build, so a copy of them saves compiling them again.
$(POSIX_TARGET)/debug: | test-build
	@mkdir -p $@ && cd "$(TEST_OUT)" && \
		tar --create --format=posix --exclude='*dlferry*' .fingerprint build deps | tar --extract --directory $@

RELEASE_NEEDS += posix-build
posix-build: | $(POSIX_TARGET)/debug
	@$(POSIX_MAKE) --no-print-directory $(ON_POSIX) test-package

test-posix: posix-build $(if $(filter test-posix-c,$(POSIX_TESTS)),$(C_QUICK))
	@$(POSIX_MAKE) $(SIDE_BY_SIDE) $(ON_POSIX) POSIX_C="$(C_QUICK)" $(call done,test-build test-package) $(POSIX_TESTS)

# The programs of the test build, given this library instead.
test-posix-c: $(REMOTE_TOOLS)
	@echo "== $@"
	@$(WITH_REMOTE_TOOLS) LD_LIBRARY_PATH="$(TEST_OUT)" ctest/run.sh $(POSIX_C)

WITH_MACOS := TOOLS="$(TOOLS)" tools/macos/with
MACOS_PROCESSORS := aarch64 x86_64
MACOS_TARGET := $(CURDIR)/target/macos
MACOS_PACKAGES := $(CURDIR)/target/build/macos
MACOS_NEEDS := $(call tools,cross macos maturin) LICENSE-THIRD-PARTY

macos_build = cargo build --profile $(1) $(MACOS_PROCESSORS:%=--target %-apple-darwin)

# $(call macos_packages,PROFILE,ITS_FOLDER,OUTPUT) makes each processor's wheel and archive. A wheel's
# build of the crate overwrites the other, so it comes first, and the libraries are left up to date.
define macos_packages
for processor in $(MACOS_PROCESSORS); do \
	$(MATURIN) build --quiet --profile $(1) --target $$processor-apple-darwin --out "$(3)"; \
done; \
$(macos_build); \
for processor in $(MACOS_PROCESSORS); do \
	packaging/macos.sh "$(MACOS_TARGET)/$$processor-apple-darwin/$(2)" \
		"$(3)/dlferry-macos-$$processor-$(VERSION).tar.gz"; \
done
endef

# The NuGet and Unity packages take these libraries once they have been built.
macos_library = $(MACOS_TARGET)/$(1)-apple-darwin/$(PROFILE_FOLDER)/libdlferry.dylib
RUNTIMES += osx-arm64=$(call macos_library,aarch64) osx-x64=$(call macos_library,x86_64)
runtimes: $(if $(wildcard $(call macos_library,*)),macos-lib)

macos-lib: $(MACOS_NEEDS)
	$(WITH_MACOS) $(call macos_build,$(PROFILE))

dist-macos: $(MACOS_NEEDS)
	$(WITH_MACOS) sh -ec '$(call macos_packages,$(PROFILE),$(PROFILE_FOLDER),dist)'

# Clippy compiles it, so that one pass both lints and links.
RELEASE_NEEDS += macos-build $(call tools,packaging)
macos-build: $(MACOS_NEEDS)
	@rm -rf "$(MACOS_PACKAGES)"
	@RUSTC_WORKSPACE_WRAPPER="$(TOOLS)/cross/bin/clippy-driver" CLIPPY_ARGS=-Dwarnings \
		$(WITH_MACOS) sh -ec '$(call macos_packages,dev,debug,$(MACOS_PACKAGES))'

# The tests name no processor that Linux's lint does not cover, so one will do for them.
check-macos: macos-build $(call tools,python packaging)
	@echo "== $@"
	@$(WITH_MACOS) cargo clippy --quiet --target aarch64-apple-darwin --tests --features fault-injection -- -D warnings
	@"$(TOOLS)/packaging/bin/shellcheck" tools/macos/with tools/macos/cc tools/macos/ld packaging/macos.sh
	@DLFERRY_PACKAGES="$(MACOS_PACKAGES)" $(WITH_MACOS) "$(PYTHON)" -m pytest tests/macos
