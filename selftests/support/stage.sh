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

# boot KERNEL [OPTION]...: with none of the variables that lead to the build
boot() {
	local name

	name=$(basename "$0" .sh)
	env -C "$top" cp -r --parents selftests/{support,install/guest} tools/vm "$stage"
	trap - ERR
	env -C "$stage" "$top/tools/vm/run" --no-build --timeout 1700 --kernel "$@" -- \
		env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
		checkout="$top" build="$WEFT_BUILD" kernel="$("$top/tools/vm/kernel" "$1")" \
		bash "selftests/install/guest/$name"
}
