#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The second half of "make demo"; two-guests/demo.sh has the first.

. "$(dirname "$0")/../support/support.sh"

figures='( +[0-9]+\.[0-9]){4}'
check "the demo shows weft beside TCP, from 64 B to 1 MiB" \
	expect 0 "64 B$figures.*1 MiB$figures" "$(dirname "$0")/../../tools/bench/demo"
ip netns delete a
ip netns delete b
rm -r /run/libfabric-2.6
finish
