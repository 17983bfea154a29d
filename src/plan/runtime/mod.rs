//! ONNX Runtime, loaded on first use through its C interface, and never unloaded.

mod api;
mod exit;
mod find;
mod halt;
mod operators;
mod session;

use std::{
    env,
    ffi::{CStr, c_void},
    path::{Path, PathBuf},
    ptr::{self, NonNull},
    sync::{Mutex, OnceLock},
};

pub(crate) use exit::is_exiting;
pub(crate) use halt::Halt;
use ort_sys::{
    ORT_API_VERSION, OrtAllocatorType, OrtApi, OrtApiBase, OrtCustomOpDomain, OrtEnv,
    OrtLoggingLevel, OrtMemType, OrtMemoryInfo,
};
pub(crate) use session::Session;

use crate::sync::lock;
use crate::{
    error::{ErrorKind, Result, error},
    sys::dylib,
};

const ADVICE: &str = "install it with `pip install onnxruntime` or `conda install -c conda-forge \
                      onnxruntime`, or set ORT_DYLIB_PATH to its libonnxruntime.so";

static RUNTIME: OnceLock<Runtime> = OnceLock::new();

struct Runtime {
    api: &'static OrtApi,
    version: String,
    environment: *mut OrtEnv,
    cpu_memory: *mut OrtMemoryInfo,
    operators: *mut OrtCustomOpDomain,
}

// SAFETY: the environment is thread-safe, the rest never changes, and all of it lives for good.
unsafe impl Send for Runtime {}
// SAFETY: as above.
unsafe impl Sync for Runtime {}

/// Loads ONNX Runtime now rather than when a plan first runs, and gives its version.
///
/// Without a path, it is the library that `ORT_DYLIB_PATH` names, or else the first in the usual
/// places, those of its pip and conda packages included. Once one is loaded, it stays.
pub fn load_runtime(path: Option<&Path>) -> Result<&'static str> {
    Ok(&Runtime::get(path)?.version)
}

impl Runtime {
    fn get(path: Option<&Path>) -> Result<&'static Self> {
        static LOADING: Mutex<()> = Mutex::new(());
        if let Some(runtime) = RUNTIME.get() {
            return Ok(runtime);
        }
        let _alone = lock(&LOADING);
        if let Some(runtime) = RUNTIME.get() {
            return Ok(runtime);
        }
        if env::var_os("ORT_DISABLE_TELEMETRY").is_none() {
            dylib::add_to_environment(c"ORT_DISABLE_TELEMETRY=1");
        }
        let variable = env::var_os("ORT_DYLIB_PATH").filter(|value| !value.is_empty());
        let runtime = match path.map(Path::to_owned).or(variable.map(PathBuf::from)) {
            Some(path) => Self::load(&path)?,
            None => Self::search()?,
        };
        // The first model that is offered our operators enters their domain in a table that others
        // read without a lock, even if it then fails to load. So that is done while none can.
        drop(runtime.load_model(b"", 1, true));
        exit::watch();
        Ok(RUNTIME.get_or_init(|| runtime))
    }

    fn search() -> Result<Self> {
        let mut unusable = None;
        for path in find::candidates() {
            match Self::load(&path) {
                Ok(runtime) => return Ok(runtime),
                Err(error) if path.is_absolute() => _ = unusable.get_or_insert(error),
                Err(_) => {}
            }
        }
        Err(unusable.unwrap_or_else(|| error!(Unavailable, "ONNX Runtime was not found; {ADVICE}")))
    }

    fn load(path: &Path) -> Result<Self> {
        let failed = |cause: &str| {
            error!(
                Unavailable,
                "cannot load ONNX Runtime from {path:?} ({cause}); {ADVICE}"
            )
        };
        // SAFETY: a library with this symbol is ONNX Runtime, whose header gives these types. The
        // table and the version are static, and each output is written before it is read.
        unsafe {
            let entry = dylib::load_symbol(path, c"OrtGetApiBase").map_err(|text| failed(&text))?;
            let entry = std::mem::transmute::<
                NonNull<c_void>,
                unsafe extern "system" fn() -> *const OrtApiBase,
            >(entry);
            let base = entry()
                .as_ref()
                .ok_or_else(|| failed("it has no interface"))?;
            let version = CStr::from_ptr((base.GetVersionString)()).to_string_lossy();
            let api = (base.GetApi)(ORT_API_VERSION).as_ref().ok_or_else(|| {
                failed(&format!(
                    "it is version {version}, older than 1.{ORT_API_VERSION}"
                ))
            })?;
            let (mut environment, mut cpu_memory) = (ptr::null_mut(), ptr::null_mut());
            let check = |status| api::check(api, status, ErrorKind::Unavailable);
            let level = OrtLoggingLevel::ORT_LOGGING_LEVEL_ERROR;
            check((api.CreateEnv)(
                level,
                c"dlferry".as_ptr(),
                &raw mut environment,
            ))?;
            check((api.DisableTelemetryEvents)(environment))?;
            check((api.CreateCpuMemoryInfo)(
                OrtAllocatorType::OrtDeviceAllocator,
                OrtMemType::OrtMemTypeDefault,
                &raw mut cpu_memory,
            ))?;
            Ok(Self {
                api,
                version: version.into(),
                environment,
                cpu_memory,
                operators: operators::domain(api)?,
            })
        }
    }
}
