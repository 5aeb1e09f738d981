#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Two kernels, and a link with no offloads between them.

. "$(dirname "$0")/../support/support.sh"

ok=' +ok: weft sent [1-9]'
check "the demo runs fi_pingpong and Open MPI over weft" \
	expect 0 "64 B$ok.*256 KiB$ok.*NetPIPE\), 64 B$ok" \
	"$(dirname "$0")/../../tools/vm/demo"

on node2 weft-perf &
check "messages, puts, gets and atomics cross over IPv6 with their data intact" \
	expect 0 'weft +msg +262144.*weft +put +262144.*weft +get +262144.*weft +atomic' \
	weft-perf -p weft -o msg,put,get,atomic -s 1,5000,256k -t 5 fd77::2
wait
finish
