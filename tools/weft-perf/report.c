// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The results, as a table or as JSON. */
#include <math.h>
#include <stdio.h>

#include "perf.h"

static bool as_json, any;

void report_begin(bool json)
{
	as_json = json;
	if (json)
		printf("[");
	else
		printf("%-14s %-6s %10s %10s %10s %10s %10s %10s %10s %10s\n", "provider", "op",
		       "bytes", "median_us", "p99_us", "p99.9_us", "mean_us",
		       "MB/s", "ops/s", "cpu_us");
}

static const char *percentile(char text[32], double value)
{
	if (isnan(value))
		return as_json ? "null" : "-";
	snprintf(text, 32, "%.2f", value);
	return text;
}

/* main.c lets no quote or backslash into a provider's name. */
void report_result(const struct result *r)
{
	double bandwidth = r->rate * r->size / 1e6;
	char a[32], b[32];
	const char *p99 = percentile(a, r->p99), *p999 = percentile(b, r->p999);

	if (as_json) {
		printf("%s\n  {\"provider\": \"%s\", \"op\": \"%s\", \"bytes\": %u, ",
		       any ? "," : "", r->provider, op_names[r->op], r->size);
		printf("\"median_us\": %.3f, \"p99_us\": %s, \"p99.9_us\": %s, \"mean_us\": %.3f, ",
		       r->median, p99, p999, r->mean);
		printf("\"mb_per_s\": %.3f, \"ops_per_s\": %.1f, \"cpu_us\": %.3f}",
		       bandwidth, r->rate, r->cpu);
	} else {
		printf("%-14s %-6s %10u %10.2f %10s %10s %10.2f %10.2f %10.1f %10.2f\n",
		       r->provider, op_names[r->op], r->size, r->median, p99, p999, r->mean,
		       bandwidth, r->rate, r->cpu);
	}
	any = true;
	fflush(stdout);
}

void report_end(void)
{
	if (as_json)
		printf("\n]\n");
}
