#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The Debian packages, over those of release 0.1.0, which are built from the history.

. "$(dirname "$0")/../support/stage.sh"

mkdir "$stage/release"
git -C "$top" archive fc8f936 | tar -C "$stage/release" -x
env -u WEFT_BUILD -u MAKEFLAGS make -s -C "$stage/release" -j"$(nproc)" CFLAGS=-O0 deb >&2
mv "$stage/release/build/deb" "$stage/old"
build deb
cp -r "$WEFT_BUILD/deb" "$stage/new"
cp -r "$top/selftests/released" "$stage"
stage_dkms dkms
stage_module "$stage"/old/weft-dkms_*.deb
stage_helper mpi-test
boot 6.1 --no-module
