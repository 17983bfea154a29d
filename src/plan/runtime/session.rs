//! A plan that is loaded into ONNX Runtime. Inputs and outputs are bound without copies.

use std::{
    ffi::{CString, c_char},
    process, ptr,
    sync::{Arc, Once},
};

use ort_sys::{ONNXTensorElementDataType, OrtSession, OrtValue};

use super::{
    Halt, Runtime,
    api::{Elements, Owned, QUIET, check, ort},
    exit,
    exit::Pass,
};
use crate::{
    Desc, Flags, Origin, Tensor,
    copy::Compact,
    error::{ErrorKind, Result, bail, error},
    plan::{Plan, Port, Signature, onnx},
};

impl Runtime {
    pub(super) fn load_model(
        &self,
        model: &[u8],
        threads: u32,
        guarded: bool,
    ) -> Result<Owned<OrtSession>> {
        let (api, threads) = (self.api, threads.min(4096) as i32);
        let mut owner = Owned::null(api.ReleaseSessionOptions);
        let mut session = Owned::null(api.ReleaseSession);
        // SAFETY: each object is made before it is used, and the model is copied by the call.
        unsafe {
            ort!(api, NoMemory, CreateSessionOptions(&raw mut owner.raw))?;
            let options = owner.raw;
            ort!(api, Internal, SetSessionLogSeverityLevel(options, QUIET))?;
            ort!(api, Invalid, SetIntraOpNumThreads(options, threads))?;
            // An arena never shrinks, and every cached plan and every output would keep one.
            ort!(api, Internal, DisableCpuMemArena(options))?;
            for (key, value) in [
                // The bytes were checked as ONNX, so they must not be read as anything else.
                (c"session.load_model_format", c"ONNX"),
                (c"session.intra_op.allow_spinning", c"0"),
            ] {
                let (key, value) = (key.as_ptr(), value.as_ptr());
                ort!(api, Internal, AddSessionConfigEntry(options, key, value))?;
            }
            if guarded {
                ort!(api, Internal, AddCustomOpDomain(options, self.operators))?;
            }
            let (start, len, place) = (model.as_ptr().cast(), model.len(), &raw mut session.raw);
            ort!(
                api,
                Format,
                CreateSessionFromArray(self.environment, start, len, options, place)
            )?;
        }
        Ok(session)
    }
}

pub(crate) struct Session {
    runtime: &'static Runtime,
    session: Owned<OrtSession>,
    signature: Arc<Signature>,
    input_names: Vec<CString>,
    output_names: Vec<CString>,
    process: u32,
}

impl Session {
    /// Loads a plan, to run on so many threads; 0 is one for each core.
    pub fn new(plan: &Plan, threads: u32) -> Result<Self> {
        static FIRST: Once = Once::new();
        let runtime = Runtime::get(None)?;
        let _pass = Pass::get()?;
        let guarded = plan.guarded();
        let model = guarded.as_deref().unwrap_or(plan.as_bytes());
        let session = (runtime.load_model(model, threads, guarded.is_some()))
            .map_err(|error| error.context("the plan cannot be loaded"))?;
        // Most of ONNX Runtime's statics come with its first session.
        FIRST.call_once(exit::watch);
        let signature = plan.parts().1.clone();
        let names = |ports: &[Port]| {
            let names = ports.iter().map(|port| CString::new(port.name.as_str()));
            names.map(Result::unwrap_or_default).collect()
        };
        Ok(Self {
            runtime,
            session,
            input_names: names(&signature.inputs),
            output_names: names(&signature.outputs),
            signature,
            process: process::id(),
        })
    }

    pub fn signature(&self) -> &Arc<Signature> {
        &self.signature
    }

    /// Whether this is a forked child, which lacks the session's threads.
    pub fn is_inherited(&self) -> bool {
        self.process != process::id()
    }

