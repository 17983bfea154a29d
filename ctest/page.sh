#!/bin/sh
# Builds and runs each program on a page, and compares what it prints with the text block after it:
# `page.sh PAGE LANGUAGE "COMPILER AND FLAGS" "LIBRARIES"`
set -u
folder=$(mktemp -d) || exit 1
trap 'rm -r "$folder"' EXIT
awk -v folder="$folder" -v language="$2" '
  /^```/ {
    file = ""
    if ($0 == "```" language) file = folder "/" ++n "." language
    if ($0 == "```text") file = folder "/" n ".text"
    next
  }
  file { print > file }' "$1"

passed=0 failed=0
for source in "$folder"/*."$2"; do
  program=${source%.*}
  if $3 "$source" -o "$program" $4 && (cd "$folder" && "$program" >"$program.out") &&
    diff "$program.text" "$program.out"; then
    passed=$((passed + 1))
  else
    failed=$((failed + 1))
  fi
done
echo "$passed passed, $failed failed, 0 skipped"
[ $failed -eq 0 ]
