#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# weftctl's commands, and what they accept.
# For one kernel only: it starts many programs, which takes time.
# shellcheck disable=SC2317 # check calls the functions

. "$(dirname "$0")/../support/support.sh"

make_nodes a b
key=00112233445566778899aabbccddeeff
patience=$(scaled_time 15)s

ctl() {
	in_node a weftctl "$@"
}

ctl_as() {
	nsenter --net=/run/netns/a --setuid "$1" --setgid "$1" weftctl "${@:2}"
}

has_help() {
	local command

	expect 0 'weftctl status.*weftctl doctor' weftctl --help || return
	for command in status top metrics job key set apply ping doctor why; do
		expect 0 "^usage: weftctl $command" weftctl "$command" --help || return
	done
}

names_bad_usage() {
	expect 2 "unknown command 'staus'" weftctl staus &&
		expect 2 "unknown command 'job ad'" weftctl job ad 1 &&
		expect 2 'unknown option --frob' weftctl status --frob &&
		expect 2 'status does not take --user' weftctl status --user 0 &&
		expect 2 "unexpected argument 'x'" weftctl status x &&
		expect 2 'argument is missing' weftctl ping
}

adds_jobs() {
	ctl job add 7 --user daemon,4242 --cookie 0xbeef ids=4096 vcs=4k mrs=4KiB bytes=1.5G &&
		expect 0 'job ptag=7 cookie=0x0+beef users=daemon,4242 .* ids=0/4096 .* mrs=0/4096 vcs=0/4096 .* bytes=0/1610612736 ' ctl job list &&
		expect 1 'another cookie' ctl job add 7 --user 1
}

names_bad_job_arguments() {
	expect 2 "PTAG: '0'" weftctl job add 0 --user 1 &&
		expect 2 "no user 'no-such-user'" weftctl job add 8 --user no-such-user &&
		expect 2 "ids: '4x' is not a size" weftctl job add 8 --user 1 ids=4x &&
		expect 2 "ids: '-1'" weftctl job add 8 --user 1 ids=-1 &&
		expect 2 "bytes: '99999999T' is not between" weftctl job add 8 -u 1 bytes=99999999T &&
		expect 2 "unknown quota 'idz'" weftctl job add 8 --user 1 idz=1
}

shows_users_their_own_jobs() {
	expect 0 'ptag=7 cookie=0x0+ ' ctl_as 4242 job list &&
		expect 0 '^$' ctl_as 4243 job list &&
		expect 1 'needs root' ctl_as 4242 job del 7
}

deletes_jobs() {
	ctl job del 7 && expect 0 '^$' ctl job list && expect 1 'no job 7' ctl job del 7
}

makes_and_loads_keys() {
	weftctl key new "$scratch/old" && weftctl key new "$scratch/new" &&
		[[ $(stat -c %a "$scratch/old") == 600 && $(<"$scratch/old") != "$(<"$scratch/new")" ]] &&
		expect 1 'old: File exists' weftctl key new "$scratch/old" &&
		ctl key load "$scratch/old" "$scratch/new" &&
		expect 0 'count=2 source=namespace fingerprints=[0-9a-f]{16},[0-9a-f]{16}$' ctl key &&
		ctl key clear && expect 0 "^$(weftctl key)\$" ctl key show &&
		expect 0 'count=1 source=machine ' ctl key show
}

makes_a_keys_folder() {
	weftctl key new "$scratch/one/two//key" && weftctl key new "$scratch/one/key" &&
		expect 0 $'^755\n700\n700$' stat -c %a "$scratch"{,/one,/one/two} &&
		expect 1 'one/key/x: Not a directory' weftctl key new "$scratch/one/key/x/key"
}

shows_a_keys_fingerprint() {
	ctl key load - <<<"weft-key-1 $key" && expect 0 'fingerprints=0a4ccbf9c50afd5b$' ctl key &&
		ctl key clear
}

# The peer answers only if both spellings gave the same key.
reads_a_key_in_any_dress() {
	printf 'weft-key-1 %s' "$key" | ctl key load - &&
		printf '\xef\xbb\xbf# ours\r\n\r\n  weft-key-1\t%s \r\n' "${key^^}" |
		in_node b weftctl key load - &&
		ctl ping -c 1 -t "$patience" 10.88.0.2 &&
		ctl key clear && in_node b weftctl key clear
}

names_bad_key_files() {
	expect 1 "-:2: .* only the format 'weft-key-1'" weftctl key check - <<<$'\nweft-key-2 '"$key" &&
		expect 1 '-:1: .* 32 hexadecimal digits$' weftctl key check - <<<"weft-key-1 ${key}0" &&
		expect 1 'no key in it' weftctl key check /dev/null &&
		expect 1 'absent: No such file' weftctl key load "$scratch/absent"
}

