# The tests that are too slow or too large for `make test`. pytest's have the mark `large`.

# Parts of their names.
RUST_LARGE := one_gibibyte

test-large: test-build lib $(REMOTE_TOOLS)
	@echo "== $@"
	@for name in $(RUST_LARGE); do \
		$(WITH_REMOTE_TOOLS) $(CARGO_TEST) --tests -- --include-ignored --test-threads 1 $$name || exit; \
	done
	@DLFERRY_BUILD="$(OUT)" "$(PYTHON)" -m pytest -m large tests/cli
