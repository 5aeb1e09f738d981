// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * NAME=VALUE pairs, as people type them on a command line or in a file. A line may have several.
 * There may be blanks around "=" and before a unit, and quotes around a value.
 */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "weftctl.h"

#define QUOTES	"\"'"

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, BLANKS);
}

static bool starts_setting(const char *text)
{
	return *skip_blanks(text + strcspn(text, BLANKS "=")) == '=';
}

/* The length of a value that has no quotes. The word behind a number is its unit. */
static size_t bare_length(const char *value)
{
	size_t len = strcspn(value, BLANKS);
	const char *unit = skip_blanks(value + len);

	if (isdigit((unsigned char)*value) && *unit && !starts_setting(unit))
		return unit + strcspn(unit, BLANKS) - value;
	return len;
}

static char *copy_of(const char *text, size_t len)
{
	return must_have(strndup(text, len));
}

/* @text follows the "=". Returns what follows the value. */
static const char *take_value(struct setting *setting, const char *text)
{
	const char *value = skip_blanks(text), *end;

	if (*value && strchr(QUOTES, *value)) {
		end = strchr(value + 1, *value);
		if (!end)
			die(EXIT_USAGE, "%s: the quote before %s is not closed", setting->name,
			    value + 1);
		setting->value = copy_of(value + 1, end - value - 1);
		return end + 1;
	}
	/* "iface= death=2min" clears the first. */
	end = value != text && starts_setting(value) ? value : value + bare_length(value);
	setting->value = copy_of(value, end - value);
	return end;
}

static void add_line(struct settings *settings, const char *text)
{
	while (*(text = skip_blanks(text))) {
		struct setting *setting = &settings->at[settings->count];
		size_t len = strcspn(text, BLANKS "=");

		if (!len || !starts_setting(text))
			die(EXIT_USAGE, "'%.*s' is not of the form NAME=VALUE",
			    (int)strcspn(text, BLANKS), text);
		if (settings->count++ == SETTINGS_MAX)
			die(EXIT_FAILURE, "more than %d settings", SETTINGS_MAX);
		setting->line = error_line;
		setting->name = lower_case(copy_of(text, len));
		text = take_value(setting, skip_blanks(text + len) + 1);
	}
}

void settings_of_words(struct settings *settings, char *const *words, int count)
{
	char *line = NULL;
	size_t size;
	FILE *joined = must_have(open_memstream(&line, &size));

	for (int i = 0; i < count; i++)
		fprintf(joined, "%s ", words[i]);
	fclose(joined);
	settings->count = 0;
	add_line(settings, must_have(line));
	free(line);
}

void settings_of_file(struct settings *settings, const char *path)
{
	char text[TEXT_FILE_MAX], *next = read_text(text, path), *line;

	settings->count = 0;
	error_place = path;
	for (error_line = 1; (line = next_line(&next)); error_line++)
		add_line(settings, line);
	error_line = 0;
}

void settings_free(struct settings *settings)
{
	for (int i = 0; i < settings->count; i++) {
		free(settings->at[i].name);
		free(settings->at[i].value);
	}
	error_place = NULL;
	error_line = 0;
}
