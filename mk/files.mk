# Files. `cargo test`, test-c and test-python run the ordinary tests; the long ones are here.

.PHONY: bench-files soak-files

bench: bench-files
bench-files: python
	$(RUN_PYTHON) benches/files.py "$(BUILD)"

# It needs about 9 GiB of disk and 5 GiB of memory.
soak: soak-files
soak-files: python
	$(PYTEST) tests/files/soak_npz.py --basetemp "$(BUILD)/soak-files"
	DLFERRY_MUTATIONS=20000 $(CARGO) test --profile $(PROFILE) $(CARGO_FLAGS) --test files -- \
		--include-ignored mutation:: streaming::
