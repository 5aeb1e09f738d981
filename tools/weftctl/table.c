// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Aligned tables. One that is too wide goes on below, where its first columns are repeated. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "weftctl.h"

#define WIDTH		100
#define GAP		2

static void add_cell(struct table *table, const char *text, size_t len)
{
	unsigned int *width = &table->width[table->count % table->columns];

	if (table->count == table->room) {
		table->room = 2 * table->room + TABLE_COLUMNS;
		table->cells = must_have(reallocarray(table->cells, table->room, sizeof(char *)));
	}
	table->cells[table->count++] = must_have(strndup(text, len));
	*width = len > *width ? len : *width;
}

void table_init(struct table *table, unsigned int keys, const char *heads)
{
	*table = (struct table){ .keys = keys, .columns = 1 };
	for (const char *c = heads; *c; c++)
		table->columns += *c == ' ';
	for (unsigned int i = 0; i < table->columns; i++) {
		table->left[i] = *heads == '<';
		heads += table->left[i];
		add_cell(table, heads, strcspn(heads, " "));
		heads += strcspn(heads, " ") + 1;
	}
}

void cell(struct table *table, struct word word)
{
	add_cell(table, word.s, strlen(word.s));
}

/* Where the part ends that starts at the column @first */
static unsigned int part_end(const struct table *table, unsigned int first)
{
	unsigned int width = table->width[first], end = first + 1;

	for (unsigned int i = 0; i < table->keys; i++)
		width += table->width[i] + GAP;
	for (; end < table->columns && width + GAP + table->width[end] <= WIDTH; end++)
		width += GAP + table->width[end];
	return end;
}

static void print_row(const struct table *table, size_t row, unsigned int first, unsigned int end)
{
	int owed = 0;

	for (unsigned int i = 0; i < end; i++) {
		const char *text = table->cells[row * table->columns + i];
		int spare = table->width[i] - strlen(text);

		if (i >= table->keys && i < first)
			continue;
		printf("%*s%s", owed + (table->left[i] ? 0 : spare), "", text);
		owed = GAP + (table->left[i] ? spare : 0);
	}
	putchar('\n');
}

void table_finish(struct table *table)
{
	size_t rows = table->count / table->columns;

	for (unsigned int first = table->keys, end; rows > 1 && first < table->columns;
	     first = end) {
		end = part_end(table, first);
		putchar('\n');
		for (size_t row = 0; row < rows; row++)
			print_row(table, row, first, end);
	}
	for (size_t i = 0; i < table->count; i++)
		free(table->cells[i]);
	free(table->cells);
}
