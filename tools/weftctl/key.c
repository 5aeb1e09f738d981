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
	if (keys->count == WEFT_KEYS_MAX)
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

static void format_hex(char *text, const uint8_t *bytes, int len)
{
	for (int i = 0; i < len; i++)
		snprintf(text + 2 * i, 3, "%02x", bytes[i]);
}

void format_fingerprint(char text[FINGERPRINT_TEXT], const struct weft_node_info *info, int key)
{
	format_hex(text, info->fingerprint[key], WEFT_FINGERPRINT_SIZE);
}

void explain_no_key(struct problem *problem, const struct weft_node_info *info)
{
	if (info->key_source == WEFT_KEYS_WITHHELD) {
		problem_cause(problem, "key-withheld", "an unprivileged user made this %s",
			      "network namespace, so it reaches only its own machine");
		problem_remedy(problem, "use the host's network, or have root run %s",
			       "'weftctl set user_namespaces=on'");
	} else {
		problem_cause(problem, "no-key",
			      "this node has no cluster key, so it reaches only its own machine");
		problem_remedy(problem, "as root, run 'weftctl key new /etc/weft/key' once, %s",
			       "copy that file to every node, and run 'weftctl apply' on each");
	}
}

static const char *source_name(unsigned int source)
{
	switch (source) {
	case WEFT_KEYS_MACHINE:
		return "machine";
	case WEFT_KEYS_NAMESPACE:
		return "namespace";
	case WEFT_KEYS_WITHHELD:
		return "withheld";
	default:
		return "unknown";
	}
}

static int key_show(const struct args *args)
{
	char text[WEFT_KEYS_MAX][FINGERPRINT_TEXT];
	const char *fingerprints[WEFT_KEYS_MAX];
	struct device dev;
	int count;

	device_open(&dev);
	for (count = 0; count < dev.info.keys && count < WEFT_KEYS_MAX; count++) {
		format_fingerprint(text[count], &dev.info, count);
		fingerprints[count] = text[count];
	}
	out_record("keys");
	out_number("count", dev.info.keys);
	out_string("source", source_name(dev.info.key_source));
	out_words("fingerprints", fingerprints, count);
	out_record_end();
	return EXIT_SUCCESS;
}

/* Those that lead to the file @path and are missing */
static void make_folders(char *path)
{
	for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		if (mkdir(path, 0700) && errno != EEXIST)
			die(EXIT_FAILURE, "%s: %s", path, strerror(errno));
		*slash = '/';
	}
}

static int key_new(const struct args *args)
{
	char digits[KEY_DIGITS + 1], *path = args->word[0];
	uint8_t key[WEFT_KEY_SIZE];
	int fd, error;

	if (getrandom(key, sizeof(key), 0) != sizeof(key))
		die(EXIT_FAILURE, "cannot get random bytes: %s", strerror(errno));
	format_hex(digits, key, sizeof(key));

	if (!strcmp(path, "-")) {
		if (json)
			out_string("key", digits);
		else
			printf(TAG " %s\n", digits);
		return EXIT_SUCCESS;
	}
	make_folders(path);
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
	out_record("keys");
	out_number("count", keys.count);
	out_record_end();
	return EXIT_SUCCESS;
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
	.help =
	"Show a fingerprint of each cluster key, to compare with another node's, and the\n"
	"keys' source. The keys themselves cannot be read back.\n"
	"\n"
	"  machine    the initial network namespace's, which the others inherit\n"
	"  namespace  they were loaded in this network namespace\n"
	"  withheld   an unprivileged user made this one; see 'weftctl set --help'\n",
};

const struct command key_new_command = {
	.name = "key new",
	.min_words = 1,
	.max_words = 1,
	.run = key_new,
	.synopsis = "FILE",
	.help =
	"Write a random key to FILE, which must not exist, or for '-' print it. A missing\n"
	"folder is made, with mode 700.\n",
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
	"Two nodes can talk if they have any key in common. To change keys while jobs\n"
	"run, load NEW OLD on all nodes, and then NEW alone.\n",
};

const struct command key_clear_command = {
	.name = "key clear",
	.run = key_load,
	.help =
	"Remove the keys that were loaded here. A network namespace goes back to the\n"
	"machine's keys. A machine with none reaches only itself.\n",
};
