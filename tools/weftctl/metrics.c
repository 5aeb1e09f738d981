// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The node in Prometheus's text format. Processes and connections come and go, so they are only
 * counted. Jobs and rails have series of their own, up to a limit.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "weftctl.h"

#define JOBS_MAX	32
#define RAILS_MAX	64

static const char *family;

static void begin(const char *name, const char *help)
{
	family = name;
	printf("# HELP weft_%s %s\n# TYPE weft_%s %s\n", name, help, name,
	       strstr(name, "_total") ? "counter" : "gauge");
}

static void put_name(const char *labels)
{
	printf(*labels ? "weft_%s{%s} " : "weft_%s%s ", family, labels);
}

static void sample(const char *labels, uint64_t value)
{
	put_name(labels);
	printf("%" PRIu64 "\n", value);
}

static void single(const char *name, const char *help, uint64_t value)
{
	begin(name, help);
	sample("", value);
}

static void put_traffic(const struct weft_node_info *info)
{
	static const char *const kinds[] = { "sent", "received", "put", "get" };

	for (int bytes = 0; bytes <= 1; bytes++) {
		if (bytes)
			begin("operation_bytes_total", "Bytes of those operations.");
		else
			begin("operations_total", "Messages, and one-sided operations.");
		for (int path = 0; path < WEFT_PATHS; path++) {
			const struct weft_traffic *t = &info->traffic[path];
			const uint64_t values[][2] = {
				{ t->tx_messages, t->tx_bytes }, { t->rx_messages, t->rx_bytes },
				{ t->puts, t->put_bytes }, { t->gets, t->get_bytes },
			};

			for (size_t i = 0; i < COUNT(kinds); i++)
				sample(word_of("path=\"%s\",kind=\"%s\"", path_name(path + 1),
					       kinds[i]).s, values[i][bytes]);
		}
	}
}

static void put_stats(const struct weft_node_info *info)
{
	for (int i = 0; i < WEFT_STATS; i++) {
		struct word name = word_of("%s_total", stat_names[i]);

		if (!stat_is_drop(i))
			single(name.s, word_of("The counter %s of weftctl(8).", stat_names[i]).s,
			       info->stat[i]);
	}
	begin("drops_total", "Packets dropped.");
	for (int i = 0; i < WEFT_STATS; i++)
		if (stat_is_drop(i))
			sample(word_of("cause=\"%s\"", stat_names[i]).s, info->stat[i]);
}

static void put_vcs(const struct snapshot *s)
{
	uint64_t on_path[WEFT_PATH_WIRE + 1] = {}, waiting[WAITS] = {}, encrypted = 0, oldest = 0;
	const char *waits[WAITS];

	for_each(vc, &s->vcs) {
		on_path[vc->path == WEFT_PATH_WIRE ? WEFT_PATH_WIRE : WEFT_PATH_LOCAL]++;
		encrypted += !!(vc->flags & WEFT_VC_ENCRYPTED);
		oldest = vc->unacked_ms > oldest ? vc->unacked_ms : oldest;
		for (int i = 0; i < WAITS; i++)
			waiting[i] += vc->waits >> i & 1;
	}
	begin("connections", "Connections of processes.");
	for (int path = WEFT_PATH_LOCAL; path <= WEFT_PATH_WIRE; path++)
		sample(word_of("path=\"%s\"", path_name(path)).s, on_path[path]);
	single("connections_encrypted", "Connections that are encrypted.", encrypted);
	begin("connections_waiting", "Connections, by what they wait for.");
	for (unsigned int i = 0, count = wait_names(waits, ~0U); i < count; i++)
		sample(word_of("for=\"%s\"", waits[i]).s, waiting[i]);
	begin("oldest_unacknowledged_seconds", "Age of the oldest data that is not acknowledged.");
	put_name("");
	printf("%.3f\n", oldest / 1e3);
}

static int most_processes_first(const void *a, const void *b)
{
	const struct weft_job_info *x = a, *y = b;

	return compare(y->used[WEFT_QUOTA_CDMS], x->used[WEFT_QUOTA_CDMS]) ?:
	       compare(x->spec.ptag, y->spec.ptag) ?: compare(x->spec.users[0], y->spec.users[0]);
}

static void put_quotas(const struct weft_job_info *job, const __u64 *values)
{
	struct word uid = job->spec.ptag ? word_of("%s", "") : word_of("%u", job->spec.users[0]);

	for (int i = 0; i < WEFT_QUOTAS; i++)
		sample(word_of("ptag=\"%u\",uid=\"%s\",quota=\"%s\"", job->spec.ptag, uid.s,
			       quota_names[i]).s, values[i]);
}

