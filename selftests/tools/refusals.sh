#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# What a program says when its peer's node refuses it.
# For one kernel only: it starts many programs, which takes time.
# shellcheck disable=SC2317 # check calls the functions

. "$(dirname "$0")/../support/support.sh"
. "$(dirname "$0")/../support/ranks.sh"

make_nodes a b

# says ID REGEX
says() {
	eventually 60 has_said "$@" || ! cat "$scratch/rank$1"
}

another_user() {
	local as=(setpriv --reuid 4242)

	rank b 2 receives && as=(setpriv --reuid 4243) && rank a 1 receives 10.88.0.2 2 &&
		says 1 'user 4243 has no process on its node; .* user id'
}

another_job() {
	in_node a weftctl job add 7 --user root && in_node b weftctl job add 7 -u root --cookie 1 &&
		WEFT_JOB=7 rank a 1 receives 10.88.0.2 2 && says 1 'job 7 is not on its node'
}

# No process of b is in the machine's job.
no_endpoint() {
	weftctl job add 8 --user root && at_exit+='weftctl job del 8;' &&
		WEFT_JOB=8 rank a 1 receives 10.88.0.2 2 && says 1 'no such endpoint in this job'
}

gone() {
	rank b 2 receives && rank a 1 receives 10.88.0.2 2 &&
		eventually 60 expect 0 '"wire_rx_messages": [1-9]' in_node b weftctl status --json &&
		kill "${ranks[2]}" && says 1 'that process has gone' &&
		! has_said 1 'has no process'
}

check "user ids that differ" then_end_ranks another_user
check "a job that is not there" then_end_ranks another_job
check "an endpoint that is not there" then_end_ranks no_endpoint
check "a process that has gone" then_end_ranks gone
finish
