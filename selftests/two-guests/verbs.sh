#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The verbs path, over Soft-RoCE between two kernels.
# shellcheck disable=SC2317 # check calls the functions

. "$(dirname "$0")/../support/support.sh"
. "$(dirname "$0")/../support/soft-roce.sh"
. "$(dirname "$0")/../../tools/vm/mpi-env"
export OMPI_MCA_plm_rsh_agent=on

make_devices
cd "$scratch" || exit

# payload PATH: the bytes of this guest's messages, puts and gets. The module's own count of bytes
# has PINGs too, of which a slow guest's timeouts bring any number.
payload() {
	weftctl status --json | jq -en "input.$1 | .tx_bytes + .rx_bytes + .put_bytes + .get_bytes"
}

# by_device PACKETS COMMAND...: it succeeds, and the wire carries little. The device carries that
# many, and enough for all that the library says it gave it, at 1 KiB each.
by_device() {
	local carried verbs wire

	carried=$(packets) verbs=$(payload verbs) wire=$(payload wire)
	"${@:2}" || return
	carried=$(($(packets) - carried))
	verbs=$(($(payload verbs) - verbs)) wire=$(($(payload wire) - wire))
	echo "device: $carried packets for $verbs bytes; wire: $wire bytes"
	((carried >= $1 && carried * 1024 >= verbs && verbs > 0 && wire < 100 * $1))
}

# by_wire COMMAND...
by_wire() {
	local before messages

	before=$(counter "" verbs tx_messages) messages=$(counter "" wire tx_messages)
	"$@" && (($(counter "" verbs tx_messages) == before && $(counter "" wire tx_messages) > messages))
}

# perf THERE HERE ARGUMENT...: weft-perf, behind those words on each side
perf() {
	on node2 "$1 weft-perf" &
	sh -c "$2 weft-perf -p weft -t 20 ${*:3} node2" && wait $!
}

# accesses PATH: how many puts and gets the status on standard input has for it
accesses() {
	jq -en "input.$1 | .puts + .gets"
}

# The library counts by the connection's path, so only the target's module knows which it has served.
few_by_module() {
	local posted served

	posted=$(weftctl status --json | accesses verbs)
	served=$(on node2 weftctl status --json | accesses counters)
	"$@" || return
	posted=$(($(weftctl status --json | accesses verbs) - posted))
	served=$(($(on node2 weftctl status --json | accesses counters) - served))
	echo "the module has served $served of $posted"
	((served * 4 < posted))
}

pingpong() {
	local command=(env WEFT_PATH=verbs fi_pingpong -p weft -e rdm -m tagged -c -S 4096 -I 100)

	on node2 "${command[*]}" &
	eventually 60 on node2 'ss -Hltn sport 47592 | grep -q .' && "${command[@]}" node2 && wait $!
}

# listens ID: whether a weft-cat on node2 takes requests there. The id is listed before it is
# enabled. But weft-cat makes an eventfd when it first sleeps, which is for a request.
listens() {
	local pid

	pid=$(on node2 weftctl status --json | jq ".cdms[] | select(.first_id == $1).pid")
	[ -n "$pid" ] && on node2 "grep -qs eventfd-count /proc/$pid/fdinfo/*"
}

pipe() {
	tar -cf tree.tar -C "$WEFT_BUILD" lib/libweft.so.1 bin/weftctl
	on node2 'WEFT_PATH=verbs weft-cat -l 7000 </dev/null | cksum' >there &
	eventually 60 listens 7000 &&
		WEFT_PATH=verbs weft-cat node2 7000 <tree.tar && wait $! && cksum <tree.tar | cmp - there
}

# libfabric itself needs the library, so this uses a native program.
without_libibverbs() {
	: >libibverbs.so.1
	on node2 "$named weft-cat -l 7002 </dev/null" >there &
	eventually 60 listens 7002 &&
		echo hello | env "$named" WEFT_LOG=debug LD_LIBRARY_PATH="$scratch" weft-cat node2 7002 &&
		wait $! && grep -x hello there
}

is_busy() {
	(($(packets) > $1 + 300))
}

# ends_in_error COMMAND...: whether that makes a transfer fail
ends_in_error() {
	local before client

	before=$(packets)
	on node2 'echo $$ >/run/sink; WEFT_PATH=verbs exec weft-cat -l 7001 </dev/null >/dev/null' &
	eventually 60 listens 7001 || return
	expect 1 weft-cat: timeout 60 sh -c 'WEFT_PATH=verbs weft-cat node2 7001 </dev/zero' &
	client=$!
	eventually 60 is_busy "$before" && "$@" && wait "$client" && wait
}

# outlives COMMAND...: whether a stream that is busy before, during and after that crosses intact
outlives() {
	local before client status=0

	before=$(packets)
	rm -f enough
	on node2 'WEFT_PATH=verbs weft-cat -l 7003 </dev/null | cksum' >there &
	eventually 60 listens 7003 || return
	{ until [ -e enough ]; do cat tree.tar; done; cat tree.tar; } | tee sent |
		WEFT_PATH=verbs weft-cat node2 7003 &
	client=$!
	eventually 60 is_busy "$before" && "$@" || status=1
	: >enough
	wait "$client" && wait && ((status == 0)) && cksum <sent | cmp - there
}

forced=WEFT_PATH=verbs named=WEFT_RDMA=rxe0
check "fi_pingpong checks its data" by_device 800 pingpong
check "NetPIPE finds its data intact" by_device 2000 \
	expect 0 '196609 bytes[^
]*Integrity check passed' \
	env $forced weft-run mpirun --mca pml cm --host node1,node2 \
	NPopenmpi -i -n 2 -u 262144 -o np.out
check "messages, puts and gets cross intact" by_device 2000 perf $forced $forced -o msg,put,get -s 64,200k
check "small puts and gets go by the device" \
	few_by_module perf $forced $forced -o put,get -s 64 -t 500
check "atomics work beside it" perf $forced $forced -o atomic
check "a stream crosses intact" by_device 200 pipe
check "a device that is named is used without being forced" by_device 500 perf $named $named -s 64,64k

check "Soft-RoCE is otherwise left alone" by_wire perf "" "" -s 64
check "a peer that has no device is reached by the wire" by_wire perf WEFT_RDMA=off $named -s 64
check "a low memlock limit leaves the wire, and the log says why" by_wire \
	expect 0 'using the wire path.*ulimit -l' \
	perf $named "ulimit -l 64; $named setpriv --bounding-set -ipc_lock" -s 64
check "a node that cannot load libibverbs runs as before" by_wire \
	expect 0 'no RDMA.*libibverbs' without_libibverbs
check "forcing the path to a peer that has none is an error" \
	expect 1 'forced' perf WEFT_RDMA=off $forced -s 64
wait

# shellcheck disable=SC2016 # for the other guest's shell
check "a killed peer is an error" ends_in_error on node2 'kill -KILL $(cat /run/sink)'
check "a stream outlives the sender's device" outlives rdma link delete rxe0
rdma link add rxe0 type rxe netdev eth0 || bail_out "cannot make the device again"
check "a stream outlives the receiver's device" outlives on node2 rdma link delete rxe0
rdma link delete rxe0
finish
