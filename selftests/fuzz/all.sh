#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Run each fuzzer of this folder on the inputs that once broke it, and then
# 10,000 times from a fixed seed or, with WEFT_SOAK=1, for $WEFT_SOAK_SECONDS from a
# corpus that is kept in the build folder. Findings are left there too. The fixed
# run has no time limit but the runner's, which counts CPU time.
shopt -s nullglob
# shellcheck source=../support/support.sh
. "$(dirname "$0")/../support/support.sh"

fuzz() {
	local source=$1 name=${1##*/} corpus=$scratch/corpus-${1##*/} status=0
	local program=$WEFT_BUILD/selftests/fuzz/$name findings=("$source"/*)
	local limit=(-seed="${WEFT_TEST_SEED:-1}" -runs=10000 -timeout=0)

	if [ -n "${WEFT_SOAK:-}" ]; then
		corpus=$program.corpus
		limit=(-max_total_time="${WEFT_SOAK_SECONDS:-600}" -timeout=20)
	fi
	mkdir -p "$corpus"
	{
		{ ((${#findings[@]} == 0)) || "$program" "${findings[@]}"; } &&
			"$program" "${limit[@]}" -len_control=0 -max_len=1024 \
				-artifact_prefix="$program." "$corpus"
	} >"$scratch/log" 2>&1 || status=$?
	if ((status == 0)); then
		grep -a DONE "$scratch/log" | comment
		pass "$name"
	else
		grep -av '^#[0-9]' "$scratch/log" | tail -n 60 | comment
		fail "$name"
	fi
}

for file in "$(dirname "$0")"/*.c; do
	fuzz "${file%.c}"
done
finish
