# TensorFlow: the custom ops, and the example that trains on batches from LuaJIT and C#.
#
#   make tensorflow TF_PYTHON=python3      the ops, for the TensorFlow that this Python imports
#   make train                             the example

.PHONY: tensorflow tensorflow-check train test-tensorflow lint-tensorflow bench-tensorflow

TF_PYTHON ?= $(PYTHON)
TF_BUILD := $(CURDIR)/target/build/tensorflow
TF_ENV := DLFERRY_TENSORFLOW_OPS="$(TF_BUILD)"
TF_TESTS ?= bindings/tensorflow/tests

# Changes when another TensorFlow is chosen or installed, without the cost of importing it.
$(TF_BUILD)/installed: tensorflow-check $(if $(filter $(PYTHON),$(TF_PYTHON)),$(call tools,python))
	@mkdir -p $(@D)
	@"$(TF_PYTHON)" -c 'import importlib.util, os, sys; \
		spec = importlib.util.find_spec("tensorflow") or sys.exit(sys.executable + " has no TensorFlow"); \
		print(spec.origin, os.stat(spec.origin).st_mtime_ns)' > $@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

$(TF_BUILD)/compile.rsp: bindings/tensorflow/flags.py $(TF_BUILD)/installed
	"$(TF_PYTHON)" $< $(@D)

# TensorFlow is built with NDEBUG, and some of its inline code differs without it.
$(TF_BUILD)/ops.o: bindings/tensorflow/ops.cc $(wildcard bindings/tensorflow/*.h) \
		include/dlferry.h $(TF_BUILD)/compile.rsp
	$(CXX) @$(@D)/compile.rsp $(WARNINGS) -O1 -DNDEBUG -fPIC -Iinclude -c $< -o $@

# The library is linked in and hidden, so the one file can be copied anywhere.
tensorflow: $(TF_BUILD)/ops.o lib
	$(CXX) -shared $< $(OUT)/libdlferry.a @$(TF_BUILD)/link.rsp -pthread -ldl \
		-Wl,--exclude-libs,ALL,--gc-sections,--strip-debug,-z,nodelete

TRAIN_PRODUCER := $(call assembly,Producer)
# TensorFlow's wheel would load the system's libstdc++, which may be too old for Keras's optree.
TRAIN_ENV = $(DOTNET_ENV) $(LUA_ENV) PATH="$(TOOLS)/lua/bin:$(DOTNET_HOME):$$PATH" \
	LD_PRELOAD="$(TOOLS)/python/lib/libstdc++.so.6"

$(TRAIN_PRODUCER): examples/train/Producer.csproj examples/train/Producer.cs $(CSHARP_LIBRARY)
	$(dotnet_build)

train: lib python $(TRAIN_PRODUCER) $(call tools,dotnet lua)
	@$(TRAIN_ENV) $(RUN_PYTHON) examples/train/train.py $(TRAIN_PRODUCER)

# The example fails unless its loss falls.
test: test-tensorflow
test-tensorflow: tensorflow python train
	$(TF_ENV) $(PYTEST) -q $(TF_TESTS)

lint: lint-tensorflow
lint-tensorflow: $(TRAIN_PRODUCER) $(call tools,python)
	MYPYPATH=bindings/python "$(PYTHON)" -m mypy bindings/tensorflow/flags.py
	@echo "dotnet format examples/train"; $(call dotnet_lint,examples/train/Producer.csproj)

bench: bench-tensorflow
bench-tensorflow: tensorflow python
	$(TF_ENV) $(RUN_PYTHON) benches/tensorflow_input.py
