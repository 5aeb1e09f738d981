// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The command line, and the order in which things are measured. */
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <rdma/fi_errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "perf.h"

#define PROTOCOL	0x77706602	/* "wpf", and a version */
#define LIST_MAX	64
#define ARRAY_SIZE(a)	(sizeof(a) / sizeof((a)[0]))

enum command { COMMAND_OPEN, COMMAND_RUN, COMMAND_CLOSE, COMMAND_END };

static const char usage[] =
	"usage: weft-perf [--port PORT]          on one host, then\n"
	"       weft-perf [OPTION]... HOST       on the other\n"
	"\n"
	"Measure latency, bandwidth, message rate and CPU time over libfabric providers.\n"
	"\n"
	"  -p, --providers LIST  default: weft,tcp (or net, where libfabric has that)\n"
	"  -o, --ops LIST        of msg, put, get and atomic; default: msg\n"
	"  -s, --sizes LIST      such as 64,4k,1MiB, at most 1GiB; default: 0 to 1MiB\n"
	"  -t, --time MS         for each measurement; default: 250\n"
	"      --least N         operations in each, however long they take; default: 4\n"
	"      --peers N         idle peers that the client has besides, at most 20000\n"
	"      --unmatched N     receives that are posted in vain, at most 20000\n"
	"      --port PORT       of the TCP control connection; default: 47919\n"
	"      --json\n"
	"      --version\n";

const char *const op_names[OPS] = { "msg", "put", "get", "atomic" };

static struct {
	char *providers[LIST_MAX + 1];
	uint32_t sizes[LIST_MAX];
	size_t size_count;
	unsigned int ops;
	uint32_t time_ms;
	uint32_t least;
	struct setup setup;
	const char *port;
	bool json;
} options = {
	.sizes = { 0, 8, 64, 512, 4096, 32768, 262144, 1048576 },
	.size_count = 8,
	.ops = 1 << OP_MSG,
	.time_ms = 250,
	.least = 4,
	.port = "47919",
};

void die(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fputs("weft-perf: ", stderr);
	vfprintf(stderr, format, args);
	fputc('\n', stderr);
	va_end(args);
	exit(1);
}

static uint32_t parse_number(const char *option, const char *text, uint32_t least, uint32_t most)
{
	static const char units[] = "kmg";
	unsigned long long value;
	const char *unit;
	char *end;

	value = strtoull(text, &end, 10);
	unit = *end ? strchr(units, tolower((unsigned char)*end)) : NULL;
	if (unit && value <= most) {
		value <<= 10 * (unit - units + 1);
		end += strcasecmp(end + 1, "ib") ? 1 : 3;
	}
	if (!isdigit((unsigned char)*text) || (*end && strcasecmp(end, "b")) || value < least ||
	    value > most)
		die("%s: '%s' is not a number from %u to %u", option, text, least, most);
	return value;
}

static size_t split(const char *option, char *text, char **words)
{
	size_t count = 0;

	while (text) {
		if (count == LIST_MAX)
			die("%s: more than %d items", option, LIST_MAX);
		words[count++] = strsep(&text, ",");
	}
	words[count] = NULL;
	return count;
}

static void parse_providers(char *text)
{
	split("--providers", text, options.providers);
	for (char **name = options.providers; *name; name++)
		if (!**name || strlen(*name) >= PROVIDER_MAX ||
		    (*name)[strspn(*name, "abcdefghijklmnopqrstuvwxyz0123456789_;^")])
			die("--providers: '%s' is not a provider's name", *name);
}

static void parse_ops(char *text)
{
	char *words[LIST_MAX + 1];

	split("--ops", text, words);
	options.ops = 0;
	for (char **word = words; *word; word++) {
		unsigned int op = 0;

		while (op < OPS && strcmp(*word, op_names[op]) != 0)
			op++;
		if (op == OPS)
			die("--ops: '%s' is not msg, put, get or atomic", *word);
		options.ops |= 1U << op;
	}
}

static void parse_sizes(char *text)
{
	char *words[LIST_MAX + 1] = {};

	options.size_count = split("--sizes", text, words);
	for (size_t i = 0; words[i]; i++)
		options.sizes[i] = parse_number("--sizes", words[i], 0, SIZE_LIMIT);
}

