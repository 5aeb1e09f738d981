#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Count the system calls that small messages cost, with the kernel's tracer. The
# module's poller is off, since when it runs is up to the scheduler: abi/poller
# tests it, and the benchmark's part "kicks" measures what it saves.
# For stock kernels only.
# shellcheck source=../support/support.sh
. "$(dirname "$0")/../support/support.sh"

tracer=/sys/kernel/debug/tracing

case $(uname -m) in
x86_64)		numbers=(-v ioctl=16 -v lseek=8 -v write=1) ;;
aarch64)	numbers=(-v ioctl=29 -v lseek=62 -v write=64) ;;
esac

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

# trace RECEIVER PATH COUNT [polled [one-sided]]: pass the messages from node a, and set sender_calls
# and other_calls. The sender's are ioctls and kicks on its device, which is the
# first to be attached. Any other call between the program's two writes is counted
# against the receiver, but for those by which it plays the poller, on descriptor 0x63.
trace() {
	local counts before

	before=$(counter a "$2" tx_messages)
	traced "$WEFT_BUILD/selftests/progs/bypass" /run/netns/a "/run/netns/$1" "${@:3}" \
		>/dev/null || bail_out "not all arrived"
	(($(counter a "$2" tx_messages) >= before + $3)) || bail_out "they took another path"
	counts=$(sed -n 's/.*sys_enter: NR //p' "$tracer/trace" | awk "${numbers[@]}" '
		$1 == ioctl && $3 ~ /d700,$/ && !device { device = $2 }
		$1 == write && $2 == "(1," && $4 == "4," && counting { print senders + 0, others + 0; exit }
		$1 == lseek && $2 == "(63," { next }
		counting { if (($1 == ioctl || $1 == lseek) && $2 == device) senders++; else others++ }
		$1 == write && $2 == "(1," && $4 == "6," && device { counting = 1 }')
	[ -n "$counts" ] || bail_out "the trace has no end"
	read -r sender_calls other_calls <<<"$counts"
	echo "# ${*:2}: $sender_calls calls by the sender, $other_calls others"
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

poller=/sys/module/weft/parameters/poller
usual=$(<$poller)
at_exit="echo $usual >$poller"
echo off >$poller || bail_out "cannot stop the poller"

trace a local 100000
check "the local path makes no system call" test $((sender_calls + other_calls)) = 0

trace b wire 100000 polled
check "sends on the wire path make no system call while NEED_KICK is clear" \
	test "$sender_calls" = 0
check "receives on the wire path make no system call" test "$other_calls" = 0

trace b wire 1000 polled one-sided
check "nor do small puts, atomics and gets" test $((sender_calls + other_calls)) = 0

trace b wire 2000
check "while it is set they kick, at most once each, and receives still make none" \
	test $((sender_calls > 0 && sender_calls <= 2000 && other_calls == 0)) = 1

check "tracepoints follow a message between nodes" follows_a_message
echo 1 >"$tracer/buffer_size_kb"
finish
