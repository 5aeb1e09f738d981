#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Count, with strace, the system calls that small messages cost.
# shellcheck source=support/support.sh
. "$(dirname "$0")/support/support.sh"

messages=$(scaled_count 100000)

# trace RECEIVER PATH: pass the messages from node a, and set sender_calls and
# other_calls. The sender's are ioctls on its device, which gets the first of
# all. Any other call at all is counted against the receiver.
trace() {
	local counts

	timeout "$(scaled_time 40)" strace -f -o "$scratch/trace" \
		"$WEFT_BUILD/selftests/progs/bypass" /run/netns/a "/run/netns/$1" "$messages" \
		>/dev/null || bail_out "not all arrived, after $(wc -l <"$scratch/trace") calls"
	(($(counter a "$2" tx_messages) >= messages)) || bail_out "they took another path"
	counts=$(awk '
		$2 ~ /^ioctl/ && !device { device = $2 }
		/write\(1, "end/ { print senders + 0, others + 0; exit }
		counting { if ($2 == device) senders++; else others++ }
		/write\(1, "begin/ { counting = 1 }' "$scratch/trace")
	[ -n "$counts" ] || bail_out "the trace has no end"
	read -r sender_calls other_calls <<<"$counts"
	echo "# $2: $messages messages, $sender_calls calls by the sender, $other_calls others"
}

make_nodes a b

trace a local
check "the local path makes no system call" test $((sender_calls + other_calls)) = 0

trace b wire
check "receives on the wire path make no system call" test "$other_calls" = 0
name="sends on the wire path make under 1 in 100, with a CPU to spare"
if (($(nproc) > 1)); then
	check "$name" test $((sender_calls * 100)) -lt "$messages"
else
	skip "$name" "there is one CPU"
fi
finish
