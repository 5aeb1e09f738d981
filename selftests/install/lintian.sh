#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# What can be seen of the Debian packages without a guest.
# shellcheck disable=SC2317 # check calls the functions

. "$(dirname "$0")/../support/support.sh"
. "$(dirname "$0")/../support/packages.sh"

deb=$WEFT_BUILD/deb root=$scratch/root

has_all_files() {
	local file

	for file in "$deb"/*.deb; do
		dpkg-deb -x "$file" "$root" || return
	done
	has_installation "$root" "/usr/lib/$(dpkg-architecture -qDEB_HOST_MULTIARCH)"
}

# Only dpkg-buildflags asks for these: the first by LDFLAGS, and the second by CFLAGS.
is_hardened() {
	local file

	for file in "$root"/usr/{bin/weftctl,lib/*/libweft.so.1,lib/*/libfabric/libweft-fi.so}; do
		expect 0 BIND_NOW readelf -d "$file" &&
			expect 0 __stack_chk_fail nm -D "$file" || return
	done
}

check "make deb" mk deb
check "the packages have their names" expect 0 '^libweft-dev weft weft-dkms$' \
	sh -c "ls '$deb'/*.deb | sed 's|.*/||; s/_.*//' | LC_ALL=C sort | xargs"
check "lintian finds no error" lintian --fail-on error "$deb"/*.changes
check "they have all that make install has" has_all_files
check "they are built with the distribution's flags" is_hardened
finish
