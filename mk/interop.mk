# Tensors between runtimes in one process: C, C# and Lua in every pairing, and C# with PyTorch.

.PHONY: test-interop test-interop-torch lint-interop

INTEROP_ASSEMBLY := $(call assembly,Interop)
INTEROP_PRODUCERS := $(BUILD)/interop/libproducers.so
INTEROP_ENV = $(DOTNET_ENV) $(LUA_ENV) INTEROP_ASSEMBLY=$(INTEROP_ASSEMBLY) \
	INTEROP_PRODUCERS=$(INTEROP_PRODUCERS)
INTEROP_COMPILE = $(HOST_COMPILE) -isystem $(TOOLS)/dlpack/include

$(INTEROP_ASSEMBLY): tests/interop/Interop.csproj $(wildcard tests/interop/*.cs) $(CSHARP_LIBRARY)
	$(dotnet_build)

$(INTEROP_PRODUCERS): tests/interop/producers.c tests/interop/producers.h $(HOST_NEEDS) \
		$(call tools,dlpack)
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(INTEROP_COMPILE) -shared -fPIC $< -o $@ $(HOST_LINK)

$(BUILD)/interop/consume: tests/interop/consume.c $(INTEROP_PRODUCERS)
	@echo "cc $<"
	@$(INTEROP_COMPILE) $^ -o $@

test: test-interop test-interop-torch
test-interop: lib $(INTEROP_ASSEMBLY) $(BUILD)/interop/consume
	@$(INTEROP_ENV) tests/interop/run.sh $(BUILD)/interop/consume $(DOTNET_HOME)/dotnet \
		$(TOOLS)/lua/bin/luajit

test-interop-torch: lib python $(INTEROP_ASSEMBLY) $(INTEROP_PRODUCERS)
	@$(INTEROP_ENV) $(PYTEST) tests/interop

lint: lint-interop
lint-interop: $(INTEROP_ASSEMBLY)
	@echo "dotnet format tests/interop"; $(call dotnet_lint,tests/interop/Interop.csproj)
