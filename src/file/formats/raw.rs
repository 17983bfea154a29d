//! Elements with no header. Nothing tells such a file from any other, so here it is only written.

use super::spec::{Likeness, Spec};

pub(super) const SPEC: Spec = Spec {
    #[cfg(feature = "files")]
    encode: Some(|tensors, _, _| {
        use crate::file::encode::{alone, interleave};
        Ok(interleave(Vec::new(), vec![(0, alone(tensors, "raw")?)]))
    }),
    ..Spec::new("raw", |_, _| Likeness::None)
};
