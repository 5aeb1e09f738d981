// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* weftctl top: rates between two snapshots, by job, process, peer and rail. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "weftctl.h"

#define CLEAR_SCREEN	"\033[H\033[J"
#define ROWS_UNSEEN	20	/* in each table, if the output is no terminal */

enum subject { JOBS, PROCESSES, PEERS, RAILS, LEVELS };

/* What one job, process, link or rail has done in the interval */
struct row {
	const void *of;		/* in the later snapshot */
	uint64_t messages, tx_bytes, rx_bytes, put_bytes, get_bytes;
	uint64_t retransmits;
	uint32_t rtt_us;
};

struct frame {
	const struct snapshot *before, *now;
	double seconds;

	list_of(struct row, rows[LEVELS]);	/* as in @now, until they are sorted */
};

/* A process writes its own counts, and may take them back. */
static uint64_t growth(uint64_t before, uint64_t now)
{
	return now > before ? now - before : 0;
}

static void add_network(struct row *sum, const struct row *part)
{
	sum->retransmits += part->retransmits;
	sum->rtt_us = part->rtt_us > sum->rtt_us ? part->rtt_us : sum->rtt_us;
}

static struct row *link_row(const struct frame *f, uint64_t serial)
{
	const struct weft_link_info *link = snapshot_link(f->now, serial);

	return link ? &f->rows[PEERS].at[link - f->now->links.at] : NULL;
}

static void measure_network(struct frame *f)
{
	for (unsigned int i = 0; i < f->now->links.count; i++) {
		const struct weft_link_info *link = &f->now->links.at[i];

		f->rows[PEERS].at[i] = (struct row){ .of = link, .rtt_us = link->best.rtt_us };
	}
	for (unsigned int i = 0; i < f->now->rails.count; i++) {
		const struct weft_rail_info *rail = &f->now->rails.at[i];
		const struct weft_rail_info *old = snapshot_rail(f->before, rail);
		struct row *row = &f->rows[RAILS].at[i], *link = link_row(f, rail->link);

		*row = (struct row){ .of = rail, .rtt_us = rail->figures.rtt_us };
		if (!old)
			continue;
		row->tx_bytes = growth(old->tx_bytes, rail->tx_bytes);
		row->retransmits = growth(old->retransmits, rail->retransmits);
		if (link) {
			link->tx_bytes += row->tx_bytes;
			link->retransmits += row->retransmits;
		}
	}
}

/* Adds each link once that the VCs before @end are on; with a @job, only its VCs. */
static void add_links(const struct frame *f, struct row *row, const struct weft_job_info *job,
		      const struct weft_vc_info *vc, const struct weft_vc_info *end)
{
	bool *added = must_have(calloc(f->rows[PEERS].count + 1, sizeof(*added)));

	for (; vc < end; vc++) {
		const struct weft_cdm_info *cdm = snapshot_cdm(f->now, vc->cdm);
		const struct row *link = link_row(f, vc->link);

		if (!link || !cdm || (job && !job_has(job, cdm)) ||
		    added[link - f->rows[PEERS].at])
			continue;
		added[link - f->rows[PEERS].at] = true;
		add_network(row, link);
	}
	free(added);
}

static void add_traffic(const struct frame *f, struct row *row, const struct weft_cdm_info *cdm)
{
	const struct weft_cdm_info *old = snapshot_cdm(f->before, cdm->serial);
	struct weft_traffic now = cdm_traffic(cdm), was = old ? cdm_traffic(old) : now;

	row->messages += growth(was.tx_messages, now.tx_messages);
	row->tx_bytes += growth(was.tx_bytes, now.tx_bytes);
	row->rx_bytes += growth(was.rx_bytes, now.rx_bytes);
	row->put_bytes += growth(was.put_bytes, now.put_bytes);
	row->get_bytes += growth(was.get_bytes, now.get_bytes);
}

static void measure_users(struct frame *f)
{
	const struct weft_vc_info *vcs = f->now->vcs.at, *end = vcs + f->now->vcs.count, *next;
	struct row *processes = f->rows[PROCESSES].at;

	for_each(cdm, &f->now->cdms) {
		processes[cdm - f->now->cdms.at].of = cdm;
		add_traffic(f, &processes[cdm - f->now->cdms.at], cdm);
	}
	for (const struct weft_vc_info *vc = vcs; vc < end; vc = next) {
		const struct weft_cdm_info *cdm = snapshot_cdm(f->now, vc->cdm);

		for (next = vc; next < end && next->cdm == vc->cdm; next++)
			;
		if (cdm)
			add_links(f, &processes[cdm - f->now->cdms.at], NULL, vc, next);
	}
	for_each(job, &f->now->jobs) {
		struct row *row = &f->rows[JOBS].at[job - f->now->jobs.at];

		row->of = job;
		for_each(cdm, &f->now->cdms)
			if (job_has(job, cdm))
				add_traffic(f, row, cdm);
		if (job->used[WEFT_QUOTA_VCS])
			add_links(f, row, job, vcs, end);
	}
}

