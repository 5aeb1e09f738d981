// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The tunables. */
#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "weftctl.h"

#define REACHES	"machine or namespace"

/* Two tunables are parameters of the module. */
static FILE *open_parameter(const char *name, const char *mode)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/sys/module/weft/parameters/%s", name);
	return fopen(path, mode);
}

static void out_ms(const char *name, uint32_t ms)
{
	char text[32];

	/* Text is printed as it would be typed. */
	if (json) {
		snprintf(text, sizeof(text), "%s_ms", name);
		out_number(text, ms);
	} else {
		snprintf(text, sizeof(text), ms % 1000 ? "%ums" : "%us",
			 ms % 1000 ? ms : ms / 1000);
		out_string(name, text);
	}
}

static void out_parameter(const char *name)
{
	FILE *file = open_parameter(name, "re");
	char text[32];

	if (!file)
		return;
	if (fscanf(file, "%31s", text) == 1)
		out_string(name, text);
	fclose(file);
}

static void show_tunables(const struct weft_tunables *tunables)
{
	out_record("tunables");
	out_ms("death", tunables->death_ms);
	out_ms("linger", tunables->linger_ms);
	out_string("iface", tunables->iface);
	out_number("dscp", tunables->dscp);
	out_string("encrypt", tunables->encrypt ? "on" : "off");
	out_parameter("poller");
	out_parameter("local");
	out_string("user_namespaces", tunables->user_namespaces ? "on" : "off");
	out_record_end();

	out_record("limits");
	for (int i = 0; i < WEFT_QUOTAS; i++)
		out_number(quota_names[i], tunables->user_limit[i]);
	out_record_end();
}

static void set_parameter(const struct setting *setting, const char *values)
{
	const char *value = *setting->value ? lower_case(setting->value) : " ";
	FILE *file = open_parameter(setting->name, "we");

	error_line = setting->line;
	if (file && fputs(value, file) >= 0 && !fclose(file))
		return;
	if (errno == EINVAL || errno == ERANGE)
		die(EXIT_USAGE, "%s: '%s' is not %s", setting->name, value, values);
	die(EXIT_FAILURE, "%s: cannot set the module's parameter: %s", setting->name,
	    strerror(errno));
}

static const struct setting *check_local(const struct setting *setting)
{
	if (strcasecmp(setting->value, "machine") && strcasecmp(setting->value, "namespace"))
		die(EXIT_USAGE, "local: '%s' is not " REACHES, setting->value);
	return setting;
}

static uint32_t parse_timeout(const char *name, const char *value)
{
	return parse_ms(name, value, WEFT_TIMEOUT_MIN_MS, WEFT_TIMEOUT_MAX_MS);
}

/* An interface may come later, but stray punctuation or a bad subnet would stop every program. */
static void check_iface(const char *value)
{
	char address[WEFT_IFACE_MAX], rest;
	unsigned int bits;
	uint8_t ip[16];

	for (const char *c = value; *c; c++)
		if (!isgraph((unsigned char)*c) || strchr("\"',;", *c))
			die(EXIT_USAGE, "iface: '%s' is not one interface or subnet", value);
	if (!strchr(value, '/'))
		return;
	// NOLINTNEXTLINE(cert-err34-c): three digits cannot overflow
	if (sscanf(value, "%63[^/]/%3u%c", address, &bits, &rest) != 2 ||
	    !((bits <= 32 && inet_pton(AF_INET, address, ip) == 1) ||
	      (bits <= 128 && inet_pton(AF_INET6, address, ip) == 1)))
		die(EXIT_USAGE, "iface: '%s' is not a subnet, such as 10.1.0.0/16", value);
}

static bool parse_switch(const char *name, const char *value)
{
	if (strcasecmp(value, "on") && strcasecmp(value, "off"))
		die(EXIT_USAGE, "%s: '%s' is neither on nor off", name, value);
	return !strcasecmp(value, "on");
}

