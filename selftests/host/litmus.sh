#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The orderings in ../litmus/, under the kernel's memory model.
#
# A test's "exists" is its bad outcome. Each line that ends in "// LETTER" is a barrier, and
# has a twin of the test without it. The test's head says which functions have that barrier,
# in lines of "LETTER: FILE FUNCTION".
# shellcheck disable=SC2317 # check calls the functions

. "$(dirname "$0")/../support/support.sh"

cd "$(dirname "$0")/../.." || exit

# herd7 says "Never" of a test that cannot run at all, and flags a data race.
never() {
	tools/mk/herd "$1" | tee "$scratch/out" &&
		grep -Eq '^Observation [^ ]+ Never 0 [1-9]' "$scratch/out" &&
		! grep -q '^Flag' "$scratch/out"
}

# twin_fails TEST LETTER
twin_fails() {
	sed -E "\\|// $2\$| {
		/smp_[rw]?mb/d
		s/smp_store_release\\(/WRITE_ONCE(*/
		s/smp_load_acquire\\(/READ_ONCE(*/
		s/_return_release/_return_relaxed/
	}" "$1" >"$scratch/twin.litmus" &&
		expect 0 'Observation [^ ]+ Sometimes' tools/mk/herd "$scratch/twin.litmus"
}

# in_the_code TEST LETTER
in_the_code() {
	local barrier file function sites=0

	case $(grep "// $2\$" "$1") in
	*after_atomic*)	barrier='smp_mb__after_atomic\(|__atomic_load_n\(.*SEQ_CST' ;;
	*smp_mb*)	barrier='(smp_mb|full_barrier)\(' ;;
	*smp_rmb*)	barrier='smp_rmb\(' ;;
	*smp_wmb*)	barrier='smp_wmb\(' ;;
	*_release*)	barrier='(store|return)_release\(' ;;
	*_acquire*)	barrier='load_acquire\(' ;;
	*)		return 1 ;;
	esac
	while read -r file function; do
		expect 0 "$barrier" sed -n "/^[a-z].*[ *]$function(/,/^}/p" "$file" || return
		((++sites))
	done < <(sed -n "s/^ \\* $2: //p" "$1")
	((sites))
}

for test in selftests/litmus/*.litmus; do
	name=$(basename "$test" .litmus)
	check "$name: the bad outcome never happens" never "$test"
	mapfile -t letters < <(sed -n 's|.*; // \([A-Z]\)$|\1|p' "$test")
	((${#letters[@]})) || fail "$name marks its barriers"
	for letter in "${letters[@]}"; do
		check "$name: without $letter it does" twin_fails "$test" "$letter"
		check "$name: the code has $letter" in_the_code "$test" "$letter"
	done
done
finish
