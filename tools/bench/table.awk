# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# weft beside the best other contestant in each row: medians, ranges and ratios.

function brief(x) {
	return sprintf(x >= 100 ? "%.0f" : x >= 10 ? "%.1f" : "%.2f", x)
}

function describe(row, who) {
	if (count[row, who] == 1)
		return brief(median(row, who))
	return brief(median(row, who)) " (" brief(least(row, who)) "-" brief(most(row, who)) ")"
}

function best_rival(row,  i, who, best, sign) {
	sign = row ~ /(\/s|%)$/ ? -1 : 1
	for (i = 1; i <= field_size[row]; i++) {
		who = contestants[row, i]
		if (who != "weft" && (best == "" || sign * median(row, who) < sign * median(row, best)))
			best = who
	}
	return best
}

# Of the medians, and then the median of each round's own. A machine whose speed drifts
# spoils the second less.
function ratios(row, rival,  round) {
	if (!median(row, rival))
		return "-"
	for (round = 1; round <= count[row, rival] && count[row, rival] == count[row, "weft"]; round++)
		if (in_round[row, rival, round])
			insert(row, "ratio",
			       in_round[row, "weft", round] / in_round[row, rival, round])
	return sprintf("%-6.2f %s", median(row, "weft") / median(row, rival),
		       count[row, "ratio"] ? sprintf("%.2f", median(row, "ratio")) : "-")
}

function print_setting(setting,  i, part, rival) {
	printf "\n%-46s %-22s %-34s %s\n", setting, "weft", "best other", "ratio  paired"
	for (i = 1; i <= row_count; i++) {
		split(rows[i], part, "|")
		if (part[1] != setting)
			continue
		rival = best_rival(rows[i])
		if (rival == "")
			printf "  %-44s %s\n", part[2], describe(rows[i], "weft")
		else
			printf "  %-44s %-22s %-34s %s\n", part[2], describe(rows[i], "weft"),
			       rival " " describe(rows[i], rival), ratios(rows[i], rival)
	}
}

END {
	for (n = 1; n <= row_count; n++) {
		split(rows[n], name, "|")
		if (!printed[name[1]]++)
			print_setting(name[1])
	}
}
