# Copies and casts. `cargo test` and the Python suite already hold their tests.

.PHONY: bench-copy soak-copy

# Under AVX2 the peers are held to it too.
AVX2_ONLY := DLFERRY_ISA=avx2 ATEN_CPU_CAPABILITY=avx2 NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR"

bench: bench-copy
bench-copy: python
	$(RUN_PYTHON) benches/copies.py
	$(RUN_PYTHON) benches/copies.py --threads 0 --parts core others
	if grep -qw avx512vbmi /proc/cpuinfo; then \
		$(AVX2_ONLY) $(RUN_PYTHON) benches/copies.py --parts core others; fi

soak: soak-copy
soak-copy:
	DLFERRY_TEST_ROUNDS=50 $(CARGO) test --release --no-default-features --lib copy::
