# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash disable=SC2154 # support.sh sets $scratch
#
# For the tests that build weft in other ways, and look at the result on the host.

top=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
unset MAKEFLAGS

# mk ARGUMENT...: make, in the checkout
mk() {
	mkdir -p "$WEFT_BUILD" &&
		flock "$WEFT_BUILD" make -s -C "$top" -j"$(nproc)" KDIR=/nonexistent "$@"
}

# files ROOT
files() {
	find "$1" ! -type d ! -name manifest -printf '%P\n' | sed 's/\.gz$//' | sort
}

# has_installation ROOT LIBDIR: whether the packages unpacked there have the files of
# "make install", the module's source and the boot files
has_installation() {
	mk install-user DESTDIR="$scratch/wanted" PREFIX=/usr LIBDIR="$2" &&
		expect 0 '^$' comm -23 <(files "$scratch/wanted") <(files "$1") &&
		diff {"$top","$1"/usr/src/weft-*}/Kbuild &&
		diff -r {"$top","$1"/usr/src/weft-*}/uapi &&
		diff -r -x tests {"$top","$1"/usr/src/weft-*}/kernel &&
		ls "$1"/usr/src/weft-*/dkms.conf "$1"/etc/{weft,cdi/weft.json} \
		   "$1"/usr/lib/{modules-load.d/weft.conf,modprobe.d/weft-apply.conf} \
		   "$1/usr/lib/udev/rules.d/60-weft.rules" "$1/usr/libexec/weft/unload"
}
