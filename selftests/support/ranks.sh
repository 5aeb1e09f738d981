# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash disable=SC2154 # support.sh has $scratch
#
# Ranks of progs/rank.c, for the tests of weftctl. Source it after support.sh.

ranks=() as=()
at_exit+='end_ranks;'

# has_said ID REGEX
has_said() {
	[[ $(<"$scratch/rank$1") =~ $2 ]]
}

# rank NODE ID HABIT [HOST PEER_ID]...: starts one under "${as[@]}", with the pid ${ranks[ID]}
rank() {
	: >"$scratch/rank$2"
	nsenter --net="/run/netns/$1" "${as[@]}" "$WEFT_BUILD/selftests/progs/rank" "${@:2}" \
		>"$scratch/rank$2" 2>&1 &
	ranks[$2]=$!
	eventually 60 has_said "$2" '^up'
}

end_ranks() {
	((${#ranks[@]} == 0)) || { kill -KILL "${ranks[@]}"; wait "${ranks[@]}"; } 2>/dev/null
	ranks=()
}

# then_end_ranks COMMAND...
then_end_ranks() {
	local status=0

	"$@" || status=$?
	end_ranks
	return "$status"
}

# holds FILTER COMMAND...: whether a filter of jq's holds for the command's JSON
holds() {
	local output

	output=$("${@:2}" --json)
	jq -en "input | $1" <<<"$output" >/dev/null || ! echo "not so: $1; of $output"
}
