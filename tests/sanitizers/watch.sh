#!/bin/sh
# Runs a command, and fails if a sanitizer made a report in any process below it: `watch.sh COMMAND...`
# An exit status would not do, since tests kill their children and expect some to fail.
set -u
reports=$(mktemp -d)
trap 'rm -r "$reports"' EXIT

# Memory that cannot be had is a status, which tests ask for.
common="log_path=$reports/report allocator_may_return_null=1"
export ASAN_OPTIONS="$common detect_leaks=1"
export UBSAN_OPTIONS="$common print_stacktrace=1"
export TSAN_OPTIONS="$common"

"$@"
status=$?

for report in "$reports"/*; do
  if grep -qsv 'WARNING: [A-Za-z]*Sanitizer failed to allocate' "$report"; then
    cat "$report"
    status=1
  fi
done
exit $status
