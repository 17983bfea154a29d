# C and C++. Every ctest/test_*.c and test_*.cpp is a program, built as a user would build it.
#
#   make test-c C_TESTS=test_views      only some of them; test-valgrind takes it too

C_TESTS ?= $(basename $(notdir $(wildcard ctest/test_*.c ctest/test_*.cpp))) remote_abi
# It steps through every instruction of the library as it is shipped.
C_RELEASE_ONLY := test_store_steps
C_NO_VALGRIND := test_allocations test_computing test_computing_wrapper \
	test_remote_wrapper test_store_steps test_store_system remote_abi

C_HEADERS := $(wildcard include/*.h include/*.hpp include/dlferry/*.hpp)
C_COMMON := $(WARNINGS) -pedantic -g -pthread -Iinclude -isystem $(TOOLS)/dlpack/include $(C_FLAGS)
C_COMPILE := $(if $(C_TOOLCHAIN),$(C_TOOLCHAIN)gcc,$(CC)) -std=c11 -D_GNU_SOURCE $(C_COMMON)
CXX_COMPILE := $(if $(C_TOOLCHAIN),$(C_TOOLCHAIN)g++,$(CXX)) -std=c++17 $(C_COMMON)
C_LINK := -L$(OUT) -Wl,-rpath,$(OUT) -ldlferry -lm
# With new tags, LD_LIBRARY_PATH can give the same programs the release build.
C_TEST_LINK := -L$(TEST_OUT) -Wl,--enable-new-dtags,-rpath,$(TEST_OUT) -ldlferry -ldl -lm
C_NEEDS := $(C_HEADERS) $(wildcard ctest/*.h) $(call tools,dlpack)
C_PROGRAMS := $(TEST_BUILD)/ctest
VALGRIND := CHECK_VALGRIND=1 $(TOOLS)/valgrind/bin/valgrind --quiet --error-exitcode=1 \
	--leak-check=full --show-leak-kinds=definite,indirect --errors-for-leak-kinds=definite,indirect

$(C_PROGRAMS)/%: ctest/%.c $(C_NEEDS) | test-build
	@mkdir -p $(@D) && echo "cc $<"
	@$(C_COMPILE) $< -o $@ $(C_TEST_LINK)

$(C_PROGRAMS)/%: ctest/%.cpp $(C_NEEDS) | test-build
	@mkdir -p $(@D) && echo "c++ $<"
	@$(CXX_COMPILE) $< -o $@ $(C_TEST_LINK)

$(C_PROGRAMS)/remote_abi: tests/remote/abi.c $(C_NEEDS) | test-build
	@mkdir -p $(@D) && echo "cc $<"
	@$(C_COMPILE) $< -o $@ $(C_TEST_LINK)

$(TEST_OUT)/libdlferry.a: test-build ;

$(C_PROGRAMS)/static: ctest/test_exchange.c $(C_NEEDS) $(TEST_OUT)/libdlferry.a
	@mkdir -p $(@D) && echo "cc $< libdlferry.a"
	@$(C_COMPILE) $< -o $@ $(TEST_OUT)/libdlferry.a -Wl,--gc-sections -ldl -lm

$(C_PROGRAMS)/unload: ctest/unload.c $(C_NEEDS)
	@mkdir -p $(@D) && echo "cc $<"
	@$(C_COMPILE) -O1 $< -o $@ -ldl

C_QUICK := $(addprefix $(C_PROGRAMS)/,$(filter-out $(C_RELEASE_ONLY),$(C_TESTS)))

TEST_NEEDS += $(C_QUICK) $(C_PROGRAMS)/static $(C_PROGRAMS)/unload $(call tools,dlpack-legacy)
test-c: $(C_QUICK) test-build $(REMOTE_TOOLS)
	@echo "== $@"
	@$(WITH_REMOTE_TOOLS) ctest/run.sh $(C_QUICK)

# $(call c_linking,FOLDER) is the commands that check that folder's shared library from outside.
c_linking = "$(C_PROGRAMS)/unload $(1)/libdlferry.so" \
	"CC='$(CC)' CXX='$(CXX)' ctest/interface.sh $(1)/libdlferry.so $(TOOLS)/dlpack/include $(TOOLS)/dlpack-legacy/include"

test-c-linking: $(C_PROGRAMS)/static $(C_PROGRAMS)/unload $(call tools,dlpack-legacy) test-build
	@echo "== $@"
	@ctest/run.sh $(C_PROGRAMS)/static $(call c_linking,$(TEST_OUT))

# The release build: every program as it is, and again under valgrind if that can run it.
RELEASE_NEEDS += $(call tools,valgrind) $(C_RELEASE_ONLY:%=$(C_PROGRAMS)/%)
test-valgrind: $(C_TESTS:%=$(C_PROGRAMS)/%) $(C_PROGRAMS)/unload lib $(REMOTE_TOOLS) \
		$(call tools,valgrind dlpack-legacy)
	@echo "== $@"
	@$(WITH_REMOTE_TOOLS) LD_LIBRARY_PATH="$(OUT)" ctest/run.sh $(C_TESTS:%=$(C_PROGRAMS)/%) \
		$(call c_linking,$(OUT)) \
		$(foreach name,$(filter-out $(C_NO_VALGRIND),$(C_TESTS)),"$(VALGRIND) $(C_PROGRAMS)/$(name)")

# libtorch needs C++20, and the C++ runtime that was installed with it.
TORCH_COMPILE := $(CXX) -std=c++20 $(WARNINGS) -Iinclude -isystem $(TOOLS)/frameworks/include
TORCH_LINK := $(C_LINK) -L$(TOOLS)/frameworks/lib -Wl,-rpath,$(TOOLS)/frameworks/lib -ltorch_cpu -lc10
TORCH_NEEDS := examples/libtorch/bridge.hpp $(C_HEADERS)

# Every program is built with warnings as errors. Users choose their own warnings for the headers, so
# those are held to more, and each must compile alone.
lint-c: $(call tools,dlpack)
	$(C_COMPILE) -fsyntax-only $(wildcard ctest/*.c examples/c/*.c)
	$(CXX_COMPILE) -fsyntax-only $(wildcard ctest/*.cpp)
	for header in $(C_HEADERS:include/%=%); do \
		echo "#include <$$header>" | $(CXX_COMPILE) -fsyntax-only -x c++ - \
			-Wshadow -Wconversion -Wsign-conversion -Wold-style-cast -Wcast-qual || exit 1; \
	done
