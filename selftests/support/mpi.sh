# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
#
# For the tests that launch MPI jobs, on the nodes a and b of make_nodes.

# shellcheck source=SCRIPTDIR/../support/support.sh
. "$(dirname "${BASH_SOURCE[0]}")/support.sh"

rsh=$(realpath "$(dirname "${BASH_SOURCE[0]}")/rsh")

# shellcheck source=SCRIPTDIR/../../tools/vm/mpi-env
. "$(dirname "${BASH_SOURCE[0]}")/../../tools/vm/mpi-env"
export OMPI_MCA_plm_rsh_agent=$rsh PRTE_MCA_plm_ssh_agent=$rsh OMPI_MCA_mpi_yield_when_idle=1

# on_a COMMAND...: as the host called a
on_a() {
	"$rsh" a "$(printf '%q ' "$@")"
}

# For the launcher of MPICH and Intel MPI
hydra_options=(-launcher rsh -launcher-exec "$rsh" -iface eth0 -hosts "a,b" -ppn 2 -n 4)

# four_ranks PREFIX PROGRAM...: two on each node, under weft-run, with the MPI that is there
four_ranks() {
	local mpiexec=$1/bin/mpiexec

	if [ -e "$1/bin/ompi_info" ]; then
		on_a weft-run "$mpiexec" --host a:2,b:2 "${@:2}"
	else
		on_a weft-run "$mpiexec" "${hydra_options[@]}" "${@:2}"
	fi
}

# moves NODE RECORD FIELD [NODE RECORD FIELD]... -- COMMAND...: whether COMMAND
# succeeds and advances all those counters
moves() {
	local names=() before=() i now

	while [ "$1" != -- ]; do
		names+=("$1 $2 $3")
		before+=("$(counter "$1" "$2" "$3")")
		shift 3
	done
	"${@:2}" || return
	for i in "${!names[@]}"; do
		# shellcheck disable=SC2086 # three words
		now=$(counter ${names[i]})
		((now > before[i])) || { echo "${names[i]} stayed at $now"; return 1; }
	done
}

# on_both_paths COMMAND...: whether it succeeds, and both nodes send messages by both paths
on_both_paths() {
	moves a local tx_messages b local tx_messages a wire tx_messages b wire tx_messages -- "$@"
}

# passes_mpi_test LAUNCHER...: whether it runs the last part of mpi-test, on both paths
passes_mpi_test() {
	on_both_paths expect 0 'passed: send-modes.*passed: threads' on_a "$@"
}
