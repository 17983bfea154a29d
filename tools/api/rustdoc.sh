#!/bin/sh
# rustdoc, allowed to write JSON. Setting this for all of cargo would rebuild some dependencies.
RUSTC_BOOTSTRAP=1 exec rustdoc "$@"
