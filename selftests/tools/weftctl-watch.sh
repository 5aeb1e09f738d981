#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# weftctl top and weftctl metrics, while ranks run. Run it from the top of the tree.
# For one kernel only: it starts many programs, which takes time.
# shellcheck disable=SC2317 # check calls the functions

. "$(dirname "$0")/../support/support.sh"
. "$(dirname "$0")/../support/ranks.sh"

make_nodes a b
{ ip -n a link set eth0 down && ip -n a link set eth0 name 'e"\0' up &&
	weftctl job add 7 --user root && WEFT_JOB=7 rank b 2 receives &&
	WEFT_JOB=7 rank a 1 receives 10.88.0.2 2 && rank a 3 sleeps; } || bail_out "cannot start"
at_exit+='weftctl job del 7;'

ctl() {
	in_node a weftctl "$@"
}

# Each message has 8 KiB.
top_gives_amounts() {
	eventually 60 holds "
		(.cdms | map(.pid) == [${ranks[1]}, ${ranks[3]}] and .[1].tx_bytes == 0) and
		(.cdms[0] | .tx_messages > 0 and .rtt_us > 0 and
			    (.tx_bytes / 8192 - .tx_messages | fabs) <= 1) and
		.jobs[0].ptag == 7 and .jobs[0].tx_bytes == .cdms[0].tx_bytes and
		.peers[0].tx_bytes > 0 and .peers[0].tx_bytes == (.rails | map(.tx_bytes) | add)" \
		ctl top -i 200ms
}

top_shows_tables() {
	local some='+[1-9][0-9.]*' n=$'\n' rows

	rows="processes 1/1, .*$n +7 +root $some ${some}[KM]iB .*PID.*$n *${ranks[1]} +rank +7 $some "
	rows+=".*SILENT.*IFACE.*${n}10.88.0.2 +e.x22.x5c0 +active ${some}[KM]iB "
	eventually 60 expect 0 "$rows" ctl top -c 2 -i 200ms --job 7
}

top_shows_retransmissions() {
	netem_to b loss 20% &&
		eventually 60 holds '[.jobs, .cdms, .peers, .rails | .[0].retransmits] | min > 0' \
			ctl top -i 300ms && netem_to b
}

# Every sample has the form that Prometheus reads, follows its type, and comes once.
well_formed() {
	awk '/^# HELP / { next }
	     /^# TYPE / { family = $3; bad += (family ~ /_total$/) != ($4 == "counter"); next }
	     !/^weft_[a-z_]+([{]([a-z]+="([^"\\]|\\\\)*",?)+[}])? [0-9.e+-]+$/ ||
	     index($1, family) != 1 || seen[$1]++ { print; bad++ }
	     END { exit bad || !family }' "$1"
}

metrics_tell_the_state() {
	local line text

	ctl metrics >"$scratch/metrics" && well_formed "$scratch/metrics" || return
	text=$(<"$scratch/metrics")
	for line in 'processes 2' 'connections\{path="wire"\} 1' 'retransmits_total [1-9]' \
		'operation_bytes_total\{path="wire",kind="sent"\} [1-9]' \
		'job_quota_used\{ptag="7",uid="",quota="cdms"\} 2' \
		'rail_up\{peer="10.88.0.2",from="10.88.0.1",iface="e\\\\x22\\\\x5c0"\} 1'; do
		expect 0 $'\n'"weft_$line" echo "$text" || return
	done
}

# The guests have no systemd, so this reads the command out of the unit as that would.
service() {
	local command

	command=$(sed -n '/^ExecStart=/,/[^\\]$/ { s/^ExecStart=//; s/\\$//; s/\$\$/$/g; p }' \
		tools/packaging/weft-metrics.service)
	TEXTFILE_DIR=$scratch/textfiles "$@" sh -c "${command//$'\n'/ }"
}

service_keeps_a_file() {
	mkdir "$scratch/textfiles" && service env &&
		well_formed "$scratch/textfiles/weft.prom" &&
		expect 1 'is missing here' service unshare --mount \
			sh -ec 'mount -t tmpfs none /dev; "$@"' sh &&
		expect 0 '^$' ls "$scratch/textfiles"
}

check "top gives the amounts of an interval" top_gives_amounts
check "top shows tables" top_shows_tables
check "top shows retransmissions" top_shows_retransmissions
check "metrics tell the node's state" metrics_tell_the_state
check "the service writes a file, or removes it" service_keeps_a_file
finish
