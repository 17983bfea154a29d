#!/usr/bin/env bash
# Runs a `cargo test` command, and fails unless some test passed: `some_passed.sh COMMAND...`
set -euo pipefail
log=$(mktemp)
trap 'rm "$log"' EXIT

"$@" | tee "$log"
grep -q '^test result: ok\. [1-9]' "$log" || { echo "no test ran: $*" >&2; exit 1; }
