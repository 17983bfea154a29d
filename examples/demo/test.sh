#!/bin/sh
# Runs the demo, whose command is the arguments, on files of every kind. $MAKE is the caller's make.

passed=0 failed=0
scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT
data=tests/data/files

# expect STATUS TEXT COMMAND...: the command ends with that status, and prints that text.
expect() {
  status=$1 text=$2
  shift 2
  "$@" >"$scratch/output" 2>&1
  if [ $? -eq "$status" ] && grep -qF -- "$text" "$scratch/output"; then
    passed=$((passed + 1))
  else
    failed=$((failed + 1))
    printf 'FAIL %s\nexpected status %s and "%s" from:\n' "$*" "$status" "$text"
    cat "$scratch/output"
  fi
}

for name in bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 \
  complex64 complex128 scalar rank8 fortran; do
  expect 0 "the file still has" "$@" "$data/$name.npy"
done
for name in stored.npz model.safetensors fp4.safetensors fp8.safetensors checkpoint \
  escaped_names.safetensors ../t7/model.t7; do
  expect 0 "takes its member" "$@" "$data/$name"
done
expect 0 "decodes it once" "$@" "$data/big_endian.npy"
expect 0 "decodes it once" "$@" "$data/deflated.npz"
expect 1 "holds no tensors" "$@" "$data/no_members.npz"
expect 0 "no element to write to" "$@" "$data/zero_rows.npy"
expect 1 "missing.npy" "$@" "$scratch/missing.npy"
expect 1 "zero_bytes.npy" "$@" "$data/zero_bytes.npy"
expect 1 "records.npy" "$@" "$data/records.npy"

# Neither make nor the shell may read anything into a name, and the file must not change.
odd="$scratch/l'été \"2\" \$(error x) \`false\` \$HOME; #%\\.npy"
cp examples/demo/sample.npy "$odd"
expect 0 "$odd" "${MAKE:-make}" demo FILE="$odd"
expect 0 same sh -c 'cmp examples/demo/sample.npy "$1" && echo same' - "$odd"

echo "$passed passed, $failed failed, 0 skipped"
[ "$failed" -eq 0 ]
