# The C# binding, and what other parts need to build and run .NET projects.
#
#   make test-csharp CSHARP_TESTS=Lease      only the tests whose names contain that

.PHONY: csharp format-csharp

DOTNET_HOME := $(TOOLS)/dotnet/lib/dotnet
DOTNET_OUT := $(CURDIR)/target/build/dotnet
# No telemetry, no feed, nothing written to the user's home, and no server left running afterwards.
DOTNET_ENV := DOTNET_ROOT=$(DOTNET_HOME) DOTNET_CLI_HOME=$(DOTNET_OUT)/home DOTNET_NOLOGO=1 \
	DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1 \
	DOTNET_GENERATE_ASPNET_CERTIFICATE=0 DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 \
	DOTNET_EnableDiagnostics=0 DOTNET_CLI_USE_MSBUILD_SERVER=0 MSBUILDDISABLENODEREUSE=1 \
	RestoreConfigFile=$(CURDIR)/bindings/csharp/offline.config
DOTNET := $(DOTNET_ENV) $(DOTNET_HOME)/dotnet

# $(call assembly,Name) is what Name.csproj builds. Its rule lists the project first, depends on
# $(CSHARP_LIBRARY), and has $(dotnet_build) as its recipe. The analyzers run in the lint alone.
# For a project with several frameworks, a second argument names one.
assembly = $(DOTNET_OUT)/bin/$(1)/release$(2:%=_%)/$(1).dll
DOTNET_BUILD := $(DOTNET) build --configuration Release --disable-build-servers -maxCpuCount:1 \
	--verbosity quiet -consoleLoggerParameters:NoSummary
# Projects take turns, since each restores the library's project too.
define dotnet_build
@mkdir -p $(DOTNET_OUT) && echo "dotnet build $<"
@flock --close $(DOTNET_OUT) env $(DOTNET_BUILD) $< --no-dependencies -property:RunAnalyzers=false \
	$(patsubst release_%,--framework %,$(filter release_%,$(notdir $(@D))))
@touch $@
endef

# Folders are listed too, so that removing a file is a change.
csharp_sources = $(shell find $(1) -type d -o -name '*.cs' -o -name '*.py')

CSHARP_LIBRARY := $(call assembly,DLFerry,net8.0)
CSHARP_STANDARD := $(call assembly,DLFerry,netstandard2.1)
CSHARP_RUNNER := $(call assembly,DLFerry.Tests,net8.0)

csharp: $(CSHARP_LIBRARY) $(CSHARP_STANDARD) lib

$(CSHARP_LIBRARY) $(CSHARP_STANDARD): bindings/csharp/DLFerry/DLFerry.csproj Cargo.toml \
		$(wildcard bindings/csharp/Directory.*) $(call csharp_sources,bindings/csharp/DLFerry) | $(call tools,dotnet)
	$(dotnet_build)

$(CSHARP_RUNNER): bindings/csharp/DLFerry.Tests/DLFerry.Tests.csproj $(CSHARP_LIBRARY) \
		$(call csharp_sources,bindings/csharp/DLFerry.Tests)
	$(dotnet_build)

TEST_NEEDS += $(CSHARP_RUNNER)
test-csharp: $(CSHARP_RUNNER) test-build $(call tools,dotnet) $(REMOTE_TOOLS)
	@echo "== $@"
	@$(WITH_REMOTE_TOOLS) $(TEST_LIBRARY_ENV) $(DOTNET) $(CSHARP_RUNNER) $(CSHARP_TESTS)

# Builds C that hosts .NET and LuaJIT. The shell finds the folder, once the tools are installed.
HOST_DOTNET = $(shell echo $(DOTNET_HOME)/packs/Microsoft.NETCore.App.Host.*/*/runtimes/*/native)
HOST_COMPILE = $(CC) -std=c11 -D_GNU_SOURCE $(WARNINGS) -g -Iinclude -Iexamples/demo \
	-isystem $(HOST_DOTNET) -isystem $(TOOLS)/lua/include/luajit-2.1
HOST_LINK = examples/demo/dotnet_host.c $(HOST_DOTNET)/libnethost.so -Wl,-rpath,$(HOST_DOTNET) \
	$(TOOLS)/lua/lib/libluajit-5.1.so -Wl,-rpath,$(TOOLS)/lua/lib -ldl
HOST_NEEDS := examples/demo/dotnet_host.c examples/demo/dotnet_host.h $(call tools,dotnet lua)

# With every project in one solution, each tool starts once.
CSHARP_PROJECTS := $(wildcard $(addsuffix /*.csproj,bindings/csharp/* examples/* tests/* tools/api/*))
SOLUTION := $(DOTNET_OUT)/lint/All.sln

$(SOLUTION): $(CSHARP_PROJECTS) | $(call tools,dotnet)
	@$(DOTNET) new sln --force --no-update-check --name All --output $(@D) > /dev/null
	@$(DOTNET) sln $@ add --in-root $^ > /dev/null

# `dotnet format` ignores the rules that a project's AnalysisMode turns on, so a build checks those.
lint-csharp: $(SOLUTION)
	@echo "dotnet build and format $(CSHARP_PROJECTS)"
	@$(DOTNET_BUILD) $< -property:ArtifactsPath=$(DOTNET_OUT)/lint
	@$(DOTNET) format $< --verify-no-changes

format-csharp: $(SOLUTION)
	@$(DOTNET) format $<
