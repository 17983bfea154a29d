.PHONY: test-rust lint-rust lint-generated

test: test-rust
test-rust:
	$(CARGO) test

lint: lint-rust lint-generated
lint-rust:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --package dlferry --package dlferry-generate --all-targets -- -D warnings
	$(CARGO) clippy --no-default-features -- -D warnings
	RUSTDOCFLAGS="-D warnings" $(CARGO) doc --no-deps --lib

lint-generated:
	$(GENERATE) -- --check
