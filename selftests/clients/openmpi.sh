#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Open MPI's two ways onto libfabric, with two ranks on each of two nodes.
# shellcheck disable=SC2317 # check calls the functions

# shellcheck source=../support/mpi.sh
. "$(dirname "$0")/../support/mpi.sh"

program=$WEFT_BUILD/selftests/progs/mpi-test
make_nodes a b

stays_local() {
	moves a local tx_messages -- expect 0 'passed: collectives' \
		on_a weft-run mpirun --host a:2 --mca pml cm "$program" \
		send-modes probes cancel collectives &&
		(($(counter a wire tx_messages) == 0))
}

# One job serves several checks, by its output.
run_by_default() {
	local status=0

	on_a weft-run mpirun --host a:2,b:2 "$program" >"$scratch/default" 2>&1 || status=$?
	cat "$scratch/default"
	return "$status"
}

passed_by_default() {
	grep -qx "passed: $1" "$scratch/default"
}

check "a pair on one node, with no threads and so no locks, sends nothing by the wire" stays_local
check "the tagged path passes the MPI test, with one-sided operations done by weft" \
	moves a counters puts b counters puts b counters gets a counters atomics -- \
	passes_mpi_test env OMPI_MCA_pml=cm weft-run mpirun --host a:2,b:2 "$program" \
	no-ssend-to-mrecv no-cancel-send
check "the untagged path, which is the default, passes it too" \
	moves a local tx_messages b local tx_messages a wire tx_messages b wire tx_messages \
	a counters puts b counters gets a counters atomics -- \
	expect 0 'passed: send-modes.*passed: threads' run_by_default
check "a synchronous send ends when a matched probe receives it" passed_by_default ssend-to-mrecv
check "a send can be cancelled" passed_by_default cancel-send
check "one word can be accumulated by any operation" passed_by_default accumulate-ops
check "a caller who chooses pml/ob1 can exchange large messages" \
	moves a wire tx_messages -- expect 0 'passed: large-exchange' \
	on_a env OMPI_MCA_pml=ob1 weft-run mpirun --host a,b "$program" large-exchange
check "a dynamic window works between nodes, though a wrapper hides the launcher and the program" \
	moves a wire tx_messages -- expect 0 'passed: dynamic-window' \
	on_a weft-run sh -c "mpirun --host a,b ${program%-test}-dynamic"
check "eight ranks on two CPUs finish a loop of reductions" \
	moves a wire tx_messages -- expect 0 'passed: allreduce-loop' \
	on_a weft-run mpirun --mca pml cm --mca mpi_yield_when_idle 0 --host a:4,b:4 \
	"$program" allreduce-loop
finish
