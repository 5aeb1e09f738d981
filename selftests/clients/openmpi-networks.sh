#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# An Open MPI job on each kind of network. Each has new nodes a and b, whose eth0 carries
# the launcher's TCP. Arguments choose networks, by the names of their functions. With none it
# takes four, or all under WEFT_SOAK=1.
# shellcheck disable=SC2317 # check calls the functions

# shellcheck source=../support/mpi.sh
. "$(dirname "$0")/../support/mpi.sh"

export OMPI_MCA_oob_tcp_if_include=10.88.0.0/24
enough=$((1 << 20))
cd "$scratch" || exit

# Networks

# ip_in NAMESPACE COMMAND...
ip_in() {
	printf '%s\n' "${@:2}" | ip -n "$1" -batch -
}

# on_both COMMAND...: for ip, with @ as the node's number and % as the other's
on_both() {
	local a=("${@//@/1}") b=("${@//@/2}")

	ip_in a "${a[@]//%/2}" && ip_in b "${b[@]//%/1}"
}

# plug NAME INDEX: gives each node an interface, whose other end is the hub's NAME-a or NAME-b.
# An index below 50 is listed before eth0.
plug() {
	ip_in "$hub" "link add $1-a index 1${2}1 up type veth peer name $1 index $2 netns a" \
		"link add $1-b index 1${2}2 up type veth peer name $1 index $2 netns b"
}

# lan NAME INDEX: the same, with a bridge between
lan() {
	plug "$@" && ip_in "$hub" "link add $1 up type bridge" "link set $1-a master $1" \
		"link set $1-b master $1"
}

# route_between NAME: the hub is 10.88.N.3 to node N
route_between() {
	in_node "$hub" sysctl -q net.ipv4.ip_forward=1 &&
		ip_in "$hub" "address add 10.88.1.3/24 dev $1-a" "address add 10.88.2.3/24 dev $1-b"
}

# drop NODE MATCH: of the UDP that comes by eth0
drop() {
	in_node "$1" nft -f - <<-EOT
	table inet test {
		chain in { type filter hook input priority 0; iif eth0 meta l4proto udp $2 drop; }
	}
	EOT
}

launcher_has_eth0_alone() {
	drop a '' && drop b ''
}

# impair NETEM PORT...
impair() {
	printf "qdisc replace dev %s root netem limit 10000 $1\n" "${@:2}" | tc -n "$hub" -batch -
}

# Jobs

# says LINE: copies the job's output up to that
says() {
	local line

	while IFS= read -r -t 200 -u "$output" line; do
		echo "$line"
		[ "$line" != "$1" ] || return 0
	done
	false
}

# start RANKS: with that many on each node. Returns once messages flow.
start() {
	: >go
	exec {output}< <(on_a weft-run mpirun --host "a:$1,b:$1" --wdir "$scratch" \
		"$WEFT_BUILD/selftests/progs/mpi-pairs" </dev/null 2>&1)
	job=$!
	says flowing
}

# sent NODE IFACE: the bytes of data on its rails by that interface
sent() {
	in_node "$1" weftctl status --json |
		jq --arg iface "$2" '[.rails[] | select(.iface == $iface).tx_bytes] | add // 0'
}

has_sent() {
	(($(sent "$1" "$2") >= $3))
}

# carries IFACE: whether both nodes go on to send enough by it
carries() {
	local a b

	a=$(sent a "$1") b=$(sent b "$1")
	eventually 60 has_sent a "$1" $((a + enough)) && eventually 60 has_sent b "$1" $((b + enough))
}

outweighs() {
	has_sent a "$1" $((10 * $(sent a "$2")))
}

# prefers IFACE OTHER: whether a comes to have sent ten times as much by the first
prefers() {
	carries "$1" && eventually 60 outweighs "$@"
}

# shows NODE FILTER: of its status. Links that lost the race to connect are listed too.
shows() {
	in_node "$1" weftctl status --json | jq -en "input | $2" >/dev/null
}

ends_well() {
	rm go && says 'passed: pairs' && wait "$job" &&
		(($(counter a wire tx_messages) && $(counter b wire tx_messages)))
}

# runs_on IFACE
runs_on() {
	start 1 && carries "$1" && ends_well
}

# The tests

# With no delay a rank's bytes are acknowledged before the next rank has any.
two_links() {
	lan eth1 51 && on_both "address add 10.88.1.@/24 dev eth1" "link set eth1 up" &&
		impair "delay 2ms" {to,eth1}-{a,b} && start 2 && carries eth0 && carries eth1 &&
		impair "loss 100%" to-{a,b} && carries eth1 &&
		impair "delay 2ms" to-{a,b} && ip -n a link set eth1 down && carries eth0 &&
		ip -n a link set eth1 up && carries eth1 && ends_well
}

