// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* weftctl status, as tables for people. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "weftctl.h"

#define VCS_SHOWN	32
#define STAT_COLUMNS	4

static struct word on_off(bool on)
{
	return word_of("%s", on ? "on" : "off");
}

static struct word yes_no(bool yes)
{
	return word_of("%s", yes ? "yes" : "no");
}

static void show_node(const struct weft_node_info *info)
{
	struct table t;

	table_init(&t, 1, "<NODE PORT ABI WIRE_VERSION KEYS <ENCRYPT");
	cell(&t, word_of("0x%016" PRIx64, (uint64_t)info->node));
	cell(&t, count_word(info->port));
	cell(&t, count_word(info->abi));
	cell(&t, count_word(info->wire_version));
	cell(&t, count_word(info->keys));
	cell(&t, on_off(info->flags & WEFT_NODE_ENCRYPTS));
	table_finish(&t);
}

static void show_paths(const struct weft_node_info *info)
{
	struct table t;

	table_init(&t, 1, "<PATH TX_MESSAGES TX RX_MESSAGES RX PUTS PUT GETS GOT");
	for (int i = 0; i < WEFT_PATHS; i++) {
		const struct weft_traffic *traffic = &info->traffic[i];

		cell(&t, word_of("%s", path_name(i + 1)));
		cell(&t, count_word(traffic->tx_messages));
		cell(&t, bytes_word(traffic->tx_bytes));
		cell(&t, count_word(traffic->rx_messages));
		cell(&t, bytes_word(traffic->rx_bytes));
		cell(&t, count_word(traffic->puts));
		cell(&t, bytes_word(traffic->put_bytes));
		cell(&t, count_word(traffic->gets));
		cell(&t, bytes_word(traffic->get_bytes));
	}
	table_finish(&t);
}

static void show_stats(const struct weft_node_info *info, bool drops)
{
	int shown = 0;

	printf("\n%s", drops ? "DROPS" : "COUNTERS");
	for (int i = 0; i < WEFT_STATS; i++) {
		const char *name = stat_names[i];
		uint64_t n = info->stat[i];

		if (stat_is_drop(i) == drops)
			printf("%s%-14s %7s", shown++ % STAT_COLUMNS ? "    " : "\n", name,
			       (strstr(name, "bytes") ? bytes_word(n) : count_word(n)).s);
	}
	putchar('\n');
}

static void show_job_table(const struct snapshot *s)
{
	struct table t;

	table_init(&t, 2,
		   "JOB <USERS <ENCRYPT CDMS IDS CQES MRS VCS DGRAMS PARKED BYTES PINNED WINDOWS");
	for_each(job, &s->jobs) {
		cell(&t, word_of("%u", job->spec.ptag));
		cell(&t, users_word(&job->spec));
		cell(&t, on_off(job->spec.flags & WEFT_JOB_ENCRYPT));
		for (int i = 0; i < WEFT_QUOTAS; i++)
			cell(&t, word_of("%s/%s", quota_word(i, job->used[i]).s,
					 quota_word(i, job->spec.limit[i]).s));
	}
	table_finish(&t);
}

static int by_job_and_pid(const void *a, const void *b)
{
	const struct weft_cdm_info *x = a, *y = b;

	return compare(x->ptag, y->ptag) ?: compare(x->pid, y->pid) ?:
	       compare(x->serial, y->serial);
}

static void show_processes(const struct snapshot *s)
{
	unsigned int count = s->cdms.count;
	struct weft_cdm_info *sorted = must_have(calloc(count + 1, sizeof(*sorted)));
	struct table t;

	for (unsigned int i = 0; i < count; i++)
		sorted[i] = s->cdms.at[i];
	qsort(sorted, count, sizeof(*sorted), by_job_and_pid);
	table_init(&t, 1, "PID <COMMAND <USER JOB ID VCS TX RX PUT GOT UNSENT UNREAD");
	for (const struct weft_cdm_info *cdm = sorted; cdm < sorted + count; cdm++) {
		struct weft_traffic traffic = cdm_traffic(cdm);

		cell(&t, word_of("%u", cdm->pid));
		cell(&t, name_word(cdm->comm, sizeof(cdm->comm)));
		cell(&t, user_word(cdm->uid));
		cell(&t, word_of("%u", cdm->ptag));
		cell(&t, cdm->ids ? word_of("%u", cdm->first_id) : word_of("-"));
		cell(&t, count_word(cdm->vcs));
		cell(&t, bytes_word(traffic.tx_bytes));
		cell(&t, bytes_word(traffic.rx_bytes));
		cell(&t, bytes_word(traffic.put_bytes));
		cell(&t, bytes_word(traffic.get_bytes));
		cell(&t, bytes_word(cdm->sq_bytes));
		cell(&t, bytes_word(cdm->rx_bytes));
	}
	table_finish(&t);
	free(sorted);
}

static bool is_notable(const struct weft_vc_info *vc)
{
	return vc->waits || vc->state != WEFT_VC_OPEN;
}

static int longest_wait_first(const void *a, const void *b)
{
	const struct weft_vc_info *x = a, *y = b;

	return compare(is_notable(y), is_notable(x)) ?: compare(y->unacked_ms, x->unacked_ms) ?:
	       compare(x->cdm, y->cdm) ?: compare(x->id, y->id) ?: compare(x->link, y->link) ?:
	       compare(x->peer.id, y->peer.id);
}

static struct word waits_word(uint32_t waits)
{
	const char *names[WAITS];
	unsigned int count = wait_names(names, waits);
	struct word word = word_of("%s", count ? names[0] : "-");

