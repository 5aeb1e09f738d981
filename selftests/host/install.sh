#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# What can be seen of installation without a guest. The rest is in ../install/.
# shellcheck disable=SC2317 # check calls the functions

. "$(dirname "$0")/../support/support.sh"

top=$(realpath "$(dirname "$0")/../..")
prefix=$scratch/prefix root=$scratch/root
examples=$prefix/share/doc/weft/examples
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
unset LD_LIBRARY_PATH FI_PROVIDER_PATH MAKEFLAGS

mk() {
	flock "$WEFT_BUILD" make -s -C "$top" -j"$(nproc)" KDIR=/nonexistent "$@"
}

# builds_examples COMPILER SUFFIX FILE...: each alone in an empty folder
builds_examples() {
	local example dir

	for example in "${@:3}"; do
		dir=$(mktemp -d -p "$scratch")
		cp "$example" "$dir/example.$2" || return
		# shellcheck disable=SC2046 # a list of options
		env -C "$dir" "$1" -Wall -Werror "example.$2" $(pkg-config --cflags --libs weft) &&
			expect 0 'NEEDED.*\[libweft\.so\.1\]' readelf -d "$dir/a.out" || return
	done
}

links_statically() {
	# shellcheck disable=SC2046 # a list of options
	cc -static -o "$scratch/static" -xc - $(pkg-config --static --cflags --libs weft) \
		<<<$'#include <weft.h>\nint main(void) { return weft_domain_close(0) != -22; }' &&
		"$scratch/static"
}

# shellcheck disable=SC2046 # a list of options
headers_stand_alone() {
	local header strict=(-Wall -Wextra -pedantic -Werror -fsyntax-only)

	for header in weft.h weft/uapi/weft{,_queues,_admin}.h; do
		cc -std=c99 "${strict[@]}" $(pkg-config --cflags weft) -xc - <<<"#include <$header>" &&
			c++ -std=c++11 "${strict[@]}" $(pkg-config --cflags weft) -xc++ - \
				<<<"#include <$header>" || return
	done
}

tools_find_their_libraries() {
	expect 0 "libweft.so.1 => $prefix/" ldd "$prefix/bin/weft-cat" &&
		expect 0 "FI_PROVIDER_PATH='$prefix/lib/libfabric'" "$prefix/bin/weft-run" --env
}

tools_tell_the_version() {
	local version tool

	version=$(dpkg-parsechangelog -l "$top/debian/changelog" -S Version) &&
		expect 0 "^$version$" pkg-config --modversion weft || return
	for tool in "$top"/tools/weft*/; do
		tool=$(basename "$tool")
		expect 0 "^$tool $version$" "$prefix/bin/$tool" --version || return
	done
}

keeps_to_weft() {
	expect 0 "pml=ucx would not use weft.*pml='ob1'.*btl='self,vader,ofi'" \
		env OMPI_MCA_pml=ucx OMPI_MCA_btl=self,vader,ofi "$prefix/bin/weft-run" --env
}

man_pages_are_clean() {
	local page

	for page in "$prefix"/share/man/man*/*; do
		expect 0 '^$' groff -t -man -ww -Tutf8 -z "$page" || return
	done
}

uninstalls() {
	mk install-user PREFIX="$prefix" && mk uninstall PREFIX="$prefix" &&
		expect 0 "^$prefix/bin$" find "$prefix" -mindepth 1 &&
		expect 2 'nothing is installed' mk uninstall PREFIX="$prefix"
}

stages() {
	mk install DESTDIR="$root" PREFIX=/opt/weft LIBDIR=/opt/weft/lib64 FABRICDIR=/fabric &&
		[ "$(readlink "$root/fabric/libweft-fi.so")" = /opt/weft/lib64/libfabric/libweft-fi.so ] &&
		grep -x libdir=/opt/weft/lib64 "$root/opt/weft/lib64/pkgconfig/weft.pc" &&
		expect 0 "libweft.so.1 => $root/" ldd "$root/opt/weft/bin/weft-cat" &&
		! grep -r -e "$root" -e '@[A-Z]*@' -I "$root" &&
		mk uninstall DESTDIR="$root" PREFIX=/opt/weft && rmdir "$root"
}

mkdir -p "$WEFT_BUILD" "$prefix/bin"
check "make install-user" mk install-user PREFIX="$prefix"
check "the examples build with pkg-config alone, as C" builds_examples cc c "$examples"/*.c
check "the datagram example builds as C++ too" builds_examples c++ cc "$examples/datagram.c"
check "a program links statically" links_statically
check "each header compiles by itself as C99 and C++11" headers_stand_alone
check "the tools find their libraries under any prefix" tools_find_their_libraries
check "every tool tells the version" tools_tell_the_version
check "weft-run keeps only the settings that still use weft" keeps_to_weft
check "the man pages have no warnings" man_pages_are_clean
check "after two installations, make uninstall leaves only what was there" uninstalls
check "DESTDIR stages, and appears in no file" stages
check "a relative PREFIX is refused" expect 2 'must be absolute' mk install-user PREFIX=here
finish
