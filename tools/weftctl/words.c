// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Values as people read them. Each is one word, and has nothing but printable ASCII. */
#include <inttypes.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "weftctl.h"

struct word word_of(const char *format, ...)
{
	struct word word;
	va_list args;

	va_start(args, format);
	vsnprintf(word.s, sizeof(word.s), format, args);
	va_end(args);
	return word;
}

/* Any user chooses the name of a process, and in a namespace of theirs that of an interface. */
struct word name_word(const char *name, size_t size)
{
	struct word word = {};
	size_t len = 0;

	for (size_t i = 0; i < size && name[i] && len + sizeof("\\xff") <= sizeof(word.s); i++) {
		unsigned char c = name[i];
		bool plain = c > ' ' && c <= '~' && c != '\\' && c != '"';

		len += snprintf(word.s + len, sizeof(word.s) - len, plain ? "%c" : "\\x%02x", c);
	}
	return len ? word : word_of("-");
}

static struct word rounded(double value, const char *unit)
{
	return word_of("%.*f%s", value < 9.95 && value != (int)value, value, unit);
}

static struct word scaled(double value, double step, const char *const *units)
{
	for (; value >= 999.5 && units[1]; units++)
		value /= step;
	return rounded(value, *units);
}

struct word count_word(uint64_t count)
{
	static const char *const units[] = { "", "k", "M", "G", "T", "P", "E", NULL };

	return count < 100000 ? word_of("%" PRIu64, count) : scaled(count, 1000, units);
}

struct word bytes_word(uint64_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB", NULL };

	return bytes ? scaled(bytes, 1024, units) : word_of("0");
}

struct word us_word(uint64_t us)
{
	static const char *const units[] = { "us", "ms", "s", NULL };

	if (us >= 7200e6)
		return rounded(us / 3600e6, "h");
	if (us >= 120e6)
		return rounded(us / 60e6, "min");
	return us ? scaled(us, 1000, units) : word_of("-");
}

struct word ms_word(uint64_t ms)
{
	return us_word(ms * 1000);
}

struct word quota_word(unsigned int quota, uint64_t amount)
{
	return quota >= WEFT_QUOTA_BYTES ? bytes_word(amount) : count_word(amount);
}

struct word address_word(const uint8_t *ip)
{
	struct word word;

	format_address(word.s, ip);
	return word;
}

struct word iface_word(uint32_t ifindex)
{
	char name[IF_NAMESIZE];

	format_iface(name, ifindex);
	return name_word(name, sizeof(name));
}

struct word user_word(uint32_t uid)
{
	const struct passwd *user = getpwuid(uid);

	return user ? name_word(user->pw_name, SIZE_MAX) : word_of("%u", uid);
}

struct word users_word(const struct weft_job_spec *spec)
{
	struct word first = user_word(spec->users[0]);

	if (!spec->user_count)
		return word_of("(cgroup)");
	return spec->user_count > 1 ? word_of("%s+%u", first.s, spec->user_count - 1) : first;
}
