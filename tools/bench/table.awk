# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# weft beside the best other contestant in each row: medians, ranges and their ratio.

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

function print_setting(setting,  i, part, rival) {
	printf "\n%-46s %-22s %-34s %s\n", setting, "weft", "best other", "ratio"
	for (i = 1; i <= row_count; i++) {
		split(rows[i], part, "|")
		if (part[1] != setting)
			continue
		rival = best_rival(rows[i])
		if (rival == "")
			printf "  %-44s %s\n", part[2], describe(rows[i], "weft")
		else
			printf "  %-44s %-22s %-34s %s\n", part[2], describe(rows[i], "weft"),
			       rival " " describe(rows[i], rival),
			       median(rows[i], rival) ? \
					sprintf("%.2f", median(rows[i], "weft") / median(rows[i], rival)) : "-"
	}
}

END {
	for (n = 1; n <= row_count; n++) {
		split(rows[n], name, "|")
		if (!printed[name[1]]++)
			print_setting(name[1])
	}
}