source_rules() {
	plug eth1 51 && route_between eth1 &&
		on_both "address add 10.88.@.@/24 dev eth1" "link set eth1 up" \
			"route add default via 10.88.0.%" "rule add from 10.88.@.@ lookup 100" \
			"route add default via 10.88.@.3 table 100" &&
		WEFT_IFACE=eth1 start 1 && carries eth1 && (($(sent a eth0) + $(sent b eth0) == 0)) &&
		ends_well
}

vrf() {
	modprobe vrf && lan eth1 51 &&
		on_both "link add blue up type vrf table 10" "link set eth1 master blue up" \
			"address add 10.88.1.@/24 dev eth1" &&
		WEFT_IFACE=eth1 runs_on eth1
}

first_nic_unreachable() {
	plug first 40 && on_both "address add 10.88.1.@/24 dev first" "link set first up" &&
		runs_on eth0
}

shared_address() {
	plug first 40 && on_both "address add 10.88.1.1/24 dev first" "link set first up" &&
		runs_on eth0
}

management_first() {
	lan eth1 51 && ip_in "$hub" "link set eth1-"{a,b}" mtu 9000" &&
		on_both "address add 10.88.1.@/24 dev eth1" "link set eth1 mtu 9000 up" \
			"route add default via 10.88.0.254" &&
		start 1 && prefers eth1 eth0 && ends_well
}

address_on_lo() {
	launcher_has_eth0_alone && lan eth1 51 &&
		on_both "address add 10.88.9.@/32 dev lo" "link set eth1 up" \
			"route add 10.88.9.% dev eth1 src 10.88.9.@" &&
		runs_on eth1
}

one_subnet() {
	plug eth1 51 && ip_in "$hub" "link set eth1-"{a,b}" master bridge" &&
		on_both "address add 10.88.0.1@/24 dev eth1" "link set eth1 up" &&
		impair "delay 2ms" {to,eth1}-{a,b} &&
		start 2 && carries eth0 && carries eth1 && ends_well
}

tunnel() {
	modprobe ipip &&
		on_both "link add tube up type ipip local 10.88.0.@ remote 10.88.0.%" \
			"address add 10.88.9.@/24 dev tube" &&
		WEFT_IFACE=tube start 1 && carries tube && (($(sent a eth0) + $(sent b eth0) == 0)) &&
		ends_well
}

# It is twice as fast as eth0.
bond() {
	modprobe bonding max_bonds=0 && lan eth1 51 && lan eth2 52 &&
		on_both "link add bond0 type bond mode balance-xor xmit_hash_policy layer3+4" \
			"link set eth"{1,2}" master bond0" "address add 10.88.1.@/24 dev bond0" \
			"link set bond0 up" &&
		start 1 && prefers bond0 eth0 && ends_well
}

# b has no route to a's address.
masquerade() {
	plug eth1 51 && route_between eth1 &&
		on_both "address add 10.88.@.@/24 dev eth1" "link set eth1 up" &&
		ip -n a route add default via 10.88.1.3 &&
		in_node "$hub" nft -f - <<-EOT &&
		table ip test {
			chain out { type nat hook postrouting priority 100; oif eth1-b masquerade; }
		}
		EOT
		WEFT_IFACE=eth1 start 1 && carries eth1 && shows b 'any(.peers[]; .nat == "yes")' &&
		ends_well
}

stateful_firewall() {
	drop a 'ct state new' && start 2 && carries eth0 &&
		eventually 60 shows b 'any(.rails[]; .state == "active" and .reverse_flows > 0)' &&
		ends_well
}

bad_path() {
	drop a 'udp sport & 1 == 0' && drop b 'udp sport & 1 == 0' && start 2 && carries eth0 &&
		ends_well
}

# on_new_nodes TEST
on_new_nodes() {
	local node job output

	remove_nodes
	make_nodes a b
	"$1" && return
	for node in a b; do
		in_node "$node" weftctl status
		ip netns pids "$node" | xargs -r kill -KILL
	done
	[ -z "$output" ] || cat <&"$output"
	false
}

(($#)) || [ -n "${WEFT_SOAK:-}" ] || set -- two_links shared_address masquerade stateful_firewall
chosen=" $* "

# network TEST NAME
network() {
	[[ $chosen != "  " && $chosen != *" $1 "* ]] || check "$2" on_new_nodes "$1"
}

network two_links "two links are used, and each is pulled during the job"
network source_rules "the chosen interface has its routes behind a source rule"
network vrf "the chosen interface is in a VRF"
network first_nic_unreachable "each node's first NIC leads nowhere"
network shared_address "all nodes have the same first address"
network management_first "a management network comes before the one with jumbo frames"
network address_on_lo "each node's address is on lo"
network one_subnet "two NICs are in one subnet"
network bond "a bond is preferred to a single link"
network masquerade "one node is behind NAT"
network stateful_firewall "one node admits only answers"
network bad_path "half of all source ports are lost, as by a bad ECMP path"
network tunnel "the chosen interface is a tunnel"
finish