    pub fn run(&self, inputs: &[&Tensor], halt: Option<Halt>) -> Result<Vec<Tensor>> {
        self.signature.check_count(inputs.len())?;
        let inputs = (inputs.iter().enumerate())
            .map(|(index, input)| self.prepare(index, input))
            .collect::<Result<Vec<_>>>()?;
        let halt = halt.map_or_else(Halt::new, Ok)?;
        let _pass = Pass::get()?;
        let bound = inputs
            .iter()
            .map(|input| self.bind(input))
            .collect::<Result<Vec<_>>>()?;
        let values: Vec<_> = bound.iter().map(|value| value.raw.cast_const()).collect();
        let pointers = |names: &[CString]| -> Vec<*const c_char> {
            names.iter().map(|name| name.as_ptr()).collect()
        };
        let (input_names, output_names) =
            (pointers(&self.input_names), pointers(&self.output_names));
        let mut outputs = vec![ptr::null_mut(); output_names.len()];

        // SAFETY: the arrays have the lengths given, and the inputs' memory outlives the call.
        let outcome = halt.during(|options| unsafe {
            let status = (self.runtime.api.Run)(
                self.session.raw,
                options,
                input_names.as_ptr(),
                values.as_ptr(),
                values.len(),
                output_names.as_ptr(),
                outputs.len(),
                outputs.as_mut_ptr(),
            );
            check(self.runtime.api, status, ErrorKind::Invalid)
        });

        let release = self.runtime.api.ReleaseValue;
        let outputs: Vec<_> = outputs
            .into_iter()
            .map(|raw| Owned { raw, release })
            .collect();
        outcome?;
        outputs
            .into_iter()
            .map(|value| self.adopt(value, &inputs))
            .collect()
    }

    fn prepare(&self, index: usize, input: &Tensor) -> Result<Compact> {
        self.signature
            .check_input(index, input.dtype(), input.shape())?;
        if input.flags().contains(Flags::SUBBYTE_PADDED) {
            bail!(
                Unsupported,
                "inputs[{index}] is padded {}, and ONNX packs it",
                input.dtype()
            );
        }
        let aligned = input.data().addr().is_multiple_of(input.dtype().size());
        match aligned && !input.data().is_null() {
            true => Compact::view(input),
            false => Compact::copy(input),
        }
        .map_err(|error| error.context(format_args!("inputs[{index}]")))
    }

    /// A value that views `input`, and so must not outlive it.
    fn bind(&self, input: &Compact) -> Result<Owned<OrtValue>> {
        let (runtime, tensor) = (self.runtime, input.tensor());
        let code = onnx::onnx_element_type(tensor.dtype())
            .ok_or_else(|| error!(Unsupported, "a plan cannot take {}", tensor.dtype()))?;
        let mut value = Owned::null(runtime.api.ReleaseValue);
        let (data, len, shape) = (
            tensor.data().cast(),
            tensor.nbytes() as usize,
            tensor.shape(),
        );
        // SAFETY: every code in our table is one of the enum's. The memory is compact and is only
        // read, and the shape is copied.
        unsafe {
            let code = std::mem::transmute::<i32, ONNXTensorElementDataType>(code);
            ort!(
                runtime.api,
                Invalid,
                CreateTensorWithDataAsOrtValue(
                    runtime.cpu_memory,
                    data,
                    len,
                    shape.as_ptr(),
                    shape.len(),
                    code,
                    &raw mut value.raw
                )
            )?;
        }
        Ok(value)
    }

    /// An output as a tensor that owns it.
    fn adopt(&self, value: Owned<OrtValue>, inputs: &[Compact]) -> Result<Tensor> {
        // SAFETY: the run gave the value, or left it NULL.
        let Elements { dtype, shape, data } = unsafe { Elements::of(self.runtime.api, value.raw)? };
        if data.is_null() {
            return Tensor::empty(dtype, &shape);
        }
        let desc = Desc::new(data, dtype, &shape);
        // SAFETY: the memory is compact, and lives as long as the value unless it is an input's.
        let output = unsafe { Tensor::adopt(&desc, None, Origin::Allocated, value)? };
        // An input that is also an output comes back as a view of memory that is only lent.
        let lent = |input: &Compact| {
            let input = input.tensor();
            data.addr().wrapping_sub(input.data().addr()) < input.nbytes() as usize
        };
        match inputs.iter().any(lent) {
            true => Ok(Compact::copy(&output)?.into_tensor()),
            false => Ok(output),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Releasing it would wait for threads that only the parent has.
        if self.is_inherited() {
            self.session.raw = ptr::null_mut();
        }
    }
}
