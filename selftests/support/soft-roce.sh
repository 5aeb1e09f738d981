# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
#
# For tests that have two guests, after support.sh: a Soft-RoCE device on each.

make_devices() {
	local command='modprobe -a ib_uverbs rdma_rxe && rdma link add rxe0 type rxe netdev eth0'

	on node2 "$command" &
	{ sh -c "$command" && wait $!; } || bail_out "cannot make the Soft-RoCE devices"
}

# How many this guest's device has sent and received
packets() {
	cat /sys/class/infiniband/rxe0/ports/1/hw_counters/{sent,rcvd}_pkts | awk '{ n += $1 } END { print n }'
}
