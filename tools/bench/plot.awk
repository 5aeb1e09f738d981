# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Median latency over message size, as SVG: a panel for two nodes and one for one.
# Both axes are logarithmic, and an empty message is drawn at 16 bytes.

function x_of(bytes) {
	return 50 + 19 * (log(bytes < 16 ? 16 : bytes) / log(2) - 4)
}

function y_of(us) {
	return 290 - 50 * log(us) / log(10)
}

function text(x, y, words, anchor, colour) {
	printf "<text x='%d' y='%d' text-anchor='%s' fill='%s'>%s</text>\n", x, y, anchor, colour, words
}

function rule(x1, y1, x2, y2) {
	printf "<path d='M%d %d L%d %d' stroke='#ddd'/>\n", x1, y1, x2, y2
}

function axes(setting,  i, label) {
	text(240, 20, setting ": microseconds one way", "middle", "black")
	for (i = 0; i <= 5; i++) {
		rule(50, y_of(10^i), 430, y_of(10^i))
		text(45, y_of(10^i) + 4, 10^i, "end", "black")
	}
	split("0,256 B,4 KiB,64 KiB,1 MiB,16 MiB", label, ",")
	for (i = 1; i <= 6; i++) {
		rule(x_of(16^i), 40, x_of(16^i), 290)
		text(x_of(16^i), 308, label[i], "middle", "black")
	}
}

function panel(setting, left,  i, j, word, who, points, order, seen, colour) {
	printf "<g transform='translate(%d 0)'>\n", left
	axes(setting)
	for (i = 1; i <= row_count; i++) {
		if (rows[i] !~ "^" setting "[|][0-9]+ [KM]?i?B latency, us$")
			continue
		split(substr(rows[i], length(setting) + 2), word, " ")
		for (j = 1; j <= field_size[rows[i]]; j++) {
			who = contestants[rows[i], j]
			if (!(who in points))
				order[++seen] = who
			points[who] = points[who] sprintf(" %.1f,%.1f",
				x_of(word[1] * (word[2] == "MiB" ? 2^20 : word[2] == "KiB" ? 2^10 : 1)),
				y_of(median(rows[i], who)))
		}
	}
	split("#c00 #06c #080 #888", colour, " ")
	for (i = 1; i <= seen; i++) {
		printf "<polyline points='%s' fill='none' stroke='%s' stroke-width='2'/>\n",
		       points[order[i]], colour[i]
		text(60, 42 + 15 * i, order[i], "start", colour[i])
	}
	print "</g>"
}

END {
	print "<svg xmlns='http://www.w3.org/2000/svg' width='920' height='340'" \
	      " font-family='sans-serif' font-size='12'>"
	print "<rect width='920' height='340' fill='white'/>"
	panel("two nodes", 0)
	panel("one node", 460)
	text(460, 332, "Measured in an emulated guest", "middle", "#666")
	print "</svg>"
}
