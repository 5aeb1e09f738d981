#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The build with clang, with the user's flags, and for another architecture.
# shellcheck disable=SC2317 # check calls the functions

. "$(dirname "$0")/../support/support.sh"
. "$(dirname "$0")/../support/packages.sh"

clang=$scratch/clang cross=$scratch/cross

# each BUILD REGEX COMMAND...: whether COMMAND says so of every library and tool
each() {
	local file

	for file in "$1"/{lib/libweft.so.1,lib/libweft-fi.so,bin/weft{ctl,-cat,-perf}}; do
		expect 0 "$2" "${@:3}" "$file" || return
	done
}

# The module is for the kernel's own compiler.
builds_with_clang() {
	mk B="$clang" CC=clang WERROR=-Werror CFLAGS='-O2 -fstack-protector-all' \
		LDFLAGS=-Wl,--build-id=0x77656674 KDIR="$("$top/tools/vm/kernel" 6.1)/build" &&
		each "$clang" 'clang version' readelf -p .comment && [ -e "$clang/weft.ko" ]
}

cross_compiles() {
	local root

	root=$("$top/tools/vm/root" arm64) &&
		mk B="$cross" CROSS_COMPILE=aarch64-linux-gnu- CFLAGS=-O0 \
			CPPFLAGS="--sysroot=$root" LDFLAGS="--sysroot=$root" &&
		each "$cross" 'Machine: +AArch64' readelf -h
}

check "make CC=clang builds everything, with no warning" builds_with_clang
check "CFLAGS reach every library and tool" each "$clang" __stack_chk_fail nm -D
check "so do LDFLAGS" each "$clang" 'Build ID: 77656674' readelf -n
check "libfabric loads that provider" expect 0 'weft:' env FI_PROVIDER_PATH="$clang/lib" fi_info -l
check "make CROSS_COMPILE=aarch64-linux-gnu- builds them for arm64" cross_compiles
finish
