#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Open MPI 5 on libfabric 2.6. It runs programs that were built against 4.1.

# shellcheck source=../support/mpi.sh
. "$(dirname "$0")/../support/mpi.sh"

conda=$(realpath "$WEFT_BUILD/conda/openmpi")
make_nodes a b

check "Open MPI 5 passes the MPI test, with one-sided operations done by weft" \
	moves a counters puts b counters gets a counters atomics -- \
	on_both_paths expect 0 'passed: send-modes.*passed: threads' \
	four_ranks "$conda" env LD_LIBRARY_PATH="$conda/lib" "$WEFT_BUILD/selftests/progs/mpi-test"
finish