static void put_jobs(struct snapshot *s)
{
	single("jobs", "Jobs, with those that have no series of their own.", s->jobs.count);
	qsort(s->jobs.at, s->jobs.count, sizeof(*s->jobs.at), most_processes_first);
	if (s->jobs.count > JOBS_MAX)
		s->jobs.count = JOBS_MAX;
	begin("job_quota_used", "What a job has of each quota.");
	for_each(job, &s->jobs)
		put_quotas(job, job->used);
	begin("job_quota_limit", "What it may have.");
	for_each(job, &s->jobs)
		put_quotas(job, job->spec.limit);
}

/* A rail is tested only while a job uses its link, and may seem to be down otherwise. */
static void drop_idle_rails(struct snapshot *s)
{
	unsigned int kept = 0;

	for_each(rail, &s->rails) {
		const struct weft_link_info *link = snapshot_link(s, rail->link);

		if (link && link->users)
			s->rails.at[kept++] = *rail;
	}
	s->rails.count = kept;
}

static void put_links(const struct snapshot *s)
{
	uint64_t in_state[WEFT_RAIL_ACTIVE + 1] = {}, silent = 0;

	for_each(link, &s->links)
		if (link->users && link->silent_ms > silent)
			silent = link->silent_ms;
	for_each(rail, &s->rails)
		if (rail->state < COUNT(in_state))
			in_state[rail->state]++;
	single("links", "Sessions with other nodes.", s->links.count);
	begin("longest_silence_seconds", "Time since the quietest link in use was heard.");
	put_name("");
	printf("%.3f\n", silent / 1e3);
	begin("rails", "Rails of the links that are in use.");
	for (unsigned int state = 0; state < COUNT(in_state); state++)
		sample(word_of("state=\"%s\"", rail_state_name(state)).s, in_state[state]);
}

static int worst_first(const void *a, const void *b)
{
	const struct weft_rail_info *x = a, *y = b;

	return compare(y->state == WEFT_RAIL_DOWN, x->state == WEFT_RAIL_DOWN) ?:
	       compare(y->retransmits, x->retransmits) ?: compare(y->tx_bytes, x->tx_bytes);
}

/* Two links may have rails between the same addresses, but no two series the same labels. */
static void choose_rails(struct snapshot *s)
{
	unsigned int kept = 0;

	qsort(s->rails.at, s->rails.count, sizeof(*s->rails.at), worst_first);
	for_each(rail, &s->rails) {
		bool wanted = rail->state != WEFT_RAIL_UNTRIED && kept < RAILS_MAX;

		for (unsigned int i = 0; wanted && i < kept; i++)
			wanted = memcmp(rail->local, s->rails.at[i].local, sizeof(rail->local)) ||
				 memcmp(rail->remote, s->rails.at[i].remote, sizeof(rail->remote));
		if (wanted)
			s->rails.at[kept++] = *rail;
	}
	s->rails.count = kept;
}

static void rail_sample(const struct weft_rail_info *rail, double value)
{
	struct word iface = iface_word(rail->ifindex);

	printf("weft_%s{peer=\"%s\",from=\"%s\",iface=\"", family, address_word(rail->remote).s,
	       address_word(rail->local).s);
	for (const char *c = iface.s; *c; c++)
		printf(*c == '\\' ? "\\%c" : "%c", *c);
	printf("\"} %.15g\n", value);
}

static void put_rails(struct snapshot *s)
{
	choose_rails(s);
	begin("rail_up", "Whether the rail works.");
	for_each(rail, &s->rails)
		rail_sample(rail, rail->state >= WEFT_RAIL_STANDBY);
	begin("rail_tx_bytes_total", "Data sent on the rail.");
	for_each(rail, &s->rails)
		rail_sample(rail, rail->tx_bytes);
	begin("rail_retransmits_total", "Times that data was sent again on the rail.");
	for_each(rail, &s->rails)
		rail_sample(rail, rail->retransmits);
	begin("rail_round_trip_seconds", "The rail's smoothed round-trip time.");
	for_each(rail, &s->rails)
		rail_sample(rail, rail->figures.rtt_us / 1e6);
}

static int print_metrics(const struct args *args)
{
	struct snapshot s;
	struct device dev;

	if (json)
		die(EXIT_USAGE, "metrics has no JSON; use 'weftctl status --json'");
	device_open(&dev);
	snapshot_take(&s, &dev, NULL);
	single("cluster_keys", "Cluster keys in force.", s.info.keys);
	single("encrypt", "Whether the node encrypts all connections.",
	       !!(s.info.flags & WEFT_NODE_ENCRYPTS));
	put_traffic(&s.info);
	put_stats(&s.info);
	single("processes", "Attachments of processes.", s.cdms.count);
	put_vcs(&s);
	put_jobs(&s);
	drop_idle_rails(&s);
	put_links(&s);
	put_rails(&s);
	snapshot_free(&s);
	return EXIT_SUCCESS;
}

const struct command metrics_command = {
	.name = "metrics",
	.run = print_metrics,
	.help =
	"Print this node's counters and gauges in Prometheus's text format, as fewer than\n"
	"1,000 series. Only root sees other users' jobs. weft-metrics.timer runs this for\n"
	"node_exporter's textfile collector.\n",
};
