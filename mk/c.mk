# C and C++: the tests, the examples and the core benchmark, all built as a user would build them.
# Every ctest/test_*.c and test_*.cpp is a program that runs twice: as it is, and under valgrind.
#
#   make test-c C_TESTS=test_views      only some of them

.PHONY: test-c

C_SOURCES := $(wildcard ctest/test_*.c ctest/test_*.cpp)
C_TESTS ?= $(basename $(notdir $(C_SOURCES)))
# Other parts add the tests that valgrind cannot run.
C_NO_VALGRIND +=

C_HEADERS := $(wildcard include/*.h include/*.hpp include/dlferry/*.hpp)
C_COMMON := $(WARNINGS) -pedantic -g -pthread -Iinclude -isystem $(TOOLS)/dlpack/include
C_COMPILE := $(CC) -std=c11 -D_GNU_SOURCE $(C_COMMON)
CXX_COMPILE := $(CXX) -std=c++17 $(C_COMMON)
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
	@ctest/run.sh $(addprefix $(BUILD)/ctest/,$(C_TESTS)) \
		$(foreach name,$(filter-out $(C_NO_VALGRIND),$(C_TESTS)),"$(C_VALGRIND) $(BUILD)/ctest/$(name)")
