#!/bin/sh
# Takes rustdoc's place in `cargo test --doc`, and writes the crate's JSON to $API_FOLDER instead.
# That command names the dependencies as they are already built; `cargo doc` would check them all again.
previous=
for argument; do
  shift
  case $previous$argument in
    --test | --test-run-directory?* | --test-args?*) previous= ;;
    --test-run-directory | --test-args) previous=$argument ;;
    *) set -- "$@" "$argument" ;;
  esac
done
RUSTC_BOOTSTRAP=1 exec rustdoc "$@" -Z unstable-options --output-format json --out-dir "$API_FOLDER"
