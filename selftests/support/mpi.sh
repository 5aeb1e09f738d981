# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
#
# For the tests that launch MPI jobs, on the nodes a and b of make_nodes.

# shellcheck source=SCRIPTDIR/../support/support.sh
. "$(dirname "${BASH_SOURCE[0]}")/support.sh"

rsh=$(realpath "$(dirname "${BASH_SOURCE[0]}")/rsh")

# shellcheck source=SCRIPTDIR/../../tools/vm/mpi-env
. "$(dirname "${BASH_SOURCE[0]}")/../../tools/vm/mpi-env"
export OMPI_MCA_plm_rsh_agent=$rsh OMPI_MCA_mpi_yield_when_idle=1

# on_a COMMAND...: as the host called a
on_a() {
	"$rsh" a "$(printf '%q ' "$@")"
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

# passes_mpi_test LAUNCHER...: whether it runs the last part of mpi-test, on both paths
passes_mpi_test() {
	moves a local tx_messages b local tx_messages a wire tx_messages b wire tx_messages -- \
		expect 0 'passed: send-modes.*passed: threads' on_a "$@"
}
