#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Open MPI's two ways onto libfabric, with two ranks on each of two nodes.

# shellcheck source=../support/mpi.sh
. "$(dirname "$0")/../support/mpi.sh"

program=$WEFT_BUILD/selftests/progs/mpi-test
make_nodes a b

# shellcheck disable=SC2317 # check calls it
stays_local() {
	moves a local tx_messages -- expect 0 'passed: collectives' \
		on_a weft-run mpirun --host a:2 "$program" send-modes probes cancel collectives &&
		(($(counter a wire tx_messages) == 0))
}

check "a pair on one node, with no threads and so no locks, sends nothing by the wire" stays_local
check "the tagged path passes the MPI test, with one-sided operations done by weft" \
	moves a counters puts b counters puts b counters gets a counters atomics -- \
	passes_mpi_test weft-run mpirun --host a:2,b:2 --mca osc rdma "$program"
check "the untagged path passes the MPI test" \
	passes_mpi_test weft-run mpirun --host a:2,b:2 --mca pml ob1 --mca btl_ofi_mode 2 "$program"
check "eight ranks on two CPUs finish a loop of reductions" \
	moves a wire tx_messages -- expect 0 'passed: allreduce-loop' \
	on_a weft-run mpirun --mca mpi_yield_when_idle 0 --host a:4,b:4 "$program" allreduce-loop
finish
