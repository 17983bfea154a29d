# One store, shared by a C++, a C# and a Lua process.

.PHONY: test-store-languages lint-store-languages

STORE_PEER := $(call assembly,StorePeer)

$(STORE_PEER): tests/store_languages/StorePeer.csproj tests/store_languages/Peer.cs $(CSHARP_LIBRARY)
	$(dotnet_build)

$(BUILD)/store_languages/main: tests/store_languages/main.cpp $(C_NEEDS) | lib
	@mkdir -p $(@D)
	$(CXX_COMPILE) -Ictest $< -o $@ $(C_LINK)

test: test-store-languages
test-store-languages: lib $(BUILD)/store_languages/main $(STORE_PEER) $(call tools,dotnet lua)
	@$(DOTNET_ENV) $(LUA_ENV) $(BUILD)/store_languages/main $(DOTNET_HOME)/dotnet $(STORE_PEER) \
		$(TOOLS)/lua/bin/luajit tests/store_languages/peer.lua

lint: lint-store-languages
lint-store-languages: $(STORE_PEER)
	@echo "dotnet format tests/store_languages"; $(call dotnet_lint,tests/store_languages/StorePeer.csproj)
