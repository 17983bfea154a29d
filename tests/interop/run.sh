#!/bin/sh
# run.sh C_CONSUMER DOTNET LUAJIT: each runtime's program consumes each runtime's tensor. All must
# print the same text and write the same file.

c_consumer=$1 dotnet=$2 luajit=$3
passed=0 failed=0
scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT
printf '\0\0\0\0\1\0\0\0\2\0\0\0\3\0\0\0\4\0\0\0\5\0\0\0' >"$scratch/expected"

consume_c() { "$c_consumer" "$@"; }
consume_csharp() { "$dotnet" "$INTEROP_ASSEMBLY" "$@"; }
consume_lua() { "$luajit" tests/interop/consume.lua "$@"; }

for producer in c csharp lua; do
  for consumer in c csharp lua; do
    file="$scratch/$producer-to-$consumer"
    if "consume_$consumer" "$producer" "$file" >"$file.txt" &&
      diff tests/interop/expected.txt "$file.txt" && cmp "$scratch/expected" "$file"; then
      passed=$((passed + 1))
    else
      failed=$((failed + 1))
      echo "FAIL $producer to $consumer"
    fi
  done
done
echo "$passed passed, $failed failed, 0 skipped"
[ "$failed" -eq 0 ]
