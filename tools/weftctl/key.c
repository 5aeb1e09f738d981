// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The cluster key. A key file has one or two lines of the form
 *
 *	weft-key-1 00112233445566778899aabbccddeeff
 *
 * in which 1 is the format's version. No message quotes a key.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "weftctl.h"

#define TAG_PREFIX	"weft-key-"
#define TAG		TAG_PREFIX "1"
#define KEY_DIGITS	(2 * WEFT_KEY_SIZE)

static uint8_t hex_digit(char c)
{
	return c <= '9' ? c - '0' : (c | 0x20) - 'a' + 10;
}

static void parse_line(struct weft_keys *keys, char *line, const char *path, int number)
{
	char *rest = NULL, *tag, *digits;

	tag = strtok_r(line, BLANKS, &rest);
	if (!tag)
		return;
	if (strncasecmp(tag, TAG_PREFIX, strlen(TAG_PREFIX)))
		die(EXIT_FAILURE, "%s:%d: no '%s' here; make a key with 'weftctl key new'", path,
		    number, TAG);
	digits = strtok_r(NULL, BLANKS, &rest);
	if (digits && strcasecmp(tag, TAG))
		die(EXIT_FAILURE, "%s:%d: this weftctl reads only the format '%s'", path, number,
		    TAG);
	if (!digits || strspn(digits, "0123456789abcdefABCDEF") != KEY_DIGITS ||
	    digits[KEY_DIGITS] || strtok_r(NULL, BLANKS, &rest))
		die(EXIT_FAILURE, "%s:%d: a key is '%s', a blank and %d hexadecimal digits", path,
		    number, TAG, KEY_DIGITS);
	if (keys->count == 2)
		die(EXIT_FAILURE, "%s:%d: a third key, but a node holds two at most", path, number);

	for (int i = 0; i < WEFT_KEY_SIZE; i++, digits += 2)
		keys->key[keys->count][i] = hex_digit(digits[0]) << 4 | hex_digit(digits[1]);
	keys->count++;
}

static void read_keys(struct weft_keys *keys, const char *path)
{
	char text[TEXT_FILE_MAX], *next = read_text(text, path), *line;
	uint32_t before = keys->count;
	struct stat st;

	if (strcmp(path, "-") && !stat(path, &st) && S_ISREG(st.st_mode) && (st.st_mode & 0004))
		fprintf(stderr, "weftctl: warning: every user can read %s; chmod 600 it\n", path);
	for (int number = 1; (line = next_line(&next)); number++)
		parse_line(keys, line, path, number);
	if (keys->count == before)
		die(EXIT_FAILURE, "%s: there is no key in it", path);
}

static int show_count(uint32_t count)
{
	out_record("keys");
	out_number("count", count);
	out_record_end();
	return EXIT_SUCCESS;
}

static int key_show(const struct args *args)
{
	struct device dev;

	device_open(&dev);
	return show_count(dev.info.keys);
}

static int key_new(const struct args *args)
{
	const char *path = args->word[0];
	char digits[KEY_DIGITS + 1];
	uint8_t key[WEFT_KEY_SIZE];
	int fd, error;

	if (getrandom(key, sizeof(key), 0) != sizeof(key))
		die(EXIT_FAILURE, "cannot get random bytes: %s", strerror(errno));
	for (int i = 0; i < WEFT_KEY_SIZE; i++)
		snprintf(digits + 2 * i, 3, "%02x", key[i]);

	if (!strcmp(path, "-")) {
		if (json)
			out_string("key", digits);
		else
			printf(TAG " %s\n", digits);
		return EXIT_SUCCESS;
	}
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		die(EXIT_FAILURE, "%s: %s", path, strerror(errno));
	if (dprintf(fd, TAG " %s\n", digits) < 0 || fsync(fd) || close(fd)) {
		error = errno;
		unlink(path);
		die(EXIT_FAILURE, "%s: %s", path, strerror(error));
	}
	return EXIT_SUCCESS;
}

static int key_check(const struct args *args)
{
	struct weft_keys keys = {};

	read_keys(&keys, args->word[0]);
	return show_count(keys.count);
}

/* With no file, this removes the keys. */
static int key_load(const struct args *args)
{
	struct weft_keys keys = {};
	struct device dev;
	int error;

	for (int i = 0; i < args->count; i++)
		read_keys(&keys, args->word[i]);
	device_open(&dev);
	error = device_change(&dev, WEFT_IOC_KEY_SET, &keys);
	if (error)
		die(EXIT_FAILURE, "cannot set the keys: %s", strerror(error));
	return EXIT_SUCCESS;
}

const struct command key_show_command = {
	.name = "key show",
	.run = key_show,
	.help = "Show how many cluster keys this node has. They cannot be read back.\n",
};

const struct command key_new_command = {
	.name = "key new",
	.min_words = 1,
	.max_words = 1,
	.run = key_new,
	.synopsis = "FILE",
	.help = "Write a random key to FILE, which must not exist, or for '-' print it.\n",
};

const struct command key_check_command = {
	.name = "key check",
	.min_words = 1,
	.max_words = 1,
	.run = key_check,
	.synopsis = "FILE",
	.help = "Check a key file without loading it.\n",
};

const struct command key_load_command = {
	.name = "key load",
	.min_words = 1,
	.max_words = 2,
	.run = key_load,
	.synopsis = "FILE [FILE]",
	.help =
	"Replace this node's keys by the one or two in the files ('-' is standard input).\n"
	"The first signs, and either is accepted. To change keys while jobs run, finish\n"
	"each of these on all nodes before the next: load OLD NEW; load NEW OLD; load NEW.\n",
};

const struct command key_clear_command = {
	.name = "key clear",
	.run = key_load,
	.help = "Remove the keys. The node then trusts whoever can send from a privileged port.\n",
};
