//! Locations, pointers, plans and workers.
//!
//! Nothing here waits with the GIL held, and no finalizer waits at all.

mod arguments;
mod builder;
mod convert;
mod exit;
mod location;
mod plan;
mod runtime;
mod signature;
mod worker;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<builder::PyPlanBuilder>()?;
    module.add_class::<location::PyLocation>()?;
    module.add_class::<plan::PyPlan>()?;
    module.add_class::<location::PyInfo>()?;
    module.add_class::<location::PyPointer>()?;
    module.add_class::<signature::PyPort>()?;
    module.add_class::<signature::PySignature>()?;
    module.add_class::<worker::PyAllowance>()?;
    module.add_class::<worker::PyWorker>()?;
    module.add_function(wrap_pyfunction!(runtime::load_runtime, module)?)?;
    let at_exit = wrap_pyfunction!(exit::wind_down, module)?;
    (module.py().import("atexit")?).call_method1("register", (at_exit,))?;
    Ok(())
}
