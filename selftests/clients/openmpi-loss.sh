#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Open MPI on weft's tagged path, under a firewall's faults and a flood.
# shellcheck disable=SC2317 # check calls the functions

# shellcheck source=../support/mpi.sh
. "$(dirname "$0")/../support/mpi.sh"

make_nodes a b
cd "$scratch" || exit

# start PART...: returns once numbers flow from b to a
start() {
	touch go
	: >out
	OMPI_MCA_pml=cm FI_WEFT_HELD_HARD=$((4 << 20)) on_a weft-run mpirun --host a:2,b:1 \
		--wdir "$scratch" "$WEFT_BUILD/selftests/progs/mpi-loss" "$@" </dev/null >out 2>&1 &
	job=$!
	eventually 200 grep -q flowing out
}

# firewall VERDICT: for all UDP that comes to a by either IP version, until it has met several packets
firewall() {
	in_node a nft -f - <<-EOT
	table inet test {
		chain in { type filter hook input priority 0; iif eth0 meta l4proto udp counter $1; }
	}
	EOT
	eventually 60 expect 0 'packets [0-9][0-9]' in_node a nft list table inet test >/dev/null
}

passing_faults() {
	start numbers flood && firewall reject && in_node a nft delete table inet test && rm go &&
		wait "$job" && grep -q 'passed: flood' out && (($(counter b wire tx_messages) > 3000))
}

# The sender gives up first, and the job must not go on without what it had sent.
lasting_outage() {
	start numbers && firewall drop && in_node b weftctl set death=1s && ! wait "$job" &&
		grep -q 'weft: peer .* may have been lost' out && ! grep -E 'wrong|passed|Signal' out
}

shown() {
	"$@" || { cat out; false; }
}

check "a firewall that rejects, and a flood received last first, lose nothing" shown passing_faults
check "an outage beyond the death timeout makes the job fail, and say why" shown lasting_outage
finish
