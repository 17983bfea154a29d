# C and C++: the tests, the examples and the core benchmark, all built as a user would build them.
# Every ctest/test_*.c and test_*.cpp is a program that runs twice: as it is, and under valgrind.
#
#   make test-c C_TESTS=test_views      only some of them

.PHONY: test-c test-c-linking test-c-variant test-c-examples test-libtorch bench-core lint-c

C_SOURCES := $(wildcard ctest/test_*.c ctest/test_*.cpp)
C_TESTS ?= $(basename $(notdir $(C_SOURCES)))
# Other parts add the tests that valgrind cannot run.
C_NO_VALGRIND += test_allocations

C_HEADERS := $(wildcard include/*.h include/*.hpp include/dlferry/*.hpp)
C_COMMON := $(WARNINGS) -pedantic -g -pthread -Iinclude -isystem $(TOOLS)/dlpack/include $(C_FLAGS)
C_COMPILE := $(if $(C_TOOLCHAIN),$(C_TOOLCHAIN)gcc,$(CC)) -std=c11 -D_GNU_SOURCE $(C_COMMON)
CXX_COMPILE := $(if $(C_TOOLCHAIN),$(C_TOOLCHAIN)g++,$(CXX)) -std=c++17 $(C_COMMON)
C_LINK := -L$(OUT) -Wl,-rpath,$(OUT) -ldlferry -lm
C_VALGRIND := CHECK_VALGRIND=1 $(TOOLS)/valgrind/bin/valgrind --quiet --error-exitcode=1 \
	--leak-check=full --show-leak-kinds=definite,indirect --errors-for-leak-kinds=definite,indirect
C_NEEDS := $(C_HEADERS) $(wildcard ctest/*.h) $(call tools,dlpack)

$(BUILD)/ctest/%: ctest/%.c $(C_NEEDS) | lib
	@mkdir -p $(@D)
	$(C_COMPILE) $< -o $@ $(C_LINK)

$(BUILD)/ctest/%: ctest/%.cpp $(C_NEEDS) | lib
	@mkdir -p $(@D)
	$(CXX_COMPILE) $< -o $@ $(C_LINK)

test: test-c
test-c: $(addprefix $(BUILD)/ctest/,$(C_TESTS)) $(call tools,valgrind) lib
	@$(WITH_REMOTE_TOOLS) ctest/run.sh $(addprefix $(BUILD)/ctest/,$(C_TESTS)) \
		$(foreach name,$(filter-out $(C_NO_VALGRIND),$(C_TESTS)),"$(C_VALGRIND) $(BUILD)/ctest/$(name)")

$(BUILD)/ctest/static: ctest/test_exchange.c $(C_NEEDS) lib
	@mkdir -p $(@D)
	$(C_COMPILE) $< -o $@ $(OUT)/libdlferry.a -Wl,--gc-sections -ldl -lm

$(BUILD)/ctest/unload: ctest/unload.c $(C_NEEDS)
	@mkdir -p $(@D)
	$(C_COMPILE) -O1 $< -o $@ -ldl

test: test-c-linking
test-c-linking: $(BUILD)/ctest/static $(BUILD)/ctest/unload $(call tools,dlpack dlpack-legacy) lib
	@CC="$(CC)" CXX="$(CXX)" ctest/run.sh $(BUILD)/ctest/static "$(BUILD)/ctest/unload $(OUT)/libdlferry.so" \
		"ctest/interface.sh $(OUT)/libdlferry.so $(TOOLS)/dlpack/include $(TOOLS)/dlpack-legacy/include"

$(BUILD)/ctest/remote_abi: tests/remote/abi.c $(C_NEEDS) | lib
	@mkdir -p $(@D)
	$(C_COMPILE) $< -o $@ $(C_LINK)

# Every program once, for a target that brings its own library, C_TOOLCHAIN, C_FLAGS or C_EMULATOR.
C_VARIANT_TESTS ?= $(C_TESTS) remote_abi static unload
test-c-variant: $(addprefix $(BUILD)/ctest/,$(C_VARIANT_TESTS)) lib
	@ctest/run.sh $(foreach name,$(C_VARIANT_TESTS), \
		"$(C_EMULATOR) $(BUILD)/ctest/$(name)$(if $(filter unload,$(name)), $(OUT)/libdlferry.so)")

$(BUILD)/examples/%: examples/c/%.c $(C_HEADERS) | lib
	@mkdir -p $(@D)
	$(CC) -std=c99 $(WARNINGS) -pedantic -Iinclude $< -o $@ $(C_LINK)

test: test-c-examples
test-c-examples: $(BUILD)/examples/views $(BUILD)/examples/show $(call tools,valgrind) lib
	@$(WITH_REMOTE_TOOLS) ctest/run.sh "$(C_VALGRIND) $(BUILD)/examples/views" \
		"$(C_VALGRIND) $(BUILD)/examples/show tests/data/files/big_endian.npy"

# libtorch needs C++20, and the C++ runtime that was installed with it.
TORCH_COMPILE := $(CXX) -std=c++20 $(WARNINGS) -Iinclude -isystem $(TOOLS)/python/include
TORCH_LINK := $(C_LINK) -L$(TOOLS)/python/lib -Wl,-rpath,$(TOOLS)/python/lib -ltorch_cpu -lc10
TORCH_NEEDS := examples/libtorch/bridge.hpp $(C_HEADERS)
TVM_FFI := $(TOOLS)/python/lib/python3.12/site-packages/tvm_ffi

$(BUILD)/examples/libtorch: examples/libtorch/main.cpp $(TORCH_NEEDS) | $(call tools,python) lib
	@mkdir -p $(@D)
	$(TORCH_COMPILE) $< -o $@ $(TORCH_LINK)

test: test-libtorch
test-libtorch: $(BUILD)/examples/libtorch lib
	@ctest/run.sh $<

$(BUILD)/benches/core: benches/core.cpp $(TORCH_NEEDS) | $(call tools,python) lib
	@mkdir -p $(@D)
	$(TORCH_COMPILE) -O2 -DNDEBUG -isystem $(TVM_FFI)/include $< -o $@ $(TORCH_LINK) \
		-L$(TVM_FFI)/lib -Wl,-rpath,$(TVM_FFI)/lib -ltvm_ffi

bench: bench-core
bench-core: $(BUILD)/benches/core lib
	$<

# Everything above is built with warnings as errors. Users choose their own warnings for the
# headers, so those are held to more, and each must compile alone.
lint: lint-c
lint-c: $(call tools,dlpack)
	$(C_COMPILE) -fsyntax-only $(wildcard ctest/*.c examples/c/*.c)
	$(CXX_COMPILE) -fsyntax-only $(wildcard ctest/*.cpp)
	for header in $(C_HEADERS:include/%=%); do \
		echo "#include <$$header>" | $(CXX_COMPILE) -fsyntax-only -x c++ - \
			-Wshadow -Wconversion -Wsign-conversion -Wold-style-cast -Wcast-qual || exit 1; \
	done
