//! Telling a garbage collector when to run.

use crate::{
    capi::{args, status::dlf_status},
    store::Pressure,
};

/// What this process pins, over all its stores, closed ones included.
#[repr(C)]
pub struct dlf_pressure {
    /// The objects that it pins.
    pub objects: u64,
    /// It changes whenever the process lets go of an object.
    pub released: u64,
    /// The sum of the shares that it pins of each store, where 1 is a whole store. A share is of the
    /// capacity, or of `max_objects` if that is more. Past 1,024 pins in a store it is an estimate.
    pub share: f64,
    /// Whether a put of any process has waited or failed for room in a store in which this one pins
    /// something, and no room has come free there since.
    pub wanted: bool,
}

/// For a runtime whose dropped tensors pin their objects until it collects them. It takes no store's
/// lock, so it can be asked often. Pass `renew` before collecting: `wanted` is then false until a put
/// lacks room again, which one that is still waiting does at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dlf_store_pressure(renew: bool, out: *mut dlf_pressure) -> dlf_status {
    // SAFETY: the header's rules cover the pointer.
    unsafe {
        args::output_value(out, || {
            let pressure = Pressure::of_process(renew);
            Ok(dlf_pressure {
                objects: pressure.objects,
                released: pressure.released,
                share: pressure.share,
                wanted: pressure.wanted,
            })
        })
    }
}
