#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# What the libraries export. Programs depend on each line of symbols.txt, so
# taking one away needs a new soname.
# shellcheck disable=SC2317 # check calls the functions

. "$(dirname "$0")/../support/support.sh"

here=$(dirname "$0")
lib=$WEFT_BUILD/lib

exported() {
	nm -D --defined-only "$1" | awk '$2 != "A" { print $3 }' | LC_ALL=C sort
}

pinned() {
	grep -v '^#' "$here/symbols.txt"
}

declared() {
	cc -E -P "$here/../../lib/weft.h" | grep -oE '\bweft_[a-z_0-9]+\(' | tr -d '(' | LC_ALL=C sort -u
}

# In a static link, any other name could collide with the program's.
archive_has_prefixes() {
	nm -g --defined-only "$lib/libweft.a" | awk 'NF == 3 { print $3 }' >"$scratch/names" &&
		grep -qx weft_probe "$scratch/names" && ! grep -Ev '^(weft|wl)_' "$scratch/names"
}

needs_no_glibc_after() {
	local newest

	newest=$(readelf -V "$lib/libweft-fi.so" | grep -o 'Name: GLIBC_[^ ]*' | sort -V | tail -n 1)
	echo "$newest"
	[[ $newest ]] && printf '%s\n' "$newest" "Name: GLIBC_$1" | sort -CV
}

MAKEFLAGS='' flock "$WEFT_BUILD" make -s -C "$here/../.." -j"$(nproc)" lib provider ||
	bail_out "the build failed"

check "the soname is libweft.so.1" expect 0 'SONAME.*\[libweft\.so\.1\]' readelf -d "$lib/libweft.so"
check "libweft exports the pinned symbols, at their versions" diff <(pinned) <(exported "$lib/libweft.so")
check "those are the functions in weft.h" diff <(pinned | cut -d@ -f1 | LC_ALL=C sort) <(declared)
check "the static library keeps to its prefixes" archive_has_prefixes
check "the provider exports only its entry point" expect 0 '^fi_prov_ini$' exported "$lib/libweft-fi.so"
check "it needs no glibc newer than 2.28" needs_no_glibc_after 2.28
finish
