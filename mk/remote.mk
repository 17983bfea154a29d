# Remote tensors and plans. REMOTE_TESTS picks tests by name.

.PHONY: test-remote

# Puts valkey-server and ONNX Runtime within a command's reach. For use in recipes, after
# $(call tools,valkey python).
WITH_REMOTE_TOOLS = PATH="$(TOOLS)/valkey/bin:$$PATH" \
	ORT_DYLIB_PATH="$$(echo "$(TOOLS)"/python/lib/python3.12/site-packages/onnxruntime/capi/libonnxruntime.so.*)"

test: test-remote
test-remote: $(call tools,valkey python)
	$(WITH_REMOTE_TOOLS) $(CARGO) test $(CARGO_FLAGS) --test remote -- --include-ignored --test-threads 4 $(REMOTE_TESTS)
