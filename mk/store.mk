# The store. `cargo test` runs most of tests/store. The crash points are built in a folder of their
# own, so that no library which has them can be taken for the real one.

.PHONY: test-store lint-store soak-store bench-store bench-store-c bench-store-python

STORE_FAULTS := --no-default-features --features fault-injection --target-dir target/fault-injection

C_NO_VALGRIND += test_store_system test_store_steps
$(BUILD)/ctest/test_store_system: C_LINK += -ldl

test: test-store
test-store:
	$(CARGO) test $(STORE_FAULTS) --test store injected

lint: lint-store
lint-store:
	$(CARGO) clippy $(STORE_FAULTS) --lib --test store -- -D warnings

soak: soak-store
soak-store:
	$(CARGO) test --release --no-default-features --test store ten_thousand -- --ignored --nocapture

$(BUILD)/benches/store: benches/store.c $(C_HEADERS) | lib
	@mkdir -p $(@D)
	$(C_COMPILE) -O2 $< -o $@ $(C_LINK)

bench: bench-store
bench-store: bench-store-c bench-store-python
bench-store-c: $(BUILD)/benches/store lib
	$<
bench-store-python: python $(call tools,plasma)
	$(RUN_PYTHON) benches/store.py "$(TOOLS)/plasma/bin/python"
