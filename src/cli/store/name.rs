//! The argument that names a store.

use clap::Args;

use crate::store::{OpenOptions, Store};

#[derive(Args)]
pub struct Name {
    /// The store's name, or the path of its file if it has a /
    pub store: String,
}

impl Name {
    pub fn open(&self) -> crate::Result<Store> {
        Store::open(&self.store, &OpenOptions::new())
    }
}
