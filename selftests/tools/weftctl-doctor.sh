#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Bring about each fault that weftctl doctor knows, and check its diagnosis.
# Those that need a program on the node are in weftctl-live.c and net/firewalls.c.
# For one kernel only: it starts many programs, which takes time.
# shellcheck disable=SC2317 # check calls the functions

. "$(dirname "$0")/../support/support.sh"
. "$(dirname "$0")/../support/ranks.sh"

# Nothing opens the device in "bare", so it has no weft.
make_nodes a b bare
in_node b weftctl status >/dev/null
patience=$(scaled_time 15)s

# diagnoses STATUS CHECK VERDICT PROBLEM CAUSE COMMAND...: with a remedy too
diagnoses() {
	local finding="\"check\": \"$2\", \"verdict\": \"$3\", \"problem\": \"$4\""

	expect "$1" "$finding, \"cause\": \"[^\"]*$5[^\"]*\", \"remedy\": \"[^\"]" "${@:6}" --json
}

doctor() {
	in_node a weftctl doctor --timeout "$patience" "$@"
}

# after SCRIPT [ARGUMENT]...: runs doctor in a mount namespace that SCRIPT has changed
after() {
	unshare --mount sh -ec "$1"' weftctl doctor "$@"' sh "${@:2}"
}

no_key() {
	local status

	weftctl key clear && in_node b weftctl key load "$WEFT_VM_KEY" || return
	diagnoses 0 key warning no-key 'only its own machine' doctor &&
		expect 1 "no cluster key.*'weftctl key new /etc/weft/key'" \
			in_node a weftctl ping -c 1 -t "$patience" 10.88.0.2
	status=$?
	weftctl key load "$WEFT_VM_KEY" && return "$status"
}

key_withheld() {
	diagnoses 0 key warning key-withheld 'unprivileged user' \
		setpriv --reuid 4242 unshare --map-root-user --net \
		sh -ec 'ip link set lo up; weftctl doctor "$@"' sh
}

healthy() {
	local node rest=$'\nok +(job|loss|bulk) [^\n]*'

	weftctl key new "$scratch/key" || return
	for node in a b; do
		in_node "$node" weftctl key load "$scratch/key" || return
	done
	expect 0 $'^(ok [^\n]*\n){11}ok +mtu +packets of 1500 bytes pass'"($rest){3}\$" \
		in_node a prlimit --memlock=unlimited weftctl doctor -t "$patience" 10.88.0.2
}

different_keys() {
	weftctl key new - | in_node b weftctl key load - &&
		diagnoses 1 peer fault different-keys fd88::2 doctor fd88::2 &&
		expect 1 "'weftctl key show'.*'weftctl apply'" \
			in_node a weftctl ping -c 1 -t "$patience" fd88::2 &&
		expect 1 "no cluster key in common.*'weftctl doctor" \
			in_node a weft-cat fd88::2 7 </dev/null &&
		in_node b weftctl key load "$scratch/key"
}

shut_out() {
	local device mode

	device=$(</sys/class/misc/weft/dev)
	mode="mount -t tmpfs none /dev; mknod -m 600 /dev/weft c ${device/:/ };"
	diagnoses 0 device warning permissions 'mode 600' after "$mode" &&
		diagnoses 1 module fault permissions 'user 4242' after "$mode setpriv --reuid 4242"
}

at_quota() {
	local limits status

	limits=$(weftctl set)
	[[ $limits =~ \ (cqes=[0-9]+) ]] && limits=${BASH_REMATCH[1]} && weftctl set cqes=1 || return
	diagnoses 1 module fault quota 'user 0' doctor
	status=$?
	weftctl set "$limits" && return "$status"
}

foreign_job() {
	in_node a weftctl job add 78 --user 4242 &&
		diagnoses 1 module fault job 'job 78 .* closed to this user' \
			in_node a env WEFT_JOB=78 setpriv --reuid 4243 weftctl doctor
}

