#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Count the system calls that small messages cost. The kernel's tracer does it,
# since strace would be one more process that wants the spare CPU.
# For stock kernels only.
# shellcheck source=support/support.sh
. "$(dirname "$0")/support/support.sh"

messages=100000
tracer=/sys/kernel/debug/tracing

# traced COMMAND...: leaves its calls in $tracer/trace, as "NR NUMBER (ARGUMENT, ..."
traced() {
	echo 8192 >"$tracer/buffer_size_kb"
	: >"$tracer/trace"
	(
		echo $BASHPID >"$tracer/set_event_pid"
		echo 1 >$tracer/options/event-fork
		echo 1 >"$tracer/events/raw_syscalls/sys_enter/enable"
		exec "$@"
	)
	set -- $?
	echo 0 >"$tracer/events/raw_syscalls/sys_enter/enable"
	return "$1"
}

# trace RECEIVER PATH: pass the messages from node a, and set sender_calls and
# other_calls. The sender's are ioctls (16) and fsyncs (74) on its device, which is the
# first to be attached. Any other call between the program's two writes (1) is counted
# against the receiver.
trace() {
	local counts

	traced "$WEFT_BUILD/selftests/progs/bypass" /run/netns/a "/run/netns/$1" $messages \
		>/dev/null || bail_out "not all arrived"
	(($(counter a "$2" tx_messages) >= messages)) || bail_out "they took another path"
	counts=$(sed -n 's/.*sys_enter: NR //p' "$tracer/trace" | awk '
		$1 == 16 && $3 ~ /d700,$/ && !device { device = $2 }
		$1 == 1 && $2 == "(1," && $4 == "4," && counting { print senders + 0, others + 0; exit }
		counting { if (($1 == 16 || $1 == 74) && $2 == device) senders++; else others++ }
		$1 == 1 && $2 == "(1," && $4 == "6," && device { counting = 1 }')
	[ -n "$counts" ] || bail_out "the trace has no end"
	read -r sender_calls other_calls <<<"$counts"
	echo "# $2: $messages messages, $sender_calls calls by the sender, $other_calls others"
}

# shellcheck disable=SC2317 # check calls it
follows_a_message() {
	local event

	: >"$tracer/set_event_pid"
	: >"$tracer/trace"
	echo 1 >"$tracer/events/weft/enable"
	"$WEFT_BUILD/selftests/progs/bypass" /run/netns/{a,b} 1
	echo 0 >"$tracer/events/weft/enable"
	cat "$tracer/trace" >"$scratch/trace"
	for event in vc_opened accept transmit receive deliver complete; do
		grep -m1 "weft_$event:" "$scratch/trace" || return
	done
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
check "tracepoints follow a message between nodes" follows_a_message
echo 1 >"$tracer/buffer_size_kb"
finish