static uint64_t all_bytes(const struct row *row)
{
	return row->tx_bytes + row->rx_bytes + row->put_bytes + row->get_bytes;
}

static int busiest_first(const void *a, const void *b)
{
	const struct row *x = a, *y = b;

	return compare(all_bytes(y), all_bytes(x)) ?: compare(y->messages, x->messages) ?:
	       compare((uintptr_t)x->of, (uintptr_t)y->of);
}

static void measure(struct frame *f)
{
	const unsigned int counts[LEVELS] = {
		f->now->jobs.count, f->now->cdms.count, f->now->links.count, f->now->rails.count,
	};

	f->seconds = (f->now->time_us - f->before->time_us) / 1e6;
	for (int level = 0; level < LEVELS; level++) {
		f->rows[level].count = counts[level];
		f->rows[level].at = must_have(calloc(counts[level] + 1, sizeof(struct row)));
	}
	measure_network(f);
	measure_users(f);
	for (int level = 0; level < LEVELS; level++)
		qsort(f->rows[level].at, counts[level], sizeof(struct row), busiest_first);
}

static uint64_t rate(const struct frame *f, uint64_t amount)
{
	/* In halves, to round to the nearest */
	return ((uint64_t)(2 * (amount / f->seconds)) + 1) / 2;
}

/* As text */

static void name_row(struct table *t, enum subject level, const void *of)
{
	const struct weft_link_info *link = of;
	const struct weft_rail_info *rail = of;
	const struct weft_job_info *job = of;
	const struct weft_cdm_info *cdm = of;

	if (level == JOBS) {
		cell(t, word_of("%u", job->spec.ptag));
		cell(t, users_word(&job->spec));
	} else if (level == PROCESSES) {
		cell(t, word_of("%u", cdm->pid));
		cell(t, name_word(cdm->comm, sizeof(cdm->comm)));
		cell(t, word_of("%u", cdm->ptag));
	} else if (level == PEERS) {
		cell(t, address_word(link->remote));
		cell(t, ms_word(link->silent_ms));
	} else {
		cell(t, address_word(rail->remote));
		cell(t, iface_word(rail->ifindex));
		cell(t, word_of("%s", rail_state_name(rail->state)));
	}
}

static void show_table(const struct frame *f, enum subject level, unsigned int rows)
{
	static const char *const heads[LEVELS] = {
		"JOB <USER MESSAGES/s TX/s RX/s PUT/s GOT/s RETRANSMITS/s RTT",
		"PID <COMMAND JOB MESSAGES/s TX/s RX/s PUT/s GOT/s RETRANSMITS/s RTT",
		"<PEER SILENT TX/s RETRANSMITS/s RTT",
		"<PEER <IFACE <STATE TX/s RETRANSMITS/s RTT",
	};
	struct table t;

	table_init(&t, 1, heads[level]);
	for (const struct row *row = f->rows[level].at; row < f->rows[level].at + rows; row++) {
		name_row(&t, level, row->of);
		if (level <= PROCESSES)
			cell(&t, count_word(rate(f, row->messages)));
		cell(&t, bytes_word(rate(f, row->tx_bytes)));
		if (level <= PROCESSES) {
			cell(&t, bytes_word(rate(f, row->rx_bytes)));
			cell(&t, bytes_word(rate(f, row->put_bytes)));
			cell(&t, bytes_word(rate(f, row->get_bytes)));
		}
		cell(&t, count_word(rate(f, row->retransmits)));
		cell(&t, us_word(row->rtt_us));
	}
	table_finish(&t);
}

/* The tables take the screen's lines in turn, so that a short one leaves its share to others. */
static void share_lines(const struct frame *f, unsigned int rows[LEVELS], bool all)
{
	struct winsize size = {};
	bool screen = !all && !ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_row;
	unsigned int most = all ? UINT32_MAX : screen ? size.ws_row : ROWS_UNSEEN;
	int lines = size.ws_row - 2;

	for (int level = 0; level < LEVELS; level++) {
		unsigned int count = f->rows[level].count;

		rows[level] = screen ? 0 : count < most ? count : most;
		lines -= count ? 2 : 0;
	}
	for (unsigned int turn = 0; screen && turn < most; turn++)
		for (int level = 0; level < LEVELS; level++)
			rows[level] += turn < f->rows[level].count && (lines-- > 0 || !turn);
}

