#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# An arm64 node and an x86-64 one. weft-perf checks the bytes and the results of atomics.
# shellcheck disable=SC2317 # check calls the functions

. "$(dirname "$0")/../support/support.sh"

perf='weft-perf -p weft -o msg,put,get,atomic -s 1,5000,256k -t 5'
rows='weft +msg +262144.*weft +put +262144.*weft +get +262144.*weft +atomic'

differ() {
	expect 0 '^aarch64$' uname -m && expect 0 '^x86_64$' on node2 uname -m
}

# exchange SERVER CLIENT ADDRESS
exchange() {
	on "$1" weft-perf &
	expect 0 "$rows" on "$2" "$perf $3" && wait $!
}

check "the guests' architectures differ" differ
check "arm64 sends, puts, gets and adds to x86-64" exchange node2 node1 10.77.0.2
check "x86-64 does the same to arm64" exchange node1 node2 fd77::1
finish