	for (unsigned int i = 1; i < count; i++)
		word = word_of("%s,%s", word.s, names[i]);
	return word;
}

static void add_vc(struct table *t, const struct weft_vc_info *vc, const struct weft_cdm_info *cdm)
{
	cell(t, cdm ? word_of("%u", cdm->pid) : word_of("-"));
	cell(t, word_of("%u", vc->id));
	cell(t, address_word(vc->peer.ip));
	cell(t, word_of("%u", vc->peer.id));
	cell(t, word_of("%s", path_name(vc->path)));
	cell(t, word_of("%s", vc->error ? error_name(vc->error) : vc_state_name(vc->state)));
	cell(t, yes_no(vc->flags & WEFT_VC_ENCRYPTED));
	cell(t, waits_word(vc->waits));
	cell(t, bytes_word(vc->unacked_bytes));
	cell(t, ms_word(vc->unacked_ms));
}

/* Of many connections, only those that wait longest say anything to a reader. */
static void show_vcs(struct snapshot *s, bool all)
{
	unsigned int shown = 0, wire = 0, encrypted = 0, notable = 0;
	struct table t;

	qsort(s->vcs.at, s->vcs.count, sizeof(*s->vcs.at), longest_wait_first);
	table_init(&t, 4, "PID ID <PEER PEER_ID <PATH <STATE <ENCRYPTED <WAITS UNACKED AGE");
	for_each(vc, &s->vcs) {
		wire += vc->path == WEFT_PATH_WIRE;
		encrypted += !!(vc->flags & WEFT_VC_ENCRYPTED);
		notable += is_notable(vc);
		if (all || s->vcs.count <= VCS_SHOWN || (is_notable(vc) && shown < VCS_SHOWN)) {
			add_vc(&t, vc, snapshot_cdm(s, vc->cdm));
			shown++;
		}
	}
	table_finish(&t);
	if (shown < s->vcs.count)
		printf("\n%u connections: %u local, %u wire (%u encrypted), %u waiting. %s\n",
		       s->vcs.count, s->vcs.count - wire, wire, encrypted, notable,
		       "--all shows each.");
}

static void show_links(const struct snapshot *s)
{
	struct table t;

	table_init(&t, 1, "LINK <PEER <NODE USES RAILS RETRANSMITS SILENT KEY_AGE <NAT");
	for_each(link, &s->links) {
		cell(&t, word_of("%" PRIu64, (uint64_t)link->serial));
		cell(&t, address_word(link->remote));
		cell(&t, word_of("0x%016" PRIx64, (uint64_t)link->node));
		cell(&t, count_word(link->users));
		cell(&t, count_word(link->rails));
		cell(&t, count_word(link->retransmits));
		cell(&t, ms_word(link->silent_ms));
		cell(&t, ms_word(link->key_age_ms));
		cell(&t, yes_no(link->flags & WEFT_LINK_TRANSLATED));
	}
	table_finish(&t);
}

static void show_rails(const struct snapshot *s)
{
	struct table t;

	table_init(&t, 3, "LINK <PEER <IFACE <STATE SPEED TX RETRANSMITS RTT CWND MTU FLOWS");
	for_each(rail, &s->rails) {
		const struct weft_rail_figures *f = &rail->figures;

		cell(&t, word_of("%" PRIu64, (uint64_t)rail->link));
		cell(&t, address_word(rail->remote));
		cell(&t, iface_word(rail->ifindex));
		cell(&t, word_of("%s", rail_state_name(rail->state)));
		cell(&t, rail->megabits ? word_of("%gGb/s", rail->megabits / 1e3) : word_of("-"));
		cell(&t, bytes_word(rail->tx_bytes));
		cell(&t, count_word(rail->retransmits));
		cell(&t, us_word(f->rtt_us));
		cell(&t, bytes_word(f->cwnd));
		cell(&t, word_of(f->mtu == f->route_mtu ? "%u" : "%u/%u", f->mtu, f->route_mtu));
		cell(&t, word_of("%u/%u/%u", f->flows, f->dead_flows, f->reverse_flows));
	}
	table_finish(&t);
}

static void status_as_tables(struct snapshot *s, bool all)
{
	show_node(&s->info);
	if (!s->filtered) {
		show_paths(&s->info);
		show_stats(&s->info, false);
		show_stats(&s->info, true);
	} else if (!s->jobs.count && !s->vcs.count && !s->links.count) {
		puts("\nNothing that this user may see matches.");
	}
	show_job_table(s);
	show_processes(s);
	show_vcs(s, all);
	show_links(s);
	show_rails(s);
}

static int status(const struct args *args)
{
	struct filter filter;
	struct snapshot s;
	struct device dev;

	parse_filter(&filter, args);
	device_open(&dev);
	snapshot_take(&s, &dev, &filter);
	if (json)
		status_as_json(&s);
	else
		status_as_tables(&s, args->all);
	snapshot_free(&s);
	return EXIT_SUCCESS;
}

const struct command status_command = {
	.name = "status",
	.options = "JpPa46",
	.run = status,
	.synopsis = "[--job PTAG] [--pid PID] [--peer HOST] [--all] [-4|-6]",
	.help =
	"Show this node's traffic, jobs, processes, connections, links and rails. Only root\n"
	"sees other users' jobs. weftctl(8) explains each column. Scripts should use --json.\n"
	"\n"
	FILTER_HELP
	"  -a, --all            every connection, and not only those that wait longest\n",
};