sets_tunables() {
	ctl set death=1.5s linger=2min iface=10.88.0.0/24 &&
		expect 2 "death: '30' is not a time" ctl set linger=1s death=30 &&
		expect 2 "death: '1ms' is not between" ctl set death=1ms &&
		expect 2 "iface: '10.1.0.0/33' is not a subnet" ctl set iface=10.1.0.0/33 &&
		expect 2 "iface: '10.1.0/16' is not a subnet" ctl set iface=10.1.0/16 &&
		expect 2 "unknown tunable 'deaf'" ctl set deaf=1s &&
		expect 0 'death=1500ms linger=120s iface=10.88.0.0/24 ' ctl set &&
		ctl set death=10min iface=
}

sets_the_dscp() {
	local pair

	for pair in 63=63 0x1a=26 EF=46 cs6=48 AF21=18 0=0; do
		ctl set "dscp=${pair%=*}" && expect 0 " dscp=${pair#*=} " ctl set || return
	done
	expect 2 "dscp: '184' is not between 0 and 63" ctl set dscp=184 &&
		expect 2 "dscp: 'AF51' is neither a number from 0 to 63 nor a name" ctl set dscp=AF51 &&
		expect 2 "dscp: '' is neither" ctl set dscp=
}

# A namespace keeps its own setting, but the initial one's holds for all.
sets_encryption() {
	local status

	expect 2 "encrypt: 'yes' is neither on nor off" ctl set encrypt=yes &&
		ctl set Encrypt=ON && expect 0 ' encrypt=on ' ctl set && ctl set encrypt=off &&
		expect 0 '^off$' counter a node encrypt &&
		ctl job add 5 --user 1 --encrypt && expect 0 ' encrypt=on ' ctl job list &&
		ctl job add 5 --user 1 && expect 0 ' encrypt=off ' ctl job list && ctl job del 5 &&
		weftctl set encrypt=on || return
	expect 0 '^on$' counter a node encrypt && expect 0 ' encrypt=off ' ctl set
	status=$?
	weftctl set encrypt=off && return "$status"
}

# In a network namespace that an unprivileged user has made
as_owner() {
	setpriv --reuid 4242 --regid 4242 --clear-groups unshare --user --net "$@"
}

admits_user_namespaces() {
	mkdir "$scratch/admit" && echo user_namespaces=on >"$scratch/admit/tunables" &&
		expect 2 "user_namespaces: 'yes' is neither on nor off" ctl set user_namespaces=yes &&
		expect 0 'count=0 source=withheld fingerprints=-$' as_owner weftctl key &&
		ctl apply "$scratch/admit" && expect 0 'user_namespaces=on' weftctl set &&
		expect 0 'count=1 source=machine ' as_owner weftctl key &&
		ctl set user_namespaces=off && expect 0 'user_namespaces=off' weftctl set
}

applies_a_folder() {
	local etc=$scratch/etc

	mkdir "$etc" && in_node b weftctl apply "$etc" && weftctl key new "$etc/key" &&
		printf '# ours\r\ndeath=7s  linger=8s # both\r\n\r\n\tiface=eth0 dscp=cs1' >"$etc/tunables" &&
		in_node b weftctl apply "$etc" &&
		expect 0 'count=1 source=namespace' in_node b weftctl key &&
		expect 0 'death=7s linger=8s iface=eth0 dscp=8 ' in_node b weftctl set &&
		in_node b weftctl key clear
}

names_bad_folders() {
	local etc=$scratch/bad

	expect 1 'bad: No such file' ctl apply "$etc" && mkdir "$etc" &&
		echo death=7 >"$etc/tunables" &&
		expect 2 "bad/tunables:1: death: '7' is not a time" ctl apply "$etc" &&
		expect 1 'tunables/tunables: Not a directory' ctl apply "$etc/tunables" &&
		rm "$etc/tunables" && ln -s nowhere "$etc/key" &&
		expect 1 'bad/key: No such file' ctl apply "$etc"
}

# reads TEXT REGEX: whether a tunables file with that text gives settings that match
reads() {
	printf '%b' "$1" >"$scratch/typed/tunables" && ctl apply "$scratch/typed" &&
		expect 0 "$2" ctl set
}

reads_settings_as_typed() {
	local pinned

	mkdir "$scratch/typed" || return
	[[ $(ctl set) =~ \ (pinned=[0-9]+) ]] && pinned=${BASH_REMATCH[1]} &&
		reads 'DEATH = 2 Minutes\nlinger\t=45s Poller=OFF\niface="eth1" pinned= 64 MB' \
			'death=120s linger=45s iface=eth1 .* poller=off .* pinned=67108864 ' &&
		reads "iface= death = '3 s' pinned=1.5\xc2\xa0GiB poller =Auto" \
			'death=3s linger=45s iface= .* poller=auto .* pinned=1610612736 ' &&
		ctl set death = 10 min "$pinned" && expect 0 "death=600s .* $pinned " ctl set &&
		ctl job add 6 --user 1 Pinned = 2 GB ids=3 &&
		expect 0 ' ids=0/3 .* pinned=0/2147483648 ' ctl job list && ctl job del 6
}

# refuses LINE REGEX: as the third of a file, of which nothing may be applied
refuses() {
	printf 'death=9s\r\n# note\r\n%s\r\nlinger=9s\r\n' "$1" >"$scratch/typed/tunables" &&
		expect 2 "typed/tunables:3: $2" ctl apply "$scratch/typed"
}

