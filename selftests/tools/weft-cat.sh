#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# weft-cat, from node a to node b.
# For one kernel only: other tests make the same calls of the module.
# shellcheck disable=SC2317 # check calls the functions
# shellcheck source=../support/support.sh
. "$(dirname "$0")/../support/support.sh"

id=7000
limit=$(scaled_time 120)
sources=$(realpath "$(dirname "$0")/../..")
tree=kernel/transport
! on_debug_kernel || tree=uapi
cd "$scratch" || exit

# start NODE INPUT OUTPUT ARGUMENT...: $! is then weft-cat itself
start() {
	nsenter --net="/run/netns/$1" weft-cat "${@:4}" <"$2" >"$3" 2>"$1.errors" &
}

# It makes an eventfd when it first sleeps, which is for a request.
listening() {
	grep -qs eventfd-count "/proc/$listener/fdinfo/"*
}

# listen INPUT OUTPUT
listen() {
	start b "$1" "$2" -l "$id"
	listener=$!
	eventually 60 listening
}

connect() {
	in_node "${from:-a}" timeout "$limit" weft-cat "${1:-10.88.0.2}" "$id"
}

# ends PID STATUS
ends() {
	local status=0

	eventually 60 test ! -e "/proc/$1/fd/2" || kill -KILL "$1"
	wait "$1" || status=$?
	echo "status $status, wanted $2"
	((status == $2)) || ! cat ./*.errors
}

# talks HOST
talks() {
	echo "to the client" >reply
	listen reply heard && [ "$(connect "$1" <<<"to $1")" = "to the client" ] &&
		ends "$listener" 0 && [ "$(<heard)" = "to $1" ]
}

copies_a_tree() {
	local status

	rm -rf copy && mkdir copy && listen /dev/null received.tar || return
	connect <tree.tar
	status=$?
	ends "$listener" 0 && ((status == 0)) && cmp tree.tar received.tar &&
		tar -C copy -xf received.tar && diff -r "original/$tree" "copy/$tree"
}

copies_under_loss() {
	local before

	before=$(counter a counters retransmits)
	netem loss 2% || return
	# One copy may be lucky enough to lose nothing.
	for _ in {1..40}; do
		copies_a_tree || return
		(($(counter a counters retransmits) == before)) || { netem; return; }
	done
	return 1
}

copies_both_ways() {
	cat tree.tar{,,,,,,,} >long
	listen long at-b && connect <long >at-a && ends "$listener" 0 &&
		cmp long at-a && cmp long at-b
}

# survives_kill VICTIM SURVIVOR A_INPUT B_INPUT
survives_kill() {
	local -A pid

	: >at-a
	: >at-b
	echo "still talking" >&3
	listen "$4" at-b || return
	pid[b]=$listener
	start a "$3" at-a 10.88.0.2 "$id"
	pid[a]=$!
	eventually 60 test -s at-a -o -s at-b || return
	kill -KILL "${pid[$1]}"
	ends "${pid[$1]}" 137 && ends "${pid[$2]}" 1 &&
		grep 'weft-cat: .*the other end has died' "$2.errors"
}

fails_with_the_output() {
	listen /dev/null /dev/full && expect 1 'has died' connect <<<"lost" &&
		ends "$listener" 1 && grep 'standard output: No space' b.errors
}

refuses_a_taken_id() {
	listen /dev/null /dev/null && expect 1 'in use' in_node b weft-cat -l "$id" &&
		connect </dev/null && ends "$listener" 0
}

refuses_arguments() {
	local words

	for words in "" "-l" "10.88.0.2" "-l 10.88.0.2 1" "10.88.0.2 1 2" "--loud 1"; do
		# shellcheck disable=SC2086
		expect 2 usage weft-cat $words || return
	done
	for words in 0 7x "" 4294967295 99999999999999999999; do
		expect 2 'not an id' weft-cat -l "$words" || return
	done
}

make_nodes a b
# The sources may change meanwhile, and are slow to read.
mkdir original
tar -C "$sources" -cf tree.tar "$tree" || bail_out "cannot read $tree"
tar -C original -xf tree.tar
# An input that never ends
mkfifo endless
exec 3<>endless

check "--help prints the usage" expect 0 'weft-cat -l ID' weft-cat --help
check "bad arguments are refused" refuses_arguments
check "a host that does not resolve is an error" expect 1 'no such host' connect '[nowhere]'
check "it connects to an IPv6 address" talks fd88::2
check "it connects to an IPv6 address in brackets" talks '[fd88::2]'
from=b check "it connects to a host name" talks localhost
check "an id with no listener is an error" expect 1 'nobody is listening' connect </dev/null
check "an id that is taken is an error" refuses_a_taken_id
check "a tree arrives identical" copies_a_tree
check "a tree arrives identical at 2% loss" copies_under_loss
check "both directions carry data at once" copies_both_ways
check "the listener fails if the sender is killed" survives_kill a b endless /dev/null
check "the sender fails if the listener is killed" survives_kill b a endless /dev/null
check "the receiver fails if a sending listener is killed" survives_kill b a /dev/null endless
check "an output that fails is an error at both ends" fails_with_the_output
finish
