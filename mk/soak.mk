# Long runs and very large files, which do not fit in `make test-all`.

.PHONY: soak-cli soak-copy soak-files soak-store

soak: soak-cli soak-copy soak-files soak-store

SOAK_CARGO := $(SOME_PASSED) $(CARGO) test --release

# It needs about 13 GiB of disk, and 8 GiB more in the system's temporary folder.
soak-cli: lib $(call tools,python)
	@mkdir -p "$(BUILD)"
	DLFERRY_STREAM_MIB=4096 DLFERRY_BUILD="$(OUT)" "$(PYTHON)" -m pytest -s tests/cli/test_memory.py \
		--basetemp "$(BUILD)/soak-cli"

soak-copy:
	DLFERRY_TEST_ROUNDS=50 $(SOAK_CARGO) --no-default-features --lib copy::

# It needs about 9 GiB of disk and 5 GiB of memory.
soak-files: python
	PYTHONPATH="$(PYTHON_PATH)" "$(PYTHON)" -m pytest tests/files/soak_npz.py --basetemp "$(BUILD)/soak-files"
	DLFERRY_MUTATIONS=20000 $(SOAK_CARGO) --test files -- --include-ignored mutation:: streaming::

soak-store:
	$(SOAK_CARGO) --no-default-features --test store ten_thousand -- --ignored --nocapture
