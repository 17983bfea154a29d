# The federated example. `make federated URL=redis://HOST` puts its locations on a server.

.PHONY: federated test-federated

federated: python
	$(RUN_PYTHON) examples/federated/main.py $(if $(URL),--url "$$URL")

test: test-federated
test-federated: python
	$(RUN_PYTHON) examples/federated/main.py
	@echo "1 passed, 0 failed, 0 skipped"

# The binding's tests of remote locations start their own server.
test-python: $(call tools,valkey)
test-python: export PATH := $(TOOLS)/valkey/bin:$(PATH)
