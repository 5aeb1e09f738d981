#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The programs of tools/examples/, run as their comments say.
# For one kernel only: other tests make the same calls of the module.
# shellcheck disable=SC2317 # "check" calls the functions
# shellcheck source=../support/support.sh
. "$(dirname "$0")/../support/support.sh"

examples=$WEFT_BUILD/bin/examples
limit=$(scaled_time 120)

# knocks COMMAND...: whether it found its server. Its output and status are kept.
knocks() {
	timeout "$limit" "$@" >"$scratch/client" 2>&1
	client_status=$?
	! grep -q refused "$scratch/client"
}

# pair NODE SERVER_REGEX CLIENT_REGEX PROGRAM SERVER_ARGUMENT CLIENT_ARGUMENT...
# The server is in b, and the client in NODE.
pair() {
	local program=$examples/$4 server

	timeout "$limit" nsenter --net=/run/netns/b "$program" ${5:+"$5"} >"$scratch/server" 2>&1 &
	server=$!
	eventually 60 knocks nsenter --net="/run/netns/$1" "$program" "${@:6}"
	((client_status == 0)) || kill "$server"
	wait "$server" && ((client_status == 0)) &&
		[[ $(<"$scratch/server") =~ $2 && $(<"$scratch/client") =~ $3 ]] && return
	head "$scratch/server" "$scratch/client"
	return 1
}

make_nodes a b
# Until then a namespace has no weft.
in_node b weftctl status >/dev/null
check "a datagram exchange gives each side the text of the other" \
	pair a '^10\.88\.0\.1:[0-9]+ says: question$' '^10\.88\.0\.2:7001 says: answer$' \
	datagram answer question 10.88.0.2
check "the ping-pong runs between two nodes" \
	pair a '^$' '^1000 round trips to fd88::2, [0-9.]+ us each$' pingpong '' fd88::2
check "the ping-pong finds its peer by host name" \
	pair b '^$' '^1000 round trips to localhost' pingpong '' localhost
check "the ping-pong says so if there is no server" \
	expect 1 'send: Connection refused' in_node a "$examples/pingpong" 10.88.0.2
check "a put reaches a target that makes no call" \
	pair a '^hello there$' '^$' put '' 10.88.0.2 'hello there'
finish
