// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Lists of hosts, in Slurm's notation: "login,node[01-16,20]" or "rack[1-2]-[1-8]". */
#include <ctype.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "weftctl.h"

#define HOSTS_MAX	4096
#define DIGITS		"0123456789"

struct expansion {
	struct hosts *hosts;
	const char *pattern;
	int family;
	char name[NI_MAXHOST];
};

static void add_host(struct expansion *e)
{
	struct hosts *hosts = e->hosts;

	if (hosts->count == HOSTS_MAX)
		die(EXIT_USAGE, "'%s': a list has at most %d hosts", e->pattern, HOSTS_MAX);
	parse_host(append(hosts), e->name, e->family);
}

static no_return void die_of_range(const struct expansion *e)
{
	die(EXIT_USAGE, "hosts '%s': brackets hold numbers and rising ranges, as in node[01-16,20]",
	    e->pattern);
}

static unsigned long take_number(const struct expansion *e, const char **text)
{
	size_t len = strspn(*text, DIGITS);

	if (!len || len > 9)
		die_of_range(e);
	*text += len;
	return strtoul(*text - len, NULL, 10);
}

/* Adds each host whose name is the @len bytes so far, and then what @rest stands for. */
// NOLINTNEXTLINE(misc-no-recursion): once for each bracket of a pattern, whose length has a limit
static void expand(struct expansion *e, size_t len, const char *rest)
{
	const char *at = strchrnul(rest, '['), *close = strchr(at, ']');

	len += sprintf(e->name + len, "%.*s", (int)(at - rest), rest);
	if (!*at) {
		add_host(e);
		return;
	}
	if (!close)
		die_of_range(e);
	while (at++ != close) {
		int width = strspn(at, DIGITS);
		unsigned long first = take_number(e, &at), last = first;

		if (*at == '-') {
			at++;
			last = take_number(e, &at);
		}
		if (last < first || (*at != ',' && at != close))
			die_of_range(e);
		for (unsigned long n = first; n <= last; n++)
			expand(e, len + sprintf(e->name + len, "%0*lu", width, n), close + 1);
	}
}

/* No number is longer than the brackets that it comes from, so no name is than its pattern. */
static void add_pattern(struct hosts *hosts, const char *pattern, int family)
{
	struct expansion e = { .hosts = hosts, .pattern = pattern, .family = family };

	if (strlen(pattern) >= sizeof(e.name))
		die(EXIT_USAGE, "hosts '%.40s...': longer than %zu characters", pattern,
		    sizeof(e.name) - 1);
	if (!strchr(pattern, ':') || *pattern != '[') {
		expand(&e, 0, pattern);
		return;
	}
	/* An IPv6 address in its brackets */
	sprintf(e.name, "%s", pattern);
	add_host(&e);
}

/* Up to a blank or a comma that is outside brackets */
static size_t pattern_length(const char *text)
{
	bool inside = false;
	size_t len = 0;

	for (; text[len] && (inside || (text[len] != ',' && !isspace((unsigned char)text[len])));
	     len++)
		inside = text[len] == '[' || (inside && text[len] != ']');
	return len;
}

void parse_hosts(struct hosts *hosts, const struct args *args)
{
	*hosts = (struct hosts){};
	for (int i = 0; i < args->count; i++) {
		for (const char *text = args->word[i]; *text;) {
			size_t len = pattern_length(text);
			char *pattern = must_have(strndup(text, len));

			if (len)
				add_pattern(hosts, pattern, args->family);
			free(pattern);
			text += len ?: 1;
		}
	}
	if (args->count && !hosts->count)
		die(EXIT_USAGE, "the list of hosts is empty");
}
