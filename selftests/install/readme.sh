#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The README's commands for real nodes, as written, in a fresh clone on two guests. The
# host compiles first, so that their "make" finds nothing left to do.

. "$(dirname "$0")/../support/stage.sh"

git clone -q "$top" "$stage/clone"
kernel=$("$top/tools/vm/kernel" 6.12)
env -u WEFT_BUILD -u MAKEFLAGS make -s -C "$stage/clone" -j"$(nproc)" KDIR="$kernel/build" >&2
stage_helper mpi-test
mv "$stage/mpi-test" "$stage/clone/program"
stage_tree sudo
boot 6.12 --no-module --guests 2
