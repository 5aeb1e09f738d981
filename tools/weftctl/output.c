// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Records, as text or as JSON. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "weftctl.h"

bool json;
const char *error_place;
unsigned int error_line;

/* JSON: whether the top-level object and a list are open, and a value came last */
static bool started, in_list, need_comma;

/*
 * Any user chooses the name of a process, so nothing but printable ASCII gets
 * through. In text a value has no blank either.
 */
static void put_escaped(const char *text)
{
	for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
		if (*c >= ' ' + !json && *c <= '~' && *c != '\\' && *c != '"')
			putchar(*c);
		else
			printf(json ? "\\u%04x" : "\\x%02x", *c);
	}
}

static void put_string(const char *text)
{
	fputs(json ? "\"" : "", stdout);
	put_escaped(text);
	fputs(json ? "\"" : "", stdout);
}

/* @name is NULL for an element of a JSON array. */
static void begin_value(const char *name)
{
	if (!json) {
		printf(" %s=", name);
		return;
	}
	fputs(!started ? "{" : need_comma ? ", " : "", stdout);
	if (name)
		printf("\"%s\": ", name);
	started = true;
	need_comma = true;
}

static void open_bracket(const char *name, char bracket)
{
	begin_value(name);
	putchar(bracket);
	need_comma = false;
}

static void close_bracket(char bracket)
{
	putchar(bracket);
	need_comma = true;
}

void out_list(const char *name)
{
	if (json)
		open_bracket(name, '[');
	in_list = true;
}

void out_list_end(void)
{
	if (json)
		close_bracket(']');
	in_list = false;
}

void out_record(const char *kind)
{
	if (json)
		open_bracket(in_list ? NULL : kind, '{');
	else
		fputs(kind, stdout);
}

void out_record_end(void)
{
	close_bracket(json ? '}' : '\n');
}

void out_number(const char *name, uint64_t value)
{
	begin_value(name);
	printf("%" PRIu64, value);
}

void out_hex(const char *name, uint64_t value)
{
	char text[20];

	snprintf(text, sizeof(text), "0x%016" PRIx64, value);
	out_string(name, text);
}

void out_string(const char *name, const char *value)
{
	begin_value(name);
	put_string(value);
}

void out_words(const char *name, const char *const *words, unsigned int count)
{
	begin_value(name);
	fputs(json ? "[" : count ? "" : "-", stdout);
	for (unsigned int i = 0; i < count; i++) {
		fputs(i ? "," : "", stdout);
		put_string(words[i]);
	}
	fputs(json ? "]" : "", stdout);
}

void out_address(const char *name, const uint8_t *ip)
{
	char text[INET6_ADDRSTRLEN];

	format_address(text, ip);
	out_string(name, text);
}

void out_quota(const char *name, uint64_t used, uint64_t limit)
{
	begin_value(name);
	if (json)
		printf("{\"used\": %" PRIu64 ", \"limit\": %" PRIu64 "}", used, limit);
	else
		printf("%" PRIu64 "/%" PRIu64, used, limit);
}

int out_finish(int status)
{
	if (json)
		puts(started ? "}" : "{}");
	if (!fflush(stdout) && !ferror(stdout))
		return status;
	fprintf(stderr, "weftctl: cannot write the output: %s\n", strerror(errno));
	return EXIT_FAILURE;
}

void die(int status, const char *format, ...)
{
	char text[1024];
	va_list args;
	int len = 0;

	if (error_place && error_line)
		len = snprintf(text, sizeof(text), "%.500s:%u: ", error_place, error_line);
	else if (error_place)
		len = snprintf(text, sizeof(text), "%.500s: ", error_place);
	va_start(args, format);
	vsnprintf(text + len, sizeof(text) - len, format, args);
	va_end(args);

	if (json) {
		if (in_list)
			out_list_end();
		out_string("error", text);
	}
	out_finish(status);
	fprintf(stderr, "weftctl: %s\n", text);
	exit(status);
}

void *must_have(void *memory)
{
	if (!memory)
		die(EXIT_FAILURE, "out of memory");
	return memory;
}
