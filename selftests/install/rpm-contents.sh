#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# What can be seen of the RPMs without a guest. Debian's rpm knows of no installed package.
# shellcheck disable=SC2317 # check calls the functions

. "$(dirname "$0")/../support/support.sh"
. "$(dirname "$0")/../support/packages.sh"

rpms=$WEFT_BUILD/rpm root=$scratch/root

# query PACKAGE OPTION...
query() {
	rpm --dbpath "$scratch/rpmdb" -qp "${@:2}" "$rpms/$1"-[0-9]*.rpm
}

has_all_files() {
	local file

	mkdir "$root"
	for file in "$rpms"/*.rpm; do
		rpm2archive - <"$file" | tar -C "$root" -xz || return
	done
	has_installation "$root" /usr/lib64
}

has_dependencies() {
	expect 0 'libfabric\.so\.1\(' query weft --requires &&
		expect 0 'libweft\.so\.1\(WEFT_1\)' query weft --provides &&
		expect 0 $'(^|\n)dkms\n.*\nweft >= ' query weft-dkms --requires &&
		expect 0 'weft\(x86-64\) = ' query libweft-dev --requires
}

owns_only_its_own() {
	local package paths

	for package in weft weft-dkms libweft-dev; do
		paths=$(query "$package" --qf '[%{FILEUSERNAME} %{FILENAMES}\n]') &&
			! grep -Ev '^root (/.*weft|/usr/lib64/libfabric$|/etc/cdi$)' <<<"$paths" || return
	done
}

# A folder stays if the last package with a file in it does not own it.
owns_its_folders() {
	local package paths

	for package in weft weft-dkms libweft-dev; do
		paths=$(query "$package" --list) &&
			! xargs dirname <<<"$paths" | grep weft | grep -Fvx "$paths" || return
	done
}

check "make rpm" mk rpm RPMFLAGS="--nodeps -D '_libdir /usr/lib64'"
check "the packages have their names" expect 0 '^libweft-dev weft weft-dkms$' \
	sh -c "ls '$rpms'/*.rpm | sed 's|.*/||; s/-[0-9].*//' | LC_ALL=C sort | xargs"
check "they have all that make install has" has_all_files
check "they name what they need and provide" has_dependencies
check "root owns their files, and they claim no folder of the system's" owns_only_its_own
check "each owns the folders of weft's in which it has files" owns_its_folders
check "an upgrade keeps an edited file in /etc" expect 0 '^/etc/cdi/weft.json$' query weft -c
check "their tools run" expect 0 '^weftctl [0-9]' "$root/usr/bin/weftctl" --version
finish
