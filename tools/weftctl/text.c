// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Small text files, as any editor may have saved them. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "weftctl.h"

#define UTF8_BOM	"\xef\xbb\xbf"
#define UTF8_NBSP	"\xc2\xa0"

/* Text that is pasted from a web page has these. */
static void replace_hard_blanks(char *text)
{
	while ((text = strstr(text, UTF8_NBSP)))
		memset(text, ' ', strlen(UTF8_NBSP));
}

char *read_text(char text[TEXT_FILE_MAX], const char *path)
{
	FILE *file = strcmp(path, "-") ? fopen(path, "re") : stdin;
	size_t len;

	if (!file)
		die(EXIT_FAILURE, "%s: %s", path, strerror(errno));
	len = fread(text, 1, TEXT_FILE_MAX, file);
	if (ferror(file))
		die(EXIT_FAILURE, "%s: %s", path, strerror(errno));
	if (len == TEXT_FILE_MAX)
		die(EXIT_FAILURE, "%s: longer than %d bytes", path, TEXT_FILE_MAX - 1);
	if (memchr(text, '\0', len))
		die(EXIT_FAILURE, "%s: binary or UTF-16, but it must be plain text", path);
	text[len] = '\0';
	replace_hard_blanks(text);
	if (file != stdin)
		fclose(file);
	return strncmp(text, UTF8_BOM, strlen(UTF8_BOM)) ? text : text + strlen(UTF8_BOM);
}

char *next_line(char **text)
{
	char *line = *text, *end = line + strcspn(line, "\r\n");

	if (!*line)
		return NULL;
	*text = end + (strncmp(end, "\r\n", 2) ? !!*end : 2);
	*end = '\0';
	line[strcspn(line, "#")] = '\0';
	return line;
}

char *lower_case(char *text)
{
	for (char *c = text; *c; c++)
		*c = tolower((unsigned char)*c);
	return text;
}
