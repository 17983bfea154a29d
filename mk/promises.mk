# The two promises of docs/compatibility.md: the API only grows, and stored data always opens.
#
#   make record-api           add what is new in the API to its record
#   make record-fixtures      keep data that this version stored, once for each release

.PHONY: test-api test-promises record-api record-fixtures lint-promises api-facts

API_RECORD := tests/promises/api
API_BUILT := $(BUILD)/api
API_READER := $(call assembly,ApiFacts)
API_TOOL = PYTHONPATH="$(CURDIR)/tools:$(PYTHON_PATH)" CC="$(CC)" "$(PYTHON)"
PROMISES_TESTS ?= tests/promises
WITH_PROMISES = $(WITH_REMOTE_TOOLS) $(LUA_ENV) LUAJIT="$(TOOLS)/lua/bin/luajit" $(API_TOOL)

$(API_READER): tools/api/csharp/ApiFacts.csproj tools/api/csharp/Program.cs | $(call tools,dotnet)
	$(dotnet_build)

api-facts: lib python $(CSHARP_LIBRARY) $(API_READER) $(call tools,lua)
	@rm -rf "$(API_BUILT)" && mkdir -p "$(API_BUILT)"
	@$(API_TOOL) -m api.c include/dlferry.h "$(OUT)/libdlferry.so" > "$(API_BUILT)/c.txt"
	@$(API_TOOL) -m api.cpp include/dlferry.hpp > "$(API_BUILT)/cpp.txt"
	@$(API_TOOL) -m api.command "$(OUT)/dlferry" > "$(API_BUILT)/command.txt"
	@TF_CPP_MIN_LOG_LEVEL=3 $(API_TOOL) -m api.python > "$(API_BUILT)/python.txt"
	@$(DOTNET) $(API_READER) $(CSHARP_LIBRARY) > "$(API_BUILT)/csharp.txt"
	@$(LUAJIT) tools/api/lua.lua > "$(API_BUILT)/lua.txt"
	@RUSTDOC="$(CURDIR)/tools/api/rustdoc.sh" $(CARGO) rustdoc --quiet --lib -- \
		-Z unstable-options --output-format json
	@$(API_TOOL) -m api.rust target/doc/dlferry.json > "$(API_BUILT)/rust.txt"

test: test-api
test-api: api-facts
	@$(API_TOOL) -m api check $(API_RECORD) "$(API_BUILT)"

record-api: api-facts
	@$(API_TOOL) -m api record $(API_RECORD) "$(API_BUILT)"

test: test-promises
test-promises: lib python $(call tools,lua valkey)
	$(WITH_PROMISES) -m pytest $(PROMISES_TESTS)

record-fixtures: lib python $(call tools,lua valkey)
	$(WITH_PROMISES) tests/promises/write_fixtures.py

lint: lint-promises
lint-promises: $(API_READER)
	@echo "dotnet format tools/api"; $(call dotnet_lint,tools/api/csharp/ApiFacts.csproj)
