#!/bin/sh
# `install.sh install|uninstall VERSION`, with the variables that mk/install.mk exports.
# The installed files find each other by relative paths, so the tree can be moved.
set -eu
umask 022
action=$1 version=$2

fail() {
  printf '%s\n' "$1" >&2
  exit 1
}

prefix=$INSTALL_PREFIX
case $prefix in
  /* | "") ;;
  \~ | \~/*) prefix=$HOME${prefix#\~} ;;
  *) fail "PREFIX is \"$prefix\"; it must be an absolute path" ;;
esac
prefix=${prefix%/}
case $INSTALL_LIBDIR in
  /*) lib=$INSTALL_DESTDIR$INSTALL_LIBDIR ;;
  *) lib=$INSTALL_DESTDIR$prefix/$INSTALL_LIBDIR ;;
esac
top=$INSTALL_DESTDIR$prefix
# The prefix as seen from the libraries: usually "..".
up=$(realpath --canonicalize-missing --relative-to="$lib" -- "$top/")
case $up in
  *[!A-Za-z0-9./_+-]*) fail "LIBDIR must be under PREFIX, since pkg-config cannot name \"$up\"" ;;
esac
# A distribution's programs carry no rpath. Anywhere else, the loader may need one.
# shellcheck disable=SC2016
rpath=' -Wl,-rpath,${libdir}'
[ "$prefix" != /usr ] || rpath=

# Each of these takes the destination last.
copy() { install -D -m "$1" -- "$2" "$3"; }
link() { ln -sfn -- "$1" "$2"; }
fill() {
  sed -e "s|@VERSION@|$version|" -e "s|@UP@|$up|" -e "s|@RPATH@|$rpath|" "packaging/$1.in" |
    copy 644 /dev/stdin "$2"
}

if [ "$action" = install ]; then
  for file in libdlferry.so libdlferry.a dlferry; do
    [ -f "$INSTALL_FROM/$file" ] || fail "$INSTALL_FROM has no $file: run make first"
  done
else
  copy() { rm -f -- "$3"; }
  link() { rm -f -- "$2"; }
  fill() { rm -f -- "$2"; }
fi

copy 755 "$INSTALL_FROM/dlferry" "$top/bin/dlferry"
copy 755 "$INSTALL_FROM/libdlferry.so" "$lib/libdlferry.so.1"
link libdlferry.so.1 "$lib/libdlferry.so"
copy 644 "$INSTALL_FROM/libdlferry.a" "$lib/libdlferry.a"
fill dlferry.pc "$lib/pkgconfig/dlferry.pc"
for file in dlferry-config.cmake dlferry-config-version.cmake; do
  fill "$file" "$lib/cmake/dlferry/$file"
done
for file in include/*.h include/*.hpp include/dlferry/*.hpp; do
  copy 644 "$file" "$top/$file"
done
for file in LICENSE-APACHE LICENSE-MIT LICENSE-THIRD-PARTY; do
  # The last is there only once a package has been built.
  [ -f "$file" ] || [ "$action" = uninstall ] || continue
  copy 644 "$file" "$top/share/doc/dlferry/$file"
done

if [ "$action" = uninstall ]; then
  for folder in "$top/include/dlferry" "$top/share/doc/dlferry" "$lib/cmake/dlferry"; do
    [ ! -d "$folder" ] || rmdir --ignore-fail-on-non-empty -- "$folder"
  done
fi

# The loader knows its own folders only through its cache.
PATH=$PATH:/sbin:/usr/sbin
if [ -z "$INSTALL_DESTDIR" ] && [ -w /etc/ld.so.cache ] &&
  ldconfig -N -X -v 2>/dev/null | cut -d: -f1 | grep -qxF -- "$lib"; then
  ldconfig
fi
printf '%sed dlferry %s in %s\n' "$action" "$version" "${top:-/}"
