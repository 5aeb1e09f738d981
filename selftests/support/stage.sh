# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
#
# The host's half of a test in selftests/install/. The test puts what its guest
# needs in $stage, and boot() then runs selftests/install/guest/NAME from a copy
# there. That script prints the TAP.
set -eEuo pipefail

top=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
WEFT_BUILD=$(realpath -ms "${WEFT_BUILD:-$top/build}")
export WEFT_BUILD
version=$(dpkg-parsechangelog -l "$top/debian/changelog" -S Version)
stage=$(mktemp -d -t weft-stage.XXXXXX)
chmod 755 "$stage"
trap 'rm -rf "$stage"' EXIT
trap 'echo "Bail out! $BASH_COMMAND failed"' ERR

# build ARGUMENT...: make, in the checkout
build() {
	mkdir -p "$WEFT_BUILD"
	MAKEFLAGS='' flock "$WEFT_BUILD" make -s -C "$top" -j"$(nproc)" "$@" >&2
}

# stage_helper NAME: one of selftests/progs/
stage_helper() {
	build "${WEFT_BUILD#"$top"/}/selftests/progs/$1"
	cp "$WEFT_BUILD/selftests/progs/$1" "$stage"
}

# stage_tree PACKAGE...: their files, for the guest's unpack_tree. That takes an
# emulated CPU a fraction of the time that dpkg would.
stage_tree() {
	local folder deb

	folder=$("$top/tools/vm/packages" "$@")
	for deb in "$folder"/*.deb; do
		dpkg-deb -x "$deb" "$stage/tree"
	done
	rm -rf "$stage/tree/usr/share"/{doc,locale,man}
	tar -C "$stage/tree" -cf "$stage/tree.tar" .
	rm -r "$stage/tree"
}

# stage_dkms dkms [PACKAGE]...: stage_tree, and the rest for the guest's set_up_dkms
#
# An emulated guest takes a quarter of an hour to compile the module. So unless WEFT_SOAK is set,
# DKMS is told to take one that the host has compiled, which is the checkout's at first.
stage_dkms() {
	local folder

	stage_tree "$@"
	# dpkg takes long to read of all the host's packages, so it hears only of those needed.
	folder=$("$top/tools/vm/packages" "$@")
	{
		dpkg-query -s kmod libc6 libc6-dev libfabric1
		printf '\n%s\n' 'Status: install ok installed'
		dpkg-deb -f "$folder"/dkms_*.deb
	} >"$stage/status"

	[ -z "${WEFT_SOAK:-}" ] || return 0
	build module-6.1
	strip -g -o "$stage/weft-$version.ko" "$WEFT_BUILD/module/6.1/weft.ko"
	echo "MAKE[0]=\"cp $stage/weft-\$PACKAGE_VERSION.ko weft.ko\" CLEAN=true" \
		>"$stage/weft.conf"
}

# stage_module DEB: has DKMS take the module in it, compiled by the command that DKMS would use
stage_module() {
	local source

	[ -z "${WEFT_SOAK:-}" ] || return 0
	dpkg-deb -x "$1" "$stage/source"
	source=$(echo "$stage"/source/usr/src/weft-*)
	MAKEFLAGS='' make -s -j"$(nproc)" -C "$("$top/tools/vm/kernel" 6.1)/build" M="$source" >&2
	strip -g -o "$stage/${source##*/}.ko" "$source/weft.ko"
	rm -r "$stage/source"
}

# stage_podman: that and weft, for the guest's set_up_podman, with an image's two layers
stage_podman() {
	build module-6.12 vm-tools install DESTDIR="$stage/tree" KDIR=/nonexistent
	stage_tree podman crun netavark iptables
	"$top/tools/vm/root" bullseye >"$stage/root"
	cp -r "$top/selftests/install/image" "$stage"
	cp "$top/tools/vm/mpi-env" "$stage/image"
	# No package's script has run, and libfabric needs this alternative.
	mkdir "$stage/image/usr/lib"
	ln -s libpsm1/libpsm_infinipath.so.1.16 "$stage/image/usr/lib/libpsm_infinipath.so.1"
}

# boot KERNEL [OPTION]...: with none of the variables that lead to the build
boot() {
	local name timeout=1700

	[ -z "${WEFT_SOAK:-}" ] || timeout=3500
	name=$(basename "$0" .sh)
	env -C "$top" cp -r --parents selftests/{support,install/guest} tools/vm "$stage"
	trap - ERR
	env -C "$stage" "$top/tools/vm/run" --no-build --timeout "$timeout" --kernel "$@" -- \
		env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
		version="$version" checkout="$top" build="$WEFT_BUILD" \
		kernel="$("$top/tools/vm/kernel" "$1")" bash "selftests/install/guest/$name"
}
