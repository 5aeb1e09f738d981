# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Reads samples. A row is SETTING|FIGURE; rows[] and each row's contestants[] are in
# the order first seen.

BEGIN { FS = "|" }

$4 !~ /^-?[0-9.]+(e[-+][0-9]+)?$/ {
	print "not a sample: " $0 >"/dev/stderr"
	exit 1
}

{
	row = $1 "|" $2
	if (!(row in field_size))
		rows[++row_count] = row
	if (!((row, $3) in count))
		contestants[row, ++field_size[row]] = $3
	insert(row, $3, $4 + 0)
	in_round[row, $3, count[row, $3]] = $4 + 0
}

# Keeps them sorted.
function insert(row, who, sample,  i) {
	for (i = ++count[row, who]; i > 1 && value[row, who, i - 1] > sample; i--)
		value[row, who, i] = value[row, who, i - 1]
	value[row, who, i] = sample
}

function median(row, who,  n) {
	n = count[row, who]
	return (value[row, who, int((n + 1) / 2)] + value[row, who, int(n / 2) + 1]) / 2
}

function least(row, who) {
	return value[row, who, 1]
}

function most(row, who) {
	return value[row, who, count[row, who]]
}
