# Fuzzing, with libFuzzer and AddressSanitizer. It needs a C++ compiler, and is no part of `make test-all`.
#
#   make fuzz                                      every target, ten minutes each
#   make fuzz FUZZ_TARGETS="npy t7" FUZZ_SECONDS=60
#
# Each target writes its own seeds. Corpora grow in target/fuzz/corpus. An input that fails is kept
# in target/fuzz/faults, and is tried again by giving it to the fuzzer as its only argument.

FUZZ_TARGETS ?= $(basename $(notdir $(wildcard fuzz/targets/*.rs)))
FUZZ_SECONDS ?= 600
FUZZ_FLAGS ?= -max_len=4096 -timeout=20 -rss_limit_mb=2048

FUZZ := $(CURDIR)/target/fuzz
CARGO_FUZZ := $(TOOLS)/cargo-fuzz/bin/cargo-fuzz

.PHONY: fuzz

$(CARGO_FUZZ):
	$(CARGO) install --locked --debug --version 0.13.2 --root "$(TOOLS)/cargo-fuzz" cargo-fuzz

fuzz: $(addprefix fuzz-,$(FUZZ_TARGETS))

# Sanitizers are unstable, and RUSTC_BOOTSTRAP lets a stable compiler use them.
fuzz-%: $(CARGO_FUZZ)
	rm -rf "$(FUZZ)/tmp/$*"
	mkdir -p "$(FUZZ)/corpus/$*" "$(FUZZ)/tmp/$*" "$(FUZZ)/faults"
	RUSTC_BOOTSTRAP=1 TMPDIR="$(FUZZ)/tmp/$*" DLFERRY_FUZZ_CORPUS="$(FUZZ)/corpus/$*" \
		"$(CARGO_FUZZ)" run --fuzz-dir fuzz/.crate --target-dir "$(FUZZ)" \
		--release --debug-assertions --codegen-units 16 \
		$* "$(FUZZ)/corpus/$*" -- -artifact_prefix="$(FUZZ)/faults/$*-" \
		-max_total_time=$(FUZZ_SECONDS) -print_final_stats=1 $(FUZZ_FLAGS)
	rm -rf "$(FUZZ)/tmp/$*"

lint-fuzz:
	$(CARGO) fmt --manifest-path fuzz/.crate/Cargo.toml --check
	RUSTFLAGS="--cfg fuzzing" $(CARGO) clippy --manifest-path fuzz/.crate/Cargo.toml \
		--no-default-features --target-dir "$(FUZZ)" -- -D warnings