static void show_frame(const struct frame *f, bool all)
{
	unsigned int rows[LEVELS];

	share_lines(f, rows, all);
	printf("%sThe busiest over %.1fs: jobs %u/%u, processes %u/%u, peers %u/%u, rails %u/%u\n",
	       isatty(STDOUT_FILENO) ? CLEAR_SCREEN : "", f->seconds, rows[JOBS],
	       f->rows[JOBS].count, rows[PROCESSES], f->rows[PROCESSES].count, rows[PEERS],
	       f->rows[PEERS].count, rows[RAILS], f->rows[RAILS].count);
	for (int level = 0; level < LEVELS; level++)
		show_table(f, level, rows[level]);
	if (!isatty(STDOUT_FILENO))
		putchar('\n');
}

/* As JSON */

static void out_name(enum subject level, const void *of)
{
	const struct weft_link_info *link = of;
	const struct weft_rail_info *rail = of;
	const struct weft_job_info *job = of;
	const struct weft_cdm_info *cdm = of;

	if (level == JOBS) {
		out_number("ptag", job->spec.ptag);
		if (job->spec.user_count)
			out_user("user", job->spec.users[0]);
	} else if (level == PROCESSES) {
		out_number("serial", cdm->serial);
		out_number("pid", cdm->pid);
		out_number("ptag", cdm->ptag);
	} else if (level == PEERS) {
		out_number("link", link->serial);
		out_address("address", link->remote);
	} else {
		out_number("link", rail->link);
		out_address("address", rail->remote);
		out_address("from", rail->local);
	}
}

static void out_frame(const struct frame *f)
{
	static const char *const lists[LEVELS] = { "jobs", "cdms", "peers", "rails" };

	out_number("interval_us", f->now->time_us - f->before->time_us);
	for (int level = 0; level < LEVELS; level++) {
		out_list(lists[level]);
		for_each(row, &f->rows[level]) {
			out_record(lists[level]);
			out_name(level, row->of);
			out_number("tx_bytes", row->tx_bytes);
			if (level <= PROCESSES) {
				out_number("tx_messages", row->messages);
				out_number("rx_bytes", row->rx_bytes);
				out_number("put_bytes", row->put_bytes);
				out_number("get_bytes", row->get_bytes);
			}
			out_number("retransmits", row->retransmits);
			out_number("rtt_us", row->rtt_us);
			out_record_end();
		}
		out_list_end();
	}
}

static int top(const struct args *args)
{
	uint32_t interval = parse_ms("--interval", args->interval ?: "1s", 100,
				     WEFT_TIMEOUT_MAX_MS);
	uint64_t frames = json ? 1 : UINT64_MAX;
	struct snapshot before, now;
	struct filter filter;
	struct device dev;

	if (args->repeat)
		frames = parse_number("--count", args->repeat, 1, json ? 1 : UINT32_MAX);
	parse_filter(&filter, args);
	device_open(&dev);
	snapshot_take(&before, &dev, &filter);
	for (; frames && !fflush(stdout); frames--) {
		struct frame f = { .before = &before, .now = &now };

		usleep(interval * 1000);
		snapshot_take(&now, &dev, &filter);
		measure(&f);
		if (json)
			out_frame(&f);
		else
			show_frame(&f, args->all);
		for (int level = 0; level < LEVELS; level++)
			free(f.rows[level].at);
		snapshot_free(&before);
		before = now;
	}
	snapshot_free(&before);
	return EXIT_SUCCESS;
}

const struct command top_command = {
	.name = "top",
	.options = "ciJpPa46",
	.run = top,
	.synopsis = "[--interval TIME] [--count N] [--job PTAG] [--pid PID] [--peer HOST] [--all]",
	.help =
	"Show rates, retransmissions and round trips by job, process, peer and rail, the\n"
	"busiest first, until interrupted. Only root sees other users' jobs. With --json it\n"
	"gives the amounts of one interval.\n"
	"\n"
	"  -i, --interval TIME  between screens; default: 1s\n"
	"  -c, --count N        stop after so many\n"
	FILTER_HELP
	"  -a, --all            every row, and not only those that fit\n",
};