names_bad_lines() {
	refuses 'death 2min' "'death' is not of the form NAME=VALUE" &&
		refuses 'iface="eth1' 'iface: the quote .* is not closed' &&
		refuses 'iface=eth0 eth1' "'eth1' is not of the form" &&
		refuses 'iface=eth0;' "iface: 'eth0;' is not one interface" &&
		refuses 'pinned=1 000' "pinned: '1 000' is not a size" &&
		refuses 'poller=often' "poller: 'often'" && expect 0 'death=600s ' ctl set
}

sets_the_poller() {
	ctl set poller=off && expect 2 "poller: 'often'" ctl set poller=often &&
		expect 0 'poller=off' ctl set && ctl set poller=auto
}

sets_the_local_paths_reach() {
	ctl set local = Machine && expect 2 "local: 'far'" ctl set poller=off local=far &&
		expect 0 'poller=auto local=machine ' ctl set && ctl set local=namespace
}

gives_a_job_cgroups() {
	local cgroup=/sys/fs/cgroup/red

	mkdir -p "$cgroup"/{a,'b c'} && at_exit+="rmdir $cgroup/{a,'b c',};" &&
		weftctl job add 11 --cgroup /red/a --cgroup "$cgroup/b c" &&
		weftctl --json job list | jq -e '.jobs[0] | .users == [] and .cgroups == ["/red/a", "/red/b c"]' &&
		expect 0 '11 +\(cgroup\) ' weftctl status &&
		weftctl job add 12 --user root && expect 1 'cgroup keeps it to job 11' \
			sh -c "echo 0 >$cgroup/a/cgroup.procs && WEFT_JOB=12 weftctl ping 127.0.0.1" &&
		expect 1 'another job has that cgroup' weftctl job add 12 --cgroup red/a &&
		expect 1 '/sys/fs/cgroup/none: No such file' weftctl job add 12 --cgroup none &&
		expect 1 'the root cgroup' weftctl job add 12 --cgroup '' &&
		expect 1 "only in the machine's own network namespace" ctl job add 12 --cgroup red &&
		weftctl job del 11 && weftctl job del 12
}

pings_hosts() {
	local host

	for host in 10.88.0.2 fd88::2 '[fd88::2]' localhost; do
		expect 0 'answer from .*1 of 1 answered' ctl ping -c 1 -t "$patience" "$host" ||
			return
	done
}

names_bad_hosts() {
	expect 2 "host '10.88.2'" weftctl ping 10.88.2 &&
		expect 2 "host '10.88.0.2:919': leave out the port" weftctl ping 10.88.0.2:919 &&
		expect 2 "host 'fe80::1': .* link-local" weftctl ping fe80::1 &&
		expect 2 "--count: '0'" weftctl ping -c 0 10.88.0.2
}

prints_json() {
	{
		ctl --json job add 9 --user 4242 ids=2
		ctl --json ping -c 2 -i 0s -t "$patience" 10.88.0.2
		ctl --json status
		ctl --json set
		ctl --json key
		ctl --json job del 'x"y'
	} | jq -se '.[0] == {} and .[1].answered == 2 and .[1].pings[0].node == .[2].peers[0].node and
		    .[2].jobs[0].ids.limit == 2 and .[2].counters.tx_packets > 0 and
		    .[3].tunables.death_ms == 600000 and .[4].keys.count == 1 and
		    (.[4].keys.fingerprints | length) == 1 and .[2].peers[0].nat == "no" and
		    (.[5].error | contains("x\"y"))'
}

check "every command has help" has_help
check "bad usage is named" names_bad_usage
check "a job is added with its users and quotas" adds_jobs
check "a job's bad arguments are named" names_bad_job_arguments
check "users see only their own jobs, and change none" shows_users_their_own_jobs
check "a job is deleted" deletes_jobs
check "keys are made, loaded and cleared" makes_and_loads_keys
check "a new key's folder is made" makes_a_keys_folder
check "a key has the same fingerprint everywhere" shows_a_keys_fingerprint
check "a key file may have CRLF, comments or no final newline" reads_a_key_in_any_dress
check "a bad key file is named, with its line" names_bad_key_files
check "tunables are set, all or none" sets_tunables
check "the code point is set by number or by name" sets_the_dscp
check "encryption is set for a job, a namespace or the machine" sets_encryption
check "users' namespaces get the key once they are admitted" admits_user_namespaces
check "a folder's key and tunables are applied" applies_a_folder
check "a bad folder is named, with its file" names_bad_folders
check "settings are read as people type them" reads_settings_as_typed
check "a bad setting is named, with its line" names_bad_lines
check "the poller is set" sets_the_poller
check "so is the reach of the local path" sets_the_local_paths_reach
check "a job is given cgroups, and a wrong one is named" gives_a_job_cgroups
check "ping takes names and addresses" pings_hosts
check "a bad host is named" names_bad_hosts
check "the commands print JSON" prints_json
check "a full disk is an error" expect 1 'cannot write' sh -c 'weftctl status >/dev/full'
finish