static void parse_options(int argc, char **argv)
{
	static const struct option names[] = {
		{ "providers", required_argument, NULL, 'p' },
		{ "ops", required_argument, NULL, 'o' },
		{ "sizes", required_argument, NULL, 's' },
		{ "time", required_argument, NULL, 't' },
		{ "least", required_argument, NULL, 'L' },
		{ "peers", required_argument, NULL, 'E' },
		{ "unmatched", required_argument, NULL, 'U' },
		{ "port", required_argument, NULL, 'P' },
		{ "json", no_argument, NULL, 'J' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{}
	};
	int letter;

	while ((letter = getopt_long(argc, argv, "p:o:s:t:h", names, NULL)) != -1) {
		switch (letter) {
		case 'p':
			parse_providers(optarg);
			break;
		case 'o':
			parse_ops(optarg);
			break;
		case 's':
			parse_sizes(optarg);
			break;
		case 't':
			options.time_ms = parse_number("--time", optarg, 1, 600000);
			break;
		case 'L':
			options.least = parse_number("--least", optarg, 1, COUNT_LIMIT);
			break;
		case 'E':
			options.setup.peers = parse_number("--peers", optarg, 0, CROWD_LIMIT);
			break;
		case 'U':
			options.setup.unmatched = parse_number("--unmatched", optarg, 0,
							       CROWD_LIMIT);
			break;
		case 'P':
			parse_number("--port", optarg, 1, 65535);
			options.port = optarg;
			break;
		case 'J':
			options.json = true;
			break;
		case 'h':
			fputs(usage, stdout);
			exit(0);
		case 'V':
			exit(puts("weft-perf " WEFT_RELEASE) < 0 || fflush(stdout));
		default:
			die("try --help");
		}
	}
	if (argc > optind + 1)
		die("'%s' is one argument too many; try --help", argv[optind + 1]);
}

static void command(enum command what, uint32_t a, uint32_t b, uint32_t c, uint32_t d)
{
	uint32_t words[] = { PROTOCOL, what, a, b, c, d };

	control_send_words(words, ARRAY_SIZE(words));
}

static uint64_t run(struct session *s, const struct round *round, uint32_t *samples)
{
	command(COMMAND_RUN, round->mode, round->size, round->count, 0);
	return round_run(s, round, samples);
}

/* Warms up, and sets the count that will fill the time. */
static void calibrate(struct session *s, struct round *round)
{
	double goal = options.time_ms * 1e6, took, count;

	for (round->count = 1;; round->count *= 4) {
		took = run(s, round, NULL);
		if (round->count >= COUNT_LIMIT / 4 || (round->count > 1 && took > goal / 8))
			break;
	}
	count = round->count * goal / took;
	round->count = fmax(options.least, fmin(count, COUNT_LIMIT));
}

static int compare(const void *a, const void *b)
{
	uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;

	return (x > y) - (x < y);
}

/* NAN, but for the median, if no sample lies beyond it */
static double quantile(const uint32_t *sorted, uint32_t count, double share)
{
	uint32_t at = count * share;

	return at + 1 < count || share <= 0.5 ? (double)sorted[at] : NAN;
}

/* A message's latency is half a round trip; a one-sided operation's is until it completes. */
static void measure_latency(struct session *s, struct result *result)
{
	struct round round = { .mode = MODE_LATENCY, .size = result->size };
	double scale = result->op == OP_MSG ? 2e3 : 1e3, sum = 0;
	uint32_t *samples;

	calibrate(s, &round);
	samples = calloc(round.count, sizeof(*samples));
	if (!samples)
		die("cannot allocate %u samples", round.count);
	run(s, &round, samples);

	qsort(samples, round.count, sizeof(*samples), compare);
	for (uint32_t i = 0; i < round.count; i++)
		sum += samples[i];
	result->mean = sum / round.count / scale;
	result->median = quantile(samples, round.count, 0.5) / scale;
	result->p99 = quantile(samples, round.count, 0.99) / scale;
	result->p999 = quantile(samples, round.count, 0.999) / scale;
	free(samples);
}

/* Of the whole machine, so that a provider's threads and the kernel's count too */
static double busy_us(void)
{
	FILE *file = fopen("/proc/stat", "r");
	char line[256], *at = line + strlen("cpu");
	double ticks = 0;

	if (!file || !fgets(line, sizeof(line), file))
		die("cannot read /proc/stat");
	fclose(file);
	/* User, nice, system, idle, waiting, interrupts and soft interrupts */
	for (int field = 0; field < 7; field++)
		ticks += strtod(at, &at) * (field != 3 && field != 4);
	return ticks * 1e6 / (double)sysconf(_SC_CLK_TCK);
}

static void measure_stream(struct session *s, struct result *result)
{
	struct round round = { .mode = MODE_STREAM, .size = result->size };
	double cpu;

	calibrate(s, &round);
	cpu = busy_us();
	result->rate = round.count * 1e9 / run(s, &round, NULL);
	result->cpu = (busy_us() - cpu) / round.count;
}

static void measure(struct session *s, const char *provider, uint32_t size)
{
	struct result result = { .provider = provider, .op = s->setup.op, .size = size };
	static struct round check = { .mode = MODE_CHECK };

	measure_latency(s, &result);
	measure_stream(s, &result);
	check.size = size;
	check.count++;
	run(s, &check, NULL);
	report_result(&result);
}

static bool sweep(const char *provider, enum op op)
{
	struct setup setup = options.setup;
	struct session s;
	int err;

	snprintf(setup.provider, sizeof(setup.provider), "%s", provider);
	setup.op = op;
	setup.size = sizeof(uint64_t);
	for (size_t i = 0; op != OP_ATOMIC && i < options.size_count; i++)
		setup.size = options.sizes[i] > setup.size ? options.sizes[i] : setup.size;

	command(COMMAND_OPEN, op, setup.size, setup.peers, setup.unmatched);
	control_send(setup.provider, sizeof(setup.provider));
	err = session_open(&s, &setup, true);
	if (err) {
		fprintf(stderr, "weft-perf: no provider '%s' for %s on both hosts: %s\n", provider,
			op_names[op], fi_strerror(-err));
		return false;
	}

	if (op == OP_ATOMIC)
		measure(&s, provider, sizeof(uint64_t));
	for (size_t i = 0; op != OP_ATOMIC && i < options.size_count; i++)
		measure(&s, provider, options.sizes[i]);
	command(COMMAND_CLOSE, 0, 0, 0, 0);
	session_close(&s);
	return true;
}

static int client(char *host)
{
	size_t len = strlen(host);
	bool all = true;

	if (len > 2 && host[0] == '[' && host[len - 1] == ']') {
		host[len - 1] = '\0';
		host++;
	}
	control_connect(host, options.port);
	if (!options.providers[0]) {
		options.providers[0] = "weft";
		options.providers[1] = session_has_provider("net") ? "net" : "tcp";
	}
	report_begin(options.json);
	for (unsigned int op = 0; op < OPS; op++)
		for (char **name = options.providers; *name && options.ops & 1U << op; name++)
			all &= sweep(*name, op);
	report_end();
	command(COMMAND_END, 0, 0, 0, 0);
	return !all;
}

static bool serve_open(struct session *s, const uint32_t *w)
{
	struct setup setup = { .op = w[0], .size = w[1], .peers = w[2], .unmatched = w[3] };

	control_recv(setup.provider, sizeof(setup.provider));
	setup.provider[sizeof(setup.provider) - 1] = '\0';
	if (setup.op >= OPS || setup.size > SIZE_LIMIT || setup.peers > CROWD_LIMIT ||
	    setup.unmatched > CROWD_LIMIT)
		die("the client asks for too much");
	return !session_open(s, &setup, false);
}

static int server(void)
{
	struct session s;
	bool open = false;
	uint32_t w[6];

	control_listen(options.port);
	for (;;) {
		/* A round's last message may be lost, and some providers resend only when read. */
		while (open && !control_is_readable())
			session_tend(&s);
		control_recv_words(w, ARRAY_SIZE(w));
		if (w[0] != PROTOCOL)
			die("the client is not this version of weft-perf");
		if (w[1] == COMMAND_END && !open)
			return 0;

		if (w[1] == COMMAND_OPEN && !open) {
			open = serve_open(&s, &w[2]);
		} else if (w[1] == COMMAND_RUN && open && w[3] <= s.setup.size) {
			round_run(&s, &(struct round){ w[2], w[3], w[4] }, NULL);
		} else if (w[1] == COMMAND_CLOSE && open) {
			session_close(&s);
			open = false;
		} else {
			die("the client sent a command out of turn");
		}
	}
}

int main(int argc, char **argv)
{
	parse_options(argc, argv);
	return optind < argc ? client(argv[optind]) : server();
}
