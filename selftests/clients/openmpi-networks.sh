#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Open MPI from behind a stateful firewall, over a path that loses half of the source ports.
# shellcheck disable=SC2317 # check calls the functions

# shellcheck source=../support/mpi.sh
. "$(dirname "$0")/../support/mpi.sh"

make_nodes a b

# drop NODE MATCH: only UDP, since the launcher needs its TCP
drop() {
	in_node "$1" nft -f - <<-EOT
	table ip test {
		chain in { type filter hook input priority 0; iif eth0 ip protocol udp $2 drop; }
	}
	EOT
}

runs() {
	drop a 'ct state new' && drop b 'udp sport & 1 == 0' &&
		moves a wire tx_messages b wire tx_messages -- expect 0 'passed: large-exchange' \
			on_a weft-run mpirun --host a:2,b:2 "$WEFT_BUILD/selftests/progs/mpi-test" \
			large-exchange
}

check "a job exchanges large messages across a stateful firewall and dead ports" runs
finish
