#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The library's tests on the verbs path, with their two sides in different guests.
# shellcheck disable=SC2317 # check calls the functions

. "$(dirname "$0")/../support/support.sh"
. "$(dirname "$0")/../support/soft-roce.sh"

make_devices
cd "$scratch" || exit

# mirrored PROGRAM PACKETS: both guests pass, and the device carries at least that many
mirrored() {
	local command=("$WEFT_BUILD/selftests/$1" -v verbs) carried status=0

	carried=$(packets)
	on node2 "WEFT_TEST_SEED=${WEFT_TEST_SEED:-1} WEFT_TEST_HERE=10.77.0.2" \
		"WEFT_TEST_THERE=10.77.0.1 ${command[*]}" >there 2>&1 &
	WEFT_TEST_HERE=10.77.0.1 WEFT_TEST_THERE=10.77.0.2 "${command[@]}" >here 2>&1 || status=1
	wait $! || status=1
	carried=$(($(packets) - carried))
	cat here there
	echo "cases: $(grep -c '^ok' here); the device's packets: $carried" >summary
	((status == 0 && carried >= $(scaled_count "$2"))) && grep -q '^ok' here &&
		! grep -q '# SKIP' here there
}

# There is about a packet for each KiB, but atomics stay on the wire.
for program in lib/messages:20000 lib/traffic:1000 lib/rma:4000 lib/regions:1000 lib/atomics:1 \
	       lib/streams:4000 lib/streams-load:1000; do
	check "${program%:*}" mirrored "${program%:*}" "${program#*:}"
	comment <summary
done

on node2 rdma link delete rxe0
rdma link delete rxe0
finish
