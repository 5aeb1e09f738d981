// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* How doctor prints its findings. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "doctor.h"

#define MARGIN	17
#define WIDTH	100

struct findings findings;

/* On a terminal a long text goes on in its own column. Elsewhere it stays one line, for grep. */
static void print_text(const char *first, const char *text)
{
	int room = WIDTH - MARGIN - strlen(first);

	fputs(first, stdout);
	while (isatty(STDOUT_FILENO) && room > 0 && (int)strlen(text) > room) {
		const char *blank = memrchr(text, ' ', room + 1);

		if (!blank)
			break;
		printf("%.*s\n%*s", (int)(blank - text), text, WIDTH - room, "");
		text = blank + 1;
	}
	puts(text);
}

void print_finding(const char *check, enum verdict verdict, const struct problem *finding)
{
	static const char *const names[] = { "ok", "unknown", "warning", "fault" };
	static struct problem last;
	bool listed = findings.host && findings.brief;

	if (json) {
		out_record("check");
		out_string("check", check);
		out_string("verdict", names[verdict]);
		out_string("problem", finding->name);
		out_string("cause", finding->cause);
		out_string("remedy", finding->remedy);
		if (findings.host)
			out_string("host", findings.host->name.s);
		out_record_end();
		return;
	}
	printf("%-8s%-9s", names[verdict], check);
	print_text(listed ? word_of("%.60s: ", findings.host->name.s).s : "", finding->cause);
	if (finding->remedy[0] && strcmp(finding->remedy, last.remedy)) {
		printf("%*s", MARGIN, "");
		print_text("remedy: ", finding->remedy);
	}
	last = *finding;
	fflush(stdout);
}

void report(const char *check, enum verdict verdict, const struct problem *finding)
{
	findings.count[verdict]++;
	if (json || verdict != OK || !findings.host || !findings.brief)
		print_finding(check, verdict, finding);
}

void report_ok(const char *check, const char *format, ...)
{
	struct problem finding = { .name = "" };
	va_list args;

	va_start(args, format);
	vsnprintf(finding.cause, sizeof(finding.cause), format, args);
	va_end(args);
	report(check, OK, &finding);
}
