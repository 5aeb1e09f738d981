#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The HPC Challenge suite, which verifies its own results, on 2 x 2 ranks.
# shellcheck disable=SC2317 # check calls the functions

# shellcheck source=../support/mpi.sh
. "$(dirname "$0")/../support/mpi.sh"

# Its input is a value a line. These are the problem size, the block size, the
# grid, the residual threshold, and one choice for each of HPL's algorithms.
write_input() {
	printf '%s\n' weft weft HPL.out 8  1 300  1 50  0  1 2 2  16.0 \
		1 2  1 4  1 2  1 1  1 1  1 1  2 64 0 0 1 8  '#' 0 0 0 0 >hpccinf.txt
}

succeeds() {
	cd "$scratch" && write_input &&
		on_a weft-run mpirun --mca pml cm --host a:2,b:2 hpcc || return
	sed -n '/^Begin of Summary/,$p' hpccoutf.txt
	grep -qx Success=1 hpccoutf.txt && grep -qx HPL_N=300 hpccoutf.txt &&
		! grep FAILED hpccoutf.txt
}

make_nodes a b
check "hpcc reports success with four ranks on two nodes" \
	moves a local tx_messages a wire tx_messages b wire tx_messages -- succeeds
finish
