#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Intel MPI, with its own libfabric and a sample of its own benchmarks.

# shellcheck source=../support/imb.sh
. "$(dirname "$0")/../support/imb.sh"

conda=$(realpath "$WEFT_BUILD/conda/intel")
make_nodes a b
printf '%s\n' 0 8 4096 262144 >"$scratch/sizes"
options=(-msglen "$scratch/sizes")

check "Intel MPI runs point-to-point and collective benchmarks" \
	imb "$conda" "$conda/bin/IMB-MPI1" "${options[@]}" Sendrecv Exchange Allreduce Alltoall Bcast
check "and one-sided ones" \
	imb "$conda" "$conda/bin/IMB-RMA" "${options[@]}" All_put_all All_get_all
finish
