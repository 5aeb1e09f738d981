#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Bring about each fault that weftctl doctor knows, and check its diagnosis.
# Those that need a program on the node are in weftctl-live.c and net/firewalls.c.
# For one kernel only: it starts many programs, which takes time.
# shellcheck disable=SC2317 # check calls the functions

. "$(dirname "$0")/../support/support.sh"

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
	local node

	weftctl key new "$scratch/key" || return
	for node in a b; do
		in_node "$node" weftctl key load "$scratch/key" || return
	done
	expect 0 $'^(ok [^\n]*\n){7}ok +mtu +packets of 1500 bytes pass$' \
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
check "a blocked port" blocked
check "an MTU black hole" black_hole
check "a peer that ignores echoes" no_echo
check "a missing module" no_module
finish
