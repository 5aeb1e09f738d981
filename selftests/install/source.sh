#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# "make install" and "make uninstall", in a fresh clone of the last commit. The
# host compiles it, since that is far quicker.

. "$(dirname "$0")/../support/stage.sh"

git clone -q "$top" "$stage/clone"
kernel=$("$top/tools/vm/kernel" 6.12)
env -u WEFT_BUILD -u MAKEFLAGS make -s -C "$stage/clone" -j"$(nproc)" KDIR="$kernel/build" >&2
stage_helper mpi-test
stage_tree systemd udev
boot 6.12 --no-module
