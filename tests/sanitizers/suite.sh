#!/bin/sh
# Cargo's runner for a test program, which leaves out what left_out.txt lists and says why:
# `suite.sh SANITIZER PROGRAM ARGUMENT...`
set -eu
sanitizer=$1 program=$2
shift 2
suite=${program##*/}
suite=${suite%-*}
[ "$suite" = dlferry ] && suite=lib
# These are ignored where their server and ONNX Runtime may be missing.
[ "$suite" = remote ] && set -- "$@" --include-ignored

names=$("$program" --list)
while read -r under of name reason; do
  case "$under $of" in "$sanitizer $suite" | "both $suite") ;; *) continue ;; esac
  if [ "$(echo "$names" | grep -cF "$name")" -ne 1 ]; then
    echo "left_out.txt lists $name, which is not one test of $suite" >&2
    exit 1
  fi
  echo "$name skipped: $reason"
  set -- "$@" --skip "$name"
done <"${0%/*}/left_out.txt"

exec "$program" "$@"
