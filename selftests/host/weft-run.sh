#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The settings that weft-run chooses, as launchers that only print them see them.
# shellcheck disable=SC2317 # check calls the functions

# shellcheck source=../support/support.sh
. "$(dirname "$0")/../support/support.sh"

weft_run=$(realpath "$(dirname "$0")/../../tools/weft-run/weft-run")
cd "$scratch" || exit
touch libweft-fi.so

# launcher PATH VERSION
launcher() {
	install -D /dev/stdin "$1" <<-EOT
		#!/bin/sh
		[ "\$1" != --version ] || exec echo '$2'
		echo "words=\$*"
		env
	EOT
}

launcher 4.1.4/mpirun 'mpirun (Open MPI) 4.1.4'
launcher 4.1.4/mpiexec 'mpiexec (OpenRTE) 4.1.4'
launcher 4.1.6/mpirun 'mpirun (Open MPI) 4.1.6'
launcher 5/mpirun 'mpirun (Open MPI) 5.0.11rc1'
launcher 5/prterun 'prterun (PRRTE) 3.0.14'
launcher hydra/mpiexec 'HYDRA build details:'
launcher srun 'slurm 22.05.8'
echo MPI_Win_create | install /dev/stdin static
echo MPI_Win_create mpi_win_create_dynamic_ | install /dev/stdin dynamic

# gives 'REGEX...' [NAME=VALUE]... WORD...: whether weft-run WORD... yields a line that ends
# in each REGEX, and none that ends in one marked with "!"
gives() {
	local wanted variables=() output regex

	read -ra wanted <<<"$1"
	shift
	while [[ $1 == *=* ]]; do
		variables+=("$1")
		shift
	done
	output=$(env -i PATH="$scratch/5:$PATH" FI_PROVIDER_PATH="$scratch" "${variables[@]}" \
		 "$weft_run" "$@") || return
	for regex in "${wanted[@]}"; do
		if tr -d "'" <<<"$output" | grep -Eq "${regex#!}\$"; then
			[[ $regex != !* ]]
		else
			[[ $regex == !* ]]
		fi || { printf '%s\n' "$*: wanted $regex; got:" "$output"; return 1; }
	done
}

for_any='_pml=ob1 btl_ofi_mode=2 acc_use_amo=0'
pt2pt='osc_rdma_priority=5' rdma='osc_rdma_priority=50'

hidden_version() {
	gives "$for_any $pt2pt" ./srun program && gives "$for_any $pt2pt" sh -c 'mpirun program' &&
		gives "$for_any $pt2pt" --env && gives "$for_any" 5/prterun program
}

one_node() {
	gives "$rdma" 4.1.4/mpirun -n 2 ./dynamic && gives "$rdma" 4.1.4/mpirun -H a:2 ./dynamic &&
		gives "$rdma" SLURM_JOB_NUM_NODES=1 ./srun ./dynamic
}

many_nodes() {
	gives "$pt2pt" 4.1.4/mpirun -H a,b ./dynamic &&
		gives "$pt2pt" 4.1.4/mpirun -H a ./static : -H b ./dynamic &&
		gives "$pt2pt" 4.1.4/mpirun --hostfile hosts ./dynamic &&
		gives "$pt2pt" SLURM_JOB_NUM_NODES=2 4.1.4/mpirun ./dynamic &&
		gives "$pt2pt" PBS_JOBID=1 4.1.4/mpirun ./dynamic
}

no_dynamic_window() {
	gives "$rdma" 4.1.4/mpirun -H a,b ./static && gives "$rdma" ./srun ./static
}

forwards() {
	gives 'env_list=FI_PROVIDER;FI_PROVIDER_PATH;WEFT_JOB' WEFT_JOB=7 4.1.4/mpirun program &&
		gives '!env_list=.* words=.*-x.FI_PROVIDER.*-x.A.program' 4.1.4/mpirun -x A program &&
		gives '!env_list=.*' 5/prterun -x A program &&
		gives 'words=program.-x' hydra/mpiexec program -x
}

check "Open MPI 4.1 gets the untagged path" gives "$for_any" 4.1.4/mpiexec program
check "Open MPI 5 gets the tagged path" gives "_pml=cm !osc_rdma_(acc_use_amo|priority)=.*" \
	5/mpirun -H a,b program
check "a hidden version gets what suits any, whichever is on the PATH" hidden_version
check "4.1.4 gets osc/pt2pt for dynamic windows between nodes" many_nodes
check "it keeps osc/rdma on one node" one_node
check "it keeps osc/rdma for static windows" no_dynamic_window
check "4.1.6 keeps osc/rdma" gives "$for_any $rdma" 4.1.6/mpirun -H a,b ./dynamic
check "the caller's choices are kept" \
	gives '_pml=cm _osc=rdma ofi_mode=0 FABRICS=shm:ofi' OMPI_MCA_pml=cm OMPI_MCA_osc=rdma \
	OMPI_MCA_btl_ofi_mode=0 I_MPI_FABRICS=shm:ofi 4.1.4/mpirun program
check "pml/ob1 gets a btl that can send" \
	gives '_pml=ob1 ofi_mode=2' OMPI_MCA_pml=ob1 OMPI_MCA_btl_ofi_mode=0 5/mpirun program
check "Intel MPI is kept to weft" \
	gives 'FABRICS=ofi OFI_PROVIDER=weft' I_MPI_FABRICS=shm I_MPI_OFI_PROVIDER=tcp hydra/mpiexec program
check "Open MPI's launcher passes the variables on, with or without -x" forwards
finish
