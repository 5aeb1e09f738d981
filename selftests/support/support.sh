# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
#
# For the shell tests, which source it:
#
#	. "$(dirname "$0")/../support/support.sh"
#	make_nodes a b
#	check "a reaches b" in_node a weftctl ping 10.88.0.2
#	finish
#
# $scratch is an empty folder. It and the nodes go when the script exits, and
# then the commands in $at_exit run.

tests_run=0 tests_failed=0 nodes=() hub=hub$$ at_exit=
scratch=$(mktemp -d)
chmod 755 "$scratch"
trap 'remove_nodes; rm -rf "$scratch"; eval "$at_exit"' EXIT
echo "TAP version 13"

# pass NAME
pass() {
	echo "ok $((++tests_run)) $1"
}

# fail NAME
fail() {
	echo "not ok $((++tests_run)) $1"
	((++tests_failed))
}

# skip NAME REASON
skip() {
	pass "$1 # SKIP $2"
}

# skip_all REASON
skip_all() {
	echo "1..0 # SKIP $1"
	exit 4
}

# bail_out REASON
bail_out() {
	echo "Bail out! $1"
	exit 1
}

# Copy the input as TAP comments.
comment() {
	local line

	while IFS= read -r line || [ -n "$line" ]; do
		echo "# $line"
	done
}

# check NAME COMMAND...: one test. COMMAND's output is shown if it fails.
check() {
	if "${@:2}" >"$scratch/.check" 2>&1; then
		pass "$1"
	else
		comment <"$scratch/.check"
		fail "$1"
	fi
}

# expect STATUS REGEX COMMAND...: whether COMMAND exits so, with output that matches
expect() {
	local output status=0

	output=$("${@:3}" 2>&1) || status=$?
	[[ $status == "$1" && $output =~ $2 ]] && return
	printf '%s\n' "${*:3}" "wanted status $1 and /$2/; got status $status and:" "$output"
	return 1
}

# Print the plan and exit.
finish() {
	echo "1..$tests_run"
	exit $((tests_failed > 0))
}

# The debug kernel is about 30 times slower than a stock one.
on_debug_kernel() {
	[ "${WEFT_VM_KERNEL:-}" = debug ]
}

# scaled_count COUNT
scaled_count() {
	if on_debug_kernel; then echo $((($1 + 29) / 30)); else echo "$1"; fi
}

# scaled_time TIME
scaled_time() {
	if on_debug_kernel; then echo $(($1 * 10)); else echo "$1"; fi
}

# eventually SECONDS COMMAND...: whether COMMAND succeeds within that time, scaled
eventually() {
	local deadline=$((SECONDS + $(scaled_time "$1")))

	until "${@:2}"; do
		((SECONDS <= deadline)) || return 1
		sleep 0.1
	done
}

# make_nodes NAME...
#
# Named network namespaces around a bridge in the namespace $hub. The Nth has
# 10.88.0.N and fd88::N on eth0, whose other end is the hub's to-NAME. Faults
# are made there, so that a sender cannot see them and they hit single segments.
make_nodes() {
	local n peer

	nodes=("$@")
	[ -d /sys/module/veth ] && [ -d /sys/module/sch_netem ] && [ -d /sys/module/bridge ] ||
		on_debug_kernel || modprobe -a veth bridge sch_netem
	printf 'netns add %s\n' "$hub" "$@" | ip -batch - || bail_out "cannot make namespaces"
	{
		echo "link add name bridge up type bridge mcast_snooping 0"
		for ((n = 1; n <= $#; n++)); do
			echo "link add name to-${!n} index $((100 + n)) up master bridge type veth" \
			     "peer name eth0 index 50 address 02:88:00:00:00:$n netns ${!n}"
		done
	} | ip -n "$hub" -batch - || bail_out "cannot make the bridge"
	for ((n = 1; n <= $#; n++)); do
		{
			echo "link set eth0 addrgenmode none"
			printf 'link set %s up\n' lo eth0
			echo "address add 10.88.0.$n/24 dev eth0"
			echo "address add fd88::$n/64 dev eth0 nodad"
			for ((peer = 1; peer <= $#; peer++)); do
				((peer == n)) ||
					printf "neighbour add %s lladdr 02:88:00:00:00:$peer dev eth0\n" \
						"10.88.0.$peer" "fd88::$peer"
			done
		} | ip -n "${!n}" -batch - || bail_out "cannot set up node ${!n}"
	done
}

remove_nodes() {
	((${#nodes[@]} == 0)) || printf 'netns delete %s\n' "$hub" "${nodes[@]}" | ip -force -batch -
	nodes=()
}

# in_node NAME COMMAND...
in_node() {
	nsenter --net="/run/netns/$1" "${@:2}"
}

# offloads_off NAME: make the node put single segments on its link
offloads_off() {
	in_node "$1" ethtool -K eth0 tso off gso off tx-udp-segmentation off >/dev/null
}

# netem_to NAME [ARGUMENT]...: impair what one node receives; no argument repairs it
netem_to() {
	tc -n "$hub" qdisc replace dev "to-$1" root netem limit 10000 "${@:2}"
}

# netem [ARGUMENT]...: the same for every node, with offloads off. For example:
#	netem loss 5% duplicate 5% delay 1ms reorder 5%
netem() {
	local node

	for node in "${nodes[@]}"; do
		offloads_off "$node" && netem_to "$node" "$@" || return
	done
}

# blackhole NAME on|off: silently drop all that the node sends or is sent
blackhole() {
	if [ "$2" = on ]; then
		ip -n "$hub" link set "to-$1" nomaster
	else
		ip -n "$hub" link set "to-$1" master bridge
	fi
}

# counter NAME RECORD FIELD: a value from "weftctl status --json" in a node, or here if
# NAME is "". For example "counter a wire tx_messages", "counter a counters puts".
counter() {
	${1:+in_node "$1"} weftctl status --json | jq -enr "input.$2.$3"
}
