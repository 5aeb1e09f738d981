#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# NetPIPE's integrity mode, which compares every byte that it receives.
# shellcheck disable=SC2317 # check calls the functions

# shellcheck source=../support/mpi.sh
. "$(dirname "$0")/../support/mpi.sh"

# intact HOSTS: it exits with 0 whatever it finds, and 786433 is its last size.
intact() {
	local output

	output=$(on_a weft-run mpirun --mca pml cm --host "$1" \
		 NPopenmpi -i -n 5 -u 1048576 -o "$scratch/np.out" 2>&1) || { echo "$output"; return 1; }
	echo "$output"
	[[ $output =~ 786433\ bytes[^$'\n']*Integrity\ check\ passed && $output != *failed* ]]
}

make_nodes a b
check "data is intact on one node" moves a local tx_messages -- intact a:2
check "data is intact between two nodes" moves a wire tx_messages b wire tx_messages -- intact a,b

# The launcher's own TCP is spared, since it would take minutes to recover.
impair_weft() {
	local node

	for node in "${nodes[@]}"; do
		offloads_off "$node"
		tc -n "$hub" -batch - <<-EOT || return
			qdisc add dev to-$node root handle 1: prio
			qdisc add dev to-$node parent 1:3 netem limit 10000 $*
			filter add dev to-$node parent 1: protocol ip u32 match ip protocol 17 0xff flowid 1:3
		EOT
	done
}

impair_weft loss 5% duplicate 5% delay 200us reorder 95% || bail_out "cannot impair the network"
check "data is intact under 5% loss, duplication and reordering" \
	moves a counters retransmits b drops stale -- intact a,b
finish
