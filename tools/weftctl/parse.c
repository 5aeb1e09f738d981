// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What people type. */
#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <netdb.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "weftctl.h"

const char *const quota_names[WEFT_QUOTAS] = {
	[WEFT_QUOTA_CDMS] = "cdms",
	[WEFT_QUOTA_IDS] = "ids",
	[WEFT_QUOTA_CQES] = "cqes",
	[WEFT_QUOTA_MRS] = "mrs",
	[WEFT_QUOTA_VCS] = "vcs",
	[WEFT_QUOTA_DGRAMS] = "dgrams",
	[WEFT_QUOTA_PARKED] = "parked",
	[WEFT_QUOTA_BYTES] = "bytes",
	[WEFT_QUOTA_PINNED] = "pinned",
	[WEFT_QUOTA_WINDOWS] = "windows",
};

/* A list of units ends with the kind of value that they are for. */
struct unit {
	const char *name;
	uint64_t scale;
};

static const struct unit no_units[] = { { "", 1 }, { "a whole number, such as 42 or 0x2a", 0 } };

static const struct unit size_units[] = {
	{ "", 1 }, { "B", 1 },
	{ "k", 1ULL << 10 }, { "Ki", 1ULL << 10 }, { "KiB", 1ULL << 10 }, { "kB", 1ULL << 10 },
	{ "M", 1ULL << 20 }, { "Mi", 1ULL << 20 }, { "MiB", 1ULL << 20 }, { "MB", 1ULL << 20 },
	{ "G", 1ULL << 30 }, { "Gi", 1ULL << 30 }, { "GiB", 1ULL << 30 }, { "GB", 1ULL << 30 },
	{ "T", 1ULL << 40 }, { "Ti", 1ULL << 40 }, { "TiB", 1ULL << 40 }, { "TB", 1ULL << 40 },
	{ "a size, such as 4096, 4k or 4KiB", 0 },
};

/* A bare number could be meant as seconds or as milliseconds. */
static const struct unit time_units[] = {
	{ "ms", 1 }, { "msec", 1 },
	{ "s", 1000 }, { "sec", 1000 }, { "secs", 1000 }, { "second", 1000 }, { "seconds", 1000 },
	{ "m", 60000 }, { "min", 60000 }, { "mins", 60000 }, { "minute", 60000 },
	{ "minutes", 60000 },
	{ "h", 3600000 }, { "hr", 3600000 }, { "hour", 3600000 }, { "hours", 3600000 },
	{ "a time with its unit, such as 500ms, 30s or 2min", 0 },
};

/* Reads the digits after a decimal point as a fraction. */
static const char *parse_fraction(const char *text, uint64_t *above, uint64_t *below)
{
	if (*text != '.' || !isdigit((unsigned char)text[1]))
		return text;
	for (text++; isdigit((unsigned char)*text) && *below < 1000000; text++) {
		*above = *above * 10 + *text - '0';
		*below *= 10;
	}
	return text;
}

static uint64_t parse_scaled(const char *what, const char *text, const struct unit *unit,
			     uint64_t min, uint64_t max, const char *base_unit)
{
	const char *start = text + strspn(text, " \t"), *rest;
	uint64_t value, above = 0, below = 1;
	bool hex = !strncasecmp(start, "0x", 2);
	char *end;
	size_t len;

	errno = 0;
	value = strtoull(start, &end, hex ? 16 : 10);
	rest = hex ? end : parse_fraction(end, &above, &below);
	rest += strspn(rest, " \t");
	for (len = strlen(rest); len && isspace((unsigned char)rest[len - 1]); len--)
		;
	/* "4.096" may have been meant as 4096, so a fraction needs a unit to divide. */
	while (unit->scale && (!isdigit((unsigned char)*start) || strlen(unit->name) != len ||
			       strncasecmp(rest, unit->name, len) ||
			       (below > 1 && unit->scale == 1)))
		unit++;
	if (!unit->scale)
		die(EXIT_USAGE, "%s: '%s' is not %s", what, text, unit->name);

	if (errno || __builtin_mul_overflow(value, unit->scale, &value) ||
	    __builtin_add_overflow(value, above * unit->scale / below, &value) ||
	    value < min || value > max)
		die(EXIT_USAGE, "%s: '%s' is not between %" PRIu64 " and %" PRIu64 "%s", what, text,
		    min, max, base_unit);
	return value;
}

