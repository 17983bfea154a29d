# The LuaJIT binding. Every bindings/lua/tests/*_test.lua is run; those for Torch7 are skipped
# unless the caller's LUA_PATH and LUA_CPATH make `require "torch"` work.
#
#   make test-lua LUA_TESTS=view      only some files
#   make test-lua TEST=reshape        only the cases with that in their names

LUA_ENV = LUA_PATH="$(CURDIR)/bindings/lua/?.lua;$${LUA_PATH:-;}" DLFERRY_PYTHON="$(PYTHON)"
LUAJIT := $(TOOLS)/lua/bin/luajit
LUA_RUNNER = $(LUA_ENV) $(LUAJIT) bindings/lua/tests/run.lua
LUA_PEER := $(TEST_BUILD)/lua/libpeer.so

$(LUA_PEER): bindings/lua/tests/peer.c $(call tools,dlpack)
	@mkdir -p $(@D) && echo "cc $<"
	@$(CC) -std=c11 $(WARNINGS) -shared -fPIC -pthread -Wl,-z,nodelete \
		-isystem $(TOOLS)/dlpack/include $< -o $@

TEST_NEEDS += $(LUA_PEER) $(call tools,lua)
test-lua: $(LUA_PEER) test-build $(call tools,lua python) $(REMOTE_TOOLS)
	@echo "== $@"
	@$(WITH_REMOTE_TOOLS) $(TEST_LIBRARY_ENV) DLFERRY_TEST_PEER="$(LUA_PEER)" \
		$(LUA_RUNNER) $(LUA_TESTS:%=bindings/lua/tests/%_test.lua)

# The large cases, and then the others with tensors as userdata.
test-lua-large: $(LUA_PEER) lib $(call tools,lua python) $(REMOTE_TOOLS)
	@echo "== $@"
	@$(LIBRARY_ENV) DLFERRY_TEST_PEER="$(LUA_PEER)" TEST="(large)" $(LUA_RUNNER)
	@$(WITH_REMOTE_TOOLS) $(LIBRARY_ENV) DLFERRY_TEST_PEER="$(LUA_PEER)" USERDATA=1 $(LUA_RUNNER)

test-lua-numpy: test-package $(call tools,lua)
	@echo "== $@"
	@$(TEST_LIBRARY_ENV) $(LUA_ENV) LUAJIT="$(LUAJIT)" $(PYTEST) bindings/lua/tests

test-lua-frameworks: lib $(call tools,lua frameworks)
	@echo "== $@"
	@$(LIBRARY_ENV) $(LUA_ENV) LUAJIT="$(LUAJIT)" "$(FRAMEWORKS_PYTHON)" -m pytest -m frameworks \
		bindings/lua/tests/test_python.py

test-minimal: minimal-build $(call tools,lua)
	@echo "== $@"
	@DLFERRY_LIBRARY="$(MINIMAL_TARGET)/debug/libdlferry.so" \
		$(LUA_RUNNER) bindings/lua/tests/minimal/features_test.lua

# A script for Valkey is only whole with the library in front of it. Alone, its first line excuses the
# names that it lacks; here that line is dropped, and the server's globals are declared.
VALKEY_LIBRARY = $(sort $(wildcard src/remote/engine/valkey/scripts/library/*.lua))
VALKEY_SCRIPTS = $(wildcard src/remote/engine/valkey/scripts/*.lua)

lint-lua: $(call tools,lint)
	find . -name '*.lua' -not -path './target/*' -not -path './.*' -not -path './dist/*' -print0 \
		| xargs -0 $(TOOLS)/lint/bin/selene
	@rm -rf $(TEST_BUILD)/scripts && mkdir -p $(TEST_BUILD)/scripts
	@for script in $(VALKEY_SCRIPTS); do \
		{ echo '--# selene: allow(unused_variable)'; echo 'local redis, KEYS, ARGV = ...'; \
			tail -qn +2 $(VALKEY_LIBRARY) $$script; } > $(TEST_BUILD)/scripts/$${script##*/}; \
	done
	$(TOOLS)/lint/bin/selene $(TEST_BUILD)/scripts/*.lua
