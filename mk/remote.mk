# Remote tensors and plans. REMOTE_TESTS picks tests by name.

.PHONY: test-remote test-remote-abi bench-remote lint-remote

# Puts valkey-server and ONNX Runtime within a command's reach. For use in recipes, after
# $(call tools,valkey python).
WITH_REMOTE_TOOLS = PATH="$(TOOLS)/valkey/bin:$$PATH" \
	ORT_DYLIB_PATH="$$(echo "$(TOOLS)"/python/lib/python3.12/site-packages/onnxruntime/capi/libonnxruntime.so.*)"

test: test-remote
test-remote: $(call tools,valkey python)
	$(WITH_REMOTE_TOOLS) $(CARGO) test $(CARGO_FLAGS) --test remote -- --include-ignored --test-threads 4 $(REMOTE_TESTS)

test: test-remote-abi
test-remote-abi: $(BUILD)/ctest/remote_abi $(call tools,valkey python) lib
	$(WITH_REMOTE_TOOLS) $<

bench: bench-remote
bench-remote: $(call tools,valkey python)
	$(WITH_REMOTE_TOOLS) $(CARGO) bench $(CARGO_FLAGS) --bench remote -- "$(PYTHON)"

# A script is only whole with the library in front of it. Alone, its first line excuses the names
# that it lacks; here that line is dropped, and the server's globals are declared.
REMOTE_SCRIPTS := src/remote/engine/valkey/scripts
lint: lint-remote
lint-remote: $(call tools,lint)
	@mkdir -p $(BUILD)/remote-scripts
	@for script in $(filter-out %/library.lua,$(wildcard $(REMOTE_SCRIPTS)/*.lua)); do \
		{ echo '--# selene: allow(unused_variable)'; echo 'local redis, KEYS, ARGV = ...'; \
			tail -qn +2 $(REMOTE_SCRIPTS)/library.lua $$script; } \
			> $(BUILD)/remote-scripts/$${script##*/}; \
	done
	$(TOOLS)/lint/bin/selene $(BUILD)/remote-scripts
