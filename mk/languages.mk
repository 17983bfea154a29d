# The languages with each other: in one process, through a store, and through a server.

# C, C# and Lua in every pairing, and C# with PyTorch.
INTEROP_ASSEMBLY := $(call assembly,Interop)
INTEROP_PRODUCERS := $(TEST_BUILD)/interop/libproducers.so
INTEROP_CONSUMER := $(TEST_BUILD)/interop/consume
INTEROP_ENV = $(DOTNET_ENV) $(LUA_ENV) INTEROP_ASSEMBLY=$(INTEROP_ASSEMBLY) \
	INTEROP_PRODUCERS=$(INTEROP_PRODUCERS)
INTEROP_COMPILE = $(HOST_COMPILE) -isystem $(TOOLS)/dlpack/include

$(INTEROP_ASSEMBLY): tests/interop/Interop.csproj $(wildcard tests/interop/*.cs) $(CSHARP_LIBRARY)
	$(dotnet_build)

$(INTEROP_PRODUCERS): tests/interop/producers.c tests/interop/producers.h $(HOST_NEEDS) \
		$(call tools,dlpack)
	@mkdir -p $(@D) && echo "cc $<"
	@$(INTEROP_COMPILE) -shared -fPIC $< -o $@ $(HOST_LINK)

$(INTEROP_CONSUMER): tests/interop/consume.c $(INTEROP_PRODUCERS)
	@echo "cc $<"
	@$(INTEROP_COMPILE) $^ -o $@

RELEASE_NEEDS += $(INTEROP_ASSEMBLY) $(INTEROP_CONSUMER)
test-interop: test-build $(INTEROP_ASSEMBLY) $(INTEROP_CONSUMER)
	@echo "== $@"
	@$(TEST_LIBRARY_ENV) $(INTEROP_ENV) tests/interop/run.sh $(INTEROP_CONSUMER) $(DOTNET_HOME)/dotnet $(LUAJIT)

test-interop-torch: lib $(FRAMEWORKS) $(INTEROP_ASSEMBLY) $(INTEROP_PRODUCERS)
	@echo "== $@"
	@$(LIBRARY_ENV) $(INTEROP_ENV) $(RUN_FRAMEWORKS) -m pytest tests/interop

# One store, shared by a C++, a C# and a Lua process.
STORE_PEER := $(call assembly,StorePeer)
STORE_MAIN := $(TEST_BUILD)/store_languages/main

$(STORE_PEER): tests/store_languages/StorePeer.csproj tests/store_languages/Peer.cs $(CSHARP_LIBRARY)
	$(dotnet_build)

$(STORE_MAIN): tests/store_languages/main.cpp $(C_NEEDS) | test-build
	@mkdir -p $(@D) && echo "c++ $<"
	@$(CXX_COMPILE) -Ictest $< -o $@ $(C_TEST_LINK)

RELEASE_NEEDS += $(STORE_PEER) $(STORE_MAIN)
test-store-languages: test-build $(STORE_MAIN) $(STORE_PEER) $(call tools,dotnet lua)
	@echo "== $@"
	@$(TEST_LIBRARY_ENV) $(DOTNET_ENV) $(LUA_ENV) $(STORE_MAIN) $(DOTNET_HOME)/dotnet $(STORE_PEER) \
		$(LUAJIT) tests/store_languages/peer.lua

# Each language's own suite runs pointers and plans in-process. Here they run again on Valkey, with the
# worker in another process.
WITH_SERVER = $(WITH_REMOTE_TOOLS) $(TEST_LIBRARY_ENV) \
	tests/remote_languages/with_server.sh $(TEST_OUT)/dlferry env

test-remote-languages: test-build $(C_PROGRAMS)/test_remote_wrapper $(CSHARP_RUNNER) \
		$(call tools,dotnet lua) $(REMOTE_TOOLS)
	@echo "== $@"
	@$(WITH_SERVER) $(C_PROGRAMS)/test_remote_wrapper
	@$(WITH_SERVER) $(DOTNET) $(CSHARP_RUNNER) RemoteTests
	@$(WITH_SERVER) $(LUA_RUNNER) bindings/lua/tests/remote_test.lua
