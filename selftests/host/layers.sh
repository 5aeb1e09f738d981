#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The include check of "make lint", on small trees that each break one rule.
# shellcheck disable=SC2317 # check calls the functions

# shellcheck source=../support/support.sh
. "$(dirname "$0")/../support/support.sh"

layers=$(realpath "$(dirname "$0")/../../tools/mk/layers.py")
tree=$scratch/tree

# write FILE [OPERAND OF AN INCLUDE]...
write() {
	local operand

	mkdir -p "$(dirname "$tree/$1")"
	for operand in "${@:2}"; do
		echo "#include $operand"
	done >>"$tree/$1"
}

good_tree() {
	rm -rf "$tree"
	write uapi/weft.h '<linux/types.h>'
	write kernel/base/timer.h '"uapi/weft.h"'
	write kernel/net/route.h '<net/route.h>' '"kernel/base/timer.h"'
	write kernel/nic/vc.h '"../net/route.h"' '"kernel/base/timer.h"'
	write kernel/device.h '"nic/vc.h"'
	write kernel/tests/vc.c '"../device.h"'
	write lib/weft.h
	write lib/core/device.h '"uapi/weft.h"'
	write lib/path/wire/wire.h '"core/device.h"'
	write lib/path/choose.c '"wire/wire.h"'
	write lib/msg/ep.h '"weft.h"' '"core/device.h"'
	write lib/fabric/ep.h '<weft.h>'
	write lib/fabric/ep.c '"ep.h"'
	write selftests/support/support.h '"lib/core/device.h"'
	write selftests/lib/pair.h '"support/support.h"'
	write tools/weftctl/weftctl.h
}

# refuses FILE OPERAND TARGET
refuses() {
	good_tree
	write "$1" "$2"
	expect 1 "^$1:1: ${1%/*} may not include $3\$" "$layers" "$tree"
}

# ring STATUS REGEX COUNT: so many sources, each of which includes the next one's header
ring() {
	local i

	good_tree
	for ((i = 0; i < $3; i++)); do
		write "kernel/nic/$i.h"
		write "kernel/nic/$i.c" "\"$i.h\"" "\"$(((i + 1) % $3)).h\""
	done
	expect "$1" "$2" "$layers" "$tree"
}

# with STATUS REGEX FILE LINE...
with() {
	good_tree
	write "$3"
	printf '%s\n' "${@:4}" >"$tree/$3"
	expect "$1" "$2" "$layers" "$tree"
}

good_tree
check "includes of lower layers pass" expect 0 '^$' "$layers" "$tree"
for operand in '"kernel/nic/vc.h"' '"../nic/vc.h"' '"kernel/base/../nic/vc.h"' \
	       '<kernel/nic/vc.h>'; do
	check "a higher layer is refused as $operand" \
		refuses kernel/net/x.c "$operand" kernel/nic/vc.h
done
check "a folder may not include its parent" \
	refuses kernel/nic/x.c '"../device.h"' kernel/device.h
check "the provider has only weft.h" refuses lib/fabric/x.c '"msg/ep.h"' lib/msg/ep.h
check "the provider has no uapi" refuses lib/fabric/x.c '"uapi/weft.h"' uapi/weft.h
check "only lib/path sees a path" refuses lib/msg/x.c '"path/wire/wire.h"' lib/path/wire/wire.h
check "the local path does not see the wire path" \
	refuses lib/path/local/x.c '"../wire/wire.h"' lib/path/wire/wire.h
check "folders of tests do not see each other" \
	refuses selftests/abi/x.c '"lib/pair.h"' selftests/lib/pair.h
check "a file in no layer cannot be included" \
	refuses lib/core/x.c '"tools/weftctl/weftctl.h"' tools/weftctl/weftctl.h
check "a source in an unknown folder is refused" \
	with 1 '^kernel/nic/new/x.c: kernel/nic/new is not a layer' kernel/nic/new/x.c
check "an include counts under any condition and spacing" \
	with 1 '^kernel/net/x.c:4: .* may not include' kernel/net/x.c \
	'char *s = "/*";' '#if 0 /* two' 'lines */' ' # /**/ include"../nic/vc.h"' '#endif /* 0 */'
check "an include in a comment does not count" \
	with 0 '^$' kernel/net/x.c '/*' '#include "../nic/vc.h"' '*/'
check "an include by macro is refused" \
	with 1 '^kernel/net/x.c:1: cannot tell' kernel/net/x.c '#include HEADER'
check "a cycle of 8 passes" ring 0 '^$' 8
check "a cycle of 9 is refused" ring 1 '^9 files include each other' 9
finish
