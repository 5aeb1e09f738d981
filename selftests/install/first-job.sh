#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# From the Debian packages to an MPI job: as much of debs.sh as every change has time for.

. "$(dirname "$0")/../support/stage.sh"

build deb
cp -r "$WEFT_BUILD/deb" "$stage/deb"
stage_dkms dkms
stage_helper mpi-test
boot 6.1 --no-module
