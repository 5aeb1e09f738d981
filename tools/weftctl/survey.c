// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * One job on all its nodes, as their modules report it. The nodes are found by following the
 * job's connections, and this node's other links too, since a connect may have failed.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "survey.h"

#define REPORTS_MAX	4096	/* of each kind from one node, which may say anything */
#define STRANGERS_MAX	32	/* nodes to ask that no rail of the job leads to */

const struct site *survey_site(const struct survey *s, uint64_t node)
{
	for (const struct site *site = s->sites; site < s->sites + s->site_count; site++)
		if (site->node == node)
			return site;
	return NULL;
}

const struct process *survey_process(const struct survey *s, uint64_t node, uint64_t serial)
{
	for_each(process, &s->processes)
		if (process->is.serial == serial && process->site->node == node)
			return process;
	return NULL;
}

const struct process *survey_owner(const struct survey *s, const struct asker *asker, uint64_t node,
				   uint32_t id)
{
	const struct site *site = survey_site(s, node);
	union weft_report report;

	if (!id || !site || site->error)
		return NULL;
	for_each(process, &s->processes)
		if (process->is.first_id == id && process->site == site)
			return process;
	if (ask(asker, node, WEFT_ASK_OWNER, id, &report))
		return NULL;
	return survey_process(s, node, report.process.serial);
}

const struct way *survey_way(const struct survey *s, uint64_t node, uint64_t number)
{
	for_each(way, &s->ways)
		if (way->is.number == number && way->site->node == node)
			return way;
	return NULL;
}

static void add_site(struct survey *s, const struct weft_rail_report *rail)
{
	const struct site *known = survey_site(s, rail->node);
	struct site *site = &s->sites[known ? known - s->sites : s->site_count];

	if (!known && s->site_count == SITES_MAX) {
		s->cut |= rail->used;
		return;
	}
	if (!known && !rail->used && s->strangers++ >= STRANGERS_MAX)
		return;
	if (!known) {
		s->site_count++;
		site->node = rail->node;
		memcpy(site->ip, rail->remote, sizeof(site->ip));
	}
	site->expected |= rail->used;
}

/* These two return 0, or why the node could not be asked. */

static int take_processes(struct survey *s, const struct asker *asker, const struct site *site)
{
	union weft_report report;
	uint64_t serial = 0;

	for (int i = 0; i < REPORTS_MAX; i++, serial = report.process.serial + 1) {
		int error = ask(asker, site->node, WEFT_ASK_PROCESS, serial, &report);

		if (error)
			return error == ECONNREFUSED ? 0 : error;
		if (site != s->sites || report.process.pid != (uint32_t)getpid())
			*append(&s->processes) = (struct process){ site, report.process };
	}
	s->cut = true;
	return 0;
}

static int take_ways(struct survey *s, const struct asker *asker, const struct site *site)
{
	union weft_report report;
	uint64_t number = 0;

	for (int i = 0; i < REPORTS_MAX; i++, number = report.rail.number + 1) {
		int error = ask(asker, site->node, WEFT_ASK_RAIL, number, &report);

		if (error)
			return error == ECONNREFUSED ? 0 : error;
		if (report.rail.node)
			add_site(s, &report.rail);
		if (report.rail.used)
			*append(&s->ways) = (struct way){ site, report.rail };
	}
	s->cut = true;
	return 0;
}

/* A ping makes a link with a node that only others have one with. */
static bool make_link(const struct asker *asker, const struct args *args, const struct site *site)
{
	static struct pinger pinger;
	struct problem problem;
	struct host host = {};
	struct pong pong;

	memcpy(host.ip, site->ip, sizeof(host.ip));
	return (pinger.raw || pinger_init(&pinger, asker->dev, args, &problem)) &&
	       ping(&pinger, &host, &pong, &problem);
}

static int visit(struct survey *s, const struct asker *asker, const struct args *args,
		 struct site *site)
{
	union weft_report report = {};
	int error = ask(asker, site->node, WEFT_ASK_JOB, 0, &report);

	if (error == ENOTCONN && make_link(asker, args, site))
		error = ask(asker, site->node, WEFT_ASK_JOB, 0, &report);
	if (error && error != ECONNREFUSED)
		return error;
	site->has_job = !error;
	site->job = report.job;
	if (!site->has_job && site != s->sites)
		return 0;
	return take_processes(s, asker, site) ?: take_ways(s, asker, site);
}

struct survey *survey_take(const struct asker *asker, const struct args *args,
			   const struct survey *earlier)
{
	struct survey *s = must_have(calloc(1, sizeof(*s)));

	s->sites[0] = (struct site){ .node = asker->dev->info.node, .expected = true };
	s->site_count = 1;
	for (struct site *site = s->sites; site < s->sites + s->site_count; site++) {
		const struct site *was = earlier ? survey_site(earlier, site->node) : NULL;

		site->error = was && was->error ? was->error : visit(s, asker, args, site);
	}
	return s;
}

void survey_free(struct survey *s)
{
	free(s->processes.at);
	free(s->ways.at);
	free(s);
}
