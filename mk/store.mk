# The store. `cargo test` runs most of tests/store. The crash points are built in a folder of their
# own, so that no library which has them can be taken for the real one.

.PHONY: test-store lint-store soak-store

STORE_FAULTS := --no-default-features --features fault-injection --target-dir target/fault-injection

test: test-store
test-store:
	$(CARGO) test $(STORE_FAULTS) --test store injected

lint: lint-store
lint-store:
	$(CARGO) clippy $(STORE_FAULTS) --lib --test store -- -D warnings

soak: soak-store
soak-store:
	$(CARGO) test --release --no-default-features --test store ten_thousand -- --ignored --nocapture
