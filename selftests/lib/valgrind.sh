#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# What valgrind makes of a program that receives into fresh heap.
# For one kernel only: other tests make the same calls of the module.
# shellcheck disable=SC2317 # check calls the functions
# shellcheck source=../support/support.sh
. "$(dirname "$0")/../support/support.sh"

make_nodes a

# fresh PATH [ARGUMENT]
fresh() {
	in_node a env WEFT_PATH="$1" WEFT_RDMA=off valgrind -q --error-exitcode=3 \
		--read-inline-info=no "$WEFT_BUILD/selftests/progs/fresh" "${@:2}"
}

for path in local wire; do
	check "valgrind has no complaint on the $path path" expect 0 '^done$' fresh $path
done
check "it still sees a byte beyond the message" \
	expect 3 'uninitialised value.*look_at|uninitialised value.*main' fresh wire overrun
finish
