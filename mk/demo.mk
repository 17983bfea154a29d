# One tensor through C, C# and LuaJIT in one process.
#
#   make demo FILE=x.npy      on your own file, which never changes

.PHONY: demo test-demo lint-demo

# The name reaches the recipe through the environment, so neither make nor the shell expands it.
unexport FILE
demo: export DEMO_FILE := $(if $(value FILE),$(value FILE),examples/demo/sample.npy)

# Builds C that hosts .NET and LuaJIT. The shell finds the folder, once the tools are installed.
HOST_DOTNET = $(shell echo $(DOTNET_HOME)/packs/Microsoft.NETCore.App.Host.*/*/runtimes/*/native)
HOST_COMPILE = $(CC) -std=c11 -D_GNU_SOURCE $(WARNINGS) -g -Iinclude -Iexamples/demo \
	-isystem $(HOST_DOTNET) -isystem $(TOOLS)/lua/include/luajit-2.1
HOST_LINK = examples/demo/dotnet_host.c $(HOST_DOTNET)/libnethost.so -Wl,-rpath,$(HOST_DOTNET) \
	$(TOOLS)/lua/lib/libluajit-5.1.so -Wl,-rpath,$(TOOLS)/lua/lib -ldl
HOST_NEEDS := examples/demo/dotnet_host.c examples/demo/dotnet_host.h $(call tools,dotnet lua)

DEMO_ASSEMBLY := $(call assembly,Demo)
DEMO := $(BUILD)/demo/demo $(DEMO_ASSEMBLY) examples/demo/writer.lua

$(DEMO_ASSEMBLY): examples/demo/Demo.csproj examples/demo/Slicer.cs $(CSHARP_LIBRARY)
	$(dotnet_build)

$(BUILD)/demo/demo: examples/demo/demo.c include/dlferry.h $(HOST_NEEDS) | lib
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(HOST_COMPILE) $< -o $@ $(HOST_LINK) $(C_LINK)

demo: lib $(DEMO)
	@$(DOTNET_ENV) $(LUA_ENV) $(DEMO) "$$DEMO_FILE"

test: test-demo
test-demo: demo
	@$(DOTNET_ENV) $(LUA_ENV) MAKE="$(MAKE)" examples/demo/test.sh $(DEMO)

lint: lint-demo
lint-demo: $(DEMO_ASSEMBLY)
	@echo "dotnet format examples/demo"; $(call dotnet_lint,examples/demo/Demo.csproj)
