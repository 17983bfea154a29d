# Pointers and plans from C++, C# and Lua. Each language's own suite runs them in-process; here they
# run again on Valkey, with the worker in another process.

.PHONY: test-remote-languages bench-remote-python

C_NO_VALGRIND += test_remote_wrapper
WITH_SERVER = $(WITH_REMOTE_TOOLS) tests/remote_languages/with_server.sh $(OUT)/dlferry

test-c test-c-examples test-csharp test-lua: $(call tools,python)

test: test-remote-languages
test-remote-languages: lib $(BUILD)/ctest/test_remote_wrapper $(CSHARP_RUNNER) $(call tools,dotnet lua valkey python)
	@$(WITH_SERVER) $(BUILD)/ctest/test_remote_wrapper
	@$(WITH_SERVER) env $(DOTNET) $(CSHARP_RUNNER) RemoteTests
	@$(WITH_SERVER) env $(LUAJIT) bindings/lua/tests/run.lua bindings/lua/tests/remote_test.lua

bench: bench-remote-python
bench-remote-python: python $(call tools,valkey)
	$(WITH_REMOTE_TOOLS) $(RUN_PYTHON) benches/remote_python.py
