#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The Debian packages, from installation to removal.

. "$(dirname "$0")/../support/stage.sh"

build deb
cp -r "$WEFT_BUILD/deb" "$stage/deb"
dkms=$("$top/tools/vm/packages" dkms)
ln -s "$dkms" "$stage/dkms"
stage_helper mpi-test
stage_tree systemd udev
boot 6.1 --no-module
