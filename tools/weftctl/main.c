// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* weftctl looks at a node and configures it. This file finds the command and its options. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "weftctl.h"

static const struct command *const commands[] = {
	&status_command, &top_command, &metrics_command,
	&job_list_command, &job_add_command, &job_del_command,
	&key_show_command, &key_new_command, &key_check_command, &key_load_command,
	&key_clear_command,
	&set_command, &apply_command, &ping_command, &doctor_command, &why_command,
	NULL
};

static const char short_options[] = ":hju:g:C:ec:i:t:J:p:P:a46";
static const struct option long_options[] = {
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ "json", no_argument, NULL, 'j' },
	{ "user", required_argument, NULL, 'u' },
	{ "cgroup", required_argument, NULL, 'g' },
	{ "cookie", required_argument, NULL, 'C' },
	{ "encrypt", no_argument, NULL, 'e' },
	{ "count", required_argument, NULL, 'c' },
	{ "interval", required_argument, NULL, 'i' },
	{ "timeout", required_argument, NULL, 't' },
	{ "job", required_argument, NULL, 'J' },
	{ "pid", required_argument, NULL, 'p' },
	{ "peer", required_argument, NULL, 'P' },
	{ "all", no_argument, NULL, 'a' },
	{ "ipv4", no_argument, NULL, '4' },
	{ "ipv6", no_argument, NULL, '6' },
	{}
};

/* The options seen, by letter */
static bool given[128];

static const char *option_name(int letter)
{
	const struct option *option = long_options;

	while (option->name && option->val != letter)
		option++;
	return option->name;
}

static void take_option(struct args *args, int letter)
{
	const char **values[128] = {
		['u'] = &args->users, ['C'] = &args->cookie, ['c'] = &args->repeat,
		['i'] = &args->interval, ['t'] = &args->timeout, ['J'] = &args->job,
		['p'] = &args->pid, ['P'] = &args->peer,
	};

	if (values[letter] && given[letter])
		die(EXIT_USAGE, "--%s is given twice%s", option_name(letter),
		    letter == 'u' ? "; put commas between users" : "");
	if (values[letter])
		*values[letter] = optarg;
	else if (letter == 'g')
		*append(&args->cgroups) = optarg;
	else if (letter == '4' || letter == '6')
		args->family = letter == '4' ? AF_INET : AF_INET6;
	given[letter] = true;
}

static void parse_options(struct args *args, int argc, char **argv)
{
	int letter;

	/* First, so that an error in another option comes out as JSON too */
	for (int i = 1; i < argc; i++)
		json |= !strcmp(argv[i], "--json");

	while ((letter = getopt_long(argc, argv, short_options, long_options, NULL)) != -1) {
		if (letter == ':')
			die(EXIT_USAGE, "%s needs a value", argv[optind - 1]);
		if (letter == '?' && optopt && !option_name(optopt))
			die(EXIT_USAGE, "unknown option -%c; try --help", optopt);
		if (letter == '?')
			die(EXIT_USAGE, "unknown option %s; try --help", argv[optind - 1]);
		take_option(args, letter);
	}
	json = given['j'];
	args->encrypt = given['e'];
	args->all = given['a'];
	args->count = argc - optind;
	args->word = argv + optind;
}

static bool in_group(const struct command *command, const char *word)
{
	size_t len = strcspn(command->name, " ");

	return strlen(word) == len && !strncmp(command->name, word, len);
}

/* Takes the command's name off @args. A group's name alone means its first command. */
static const struct command *find_command(struct args *args)
{
	bool known_group = false;

	for (const struct command *const *c = commands; *c; c++) {
		const char *second = strchr((*c)->name, ' ');
		int words = second && args->count > 1 ? 2 : 1;

		if (!in_group(*c, args->word[0]))
			continue;
		known_group = true;
		if (words == 2 && strcmp(second + 1, args->word[1]))
			continue;
		args->word += words;
		args->count -= words;
		return *c;
	}
	if (known_group)
		die(EXIT_USAGE, "unknown command '%s %s'; try 'weftctl %s --help'", args->word[0],
		    args->word[1], args->word[0]);
	die(EXIT_USAGE, "unknown command '%s'; try 'weftctl --help'", args->word[0]);
}

static void print_synopsis(FILE *to, const char *prefix, const struct command *command)
{
	fprintf(to, "%sweftctl %s%s%s\n", prefix, command->name, command->synopsis ? " " : "",
		command->synopsis ?: "");
}

static void print_overview(FILE *to)
{
	fputs("Look at this weft node, configure it, and find out what is wrong.\n\n", to);
	for (const struct command *const *c = commands; *c; c++)
		print_synopsis(to, "  ", *c);
	fputs("\nEach command takes --help and --json. See also weftctl(8).\n", to);
}

static void print_help(struct args *args)
{
	const struct command *command;
	const char *name = args->word[0], *gap = "";
	bool whole_group = args->count == 1;

	command = find_command(args);
	for (const struct command *const *c = commands; *c; c++) {
		if (whole_group ? !in_group(*c, name) : *c != command)
			continue;
		fputs(gap, stdout);
		print_synopsis(stdout, "usage: ", *c);
		printf("\n%s", (*c)->help);
		gap = "\n";
	}
}

static void check_usage(const struct command *command, const struct args *args)
{
	for (const struct option *option = long_options; option->name; option++) {
		if (given[option->val] && option->val != 'j' &&
		    !strchr(command->options ?: "", option->val))
			die(EXIT_USAGE, "%s does not take --%s", command->name, option->name);
	}
	if (args->count < command->min_words)
		die(EXIT_USAGE, "an argument is missing; usage: weftctl %s %s", command->name,
		    command->synopsis);
	if (args->count > command->max_words)
		die(EXIT_USAGE, "unexpected argument '%s'; try 'weftctl %s --help'",
		    args->word[command->max_words], command->name);
}

int main(int argc, char **argv)
{
	const struct command *command;
	struct args args = {};

	/* The commands explain libweft's failures themselves. */
	setenv("WEFT_LOG", "none", 0);
	parse_options(&args, argc, argv);
	if (given['V'])
		return puts("weftctl " WEFT_RELEASE) < 0 || fflush(stdout);
	if (args.count && !strcmp(args.word[0], "help")) {
		given['h'] = true;
		args.word++;
		args.count--;
	}
	if (!args.count) {
		print_overview(given['h'] ? stdout : stderr);
		return given['h'] ? EXIT_SUCCESS : EXIT_USAGE;
	}
	if (given['h']) {
		print_help(&args);
		return EXIT_SUCCESS;
	}
	command = find_command(&args);
	check_usage(command, &args);
	return out_finish(command->run(&args));
}
