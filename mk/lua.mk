# The LuaJIT binding. Every bindings/lua/tests/*_test.lua is run; those for Torch7 are skipped
# unless the caller's LUA_PATH and LUA_CPATH make `require "torch"` work.
#
#   make test-lua LUA_TESTS=view      only some files
#   make test-lua TEST=reshape        only the cases with that in their names

.PHONY: test-lua test-lua-numpy example-lua-numpy lint-lua

# Runs a script that can `require "dlferry"`. It needs `lib` and $(call tools,lua).
LUA_ENV = DLFERRY_LIBRARY="$(OUT)/libdlferry.so" LUA_PATH="$(CURDIR)/bindings/lua/?.lua;$${LUA_PATH:-;}"
LUAJIT = $(LUA_ENV) $(TOOLS)/lua/bin/luajit

$(BUILD)/lua/libpeer.so: bindings/lua/tests/peer.c $(call tools,dlpack)
	@mkdir -p $(@D)
	$(CC) -std=c11 $(WARNINGS) -shared -fPIC -pthread -Wl,-z,nodelete \
		-isystem $(TOOLS)/dlpack/include $< -o $@

test: test-lua
test-lua: lib $(call tools,lua) $(BUILD)/lua/libpeer.so
	$(CARGO) build --no-default-features --target-dir target/minimal
	$(WITH_REMOTE_TOOLS) DLFERRY_TEST_PEER="$(BUILD)/lua/libpeer.so" \
		DLFERRY_TEST_MINIMAL="$(CURDIR)/target/minimal/debug/libdlferry.so" \
		$(LUAJIT) bindings/lua/tests/run.lua $(LUA_TESTS:%=bindings/lua/tests/%_test.lua)

test: test-lua-numpy
test-lua-numpy: lib python
	$(LUA_ENV) $(PYTEST) bindings/lua/tests

example-lua-numpy: lib python
	$(LUA_ENV) $(RUN_PYTHON) examples/lua_numpy/main.py

lint: lint-lua
lint-lua: $(call tools,lint)
	find . -name '*.lua' -not -path './target/*' -not -path './.*' -not -path './dist/*' -print0 \
		| xargs -0 $(TOOLS)/lint/bin/selene
