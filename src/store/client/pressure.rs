//! What a runtime with a collector needs to know: whether its garbage may be filling a store.

use super::opening::{CLIENTS, Client};
use crate::{store::layout::Interest, sync::lock, sys::process};

/// How many of a client's pins are measured. The rest are taken to be like them.
const MEASURED: usize = 1024;

/// What this process pins, over all its stores, closed ones included.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Pressure {
    pub objects: u64,
    /// How many pins its present clients have given up.
    pub released: u64,
    /// The sum of the shares that it pins of each store's bytes, or of its records if that is more.
    pub share: f64,
    /// Whether a put has lacked room in a store in which it pins something, since room last came free.
    pub wanted: bool,
}

impl Pressure {
    /// It takes no store's lock. With `renew`, a put that still lacks room has to say so again.
    pub fn of_process(renew: bool) -> Self {
        let mut pressure = Self::default();
        // A lost thread may have held the list.
        if !process::has_lost_threads() {
            let clients = lock(&CLIENTS);
            let seated = clients.iter().filter(|client| client.own_seat().is_some());
            seated.for_each(|client| pressure.add(client, renew));
        }
        pressure
    }

    fn add(&mut self, client: &Client, renew: bool) {
        let (region, local) = (&client.region, lock(&client.local));
        let objects = local.holders.len();
        self.released = self.released.wrapping_add(local.released);
        if objects == 0 {
            return;
        }
        let sizes = (local.holders.keys()).map(|&slot| region.record(slot).size.get() as f64);
        let mean = sizes.take(MEASURED).sum::<f64>() / objects.min(MEASURED) as f64;
        drop(local);
        let limits = &region.preamble;
        let each = (mean / limits.capacity as f64).max(1.0 / limits.max_objects as f64);
        self.objects += objects as u64;
        self.share += each * objects as f64;
        if region.is_awaited(Interest::Room) {
            self.wanted = true;
            if renew {
                region.raise(Interest::Room);
            }
        }
    }
}
