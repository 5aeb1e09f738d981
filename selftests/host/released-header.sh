#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# All that a program took from the released weft.h still holds in today's, which may
# only have gained things. A structure may not grow, since such programs allocate it.
# shellcheck disable=SC2317 # check calls the functions
set -o pipefail
# shellcheck source=../support/support.sh
. "$(dirname "$0")/../support/support.sh"

top=$(realpath "$(dirname "$0")/../..")
released=$top/selftests/released/weft.h
today=$top/lib/weft.h

# Each of these prints one kind of fact about HEADER, one a line.

# The values of the released macros and enumerators
constants() {
	{
		echo '#include <stdio.h>'
		echo 'int main(void) {'
		{
			cc -E -dM "$released" | awk '$2 ~ /^WEFT_/ && NF > 2 { print $2 }'
			cc -E -P "$released" | grep -oE '\bWEFT_[A-Z0-9_]+'
		} | sed 's/.*/printf("& = %lld, %zu bytes\\n", (long long)(&), sizeof(&));/'
		echo '}'
	} | cc -include "$1" -xc -o "$scratch/constants" - && "$scratch/constants"
}

# The size and alignment of each structure, and the offset and type of each field
layouts() {
	clang -fsyntax-only -Xclang -fdump-record-layouts-complete -xc "$1" | awk '
		/^\*\*\*/ { name = ""; getline; if ($4 ~ /^weft_/) name = $4; next }
		name && NF { $1 = $1; print name ": " $0 }'
}

prototypes() {
	cc -fsyntax-only -aux-info "$scratch/prototypes" -xc "$1" &&
		sed -n 's|^/\*.*\*/ \(extern .*weft_.*\)|\1|p' "$scratch/prototypes"
}

# still_hold KIND COUNT: the released header has so many such facts, and today's has each
still_hold() {
	"$1" "$released" | sort -u >"$scratch/then" && "$1" "$today" | sort -u >"$scratch/now" ||
		return
	echo "$(wc -l <"$scratch/then") $1 were found, and $2 expected. No longer true:"
	! comm -23 "$scratch/then" "$scratch/now" | grep . && (($(wc -l <"$scratch/then") == $2))
}

# At the version that such programs ask for
all_exported() {
	prototypes "$released" | sed -E 's/.*(weft_[a-z_]+) \(.*/\1@WEFT_1/' | sort >"$scratch/then" &&
		nm -D --defined-only "$WEFT_BUILD/lib/libweft.so.1" |
		awk '{ sub(/@@/, "@"); print $3 }' | sort >"$scratch/now" &&
		! comm -23 "$scratch/then" "$scratch/now" | grep .
}

MAKEFLAGS='' flock "$WEFT_BUILD" make -s -C "$top" -j"$(nproc)" lib || bail_out "the build failed"

check "the copy of the released header is untouched" \
	expect 0 ^6d88d2378d7e795b83b95eaef6d8ee46 sha256sum "$released"
check "constants keep their values" still_hold constants 96
check "structures keep their sizes, and fields their offsets and types" still_hold layouts 117
check "functions keep their prototypes" still_hold prototypes 99
check "libweft.so.1 exports them all" all_exported
finish
