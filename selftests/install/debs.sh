#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The Debian packages, from installation to removal.
#
# An emulated guest takes ten minutes to compile the module. So unless WEFT_SOAK
# is set, the host compiles the package's source, by the command that DKMS would
# use, and DKMS is told to take that.

. "$(dirname "$0")/../support/stage.sh"

build deb
cp -r "$WEFT_BUILD/deb" "$stage/deb"
dkms=$("$top/tools/vm/packages" dkms)
ln -s "$dkms" "$stage/dkms"
if [ -z "${WEFT_SOAK:-}" ]; then
	dpkg-deb -x "$stage"/deb/weft-dkms_*.deb "$stage/source"
	source=$(echo "$stage"/source/usr/src/weft-*)
	MAKEFLAGS='' make -s -j"$(nproc)" -C "$("$top/tools/vm/kernel" 6.1)/build" M="$source" >&2
	echo "MAKE[0]='cp $source/weft.ko .' CLEAN=true" >"$stage/weft.conf"
fi
stage_helper mpi-test
stage_tree systemd udev
boot 6.1 --no-module