uint64_t parse_number(const char *what, const char *text, uint64_t min, uint64_t max)
{
	return parse_scaled(what, text, no_units, min, max, "");
}

uint32_t parse_ms(const char *what, const char *text, uint32_t min, uint32_t max)
{
	return parse_scaled(what, text, time_units, min, max, " ms");
}

uint32_t parse_user(const char *text)
{
	const struct passwd *user = getpwnam(text);

	if (user)
		return user->pw_uid;
	if (!*text || text[strspn(text, "0123456789")])
		die(EXIT_USAGE, "--user: there is no user '%s'", text);
	return parse_number("--user", text, 0, UINT32_MAX - 1);
}

bool parse_quota(__u64 *limits, const char *name, const char *text)
{
	for (int i = 0; i < WEFT_QUOTAS; i++) {
		if (!strcasecmp(name, quota_names[i])) {
			limits[i] = parse_scaled(name, text, size_units, 1, INT64_MAX, "");
			return true;
		}
	}
	return false;
}

static const uint8_t ipv4_prefix[12] = { [10] = 0xff, [11] = 0xff };

bool is_ipv4(const uint8_t *ip)
{
	return !memcmp(ip, ipv4_prefix, sizeof(ipv4_prefix));
}

void format_address(char *text, const uint8_t *ip)
{
	if (is_ipv4(ip))
		inet_ntop(AF_INET, ip + sizeof(ipv4_prefix), text, INET6_ADDRSTRLEN);
	else
		inet_ntop(AF_INET6, ip, text, INET6_ADDRSTRLEN);
}

static bool take_address(uint8_t *ip, const struct addrinfo *info)
{
	const struct sockaddr_in6 *six = (const void *)info->ai_addr;
	const struct sockaddr_in *four = (const void *)info->ai_addr;

	if (info->ai_family == AF_INET) {
		memcpy(ip, ipv4_prefix, sizeof(ipv4_prefix));
		memcpy(ip + sizeof(ipv4_prefix), &four->sin_addr, sizeof(four->sin_addr));
		return true;
	}
	memcpy(ip, &six->sin6_addr, sizeof(six->sin6_addr));
	return !IN6_IS_ADDR_LINKLOCAL(&six->sin6_addr);
}

/* Removes brackets, and refuses what the resolver would misread or could only fail on. */
static void clean_host(char *name, size_t size, const char *text)
{
	const char *start = text + strspn(text, " \t");
	size_t len = strlen(start);
	struct in_addr four;
	bool brackets;

	while (len && isspace((unsigned char)start[len - 1]))
		len--;
	brackets = len > 2 && start[0] == '[' && start[len - 1] == ']';
	snprintf(name, size, "%.*s", (int)len - 2 * brackets, start + brackets);

	if (strstr(name, "]:") || (strchr(name, ':') && strchr(name, ':') == strrchr(name, ':')))
		die(EXIT_USAGE, "host '%s': leave out the port, which is the same on all nodes",
		    text);
	if (len >= size || strpbrk(name, "[]/ ") ||
	    ((inet_aton(name, &four) || !name[strspn(name, "0123456789.")]) &&
	     inet_pton(AF_INET, name, &four) != 1))
		die(EXIT_USAGE, "host '%s' is neither a name nor an IP address", text);
}

void parse_host(struct host *host, const char *text, int family)
{
	struct addrinfo hints = { .ai_family = family, .ai_socktype = SOCK_DGRAM }, *list, *info;
	char name[NI_MAXHOST];
	int err;

	clean_host(name, sizeof(name), text);
	if (strchr(name, ':'))
		hints.ai_flags = AI_NUMERICHOST;
	err = getaddrinfo(name, NULL, &hints, &list);
	if (err)
		die(EXIT_USAGE, "host '%s': %s", text, gai_strerror(err));
	for (info = list; info && !take_address(host->ip, info); info = info->ai_next)
		;
	if (!info)
		die(EXIT_USAGE, "host '%s': weft does not use link-local addresses", text);
	freeaddrinfo(list);
	format_address(host->text, host->ip);
	host->name = name_word(name, sizeof(name));
}
