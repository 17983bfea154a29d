# The `dlferry` command, which `make` builds. Its tests run it as a user would, and check it against
# NumPy and safetensors. CLI_TESTS takes pytest's arguments.

.PHONY: test-cli soak-cli

CLI_TESTS ?= tests/cli
CLI_PYTEST = DLFERRY_BUILD="$(OUT)" "$(PYTHON)" -m pytest

test: test-cli
test-cli: lib $(call tools,python valkey)
	$(WITH_REMOTE_TOOLS) $(CLI_PYTEST) $(CLI_TESTS)

# It needs about 13 GiB of disk, and 8 GiB more in the system's temporary folder.
soak: soak-cli
soak-cli: lib $(call tools,python)
	@mkdir -p "$(BUILD)"
	DLFERRY_STREAM_MIB=4096 $(CLI_PYTEST) -s tests/cli/test_memory.py --basetemp "$(BUILD)/soak-cli"