/* A number, or a standard name: CSn is 8n, and AFxy is 8x + 2y. */
static uint32_t parse_dscp(const char *value)
{
	size_t len = strlen(value);

	if (isdigit((unsigned char)value[strspn(value, BLANKS)]))
		return parse_number("dscp", value, 0, WEFT_DSCP_MAX);
	if (!strcasecmp(value, "ef"))
		return 46;
	if (len == 3 && !strncasecmp(value, "cs", 2) && strchr("01234567", value[2]))
		return 8 * (value[2] - '0');
	if (len == 4 && !strncasecmp(value, "af", 2) && strchr("1234", value[2]) &&
	    strchr("123", value[3]))
		return 8 * (value[2] - '0') + 2 * (value[3] - '0');
	die(EXIT_USAGE, "dscp: '%s' is neither a number from 0 to %u nor a name such as %s", value,
	    WEFT_DSCP_MAX, "CS3, AF21 or EF");
}

static void assign(struct weft_tunables *tunables, const char *name, const char *value)
{
	if (!strcmp(name, "death")) {
		tunables->death_ms = parse_timeout(name, value);
	} else if (!strcmp(name, "linger")) {
		tunables->linger_ms = parse_timeout(name, value);
	} else if (!strcmp(name, "iface")) {
		if (strlen(value) >= WEFT_IFACE_MAX)
			die(EXIT_USAGE, "iface: '%s' is longer than %d characters", value,
			    WEFT_IFACE_MAX - 1);
		check_iface(value);
		memset(tunables->iface, 0, WEFT_IFACE_MAX);
		memcpy(tunables->iface, value, strlen(value));
	} else if (!strcmp(name, "dscp")) {
		tunables->dscp = parse_dscp(value);
	} else if (!strcmp(name, "encrypt")) {
		tunables->encrypt = parse_switch(name, value);
	} else if (!strcmp(name, "user_namespaces")) {
		tunables->user_namespaces = parse_switch(name, value);
	} else if (!parse_quota(tunables->user_limit, name, value)) {
		die(EXIT_USAGE, "unknown tunable '%s'; try 'weftctl set --help'", name);
	}
}

void set_tunables(const struct settings *settings)
{
	const struct setting *poller = NULL, *local = NULL;
	struct device dev;
	int error;

	device_open(&dev);
	for (const struct setting *s = settings->at; s < settings->at + settings->count; s++) {
		error_line = s->line;
		if (!strcmp(s->name, "poller"))
			poller = s;
		else if (!strcmp(s->name, "local"))
			local = check_local(s);
		else
			assign(&dev.info.tunables, s->name, s->value);
	}
	/* First, because it is the one value that only the module can check */
	if (poller)
		set_parameter(poller, "auto, off or the number of a CPU");
	if (local)
		set_parameter(local, REACHES);
	error_line = 0;
	error = device_change(&dev, WEFT_IOC_NODE_SET, &dev.info.tunables);
	if (error)
		die(EXIT_FAILURE, "cannot set the tunables: %s", strerror(error));
}

static int set(const struct args *args)
{
	struct settings settings;
	struct device dev;

	if (!args->count) {
		device_open(&dev);
		show_tunables(&dev.info.tunables);
		return EXIT_SUCCESS;
	}
	settings_of_words(&settings, args->word, args->count);
	set_tunables(&settings);
	settings_free(&settings);
	return EXIT_SUCCESS;
}

const struct command set_command = {
	.name = "set",
	.max_words = INT_MAX,
	.run = set,
	.synopsis = "[NAME=VALUE]...",
	.help =
	"Change this node's tunables or, with no argument, show them.\n"
	"\n"
	"  death=TIME    a node that is silent for this long is dead, e.g. 30s\n"
	"  linger=TIME   how long sends outlive their connection's close\n"
	"  iface=NAME    the interface or subnet to keep to when WEFT_IFACE is not set\n"
	"  dscp=CLASS    for packets whose program sets none: 0 to 63, or e.g. AF21\n"
	"  encrypt=on|off\n"
	"                whether all that goes to other machines is encrypted\n"
	"  poller=MODE   auto, off or a CPU's number; for the whole machine\n"
	"  local=machine|namespace\n"
	"                whether containers on this machine share memory with each other,\n"
	"                once they have met over their network; for the whole machine\n"
	"  user_namespaces=on|off\n"
	"                whether network namespaces that unprivileged users made get\n"
	"                the cluster keys; for the whole machine\n"
	"  QUOTA=LIMIT   the limit for each user's default job, and for jobs added\n"
	"                without one; 'weftctl job add --help' lists the quotas\n",
};
