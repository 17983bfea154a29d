# The two promises of docs/compatibility.md: the API only grows, and stored data always opens.
# Also the promise of every test runner, which is to fail when it ran nothing.
#
#   make record-api           add what is new in the API to its record
#   make record-fixtures      keep data that this version stored, once for each release

.PHONY: api-facts record-api record-api-tensorflow record-fixtures

API_RECORD := tests/promises/api
API_BUILT := $(TEST_BUILD)/api
API_READER := $(call assembly,ApiFacts)
API_ENV := PYTHONPATH="$(CURDIR)/tools:$(TEST_PYTHON_PATH)" CC="$(CC)"
API_TOOL := $(API_ENV) "$(PYTHON)"
API_ACTION = $(if $(filter record-%,$@),record,check)
# Only an interpreter that has the frameworks can import these modules.
API_HEAVY := dlferry.tensorflow dlferry.torch

$(API_READER): tools/api/csharp/ApiFacts.csproj tools/api/csharp/Program.cs | $(call tools,dotnet)
	$(dotnet_build)

TEST_NEEDS += api-facts
api-facts: test-build test-package $(CSHARP_LIBRARY) $(API_READER) $(call tools,lua python)
	@rm -rf "$(API_BUILT)" && mkdir -p "$(API_BUILT)"
	@$(API_TOOL) -m api.c include/dlferry.h "$(TEST_OUT)/libdlferry.so" > "$(API_BUILT)/c.txt"
	@$(API_TOOL) -m api.cpp include/dlferry.hpp > "$(API_BUILT)/cpp.txt"
	@$(API_TOOL) -m api.command "$(TEST_OUT)/dlferry" > "$(API_BUILT)/command.txt"
	@$(API_TOOL) -m api.python $(API_HEAVY) > "$(API_BUILT)/python.txt"
	@$(DOTNET) $(API_READER) $(CSHARP_LIBRARY) > "$(API_BUILT)/csharp.txt"
	@$(TEST_LIBRARY_ENV) $(LUA_ENV) $(LUAJIT) tools/api/lua.lua > "$(API_BUILT)/lua.txt"
	@RUSTDOC="$(CURDIR)/tools/api/rustdoc.sh" API_FOLDER="$(API_BUILT)" \
		$(TEST_CARGO) test $(TEST_PACKAGES) --quiet --doc
	@$(API_TOOL) -m api.rust "$(API_BUILT)/dlferry.json" > "$(API_BUILT)/rust.txt"

test-api record-api: api-facts
	@echo "== $@"
	@$(API_TOOL) -m api $(API_ACTION) $(API_RECORD) "$(API_BUILT)" --without $(API_HEAVY)

# TensorFlow's wheel would load the system's libstdc++, which may be too old for PyTorch.
test-api-tensorflow record-api-tensorflow: api-facts $(call tools,frameworks)
	@echo "== $@"
	@TF_CPP_MIN_LOG_LEVEL=3 $(API_ENV) LD_PRELOAD="$(TOOLS)/frameworks/lib/libstdc++.so.6" \
		"$(FRAMEWORKS_PYTHON)" -m api.python > "$(API_BUILT)/python.txt"
	@$(API_TOOL) -m api $(API_ACTION) $(API_RECORD) "$(API_BUILT)"

PROMISES_NEEDS := test-package $(call tools,lua) $(REMOTE_TOOLS)
PROMISES_PYTHON = $(WITH_REMOTE_TOOLS) $(TEST_LIBRARY_ENV) $(LUA_ENV) LUAJIT="$(LUAJIT)" $(API_TOOL)

test-promises: $(PROMISES_NEEDS)
	@echo "== $@"
	@$(PROMISES_PYTHON) -m pytest --ignore tests/promises/released tests/promises $(PROMISES_TESTS)

record-fixtures: $(PROMISES_NEEDS)
	$(PROMISES_PYTHON) tests/promises/write_fixtures.py

test-runners: test-build $(CSHARP_RUNNER) $(call tools,dotnet lua python)
	@echo "== $@"
	@$(TEST_LIBRARY_ENV) $(DOTNET_ENV) $(LUA_ENV) CC="$(CC)" \
		CSHARP_RUNNER="$(DOTNET_HOME)/dotnet $(CSHARP_RUNNER)" LUAJIT="$(LUAJIT)" $(PYTEST) tests/runners

test-downloads: $(call tools,frameworks)
	@echo "== $@"
	@"$(FRAMEWORKS_PYTHON)" -m pytest -m frameworks tests/runners