peer_job() {
	local -x WEFT_JOB=79

	in_node a weftctl job add 79 --user root &&
		diagnoses 1 job fault peer-job 'job 79 is not on 10.88.0.2' doctor 10.88.0.2 &&
		in_node b weftctl job add 79 --user 4242 &&
		diagnoses 0 job warning user-id 'user 0 is not in it there' doctor 10.88.0.2
}

user_elsewhere() {
	rank a 1 sleeps && diagnoses 0 job unknown user-id 'none on 10.88.0.2' doctor 10.88.0.2
}

lossy() {
	netem_to b loss 25% || return
	eventually 60 diagnoses 0 loss warning loss '10.88.0.2 by eth0 lost [1-4][0-9]%' \
		doctor 10.88.0.2 && netem_to b
}

takes_lists() {
	local ok=$'\nok +host +' fault=$'\nfault +peer +' all

	all="${ok}10.88.0.1: .*${ok}10.88.0.2: .*${fault}10.88.0.3: .*${ok}fd88::2: .*3 of 4 hosts"
	expect 1 "$all" doctor '10.88.[0].[1,2-3],[fd88::2]' &&
		expect 2 "host '10.88.0.08' is neither" weftctl doctor '10.88.0.[08-10]' &&
		expect 2 'rising ranges' weftctl doctor localhost '10.88.0.[3-1]' &&
		expect 2 'rising ranges' weftctl doctor 'node[1-4' &&
		expect 2 'list of hosts is empty' weftctl doctor ''
}

# Policy routing is the firewall that every test kernel has.
blocked() {
	local status

	ip -n b rule add pref 1 iif eth0 ipproto udp blackhole &&
		ip -n b rule add pref 2 lookup local && ip -n b rule del pref 0 || return
	diagnoses 1 peer fault blocked '10.88.0.2 on UDP port 919' \
		in_node a weftctl doctor --timeout 300ms 10.88.0.2
	status=$?
	ip -n b rule del pref 1 && return "$status"
}

# The last test has made room for the rule.
no_tcp() {
	ip -n b rule add pref 1 iif eth0 ipproto tcp blackhole &&
		eventually 60 diagnoses 0 bulk warning no-tcp 'TCP port 919 of 10.88.0.2' \
			in_node a weftctl doctor --timeout 300ms 10.88.0.2 &&
		ip -n b rule del pref 1
}

# tcp_chokes HOOK: on what b takes in, or on what it sends
tcp_chokes() {
	in_node b nft "add table inet choke; add chain inet choke c { type filter hook $1 priority 0; };
		       add rule inet choke c meta l4proto tcp meta length gt 1000 drop" &&
		eventually 60 diagnoses 0 bulk warning no-tcp 'it connects, but data does not pass' \
			in_node a weftctl doctor --timeout 500ms 10.88.0.2 &&
		in_node b nft delete table inet choke &&
		eventually 60 expect 0 'ok +bulk +128 KiB go there and back' \
			in_node a weftctl doctor 10.88.0.2
}

full_queue() {
	local status

	tc -n b qdisc add dev eth0 root pfifo limit 0 || return
	eventually 60 refuses_much
	status=$?
	tc -n b qdisc delete dev eth0 root && return "$status"
}

refuses_much() {
	! in_node b weftctl ping -c 1 -t 300ms 10.88.0.3 &&
		diagnoses 0 queue warning queue-drops 'refused [1-9]' in_node b weftctl doctor
}

# From here on eth1 joins a and b too. Only it has an MTU of 1300.
add_eth1() {
	ip -n a link add eth1 index 60 mtu 1300 type veth peer name eth1 index 61 mtu 1300 netns b &&
		ip -n a -batch - <<<$'address add 10.88.1.1/24 dev eth1\nlink set eth1 up' &&
		ip -n b -batch - <<<$'address add 10.88.1.2/24 dev eth1\nlink set eth1 up'
}

