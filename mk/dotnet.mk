# The C# binding in the rest of .NET: its other languages, Python.NET, a native plug-in, and .NET 10.
#
#   make plugin                                  run examples/plugin
#   make test-dotnet10 CSHARP_TESTS=Stream       only the tests whose names contain that

DOTNET_TESTS := $(addprefix test-,dotnet10 dotnet-languages pythonnet plugin)
.PHONY: plugin test-dotnet $(DOTNET_TESTS)

test-dotnet: $(DOTNET_TESTS)

# Visual Basic and F#. The SDK has FSharp.Core, which is unpacked beside the rest of the build.
BASIC_RUNNER := $(call assembly,Basic)
FSHARP_RUNNER := $(call assembly,FSharp)

$(BASIC_RUNNER): tests/dotnet/Basic/Basic.vbproj tests/dotnet/Basic/Program.vb $(CSHARP_LIBRARY)
	$(dotnet_build)

$(FSHARP_RUNNER): tests/dotnet/FSharp/FSharp.fsproj tests/dotnet/FSharp/Program.fs $(CSHARP_LIBRARY)
	$(dotnet_build)

test-dotnet-languages: $(BASIC_RUNNER) $(FSHARP_RUNNER) test-build
	@echo "== $@"
	@$(TEST_LIBRARY_ENV) $(DOTNET) $(BASIC_RUNNER)
	@$(TEST_LIBRARY_ENV) $(DOTNET) $(FSHARP_RUNNER)

# Python.NET, with each of the two as the host.
PYTHON_HOST := $(call assembly,PythonHost)
PYTHONNET_PACKAGES := $(TOOLS)/pythonnet/lib/python3.12/site-packages
PYTHONNET_ASSEMBLY := $(PYTHONNET_PACKAGES)/pythonnet/runtime/Python.Runtime.dll
PYTHONNET_ENV := PYTHONHOME=$(TOOLS)/pythonnet PYTHONNET_PYDLL=$(TOOLS)/pythonnet/lib/libpython3.12.so

$(PYTHON_HOST) lint-csharp format-csharp: export PYTHONNET_ASSEMBLY := $(PYTHONNET_ASSEMBLY)
$(PYTHON_HOST): tests/dotnet/PythonHost/PythonHost.csproj tests/dotnet/PythonHost/PythonTests.cs \
		$(wildcard bindings/csharp/DLFerry.Tests/Runner/*.cs) $(CSHARP_LIBRARY) $(call tools,pythonnet)
	$(dotnet_build)

$(SOLUTION): tests/dotnet/Basic/Basic.vbproj tests/dotnet/PythonHost/PythonHost.csproj | $(call tools,pythonnet)

PYTHON_AS_HOST = $(TEST_LIBRARY_ENV) $(DOTNET_ENV) DLFERRY_ASSEMBLY=$(CSHARP_LIBRARY) PYTHONNET_PACKAGES=$(PYTHONNET_PACKAGES)

test-pythonnet: $(PYTHON_HOST) test-build $(call tools,frameworks)
	@echo "== $@"
	@$(TEST_LIBRARY_ENV) $(PYTHONNET_ENV) timeout --signal KILL 300 env $(DOTNET) $(PYTHON_HOST) $(CSHARP_TESTS)
	@$(PYTHON_AS_HOST) $(TOOLS)/pythonnet/bin/python -m pytest tests/dotnet/test_python_as_host.py
	@$(PYTHON_AS_HOST) TF_CPP_MIN_LOG_LEVEL=3 LD_PRELOAD="$(TOOLS)/frameworks/lib/libstdc++.so.6" \
		"$(FRAMEWORKS_PYTHON)" -m pytest tests/dotnet/test_framework_tensors.py

# The plug-in lies beside its host, where P/Invoke looks first.
PLUGIN_HOST := $(call assembly,PluginHost)
PLUGIN := $(dir $(PLUGIN_HOST))libplugin.so

$(PLUGIN_HOST): examples/plugin/PluginHost.csproj examples/plugin/Host.cs $(CSHARP_LIBRARY)
	$(dotnet_build)

$(PLUGIN): examples/plugin/plugin.c $(call tools,dlpack)
	@mkdir -p $(@D) && echo "cc $<"
	@$(CC) -std=c11 $(WARNINGS) -isystem $(TOOLS)/dlpack/include -shared -fPIC $< -o $@

plugin: $(PLUGIN_HOST) $(PLUGIN) lib
	@$(LIBRARY_ENV) $(DOTNET) $(PLUGIN_HOST)

test-plugin: $(PLUGIN_HOST) $(PLUGIN) test-build
	@echo "== $@"
	@$(TEST_LIBRARY_ENV) $(DOTNET) $(PLUGIN_HOST) | diff examples/plugin/expected.txt - && echo "1 passed"

# .NET 10 has its own SDK.
DOTNET10_HOME := $(TOOLS)/dotnet10/lib/dotnet
DOTNET10_RUNNER := $(DOTNET_OUT)/bin/Net10/release/DLFerry.Tests.dll
on_dotnet10 = $(subst $(DOTNET_HOME),$(DOTNET10_HOME),$(1))

$(DOTNET10_RUNNER): private DOTNET_BUILD := $(call on_dotnet10,$(DOTNET_BUILD))
$(DOTNET10_RUNNER): tests/dotnet/Net10/Net10.csproj $(CSHARP_LIBRARY) \
		$(call csharp_sources,bindings/csharp/DLFerry.Tests) | $(call tools,dotnet10)
	$(dotnet_build)

test-dotnet10: $(DOTNET10_RUNNER) test-build $(REMOTE_TOOLS)
	@echo "== $@"
	@$(WITH_REMOTE_TOOLS) $(TEST_LIBRARY_ENV) $(call on_dotnet10,$(DOTNET)) $(DOTNET10_RUNNER) $(CSHARP_TESTS)

RELEASE_NEEDS += $(BASIC_RUNNER) $(FSHARP_RUNNER) $(PYTHON_HOST) $(PLUGIN_HOST) $(PLUGIN) $(DOTNET10_RUNNER)
