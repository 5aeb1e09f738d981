#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# A program that is compiled with the released weft.h runs on today's libweft.so.1.
# For one kernel only: other tests make the same calls of the module.
# shellcheck source=../support/support.sh
. "$(dirname "$0")/../support/support.sh"

program=$WEFT_BUILD/selftests/progs/released
limit=$(scaled_time 120)

make_nodes a b
check "it loads the shared library" expect 0 "libweft\.so\.1 => $WEFT_BUILD/" ldd "$program"
for part in messages hooks one-sided streams datagrams; do
	check "$part on one node" timeout "$limit" "$program" $part /run/netns/{a,a}
	check "$part between two" timeout "$limit" "$program" $part /run/netns/{a,b}
done
finish