# A route draws what is not bound to eth1 away from it.
keeps_to_its_iface() {
	local status

	add_eth1 && ip -n a route add 10.88.1.2 via 10.88.0.2 mtu 1200 || return
	WEFT_IFACE=eth1 expect 0 'prefer eth1.*packets of 1300 bytes pass' doctor 10.88.1.2 &&
		WEFT_IFACE=eth1 diagnoses 1 peer fault no-route '10.88.0.2 from eth1' doctor 10.88.0.2 &&
		in_node a weftctl set iface=10.88.1.0/24 &&
		expect 1 "no route to 10.88.0.2 from 10.88.1.0/24.*'weftctl set iface='" \
			in_node a weftctl ping -c 1 10.88.0.2 &&
		expect 1 'matches eth9.*WEFT_IFACE' in_node a env WEFT_IFACE=eth9 weftctl ping 10.88.0.2
	status=$?
	in_node a weftctl set iface= && ip -n a route delete 10.88.1.2 && return "$status"
}

# A node listens in a VRF once a program has used it there, as b's ping does.
works_in_a_vrf() {
	local node

	modprobe vrf || return
	for node in a b; do
		ip -n "$node" -batch - <<<$'link add blue up type vrf table 10\nlink set eth1 master blue' ||
			return
	done
	WEFT_IFACE=eth1 in_node b weftctl ping -c 1 -t "$patience" 10.88.1.2 &&
		WEFT_IFACE=eth1 expect 0 '10.88.1.2 answered.*1300 bytes pass' doctor 10.88.1.2 &&
		expect 0 'prefer eth1.*10.88.1.2 answered.*1300 bytes pass' \
			in_node a ip vrf exec blue weftctl doctor -t "$patience" 10.88.1.2 &&
		diagnoses 1 peer fault no-route 10.88.1.2 doctor 10.88.1.2
}

# A port passes four bytes more than its MTU, which are meant for a VLAN tag.
black_hole() {
	ip -n "$hub" link set to-b mtu 1396 &&
		diagnoses 1 mtu fault mtu-black-hole 'is 1500, but packets over 1400 ' doctor 10.88.0.2
}

no_echo() {
	in_node b sysctl -q net.ipv4.icmp_echo_ignore_all=1 &&
		diagnoses 0 mtu unknown no-echo 10.88.0.2 doctor 10.88.0.2
}

no_module() {
	local status

	eventually 60 rmmod weft || return
	diagnoses 1 module fault no-module 'not loaded' weftctl doctor &&
		expect 1 'modprobe weft' weftctl status
	status=$?
	modprobe weft && expect 0 'count=1' weftctl key && return "$status"
}

check "no cluster key" no_key
check "a namespace that a user made" key_withheld
check "a healthy pair has no finding" healthy
check "different keys" different_keys
check "a low memlock limit" \
	diagnoses 0 memlock warning memlock '64 KiB' prlimit --memlock=65536 weftctl doctor
check "a missing device" \
	diagnoses 1 module fault no-device /dev/weft after 'mount -t tmpfs none /dev;'
check "a module that lacks the tools' calls" \
	diagnoses 1 module fault version 'version 0' after 'mount --bind /dev/null /dev/weft;'
check "device permissions" shut_out
check "a default job at its quota" at_quota
check "a job that is not there" \
	diagnoses 1 module fault job 'job 77 .* not on this node' env WEFT_JOB=77 weftctl doctor
check "a job of somebody else's" foreign_job
check "an interface that is not there" \
	diagnoses 1 iface fault iface 'matches eth9' env WEFT_IFACE=eth9 weftctl doctor
check "no route" diagnoses 1 peer fault no-route 10.89.0.1 doctor 10.89.0.1
check "a peer with no weft" diagnoses 1 peer fault no-peer-module 10.88.0.3 doctor 10.88.0.3
check "a job that the peer lacks, or closes to the user" peer_job
check "a user who has processes only here" then_end_ranks user_elsewhere
check "a way that loses packets" lossy
check "a list of hosts" takes_lists
check "a blocked port" blocked
check "a blocked TCP port" no_tcp
check "TCP that connects, and takes no data there" tcp_chokes input
check "or brings none back" tcp_chokes output
check "a queue that refuses packets" full_queue
check "the chosen interface is kept to" keeps_to_its_iface
check "a peer in a VRF" works_in_a_vrf
check "an MTU black hole" black_hole
check "a peer that ignores echoes" no_echo
check "a missing module" no_module
finish
