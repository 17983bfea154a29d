"""How each framework makes, takes and shows a tensor. Nothing here reads one through dlferry."""

import importlib

import numpy as np
import pytest

import dlferry
from handmade import Managed, capsule_pointer

from . import cases


class Peer:
    """A framework. Its `check_` methods run in its own process, as cells do."""

    def load(self):
        self.module = importlib.import_module(self.package)

    def start(self):
        """Runs after the fork, since a framework's threads would not survive one."""

    def convert(self, tensor, copy=None):
        return getattr(dlferry, self.function)(tensor, copy=copy)

    def from_dlpack(self, source):
        return self.module.from_dlpack(source)

    def is_writable(self, native):
        return False


class Immutable(Peer):
    """A framework whose tensors never change."""

    def check_its_tensors_come_in_read_only(self):
        native = self.make("float32", "contiguous")
        assert dlferry.from_dlpack(native).readonly
        assert not dlferry.to_numpy(native).flags.writeable
        with pytest.raises(ValueError, match="read-only"):
            dlferry.copy(native, 0)
        assert self.address(self.convert(native, copy=False)) == self.address(native)


class NumPy(Peer):
    name, package, function, own = "NumPy", "numpy", "to_numpy", "np.from_dlpack(x)"
    dtypes = (
        *cases.STANDARD,
        "bfloat16",
        "complex32",
        *cases.FLOAT8,
        *cases.SUB_BYTE,
        *cases.FLOAT6,
    )

    def make(self, dtype, layout):
        return cases.array(dtype, layout)

    def read(self, native):
        return native

    def address(self, native):
        return native.ctypes.data

    def is_writable(self, native):
        return native.flags.writeable


class PyTorch(Peer):
    name, package, function, own = "PyTorch", "torch", "to_torch", "torch.from_dlpack(x)"
    dtypes = (
        *cases.STANDARD,
        *("bfloat16", "complex32", *cases.COMMON_FLOAT8, "float8_e8m0fnu", "float4_e2m1fn_x2"),
    )

    def make(self, dtype, layout):
        if layout in ("reversed", "read-only"):
            return None
        raw = cases.base(dtype, layout).reshape(-1).view("uint8")
        base = self.module.frombuffer(raw, dtype=getattr(self.module, dtype)).reshape(4, 6)
        return base[0].expand(4, 6) if layout == "broadcast" else cases.LAYOUTS[layout](base)

    def read(self, native):
        dtype = cases.numpy_dtype(str(native.dtype).removeprefix("torch."))
        # Misalignment shows only when a kernel runs over the elements as they lie.
        if native.ndim and native.dtype != self.module.float4_e2m1fn_x2:
            self.module.cat([native, native], -1)
        compact = self.module.empty(native.shape, dtype=native.dtype).copy_(native)
        raw = compact.reshape(-1).view(self.module.uint8).numpy()
        return raw.view(dtype).reshape(tuple(native.shape))

    def address(self, native):
        return native.data_ptr()

    def is_writable(self, native):
        return True


class Jax(Immutable):
    name, package, function, own = "JAX", "jax", "to_jax", "jnp.from_dlpack(x)"
    dtypes = (*cases.STANDARD, "bfloat16", *cases.FLOAT8, *cases.SUB_BYTE)

    def start(self):
        self.module.config.update("jax_enable_x64", True)

    def make(self, dtype, layout):
        if layout == "unaligned":
            return None
        return self.module.numpy.array(cases.array(dtype, layout))

    def from_dlpack(self, source):
        return self.module.numpy.from_dlpack(source)

    def read(self, native):
        return np.asarray(self.module.numpy.copy(native))

    def address(self, native):
        return native.unsafe_buffer_pointer()

    def check_64_bit_types_are_never_narrowed(self):
        with self.module.enable_x64(False):
            for dtype in ("int64", "uint64", "float64", "complex128"):
                with pytest.raises(TypeError, match="jax_enable_x64"):
                    dlferry.zeros(2, dtype).to_jax()

    def check_packed_float4_goes_back_in_place(self):
        for layout in ("contiguous", "sliced"):
            array = self.make("float4_e2m1fn", layout)
            back = dlferry.to_jax(array, copy=False)
            assert self.address(back) == self.address(array)
            assert cases.same(self.read(back), cases.array("float4_e2m1fn", layout))
            assert cases.same(self.read(dlferry.from_dlpack(array).T.to_jax()), self.read(array).T)

    def check_a_transposed_layout_comes_back(self):
        array = cases.array("float32", "transposed")
        assert cases.same(dlferry.to_numpy(dlferry.to_jax(array), copy=False), array)

    def check_its_dtypes_are_understood_and_others_refused(self):
        assert dlferry.zeros(1, self.module.numpy.bfloat16).dtype == "bfloat16"
        for dtype in ("complex32", "float4_e2m1fn_x2"):
            with pytest.raises(TypeError, match=dtype):
                dlferry.zeros(1, dtype).to_jax()


