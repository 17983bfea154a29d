# TensorFlow's custom ops.
#
#   make tensorflow TF_PYTHON=python3           the ops, for the TensorFlow that this Python imports
#   make test-tensorflow TF_TESTS='-k put'      pytest's arguments

.PHONY: tensorflow tensorflow-check

TF_PYTHON ?= $(FRAMEWORKS_PYTHON)
TF_BUILD := $(CURDIR)/target/build/tensorflow
TF_ENV := DLFERRY_TENSORFLOW_OPS="$(TF_BUILD)"

# Changes when another TensorFlow is chosen or installed, without the cost of importing it.
$(TF_BUILD)/installed: tensorflow-check $(if $(filter $(FRAMEWORKS_PYTHON),$(TF_PYTHON)),$(call tools,frameworks))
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

RELEASE_NEEDS += tensorflow
# TensorFlow's wheel would load the system's libstdc++, which may be too old for Keras's optree.
test-tensorflow: tensorflow $(FRAMEWORKS)
	@echo "== $@"
	@LD_PRELOAD="$(TOOLS)/frameworks/lib/libstdc++.so.6" \
		$(TF_ENV) $(RUN_FRAMEWORKS) -m pytest bindings/tensorflow/tests $(TF_TESTS)
