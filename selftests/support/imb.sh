# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
#
# For running the Intel MPI Benchmarks.

# shellcheck source=SCRIPTDIR/../support/mpi.sh
. "$(dirname "${BASH_SOURCE[0]}")/mpi.sh"

# The rows of the last run that had their data checked, as a build with -DCHECK does
checked_rows() {
	awk '/^# Benchmarking/ { name = $3; checked = 0 }
	     $NF == "defects" { checked = 1; next }
	     checked && $1 ~ /^[0-9]+$/ { print name, $0 }' "$scratch/imb"
}

# imb MPI_PREFIX PROGRAM [ARGUMENT]...: whether it runs to its end on four ranks, over weft, and
# finds no defect. A benchmark of two ranks has one on each node.
imb() {
	local status=0

	on_both_paths four_ranks "$1" env LD_LIBRARY_PATH="$1/lib" "$2" -npmin 4 -map 2x2 \
		-iter 3,40,3 -time 1000 "${@:3}" >"$scratch/imb" 2>&1 || status=$?
	tail -n 30 "$scratch/imb"
	((status == 0)) && grep -q 'All processes entering MPI_Finalize' "$scratch/imb" &&
		! grep -Ei 'invalid|error|time-out' "$scratch/imb" &&
		! checked_rows | grep -v ' 0\.00$'
}
