# Windows x86-64: built here with mingw, and run under Wine. tools/windows/with runs any command so.
#
#   make test-windows-python PYTHON_TESTS='-k store'      each suite takes its Linux twin's options
#   make dist-windows                                     the packages, in dist/

WINDOWS_TESTS := $(addprefix test-windows-,python remote rust cli c csharp lua languages demo stored dist)
.PHONY: windows-tools windows-build windows-packages windows-lib dist-windows $(WINDOWS_TESTS)

WITH_WINDOWS := TOOLS="$(TOOLS)" tools/windows/with
WINDOWS_STD := $(TOOLS)/cross/.windows-std
WINDOWS_COMPILERS := $(WINDOWS_STD) $(call tools,mingw)

windows-tools: $(WINDOWS_COMPILERS) $(call tools,wine windows-dotnet windows-lua windows-python)

$(WINDOWS_STD): | $(call tools,cross mingw)
	@echo "Building Rust's standard library for Windows"
	@$(WITH_WINDOWS) install_std.sh
	@touch $@

$(call tools,wine): | $(call tools,mingw)
	@python3 tools/debian.py $(@D) wine64 libwine libz-mingw-w64 libc6 libunwind8 liblzma5
	@$(WITH_WINDOWS) python3 tools/windows/relocate_wine.py $(@D)
	@touch $@

$(call tools,windows-lua): | $(call tools,cross mingw)
	@echo "Building LuaJIT for Windows"
	@$(WITH_WINDOWS) install_luajit.sh $(@D)
	@touch $@

# As on Linux, there is a build for the tests and one for users.
WINDOWS_TARGET := $(CURDIR)/target/windows
WINDOWS_OUT := $(WINDOWS_TARGET)/x86_64-pc-windows-gnu/debug
WINDOWS_DIST := $(WINDOWS_TARGET)/x86_64-pc-windows-gnu/$(PROFILE_FOLDER)
WINDOWS_BUILD := $(CURDIR)/target/build/windows

windows-build: $(WINDOWS_COMPILERS)
	@$(WITH_WINDOWS) cargo build --lib --bins --tests

windows-lib: $(WINDOWS_COMPILERS)
	$(WITH_WINDOWS) cargo build --profile $(PROFILE)

# $(call windows_packages,PROFILE,BINARIES,FOLDER) makes the archive and the wheel. The wheel has a
# folder of its own, or its build of the crate would overwrite the other. It needs no file of Python's,
# but maturin believes that only under a feature that does nothing.
define windows_packages
$(WITH_WINDOWS) packaging/windows.sh "$(2)" "$(3)/dlferry-windows-x86_64-$(VERSION).zip"
$(WITH_WINDOWS) env CARGO_TARGET_DIR="$(WINDOWS_TARGET)/wheel" CARGO_BUILD_BUILD_DIR="$(WINDOWS_TARGET)/wheel" \
	$(MATURIN) build --quiet --profile $(1) --target x86_64-pc-windows-gnu --interpreter "$(PYTHON)" \
	--features pyo3/generate-import-lib --out "$(3)"
endef

dist-windows: windows-lib $(call tools,maturin python) LICENSE-THIRD-PARTY
	$(call windows_packages,$(PROFILE),$(WINDOWS_DIST),dist)

RUNTIMES += win-x64=$(WINDOWS_DIST)/dlferry.dll
runtimes: $(if $(wildcard $(WINDOWS_DIST)/dlferry.dll),windows-lib)

