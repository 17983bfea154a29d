//! The library itself, which is loaded on first use and never unloaded.

use std::{
    env,
    ffi::{CStr, c_void},
    path::Path,
    ptr::NonNull,
    sync::{Mutex, OnceLock},
};

use ort_sys::{
    ORT_API_VERSION, OrtAllocatorType, OrtApi, OrtApiBase, OrtCustomOpDomain, OrtEnv, OrtMemType,
    OrtMemoryInfo, OrtSession,
};

use super::{
    api::{Owned, QUIET, ort, ort_get},
    find, halt, operators,
    pool::Pool,
};
use crate::{
    error::{Result, error},
    sync::lock,
    sys::dylib::{self, Variable},
};

/// Creating its environment writes a device id and a database under the user's home, starts an
/// uploader and queues an event. No call or option stops that, but this variable does.
struct NoTelemetry;

impl Variable for NoTelemetry {
    const NAME: &str = "ORT_DISABLE_TELEMETRY";
    const VALUE: &CStr = c"1";
}

static RUNTIME: OnceLock<Runtime> = OnceLock::new();

pub struct Runtime {
    pub api: &'static OrtApi,
    version: String,
    environment: *mut OrtEnv,
    pool: Pool,
    pub cpu_memory: *mut OrtMemoryInfo,
    operators: *mut OrtCustomOpDomain,
}

// SAFETY: the environment is thread-safe, the rest never changes, and all of it lives for good.
unsafe impl Send for Runtime {}
// SAFETY: as above.
unsafe impl Sync for Runtime {}

/// Loads ONNX Runtime now rather than when a plan first runs, and gives its version.
///
/// Without a path, it is the library that `ORT_DYLIB_PATH` names, or else the first in the usual
/// places, those of its pip, conda and NuGet packages included. Once one is loaded, it stays.
pub fn load_runtime(path: Option<&Path>) -> Result<&'static str> {
    Ok(&Runtime::get(path)?.version)
}

/// Loads the library of the pip package in this folder, unless the user has chosen one, and says
/// whether any is loaded. Only an interpreter knows where its own packages are.
#[doc(hidden)]
pub fn prefer_runtime_package(package: Option<&Path>) -> bool {
    if let (Some(package), None) = (package, find::chosen())
        && let Some(path) = find::in_package(package).first()
    {
        // The search that a first run makes reports what is wrong.
        _ = Runtime::get(Some(path));
    }
    RUNTIME.get().is_some()
}

impl Runtime {
    pub fn get(path: Option<&Path>) -> Result<&'static Self> {
        static LOADING: Mutex<()> = Mutex::new(());
        if let Some(runtime) = RUNTIME.get() {
            return Ok(runtime);
        }
        let _alone = lock(&LOADING);
        if let Some(runtime) = RUNTIME.get() {
            return Ok(runtime);
        }
        let runtime = match path.map(Path::to_owned).or_else(find::chosen) {
            Some(path) => Self::load(&path)?,
            None => Self::search()?,
        };
        // The first model that is offered our operators enters their domain in a table that others
        // read without a lock, even if it then fails to load. So that is done while none can.
        drop(runtime.load_model(b"", 1, true));
        halt::all_at_exit();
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
        Err(unusable.unwrap_or_else(|| find::unavailable("ONNX Runtime was not found")))
    }

    fn load(path: &Path) -> Result<Self> {
        type GetBase = unsafe extern "system" fn() -> *const OrtApiBase;
        let failed = |cause: &str| {
            find::unavailable(&format!("cannot load ONNX Runtime from {path:?} ({cause})"))
        };
        // SAFETY: a library with this symbol is ONNX Runtime, whose header gives these types. The
        // table and the version are static.
        unsafe {
            let symbol = dylib::Library::load(path)
                .and_then(|library| library.symbol(c"OrtGetApiBase"))
                .map_err(|text| failed(&text))?;
            let base = std::mem::transmute::<NonNull<c_void>, GetBase>(symbol)()
                .as_ref()
                .ok_or_else(|| failed("it has no interface"))?;
            let version = CStr::from_ptr((base.GetVersionString)()).to_string_lossy();
            let too_old = format!("it is version {version}, older than 1.{ORT_API_VERSION}");
            let api = (base.GetApi)(ORT_API_VERSION).as_ref();
            let api = api.ok_or_else(|| failed(&too_old))?;
            // A user who sets the variable has chosen. The file may only forward to the real library.
            if env::var_os(NoTelemetry::NAME).is_none() {
                dylib::give_variable::<NoTelemetry>(api.CreateEnv as usize).map_err(|cause| {
                    error!(
                        Unavailable,
                        "cannot turn off the telemetry of {path:?} ({cause}); set ORT_DISABLE_TELEMETRY=1"
                    )
                })?;
            }
            let (environment, pool) = Pool::with_environment(api, &version)?;
            ort!(api, Unavailable, DisableTelemetryEvents(environment))?;
            let allocator = OrtAllocatorType::OrtDeviceAllocator;
            let kind = OrtMemType::OrtMemTypeDefault;
            Ok(Self {
                api,
                version: version.into(),
                environment,
                pool,
                cpu_memory: ort_get!(api, Unavailable, CreateCpuMemoryInfo(allocator, kind))?,
                operators: operators::domain(api)?,
            })
        }
    }

    pub fn load_model(
        &self,
        model: &[u8],
        threads: u32,
        guarded: bool,
    ) -> Result<Owned<OrtSession>> {
        let (api, threads) = (self.api, threads.min(4096) as i32);
        // SAFETY: each object is new, and the model is copied by the call.
        unsafe {
            let options = ort_get!(api, NoMemory, CreateSessionOptions())?;
            let _owner = Owned::new(options, api.ReleaseSessionOptions);
            ort!(api, Internal, SetSessionLogSeverityLevel(options, QUIET))?;
            match threads == 0 && self.pool.start() {
                true => ort!(api, Internal, DisablePerSessionThreads(options))?,
                false => ort!(api, Invalid, SetIntraOpNumThreads(options, threads))?,
            }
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
            let (env, at, len) = (self.environment, model.as_ptr().cast(), model.len());
            let session = ort_get!(api, Format, CreateSessionFromArray(env, at, len, options))?;
            Ok(Owned::new(session, api.ReleaseSession))
        }
    }
}
