#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Count, with strace, the system calls of a busy local stream.
# For one kernel only: other tests make the same calls of the module.
# shellcheck source=../support/support.sh
. "$(dirname "$0")/../support/support.sh"

strace -f -o "$scratch/trace" "$WEFT_BUILD/selftests/progs/stream-bypass" "$(scaled_count 3000)" \
	>/dev/null || bail_out "the bytes did not arrive"
calls=$(awk '
	/write\(1, "end/ && counting { print calls + 0; exit }
	counting { calls++ }
	/write\(1, "begin/ { counting = 1 }' "$scratch/trace")
[ -n "$calls" ] || bail_out "the trace has no beginning or no end"
echo "# $calls system calls"
check "a busy local stream makes no system call" test "$calls" = 0
finish
