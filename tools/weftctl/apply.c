// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The settings that a node keeps in files, which modprobe applies. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "weftctl.h"

#define DEFAULT_FOLDER	"/etc/weft"

/* A link that leads nowhere counts, so that a key which has gone missing is an error. */
static bool find_file(char *path, const char *folder, const char *name)
{
	struct stat st;

	if (snprintf(path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
		die(EXIT_USAGE, "%s: %s", folder, strerror(ENAMETOOLONG));
	if (!lstat(path, &st))
		return true;
	if (errno != ENOENT)
		die(EXIT_FAILURE, "%s: %s", path, strerror(errno));
	return false;
}

static void apply_tunables(const char *path)
{
	struct settings settings;

	settings_of_file(&settings, path);
	if (settings.count)
		set_tunables(&settings);
	settings_free(&settings);
}

static int apply(const struct args *args)
{
	const char *folder = args->count ? args->word[0] : DEFAULT_FOLDER;
	char path[PATH_MAX], *word = path;
	struct stat st;

	if (args->count && stat(folder, &st))
		die(EXIT_FAILURE, "%s: %s", folder, strerror(errno));
	/* Encryption is on before a key lets any peer in. */
	if (find_file(path, folder, "tunables"))
		apply_tunables(path);
	if (find_file(path, folder, "key"))
		key_load_command.run(&(struct args){ .count = 1, .word = &word });
	return EXIT_SUCCESS;
}

const struct command apply_command = {
	.name = "apply",
	.max_words = 1,
	.run = apply,
	.synopsis = "[FOLDER]",
	.help =
	"Load the keys in FOLDER/key, and set the NAME=VALUE pairs in FOLDER/tunables.\n"
	"What a missing file would set stays as it is. FOLDER is " DEFAULT_FOLDER " by default.\n"
	"Once weft is installed, 'modprobe weft' runs this.\n",
};
