# The benchmarks, one at a time, on release builds. docs/performance has their figures.

BENCHES := bench-core bench-copy bench-images bench-neon bench-files bench-checkpoints bench-python \
	bench-lua bench-remote bench-store bench-tensorflow

.PHONY: $(BENCHES) bench-store-c bench-store-python bench-store-growth bench-store-frames \
	bench-store-broadcast lint-broadcast

bench: $(BENCHES)

TVM_FFI := $(TOOLS)/frameworks/lib/python3.12/site-packages/tvm_ffi

$(BUILD)/benches/core: benches/core.cpp $(TORCH_NEEDS) | $(call tools,frameworks) lib
	@mkdir -p $(@D)
	$(TORCH_COMPILE) -O2 -DNDEBUG -isystem $(TVM_FFI)/include $< -o $@ $(TORCH_LINK) \
		-L$(TVM_FFI)/lib -Wl,-rpath,$(TVM_FFI)/lib -ltvm_ffi

bench-core: $(BUILD)/benches/core lib
	$<

$(call tools,libyuv):
	@python3 tools/debian.py $(@D) libyuv0 libjpeg62-turbo
	@touch $@

# oneDNN, OpenCV and libyuv. Under AVX2 the peers are held to it too, as far as they can be.
IMAGING := $(FRAMEWORKS) $(call tools,imaging libyuv)
RUN_IMAGING := DLFERRY_ONEDNN="$(TOOLS)/imaging/lib/libdnnl.so" \
	LD_LIBRARY_PATH="$(TOOLS)/libyuv/usr/lib/x86_64-linux-gnu" \
	PYTHONPATH="$(PYTHON_PATH):$(TOOLS)/imaging/lib/python3.12/site-packages" "$(FRAMEWORKS_PYTHON)"
HAS_AVX512 := grep -qw avx512vbmi /proc/cpuinfo
AVX2_ONLY := DLFERRY_ISA=avx2 ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 OPENCV_IPP=avx2 \
	OPENCV_CPU_DISABLE=AVX512_SKX NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR"

bench-copy: $(IMAGING)
	$(RUN_IMAGING) benches/copies.py
	$(RUN_IMAGING) benches/copies.py --threads 0 --parts core others
	if $(HAS_AVX512); then $(AVX2_ONLY) $(RUN_IMAGING) benches/copies.py --parts core others; fi

bench-images: $(IMAGING)
	$(RUN_IMAGING) benches/images.py
	if $(HAS_AVX512); then $(AVX2_ONLY) $(RUN_IMAGING) benches/images.py; fi

bench-files: $(FRAMEWORKS)
	$(RUN_FRAMEWORKS) benches/files.py "$(BUILD)"

bench-checkpoints: $(FRAMEWORKS) $(call tools,ggml)
	$(RUN_FRAMEWORKS) benches/checkpoints.py "$(BUILD)" "$(TOOLS)/ggml/lib/libggml-base.so"

bench-python: $(FRAMEWORKS)
	$(RUN_FRAMEWORKS) benches/python_calls.py

# With Lua as the host, and then with Python.
bench-lua: lib $(call tools,lua python)
	$(LIBRARY_ENV) $(LUA_ENV) $(LUAJIT) benches/lua_python.lua
	$(LIBRARY_ENV) $(LUA_ENV) "$(PYTHON)" -c \
		'import lupa.luajit21 as lupa; lupa.LuaRuntime().globals().dofile("benches/lua_python.lua")'

# The first release's Python package, optimised.
$(BUILD)/benches/0.1.0/dlferry:
	@rm -rf "$(@D)" && mkdir -p "$(@D)/source" && git archive $(COMMIT_OF_0.1.0) | tar -x -C "$(@D)/source"
	cd "$(@D)/source" && $(TEST_CARGO) build --locked --release --package dlferry-python
	@cd "$(@D)" && mv source/target/release/libdlferry_python.so source/bindings/python/dlferry/_native.abi3.so \
		&& mv source/bindings/python/dlferry . && rm -rf source

bench-remote: $(FRAMEWORKS) $(REMOTE_TOOLS) $(BUILD)/benches/0.1.0/dlferry
	$(WITH_REMOTE_TOOLS) $(RUN_FRAMEWORKS) benches/remote.py "$(BUILD)/benches/0.1.0"

C_BENCHES := copies store
$(C_BENCHES:%=$(BUILD)/benches/%): $(BUILD)/benches/%: benches/%.c benches/timing.h $(C_HEADERS) | lib
	@mkdir -p $(@D)
	$(C_COMPILE) -O2 $< -o $@ $(C_LINK)

bench-store: bench-store-c bench-store-python bench-store-growth bench-store-frames bench-store-broadcast
bench-store-c: $(BUILD)/benches/store lib
	$<
bench-store-python: $(FRAMEWORKS)
	$(RUN_FRAMEWORKS) benches/store.py
bench-store-growth: python
	PYTHONPATH="$(PYTHON_PATH)" "$(PYTHON)" benches/store_growth.py
bench-store-frames: python $(call tools,iceoryx2)
	PYTHONPATH="$(PYTHON_PATH)" "$(TOOLS)/iceoryx2/bin/python" benches/store_frames.py

BROADCAST := --manifest-path benches/broadcast/.crate/Cargo.toml
bench-store-broadcast:
	$(CARGO) run --release $(BROADCAST) --target-dir target/broadcast

# Not a part of `make lint`, since it compiles iceoryx2.
lint-broadcast:
	$(CARGO) fmt $(BROADCAST) --check
	$(CARGO) clippy $(BROADCAST) --target-dir target/broadcast -- -D warnings

# The same two programs on Linux and under Wine.
.PHONY: bench-windows
bench-windows: $(C_BENCHES:%=$(BUILD)/benches/%) lib windows-lib $(call tools,wine)
	@for name in $(C_BENCHES); do \
		$(WINDOWS_CC) -O2 benches/$$name.c -o $(WINDOWS_DIST)/bench_$$name.exe $(WINDOWS_DIST)/libdlferry.dll.a && \
		echo "== $$name on Linux" && $(BUILD)/benches/$$name && \
		echo "== $$name under Wine" && $(WITH_WINDOWS) wine $(WINDOWS_DIST)/bench_$$name.exe || exit; \
	done

bench-tensorflow: tensorflow $(FRAMEWORKS)
	$(TF_ENV) $(RUN_FRAMEWORKS) benches/tensorflow_input.py
