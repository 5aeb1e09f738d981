#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The Debian packages, from installation to removal.

. "$(dirname "$0")/../support/stage.sh"

build deb
cp -r "$WEFT_BUILD/deb" "$stage/deb"
stage_dkms dkms systemd udev
stage_module "$stage"/deb/weft-dkms_*.deb
stage_helper mpi-test
boot 6.1 --no-module
