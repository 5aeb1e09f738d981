#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# A handshake on the TCP port does not outlive its node, or its timer could outlive the
# namespace. Unloading ends a node as the end of its namespace does, but leaves that to look at.
#
# For stock kernels only: on the debug kernel, the timer would fire before anyone looked.
# shellcheck disable=SC2317 # check calls the functions

. "$(dirname "$0")/../support/support.sh"

handshakes() {
	in_node a ss -Htn state syn-recv 'sport = :919'
}

# Each SYN begins a handshake that cannot end, since b hears nothing.
call() {
	while :; do
		in_node b timeout 0.5 bash -c ': </dev/tcp/10.88.0.1/919'
	done
}

has_handshake() {
	[ -n "$(handshakes)" ]
}

none_outlives_the_node() {
	local caller status

	in_node a weftctl status && netem_to b loss 100% || return
	call &
	caller=$!
	eventually 60 has_handshake && eventually 60 rmmod weft && expect 0 '^$' handshakes
	status=$?
	kill "$caller"
	return "$status"
}

at_exit='modprobe weft'
make_nodes a b
check "no handshake outlives its node" none_outlives_the_node
finish
