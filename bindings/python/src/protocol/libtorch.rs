//! A PyTorch tensor's flags, from the C++ functions that its library exports. Their Python wrappers
//! take as long as all the rest of an import: two of them give up the GIL, to read one bit.

use std::{ffi::c_void, mem};

use pyo3::{ffi, prelude::*};

/// An `at::Tensor`, which is only a pointer to its `c10::TensorImpl`.
type AtTensor = *const c_void;

/// The start of `THPVariable`.
#[repr(C)]
struct Variable {
    head: ffi::PyObject,
    tensor: AtTensor,
}

/// None of these throws, or calls Python.
pub struct Library {
    requires_grad: unsafe extern "C" fn(AtTensor) -> bool,
    is_conj: unsafe extern "C" fn(*const AtTensor) -> bool,
    is_neg: unsafe extern "C" fn(*const AtTensor) -> bool,
}

/// What keeps a tensor's memory from standing for the tensor.
pub struct State {
    pub requires_grad: bool,
    pub is_conj: bool,
    pub is_neg: bool,
}

impl Library {
    /// The functions, if the library has them under these names, which spell out their arguments, and
    /// if a tensor is laid out as [`Variable`] says. On Windows and before PyTorch 2.10, that is not so.
    ///
    /// # Safety
    /// `sample` is a `torch.Tensor`.
    #[cold]
    pub unsafe fn find(sample: &Bound<'_, PyAny>) -> Option<Self> {
        let (py, variable) = (sample.py(), sample.as_ptr().cast::<Variable>());
        let address: usize = sample.getattr("_cdata").ok()?.extract().ok()?;
        // SAFETY: in every release, the object has at least a word after its head.
        if unsafe { (*variable).tensor }.addr() != address {
            return None;
        }
        let ctypes = py.import("ctypes").ok()?;
        let path = py.import("torch._C").ok()?.getattr("__file__").ok()?;
        let library = ctypes.call_method1("CDLL", (path,)).ok()?;
        let find = |name: &str| {
            let arguments = (
                library.get_item(name).ok()?,
                ctypes.getattr("c_void_p").ok()?,
            );
            let pointer = ctypes.call_method1("cast", arguments).ok()?;
            pointer.getattr("value").ok()?.extract::<usize>().ok()
        };
        let addresses = [
            find("_ZNK3c1010TensorImpl13requires_gradEv")?,
            find("_ZN2at6native7is_conjERKNS_6TensorE")?,
            find("_ZN2at6native6is_negERKNS_6TensorE")?,
        ];
        let [requires_grad, is_conj, is_neg] = addresses.map(std::ptr::with_exposed_provenance);
        // SAFETY: each is a function of the type that its name spells, and is never unloaded.
        #[allow(clippy::missing_transmute_annotations, reason = "the fields have them")]
        unsafe {
            Some(Self {
                requires_grad: mem::transmute::<*const (), _>(requires_grad),
                is_conj: mem::transmute::<*const (), _>(is_conj),
                is_neg: mem::transmute::<*const (), _>(is_neg),
            })
        }
    }

    /// # Safety
    /// The object is a `torch.Tensor`.
    #[inline]
    pub unsafe fn state(&self, object: &Bound<'_, PyAny>, is_complex: bool) -> State {
        // SAFETY: `find` checked the layout, and the object keeps its tensor alive.
        unsafe {
            let tensor = &raw const (*object.as_ptr().cast::<Variable>()).tensor;
            State {
                requires_grad: (self.requires_grad)(*tensor),
                is_conj: is_complex && (self.is_conj)(tensor),
                is_neg: (self.is_neg)(tensor),
            }
        }
    }
}