# The same packages from the test build. Python's tests run on that wheel.
WINDOWS_PACKAGES := $(WINDOWS_BUILD)/dist
windows-packages: windows-build $(call tools,maturin python) LICENSE-THIRD-PARTY
	@rm -rf "$(WINDOWS_PACKAGES)" "$(WINDOWS_BUILD)/python"
	@$(call windows_packages,dev,$(WINDOWS_OUT),$(WINDOWS_PACKAGES))
	@python3 -m zipfile --extract "$(WINDOWS_PACKAGES)"/*.whl "$(WINDOWS_BUILD)/python"

# Wine's drive Z: is this machine's root. ONNX Runtime needs the C++ runtime that came with Python,
# and NumPy needs more of the C runtime than Wine's own has.
WINDOWS_PYTHON := $(TOOLS)/windows-python
WINDOWS_LUAJIT := $(TOOLS)/windows-lua/luajit.exe
WINDOWS_DOTNET := $(TOOLS)/windows-dotnet/dotnet
WINDOWS_RUNTIMES := $(call tools,wine windows-python valkey)
UNDER_WINE = PATH="$(TOOLS)/valkey/bin:$$PATH" PYTHONUTF8=1 WINEDLLOVERRIDES=ucrtbase=n,b \
	WINEPATH="Z:$(WINDOWS_OUT);Z:$(WINDOWS_PYTHON)" $(WITH_WINDOWS) env
WINDOWS_ORT := ORT_DYLIB_PATH="Z:$(WINDOWS_PYTHON)/Lib/site-packages/onnxruntime/capi/onnxruntime.dll"
WINDOWS_ENV := $(WINDOWS_ORT) DLFERRY_LIBRARY="Z:$(WINDOWS_OUT)/dlferry.dll" \
	LUA_PATH="Z:$(CURDIR)/bindings/lua/?.lua;;" DLFERRY_TEST_PEER="Z:$(WINDOWS_BUILD)/peer.dll" \
	DLFERRY_PYTHON="Z:$(WINDOWS_PYTHON)/python.exe" \
	$(DOTNET_ENV) DOTNET_ROOT="Z:$(WINDOWS_DOTNET)"

test-windows-rust: windows-build $(WINDOWS_RUNTIMES)
	@echo "== $@"
	@$(UNDER_WINE) $(WINDOWS_ORT) $(SOME_PASSED) cargo test --quiet --no-fail-fast --tests -- \
		$(or $(RUST_TESTS),$(RUST_LARGE:%=--skip %))

test-windows-remote: windows-build $(WINDOWS_RUNTIMES)
	@echo "== $@"
	@$(UNDER_WINE) $(WINDOWS_ORT) $(SOME_PASSED) cargo test --quiet --test remote -- --include-ignored \
		--skip left_out --test-threads 4 $(or $(REMOTE_TESTS),$(RUST_LARGE:%=--skip %))

# These replace glibc's malloc, trace a child, or make namespaces.
WINDOWS_C_LEFT_OUT := test_allocations test_store_steps test_store_system
WINDOWS_C := $(patsubst %,$(WINDOWS_BUILD)/%.exe,$(filter-out $(WINDOWS_C_LEFT_OUT),$(C_TESTS)))
WINDOWS_C_FLAGS := $(WARNINGS) -pedantic -static -pthread -Iinclude -Ictest -isystem $(TOOLS)/dlpack/include
WINDOWS_CC := $(TOOLS)/mingw/bin/x86_64-w64-mingw32-gcc -std=c11 -D_GNU_SOURCE $(WINDOWS_C_FLAGS)
WINDOWS_CXX := $(TOOLS)/mingw/bin/x86_64-w64-mingw32-g++ -std=c++17 $(WINDOWS_C_FLAGS)
WINDOWS_LINK := $(WINDOWS_OUT)/libdlferry.dll.a
WINDOWS_C_NEEDS := $(C_NEEDS) $(call tools,mingw)

$(WINDOWS_BUILD)/%.exe: ctest/%.c $(WINDOWS_C_NEEDS) | windows-build
	@mkdir -p $(@D) && echo "mingw cc $<"
	@$(WINDOWS_CC) $< -o $@ $(if $(filter unload,$*),,$(WINDOWS_LINK))

$(WINDOWS_BUILD)/%.exe: ctest/%.cpp $(WINDOWS_C_NEEDS) | windows-build
	@mkdir -p $(@D) && echo "mingw c++ $<"
	@$(WINDOWS_CXX) $< -o $@ $(WINDOWS_LINK)

$(WINDOWS_BUILD)/remote_abi.exe: tests/remote/abi.c $(WINDOWS_C_NEEDS) | windows-build
	@mkdir -p $(@D) && echo "mingw cc $<"
	@$(WINDOWS_CC) $< -o $@ $(WINDOWS_LINK)

test-windows-c: $(WINDOWS_C) $(WINDOWS_BUILD)/unload.exe windows-build $(WINDOWS_RUNTIMES)
	@echo "== $@"
	@$(UNDER_WINE) $(WINDOWS_ORT) ctest/run.sh $(WINDOWS_C:%="wine %") \
		"wine $(WINDOWS_BUILD)/unload.exe dlferry.dll" \
		$(WINDOWS_C_LEFT_OUT:%="ctest/left_out.sh ctest/%.c 'it needs Linux'")

WINDOWS_CSHARP_RUNNER = wine $(WINDOWS_DOTNET)/dotnet.exe $(CSHARP_RUNNER)
test-windows-csharp: $(CSHARP_RUNNER) windows-build $(WINDOWS_RUNTIMES) $(call tools,windows-dotnet)
	@echo "== $@"
	@$(UNDER_WINE) $(WINDOWS_ENV) $(WINDOWS_CSHARP_RUNNER) $(CSHARP_TESTS)

$(WINDOWS_BUILD)/peer.dll: bindings/lua/tests/peer.c $(call tools,dlpack mingw)
	@mkdir -p $(@D) && echo "mingw cc $<"
	@$(WINDOWS_CC) -shared $< -o $@

WINDOWS_LUA_RUNNER := wine $(WINDOWS_LUAJIT) bindings/lua/tests/run.lua
test-windows-lua: $(WINDOWS_BUILD)/peer.dll windows-build $(WINDOWS_RUNTIMES) $(call tools,windows-lua)
	@echo "== $@"
	@# NumPy needs Python's C runtime, which only a program beside it gets.
	@install -D -t $(WINDOWS_BUILD)/lua $(WINDOWS_LUAJIT) $(TOOLS)/windows-lua/lua51.dll $(WINDOWS_PYTHON)/ucrtbase.dll
	@$(UNDER_WINE) $(WINDOWS_ENV) wine $(WINDOWS_BUILD)/lua/luajit.exe bindings/lua/tests/run.lua \
		$(LUA_TESTS:%=bindings/lua/tests/%_test.lua)

# Windows clients and a Windows worker, on a server of this machine's.
WINDOWS_WITH_SERVER = $(UNDER_WINE) $(WINDOWS_ENV) tests/remote_languages/with_server.sh $(WINDOWS_OUT)/dlferry.exe
test-windows-languages: $(WINDOWS_BUILD)/test_remote_wrapper.exe $(CSHARP_RUNNER) windows-build \
		$(WINDOWS_RUNTIMES) $(call tools,windows-dotnet windows-lua)
	@echo "== $@"
	@$(WINDOWS_WITH_SERVER) wine $<
	@$(WINDOWS_WITH_SERVER) $(WINDOWS_CSHARP_RUNNER) RemoteTests
	@$(WINDOWS_WITH_SERVER) $(WINDOWS_LUA_RUNNER) bindings/lua/tests/remote_test.lua

$(WINDOWS_BUILD)/demo.exe: examples/demo/demo.c include/dlferry.h $(HOST_NEEDS) $(call tools,windows-lua) | windows-build
	@mkdir -p $(@D) && echo "mingw cc $<"
	@$(WINDOWS_CC) -Wno-pedantic -isystem $(HOST_DOTNET) -isystem $(TOOLS)/windows-lua $< \
		examples/demo/dotnet_host.c -o $@ $(WINDOWS_LINK) $(TOOLS)/windows-lua/lua51.dll
	@cp $(TOOLS)/windows-lua/lua51.dll $(@D)

test-windows-demo: $(WINDOWS_BUILD)/demo.exe $(DEMO_ASSEMBLY) windows-build $(call tools,wine windows-dotnet)
	@echo "== $@"
	@$(UNDER_WINE) $(WINDOWS_ENV) ctest/run.sh --examples $(foreach file,float32.npy model.safetensors, \
		"wine $< Z:$(DEMO_ASSEMBLY) examples/demo/writer.lua tests/data/files/$(file)")

# The binding must find ONNX Runtime by itself.
WINDOWS_RUN_PYTHON = $(UNDER_WINE) PYTHONPATH="Z:$(WINDOWS_BUILD)/python;Z:$(CURDIR)/bindings/python/tests" \
	LUAJIT="Z:$(WINDOWS_LUAJIT)" $(1) wine $(WINDOWS_PYTHON)/python.exe
WINDOWS_PYTEST := -m pytest -m 'not frameworks and not large'

test-windows-python: windows-packages $(WINDOWS_RUNTIMES)
	@echo "== $@"
	@$(call WINDOWS_RUN_PYTHON) $(WINDOWS_PYTEST) --ignore bindings/python/tests/frameworks \
		bindings/python/tests $(PYTHON_TESTS)

test-windows-cli: windows-packages $(WINDOWS_RUNTIMES)
	@echo "== $@"
	@$(call WINDOWS_RUN_PYTHON,$(WINDOWS_ORT) DLFERRY_BUILD="Z:$(WINDOWS_OUT)") $(WINDOWS_PYTEST) tests/cli $(CLI_TESTS)

# Each system stores files and remote objects, and the other reads them.
WINDOWS_STORED := $(WINDOWS_BUILD)/stored
STORED_TESTS := tests/promises/test_files.py tests/promises/test_valkey.py
test-windows-stored: windows-packages $(WINDOWS_RUNTIMES) $(call tools,windows-lua) $(PROMISES_NEEDS)
	@echo "== $@"
	@rm -rf "$(WINDOWS_STORED)" && mkdir -p "$(WINDOWS_STORED)"
	@$(PROMISES_PYTHON) tests/promises/write_fixtures.py "$(WINDOWS_STORED)/linux"
	@$(call WINDOWS_RUN_PYTHON,$(WINDOWS_ENV)) tests/promises/write_fixtures.py "Z:$(WINDOWS_STORED)/windows"
	@$(call WINDOWS_RUN_PYTHON,$(WINDOWS_ENV) DLFERRY_STORED="Z:$(WINDOWS_STORED)/linux") -m pytest $(STORED_TESTS)
	@DLFERRY_STORED="$(WINDOWS_STORED)/windows" $(PROMISES_PYTHON) -m pytest -k today $(STORED_TESTS)

test-windows-dist: windows-packages $(CSHARP_LIBRARY) $(CSHARP_STANDARD) $(WINDOWS_RUNTIMES) \
		$(call tools,python windows-dotnet windows-lua)
	@echo "== $@"
	$(call runtimes,$(WINDOWS_BUILD)/runtimes,win-x64=$(WINDOWS_OUT)/dlferry.dll)
	$(call nupkg,$(WINDOWS_BUILD)/runtimes,$(WINDOWS_PACKAGES))
	@DLFERRY_TOOLS="$(TOOLS)" DLFERRY_PACKAGES="$(WINDOWS_PACKAGES)" PYTHONPATH=tests/dist \
		$(WITH_WINDOWS) "$(PYTHON)" -m pytest tests/windows $(DIST_TESTS)

RELEASE_NEEDS += windows-tools windows-build windows-packages $(WINDOWS_C)
test-windows: $(WINDOWS_TESTS)
	@$(WITH_WINDOWS) wine --stop

# The tests compile the same code for mingw. Nothing is linked here, so ring's C is not built.
RING_VERSION = $(shell sed -n '/^name = "ring"$$/{n;s/[^0-9.]//g;y/./_/;p;}' Cargo.lock)
lint-windows: $(call tools,cross packaging)
	$(WITH_WINDOWS) cargo clippy --target x86_64-pc-windows-msvc $(TEST_PACKAGES) --lib --bins --tests \
		--config 'target.x86_64-pc-windows-msvc.ring_core_$(RING_VERSION)_.rustc-link-lib=[]' -- -D warnings
	"$(TOOLS)/packaging/bin/shellcheck" tools/windows/with tools/windows/wine tools/windows/*.sh

lint-workflows: $(call tools,actionlint packaging)
	PATH="$(TOOLS)/packaging/bin:$$PATH" "$(TOOLS)/actionlint/bin/actionlint" .github/workflows/*.yml
