// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* All that the module lists, at about one moment, and the part of it that a filter leaves. */
#include <stdlib.h>
#include <string.h>

#include "weftctl.h"

#define take(dev, kind, list) \
	((list)->at = device_list(dev, kind, sizeof(*(list)->at), &(list)->count))

void parse_filter(struct filter *filter, const struct args *args)
{
	*filter = (struct filter){ .by_job = args->job, .by_peer = args->peer };
	if (args->job)
		filter->ptag = parse_number("--job", args->job, 0, UINT32_MAX);
	if (args->pid)
		filter->pid = parse_number("--pid", args->pid, 1, INT32_MAX);
	if (args->peer)
		parse_host(&filter->peer, args->peer, args->family);
}

static int cmp_cdms(const void *a, const void *b)
{
	const struct weft_cdm_info *x = a, *y = b;

	return compare(x->serial, y->serial);
}

static int cmp_links(const void *a, const void *b)
{
	const struct weft_link_info *x = a, *y = b;

	return compare(x->serial, y->serial);
}

static int cmp_rails(const void *a, const void *b)
{
	const struct weft_rail_info *x = a, *y = b;

	return compare(x->link, y->link) ?: memcmp(x->remote, y->remote, sizeof(x->remote)) ?:
	       memcmp(x->local, y->local, sizeof(x->local));
}

const struct weft_cdm_info *snapshot_cdm(const struct snapshot *s, uint64_t serial)
{
	struct weft_cdm_info key = { .serial = serial };

	return bsearch(&key, s->cdms.at, s->cdms.count, sizeof(key), cmp_cdms);
}

const struct weft_link_info *snapshot_link(const struct snapshot *s, uint64_t serial)
{
	struct weft_link_info key = { .serial = serial };

	return bsearch(&key, s->links.at, s->links.count, sizeof(key), cmp_links);
}

const struct weft_rail_info *snapshot_rail(const struct snapshot *s,
					   const struct weft_rail_info *like)
{
	return bsearch(like, s->rails.at, s->rails.count, sizeof(*like), cmp_rails);
}

bool job_has(const struct weft_job_info *job, const struct weft_cdm_info *cdm)
{
	return cdm->ptag == job->spec.ptag &&
	       (cdm->ptag != WEFT_PTAG_DEFAULT || cdm->uid == job->spec.users[0]);
}

/* Each of these keeps the entries that the filter, or an entry that was kept before, names. */

static bool leads_to_peer(const struct snapshot *s, const struct weft_link_info *link,
			  const struct host *peer)
{
	for_each(rail, &s->rails)
		if (rail->link == link->serial && !memcmp(rail->remote, peer->ip, sizeof(peer->ip)))
			return true;
	return false;
}

static void keep_vcs(struct snapshot *s, const struct filter *filter)
{
	bool *reaches = must_have(calloc(s->links.count + 1, sizeof(*reaches)));
	unsigned int kept = 0;

	for (unsigned int i = 0; filter->by_peer && i < s->links.count; i++)
		reaches[i] = leads_to_peer(s, &s->links.at[i], &filter->peer);
	for_each(vc, &s->vcs) {
		const struct weft_link_info *link = snapshot_link(s, vc->link);
		const struct weft_cdm_info *cdm = snapshot_cdm(s, vc->cdm);

		if ((!filter->by_job || vc->ptag == filter->ptag) &&
		    (!filter->pid || (cdm && cdm->pid == filter->pid)) &&
		    (!filter->by_peer || (link && reaches[link - s->links.at]) ||
		     !memcmp(vc->peer.ip, filter->peer.ip, sizeof(vc->peer.ip))))
			s->vcs.at[kept++] = *vc;
	}
	s->vcs.count = kept;
	free(reaches);
}

static void keep_cdms(struct snapshot *s, const struct filter *filter)
{
	bool *connected = must_have(calloc(s->cdms.count + 1, sizeof(*connected)));
	unsigned int kept = 0;

	for_each(vc, &s->vcs) {
		const struct weft_cdm_info *cdm = snapshot_cdm(s, vc->cdm);

		if (cdm)
			connected[cdm - s->cdms.at] = true;
	}
	for_each(cdm, &s->cdms) {
		if ((!filter->by_job || cdm->ptag == filter->ptag) &&
		    (!filter->pid || cdm->pid == filter->pid) &&
		    (!filter->by_peer || connected[cdm - s->cdms.at]))
			s->cdms.at[kept++] = *cdm;
	}
	s->cdms.count = kept;
	free(connected);
}

static void keep_jobs(struct snapshot *s, const struct filter *filter)
{
	unsigned int kept = 0;

	for_each(job, &s->jobs) {
		bool wanted = !filter->pid && !filter->by_peer && job->spec.ptag == filter->ptag;

		for_each(cdm, &s->cdms)
			wanted |= job_has(job, cdm);
		if (wanted)
			s->jobs.at[kept++] = *job;
	}
	s->jobs.count = kept;
}

static void keep_links(struct snapshot *s, const struct filter *filter)
{
	bool *used = must_have(calloc(s->links.count + 1, sizeof(*used)));
	bool any_user = !filter->by_job && !filter->pid;
	unsigned int kept = 0;

	for_each(vc, &s->vcs) {
		const struct weft_link_info *link = snapshot_link(s, vc->link);

		if (link)
			used[link - s->links.at] = true;
	}
	for_each(link, &s->links)
		if (used[link - s->links.at] || (any_user && leads_to_peer(s, link, &filter->peer)))
			s->links.at[kept++] = *link;
	s->links.count = kept;
	free(used);

	kept = 0;
	for_each(rail, &s->rails)
		if (snapshot_link(s, rail->link))
			s->rails.at[kept++] = *rail;
	s->rails.count = kept;
}

void snapshot_take(struct snapshot *s, struct device *dev, const struct filter *filter)
{
	device_refresh(dev);
	s->info = dev->info;
	s->time_us = now_us();
	take(dev, WEFT_LIST_JOBS, &s->jobs);
	take(dev, WEFT_LIST_CDMS, &s->cdms);
	take(dev, WEFT_LIST_LINKS, &s->links);
	take(dev, WEFT_LIST_RAILS, &s->rails);
	take(dev, WEFT_LIST_VCS, &s->vcs);
	qsort(s->cdms.at, s->cdms.count, sizeof(*s->cdms.at), cmp_cdms);
	qsort(s->links.at, s->links.count, sizeof(*s->links.at), cmp_links);
	qsort(s->rails.at, s->rails.count, sizeof(*s->rails.at), cmp_rails);

	s->filtered = filter && (filter->by_job || filter->pid || filter->by_peer);
	if (!s->filtered)
		return;
	keep_vcs(s, filter);
	keep_cdms(s, filter);
	keep_jobs(s, filter);
	keep_links(s, filter);
}

void snapshot_free(struct snapshot *s)
{
	free(s->jobs.at);
	free(s->cdms.at);
	free(s->vcs.at);
	free(s->links.at);
	free(s->rails.at);
}

struct weft_traffic cdm_traffic(const struct weft_cdm_info *cdm)
{
	struct weft_traffic sum = {};

	for (const struct weft_traffic *t = cdm->traffic; t < cdm->traffic + WEFT_PATHS; t++) {
		sum.tx_messages += t->tx_messages;
		sum.tx_bytes += t->tx_bytes;
		sum.rx_messages += t->rx_messages;
		sum.rx_bytes += t->rx_bytes;
		sum.puts += t->puts;
		sum.put_bytes += t->put_bytes;
		sum.gets += t->gets;
		sum.get_bytes += t->get_bytes;
	}
	return sum;
}