class TensorFlow(Immutable):
    name, package, function = "TensorFlow", "tensorflow", "to_tensorflow"
    own = "tf.experimental.dlpack.from_dlpack(x.__dlpack__())"
    dtypes = (
        *cases.STANDARD,
        *("bfloat16", *cases.COMMON_FLOAT8, "float8_e4m3b11fnuz", *cases.SUB_BYTE),
    )

    def make(self, dtype, layout):
        if layout == "unaligned":
            return None
        return self.module.constant(cases.array(dtype, layout).copy())

    def from_dlpack(self, source):
        return self.module.experimental.dlpack.from_dlpack(source.__dlpack__())

    def read(self, native):
        if native.dtype.name in (*cases.STANDARD, "bfloat16"):
            # Misalignment shows only when a kernel runs.
            native = self.module.stack([native, native])[0]
        return np.asarray(native.numpy())

    def address(self, native):
        if native.dtype.name not in (*cases.STANDARD, "bfloat16"):
            return np.asarray(native._numpy()).ctypes.data
        capsule = self.module.experimental.dlpack.to_dlpack(native)
        # The legacy struct starts where `data` is in the versioned one.
        return Managed.from_address(
            capsule_pointer(capsule, b"dltensor") - Managed.data.offset
        ).data

    def check_strings_and_handles_are_refused_before_it_aborts(self):
        tf = self.module
        for tensor in (tf.constant(["a"]), tf.Variable(1).handle, tf.raw_ops.OptionalNone()):
            with pytest.raises(BufferError, match="TensorFlow cannot share"):
                dlferry.from_dlpack(tensor)

    def check_its_kernels_do_not_reuse_our_memory(self):
        t = dlferry.zeros(64)
        assert self.module.add(t.to_tensorflow(copy=False), 1).numpy().sum() == 64
        assert t.tolist() == [0] * 64

    def check_a_write_through_a_slice_never_reaches_read_only_memory(self):
        t = dlferry.zeros((256, 256)).as_readonly()
        variable = self.module.Variable(t.to_tensorflow()[:128])
        variable.assign_add(np.ones((128, 256), "float32"))
        assert (variable[0, 0].numpy(), t[0, 0].item()) == (1, 0)

    def check_unused_strides_are_no_obstacle(self):
        t = dlferry.zeros((2, 3))
        for view in (t[None], t[:, None], t[:1].T, t[:, :0], t[:0].T):
            assert view.to_tensorflow(copy=False).shape == view.shape

    def check_its_dtypes_are_understood_and_others_refused(self):
        assert dlferry.zeros(1, self.module.bfloat16).dtype == "bfloat16"
        with pytest.raises(TypeError, match="TensorFlow has no complex32"):
            dlferry.zeros(1, "complex32").to_tensorflow()


class PyArrow(Peer):
    name, package, function, own = "PyArrow", "pyarrow", None, "pa.Tensor.from_dlpack(x)"
    dtypes = tuple(cases.NUMBERS)

    def make(self, dtype, layout):
        if layout == "reversed":
            return None
        return self.module.Tensor.from_numpy(cases.array(dtype, layout))

    def from_dlpack(self, source):
        return self.module.Tensor.from_dlpack(source)

    def read(self, native):
        return native.to_numpy()

    def address(self, native):
        return native.to_numpy().ctypes.data

    def is_writable(self, native):
        return native.is_mutable

    def check_arrays_cross_in_place(self):
        array = self.module.array([1, 2, 3]).slice(1)
        t = dlferry.from_dlpack(array)
        assert (t.tolist(), t.readonly) == ([2, 3], True)
        assert t.data_ptr == array.buffers()[1].address + 8
        assert self.module.Array.from_dlpack(t).buffers()[1].address == t.data_ptr

    def check_nulls_and_bit_packed_booleans_are_refused(self):
        for values in ([1, None], [True]):
            with pytest.raises(TypeError):
                dlferry.from_dlpack(self.module.array(values))


PEERS = {peer.name: peer for peer in (NumPy(), PyTorch(), Jax(), TensorFlow(), PyArrow())}
