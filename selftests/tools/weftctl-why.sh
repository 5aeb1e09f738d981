#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# weftctl why, asked on a about a job on three nodes. Only b has a connection to c:
#
#	a: rank 1  -->  b: rank 2  -->  c: rank 3
#
# For one kernel only: it starts many programs, which takes time.
# shellcheck disable=SC2317 # check calls the functions

. "$(dirname "$0")/../support/support.sh"
. "$(dirname "$0")/../support/ranks.sh"

make_nodes a b c
for node in a b c; do
	in_node "$node" weftctl job add 7 --user 4242 || bail_out "cannot add the job"
done
printf '10.88.0.2 node-b\n10.88.0.3 node-c\n' >"$scratch/hosts"
mount --bind "$scratch/hosts" /etc/hosts && at_exit+='umount /etc/hosts;'
as=(env WEFT_JOB=7 setpriv --reuid 4242)
n=$'\n'

why() {
	in_node a "${as[@]}" weftctl why --interval 100ms "$@"
}

# blames REGEX [ARGUMENT]...: as the cause, on the last line
blames() {
	eventually 60 expect 1 "Cause: $1\\.\$" why "${@:2}"
}

third() {
	echo "pid ${ranks[3]} \\(rank\\) on node-c"
}

# becomes HABIT: rank 3 starts anew
becomes() {
	kill -KILL "${ranks[3]}" && { wait "${ranks[3]}"; rank c 3 "$1"; }
}

healthy() {
	rank c 3 receives && rank b 2 receives 10.88.0.3 3 && rank a 1 receives 10.88.0.2 2 &&
		eventually 60 expect 0 "Nodes: 3; processes: 3${n}Nothing is stuck" why
}

only_for_its_users() {
	expect 1 'no job or attached process 7 that' in_node a setpriv --reuid 4243 weftctl why 7 &&
		expect 1 "no attached process ${ranks[1]} that" \
			in_node a setpriv --reuid 4243 weftctl why --pid "${ranks[1]}"
}

# Root asks, and is no user of the job.
stopped() {
	local as=() answer

	answer="pid ${ranks[2]} \\(rank\\) on node-b has messages waiting at $(third)$n"
	answer+="Cause: $(third) is stopped, and has not read its messages for [0-9.]+m?s"
	kill -STOP "${ranks[3]}" && eventually 60 expect 1 "$answer" why 7
}

lossy() {
	netem_to c loss 20% &&
		blames 'the link from node-[bc] to node-[bc] by eth0 loses [1-3][0-9]% of .*' &&
		netem_to c
}

sleeps() {
	becomes sleeps && blames "$(third) has not read its messages for .*"
}

hoards() {
	becomes hoards && blames "$(third) holds .*B of messages, and posts no receive for them"
}

# Rank 4 wants a third connection of b's.
full_quota() {
	in_node b weftctl job add 7 --user 4242 vcs=2 && rank a 4 receives 10.88.0.2 2 &&
		blames "the job is at its quota 'vcs' on node-b: it has 2 of 2, .*"
}

dead_node() {
	blackhole c on && blames 'node-c has not answered node-b for [0-9.]+s' --timeout 300ms
}

# Two of them wait in turn, on the local path.
chain_on_one_node() {
	local as=(setpriv --reuid 4242) id answer=

	rank a 3 sleeps && rank a 2 hoards 10.88.0.1 3 && rank a 1 receives 10.88.0.1 2 || return
	for id in 2 1; do
		answer+="\"pid\": ${ranks[id]}, [^}]*\"peer_pid\": ${ranks[id + 1]}}.*"
	done
	answer+="\"not-reading\", [^}]*\"pid\": ${ranks[3]},.*\"not-receiving\", [^}]*: ${ranks[2]},"
	eventually 60 expect 1 "$answer" why "${ranks[1]}" --json
}

stopped_neighbour() {
	local status=0

	weftctl set local=machine && rank b 2 receives && rank a 1 receives 10.88.0.2 2 &&
		eventually 60 holds '[.vcs[].path] == ["local"]' in_node a weftctl status --pid "${ranks[1]}" &&
		kill -STOP "${ranks[2]}" && blames "pid ${ranks[2]} \\(rank\\) on node-b is stopped.*" ||
		status=1
	weftctl set local=namespace && return "$status"
}

check "a job that runs has no cause" healthy
check "another user hears nothing of it" only_for_its_users
check "a lossy link" lossy
check "a stopped rank" stopped
check "a rank that does not read" sleeps
check "a rank that posts no receive" hoards
check "a full quota" full_quota
check "a dead node" then_end_ranks dead_node
check "a chain of waits on one node" then_end_ranks chain_on_one_node
check "a stopped rank in another container, on the local path" then_end_ranks stopped_neighbour
finish
