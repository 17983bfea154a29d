# The C# binding, and what other parts need to build and run .NET projects.
#
#   make test-csharp CSHARP_TESTS=Lease      only the tests whose names contain that

.PHONY: csharp test-csharp lint-csharp format-csharp

DOTNET_HOME := $(TOOLS)/dotnet/lib/dotnet
DOTNET_OUT := $(CURDIR)/target/build/dotnet
# No telemetry, nothing written to the user's home, and no server left running afterwards.
DOTNET_ENV := DOTNET_ROOT=$(DOTNET_HOME) DOTNET_CLI_HOME=$(DOTNET_OUT)/home DOTNET_NOLOGO=1 \
	DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1 \
	DOTNET_GENERATE_ASPNET_CERTIFICATE=0 DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 \
	DOTNET_EnableDiagnostics=0 DOTNET_CLI_USE_MSBUILD_SERVER=0 MSBUILDDISABLENODEREUSE=1 \
	DLFERRY_LIBRARY=$(OUT)/libdlferry.so
DOTNET := $(DOTNET_ENV) $(DOTNET_HOME)/dotnet

# $(call assembly,Name) is what Name.csproj builds. Its rule lists the project first, depends on
# $(CSHARP_LIBRARY), and has $(dotnet_build) as its recipe. The analyzers run in the lint alone.
assembly = $(DOTNET_OUT)/bin/$(1)/release/$(1).dll
DOTNET_BUILD := $(DOTNET) build --configuration Release --disable-build-servers -maxCpuCount:1 \
	--verbosity quiet -consoleLoggerParameters:NoSummary
define dotnet_build
@echo "dotnet build $<"
@$(DOTNET_BUILD) $< --no-dependencies -property:RunAnalyzers=false
@touch $@
endef

# `dotnet format` ignores the rules that a project's AnalysisMode turns on, so a build checks those.
dotnet_lint = $(DOTNET) format $(1) --no-restore --verify-no-changes \
	&& $(DOTNET_BUILD) $(1) -property:ArtifactsPath=$(DOTNET_OUT)/lint

# Folders are listed too, so that removing a file is a change.
csharp_sources = $(shell find $(1) -type d -o -name '*.cs')

CSHARP_LIBRARY := $(call assembly,DLFerry)
CSHARP_RUNNER := $(call assembly,DLFerry.Tests)
CSHARP_PROJECTS := bindings/csharp/DLFerry/DLFerry.csproj \
	bindings/csharp/DLFerry.Tests/DLFerry.Tests.csproj

csharp: $(CSHARP_LIBRARY) lib

$(CSHARP_LIBRARY): bindings/csharp/DLFerry/DLFerry.csproj bindings/csharp/Directory.Build.props Cargo.toml \
		$(call csharp_sources,bindings/csharp/DLFerry) | $(call tools,dotnet)
	$(dotnet_build)

$(CSHARP_RUNNER): bindings/csharp/DLFerry.Tests/DLFerry.Tests.csproj $(CSHARP_LIBRARY) \
		$(call csharp_sources,bindings/csharp/DLFerry.Tests)
	$(dotnet_build)

test: test-csharp
test-csharp: $(CSHARP_RUNNER) $(call tools,dotnet) lib
	@$(WITH_REMOTE_TOOLS) $(DOTNET) $(CSHARP_RUNNER) $(CSHARP_TESTS)

lint: lint-csharp
lint-csharp: $(CSHARP_RUNNER)
	@for project in $(CSHARP_PROJECTS); do \
		echo "dotnet format $$project"; $(call dotnet_lint,$$project) || exit; \
	done

format-csharp: $(CSHARP_RUNNER)
	@for project in $(CSHARP_PROJECTS); do $(DOTNET) format $$project --no-restore || exit; done
