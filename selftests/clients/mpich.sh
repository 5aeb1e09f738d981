#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# MPICH 5 on libfabric 2.6, with the provider that was built against 1.17.

# shellcheck source=../support/mpi.sh
. "$(dirname "$0")/../support/mpi.sh"

conda=$(realpath "$WEFT_BUILD/conda/mpich")
make_nodes a b

check "libfabric 2.6 loads the provider" \
	expect 0 'provider: weft.*libfabric: 2\.6' \
	in_node a env LD_LIBRARY_PATH="$conda/lib" sh -c "fi_info -p weft && fi_info --version"
check "MPICH passes the MPI test, with one-sided operations done by weft" \
	moves a counters puts b counters gets -- \
	passes_mpi_test weft-run "$conda/bin/mpiexec" -launcher rsh -launcher-exec "$rsh" \
	-iface eth0 -hosts a:2,b:2 -n 4 "$WEFT_BUILD/conda/mpi-test"
check "a flood that is received last first, and a cancelled send, do not hang it" \
	expect 0 'passed: flood.*passed: cancel' on_a env FI_WEFT_HELD_HARD=$((4 << 20)) \
	weft-run "$conda/bin/mpiexec" -launcher rsh -launcher-exec "$rsh" \
	-iface eth0 -hosts a:2,b:1 -n 3 "$WEFT_BUILD/conda/mpi-loss" flood cancel
finish
