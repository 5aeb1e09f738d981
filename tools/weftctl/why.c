// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * weftctl why. It surveys a job twice, and takes what has not moved in between for stuck.
 *
 * Nothing shows whom a receive waits for, so the culprit need not be at the end of a chain of
 * waits. All causes are collected, and the one that is least likely to be another's effect wins.
 */
#include <errno.h>
#include <netdb.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "survey.h"

#define IDLE_SILENCE_MS	7000	/* an idle link is pinged after 5 s */
#define BUSY_SILENCE_MS	2000	/* and data is sent again within 1 s */
#define REFUSAL_MS	10000
#define TRIALS_MAX	64
#define WAITS_SHOWN	10
#define OTHERS_SHOWN	5

/* In the order of their blame */
enum kind { SILENT, STOPPED, NOT_READING, QUOTA, LOSS, NOT_RECEIVING, RAIL_DOWN, UNASKED };

struct cause {
	enum kind kind;
	const struct site *site;
	const struct process *process;	/* or NULL */
	const struct way *way;		/* or NULL */
	uint64_t size;		/* an age, a share or bytes: the larger is the worse */
	bool followed;		/* the named process waits for it, perhaps through others */
	bool waits;		/* it waits for another in turn */
};

struct wait {
	const struct process *from;
	const struct process *to;	/* NULL if its node does not say */
	const struct site *site;
	bool sure;		/* otherwise it has sent, but may not be waiting */
};

struct inquiry {
	struct asker asker;
	uint32_t pid;		/* or 0 */
	uint32_t interval_ms;
	struct survey *before, *now;
	bool *followed;		/* for each process */

	list_of(struct cause, causes);
	list_of(struct wait, waits);
};

static void add_cause(struct inquiry *q, struct cause cause)
{
	*append(&q->causes) = cause;
}

/* Processes */

static void add_wait(struct inquiry *q, struct wait wait)
{
	if (!wait.from || !wait.site || wait.from == wait.to)
		return;
	for_each(known, &q->waits) {
		if (known->from == wait.from && known->to == wait.to && known->site == wait.site) {
			known->sure |= wait.sure;
			return;
		}
	}
	*append(&q->waits) = wait;
}

static void examine_process(struct inquiry *q, const struct process *p,
			    const struct weft_process_report *was)
{
	const struct weft_process_report *is = &p->is;
	bool takes = is->rx_messages != was->rx_messages;
	uint32_t flags = takes || is->rx_head != was->rx_head ? 0 : is->flags & was->flags;
	bool hoards = !takes && is->held_bytes && is->held_bytes == was->held_bytes;
	struct cause cause = { .site = p->site, .process = p };

	if (flags & WEFT_PROCESS_UNREAD)
		cause.size = is->unread_ms > q->interval_ms ? is->unread_ms : q->interval_ms;
	else if (!flags)
		cause.size = is->held_bytes;
	cause.kind = flags & WEFT_PROCESS_STOPPED ? STOPPED : flags ? NOT_READING : NOT_RECEIVING;
	if (flags || hoards) {
		add_cause(q, cause);
		add_wait(q, (struct wait){
			.from = survey_owner(q->now, &q->asker, is->sender_node, is->sender_id),
			.to = p,
			.site = p->site,
		});
	}
	if (is->waits_ms >= q->interval_ms ||
	    (is->waits & was->waits & WEFT_WAIT_PEER && is->awaited_id == was->awaited_id))
		add_wait(q, (struct wait){
			.from = p,
			.to = survey_owner(q->now, &q->asker, is->awaited_node, is->awaited_id),
			.site = survey_site(q->now, is->awaited_node),
			.sure = true,
		});
}

/* Nodes and rails */

static bool is_silent(const struct inquiry *q, const struct way *way)
{
	const struct site *peer = survey_site(q->now, way->is.node);
	bool asked = way->site == q->now->sites && peer && peer->error == ETIMEDOUT;

	return way->is.silent_ms >= (way->is.senders || asked ? BUSY_SILENCE_MS : IDLE_SILENCE_MS);
}

/* Once for each silent node, however many wait for it */
static void add_silence(struct inquiry *q, const struct way *way)
{
	for_each(known, &q->causes)
		if (known->kind == SILENT && way->is.node && known->way->is.node == way->is.node)
			return;
	add_cause(q, (struct cause){
		.kind = SILENT, .site = way->site, .way = way, .size = way->is.silent_ms,
	});
}

static void examine_site(struct inquiry *q, const struct site *site)
{
	const struct weft_job_report *job = &site->job;

	if (site->error && site->expected)
		add_cause(q, (struct cause){ .kind = UNASKED, .site = site });
	if (job->flags & WEFT_JOB_REFUSED && job->quota < WEFT_QUOTAS &&
	    (job->refused_ms < REFUSAL_MS || job->used >= job->limit - job->limit / 10))
		add_cause(q, (struct cause){ .kind = QUOTA, .site = site });
}

/* As it was in the first survey. A new one counts as untried. */
static struct weft_rail_report earlier(const struct inquiry *q, const struct way *way)
{
	const struct way *was = survey_way(q->before, way->site->node, way->is.number);

	return was ? was->is : (struct weft_rail_report){};
}

/* A job that is kept off the link's best rails uses one that stands by. */
static bool is_taken(const struct inquiry *q, const struct way *way)
{
	if (way->is.state != WEFT_RAIL_STANDBY)
		return way->is.state == WEFT_RAIL_ACTIVE;
	for_each(other, &q->now->ways)
		if (other->site == way->site && other->is.node == way->is.node &&
		    other->is.state == WEFT_RAIL_ACTIVE)
			return false;
	return true;
}

/* Only so many are probed, so those that have just sent data again come first. */
static void examine_ways(struct inquiry *q)
{
	const struct way *tried[TRIALS_MAX];
	struct trial trials[TRIALS_MAX];
	unsigned int count = 0;

	for (int lately = 1; lately >= 0; lately--) {
		for_each(way, &q->now->ways) {
			struct weft_rail_report was = earlier(q, way);
			bool resent = was.retransmits != way->is.retransmits;

			if (resent != lately)
				continue;
			if (is_silent(q, way)) {
				add_silence(q, way);
			} else if (way->is.state == WEFT_RAIL_DOWN && was.state == WEFT_RAIL_DOWN) {
				add_cause(q, (struct cause){
					.kind = RAIL_DOWN, .site = way->site, .way = way,
				});
			} else if (count < TRIALS_MAX && is_taken(q, way)) {
				trials[count] = (struct trial){
					.node = way->site->node, .number = way->is.number,
				};
				tried[count++] = way;
			}
		}
	}
	measure_loss(&q->asker, trials, count, false);
	for (unsigned int i = 0; i < count; i++)
		if (loss_percent(&trials[i]))
			add_cause(q, (struct cause){
				.kind = LOSS, .site = tried[i]->site, .way = tried[i],
				.size = loss_percent(&trials[i]),
			});
}

/* Choosing */

static bool *followed(const struct inquiry *q, const struct process *process)
{
	return &q->followed[process - q->now->processes.at];
}

static void follow_waits(struct inquiry *q)
{
	bool more = true;

	q->followed = must_have(calloc(q->now->processes.count + 1, sizeof(*q->followed)));
	for_each(p, &q->now->processes) {
		bool named = p->site == q->now->sites && p->is.pid == q->pid;

		*followed(q, p) = named || !q->pid;
	}
	while (more) {
		more = false;
		for_each(wait, &q->waits) {
			if (wait->to && *followed(q, wait->from) && !*followed(q, wait->to)) {
				*followed(q, wait->to) = true;
				more = true;
			}
		}
	}
	for_each(cause, &q->causes) {
		cause->followed = cause->process && *followed(q, cause->process);
		for_each(wait, &q->waits)
			cause->waits |= wait->from == cause->process;
	}
}

static int most_to_blame_first(const void *a, const void *b)
{
	const struct cause *x = a, *y = b;

	return compare(x->kind, y->kind) ?: compare(y->followed, x->followed) ?:
	       compare(x->waits, y->waits) ?: compare(y->size, x->size);
}

static void examine(struct inquiry *q)
{
	for_each(p, &q->now->processes) {
		const struct process *was = survey_process(q->before, p->site->node, p->is.serial);

		if (was)
			examine_process(q, p, &was->is);
	}
	for (unsigned int i = 0; i < q->now->site_count; i++)
		examine_site(q, &q->now->sites[i]);
	examine_ways(q);
	follow_waits(q);
	if (q->causes.count)
		qsort(q->causes.at, q->causes.count, sizeof(*q->causes.at), most_to_blame_first);
}

/* Saying it */

struct phrase {
	char s[400];
};

static printf_like(1, 2) struct phrase phrase_of(const char *format, ...)
{
	struct phrase phrase;
	va_list args;

	va_start(args, format);
	vsnprintf(phrase.s, sizeof(phrase.s), format, args);
	va_end(args);
	return phrase;
}

/* JSON has an entry for everything, and so does without the resolver. */
static struct word host_word(const uint8_t *ip)
{
	struct sockaddr_storage address;
	char name[NI_MAXHOST];

	make_sockaddr(&address, ip, 0);
	if (json || getnameinfo((struct sockaddr *)&address, sizeof(address), name, sizeof(name),
				NULL, 0, NI_NAMEREQD | NI_NOFQDN))
		return address_word(ip);
	return name_word(name, sizeof(name));
}

static struct word site_word(const struct inquiry *q, const struct site *site)
{
	return site == q->now->sites ? word_of("this node") : host_word(site->ip);
}

static struct phrase who(const struct inquiry *q, const struct process *p)
{
	return phrase_of("pid %u (%s) on %s", p->is.pid,
			 name_word(p->is.comm, sizeof(p->is.comm)).s, site_word(q, p->site).s);
}

static struct phrase which_way(const struct inquiry *q, const struct way *way)
{
	return phrase_of("from %s to %s by %s", site_word(q, way->site).s,
			 host_word(way->is.remote).s,
			 name_word(way->is.iface, sizeof(way->is.iface)).s);
}

static struct phrase sentence(const struct inquiry *q, const struct cause *cause)
{
	const struct weft_job_report *job = &cause->site->job;

	switch (cause->kind) {
	case SILENT:
		return phrase_of("%s has not answered %s for %s",
				 host_word(cause->way->is.remote).s, site_word(q, cause->site).s,
				 ms_word(cause->size).s);
	case STOPPED:
		if (!cause->size)
			return phrase_of("%s is stopped", who(q, cause->process).s);
		return phrase_of("%s is stopped, and has not read its messages for %s",
				 who(q, cause->process).s, ms_word(cause->size).s);
	case NOT_READING:
		return phrase_of("%s has not read its messages for %s", who(q, cause->process).s,
				 ms_word(cause->size).s);
	case QUOTA:
		return phrase_of("the job is at its quota '%s' on %s: it has %s of %s, %s %s ago",
				 quota_names[job->quota], site_word(q, cause->site).s,
				 quota_word(job->quota, job->used).s,
				 quota_word(job->quota, job->limit).s, "and was refused more",
				 ms_word(job->refused_ms ?: 1).s);
	case LOSS:
		return phrase_of("the link %s loses %u%% of round trips",
				 which_way(q, cause->way).s, (unsigned int)cause->size);
	case NOT_RECEIVING:
		return phrase_of("%s holds %s of messages, and posts no receive for them",
				 who(q, cause->process).s, bytes_word(cause->size).s);
	case RAIL_DOWN:
		return phrase_of("the rail %s is down", which_way(q, cause->way).s);
	default:
		return phrase_of("%s could not be asked from here; see 'weftctl doctor %s'",
				 site_word(q, cause->site).s, address_word(cause->site->ip).s);
	}
}

static unsigned int count_nodes(const struct survey *s)
{
	unsigned int count = 0;

	for (const struct site *site = s->sites; site < s->sites + s->site_count; site++)
		count += site->error ? site->expected : site->job.cdms > 0;
	return count;
}

static void print_waits(const struct inquiry *q)
{
	unsigned int count = 0;

	for_each(wait, &q->waits) {
		if (!*followed(q, wait->from) || count++ >= WAITS_SHOWN)
			continue;
		printf("  %s %s %s\n", who(q, wait->from).s,
		       wait->sure ? "waits for" : "has messages waiting at",
		       wait->to ? who(q, wait->to).s : site_word(q, wait->site).s);
	}
	if (count > WAITS_SHOWN)
		printf("  and %u more\n", count - WAITS_SHOWN);
}

static void print_answer(const struct inquiry *q)
{
	printf("Job %u, watched for %s. Nodes: %u; processes: %u%s\n", q->asker.ptag,
	       ms_word(q->interval_ms).s, count_nodes(q->now), q->now->processes.count,
	       q->now->cut ? ", and more that were not asked" : "");
	print_waits(q);
	for (unsigned int i = 1; i < q->causes.count && i <= OTHERS_SHOWN; i++)
		printf("Also: %s\n", sentence(q, &q->causes.at[i]).s);
	if (q->causes.count > OTHERS_SHOWN + 1)
		printf("Also: %u more, which --json lists\n", q->causes.count - OTHERS_SHOWN - 1);
	if (q->causes.count)
		printf("Cause: %s.\n", sentence(q, q->causes.at).s);
	else if (!q->now->processes.count)
		puts("The job has no process here, or on a node that this one has a link with.");
	else
		puts("Nothing is stuck in weft: the processes are busy, or wait to receive.");
}

static void out_answer(const struct inquiry *q)
{
	static const char *const names[] = {
		"silent", "stopped", "not-reading", "quota", "loss", "not-receiving", "rail-down",
		"unasked",
	};

	out_number("ptag", q->asker.ptag);
	out_number("nodes", count_nodes(q->now));
	out_number("processes", q->now->processes.count);
	out_string("complete", q->now->cut ? "no" : "yes");
	out_list("waits");
	for_each(wait, &q->waits) {
		if (!*followed(q, wait->from))
			continue;
		out_record("wait");
		out_hex("node", wait->from->site->node);
		out_number("pid", wait->from->is.pid);
		out_hex("peer_node", wait->site->node);
		out_number("peer_pid", wait->to ? wait->to->is.pid : 0);
		out_record_end();
	}
	out_list_end();
	out_list("causes");
	for_each(cause, &q->causes) {
		out_record("cause");
		out_string("problem", names[cause->kind]);
		out_hex("node", cause->site->node);
		out_number("pid", cause->process ? cause->process->is.pid : 0);
		out_string("cause", sentence(q, cause).s);
		out_record_end();
	}
	out_list_end();
}

/* Which job is meant */

static const struct weft_cdm_info *find_pid(const struct snapshot *s, uint32_t pid)
{
	for_each(cdm, &s->cdms)
		if (pid && cdm->pid == pid)
			return cdm;
	return NULL;
}

static bool has_job(const struct snapshot *s, uint32_t ptag)
{
	for_each(job, &s->jobs)
		if (job->spec.ptag == ptag)
			return true;
	return ptag == WEFT_PTAG_DEFAULT;
}

static const struct weft_cdm_info *of_only_job(const struct snapshot *s)
{
	const struct weft_cdm_info *first = s->cdms.at;

	if (!s->cdms.count)
		die(EXIT_FAILURE, "no process that this user may see uses weft on this node; %s",
		    "for a container's, run this under 'nsenter --net'");
	for_each(cdm, &s->cdms)
		if (cdm->ptag != first->ptag || (!cdm->ptag && cdm->uid != first->uid))
			die(EXIT_USAGE, "several jobs run here; name one, or a pid of it, %s",
			    "from 'weftctl status'");
	return first;
}

static void choose_job(struct inquiry *q, const struct snapshot *s, const struct args *args)
{
	const char *word = args->count ? args->word[0] : NULL, *own = getenv("WEFT_JOB");
	const struct weft_cdm_info *cdm = NULL;
	struct filter named;

	if (!!word + !!args->job + !!args->pid > 1)
		die(EXIT_USAGE, "name one job or one process");
	parse_filter(&named, args);
	if (word) {
		named.ptag = parse_number("JOB or PID", word, 0, UINT32_MAX);
		named.pid = find_pid(s, named.ptag) ? named.ptag : 0;
		if (named.pid && has_job(s, named.ptag))
			die(EXIT_USAGE, "%s is both a job and a process; use --job or --pid", word);
	} else if (!args->job && !args->pid && own && *own) {
		named.ptag = parse_number("WEFT_JOB", own, 0, UINT32_MAX);
	} else if (!args->job && !args->pid) {
		cdm = of_only_job(s);
	}

	cdm = cdm ?: find_pid(s, named.pid);
	if (!cdm && (named.pid || !has_job(s, named.ptag)))
		die(EXIT_FAILURE, "this node has no %s %u that this user may see",
		    word ? "job or attached process" : named.pid ? "attached process" : "job",
		    named.pid ?: named.ptag);
	q->pid = named.pid;
	q->asker.ptag = cdm ? cdm->ptag : named.ptag ?: q->asker.dev->info.kept_to;
	q->asker.uid = cdm && cdm->ptag == WEFT_PTAG_DEFAULT ? cdm->uid : geteuid();
}

static int why(const struct args *args)
{
	struct device dev;
	struct inquiry q = {
		.asker.dev = &dev,
		.asker.timeout_ms = parse_ms("--timeout", args->timeout ?: "3s", 1,
					     WEFT_TIMEOUT_MAX_MS),
		.interval_ms = parse_ms("--interval", args->interval ?: "1s", 100,
					WEFT_TIMEOUT_MAX_MS),
	};
	struct snapshot here;

	device_open(&dev);
	snapshot_take(&here, &dev, NULL);
	choose_job(&q, &here, args);
	snapshot_free(&here);

	q.before = survey_take(&q.asker, args, NULL);
	usleep(q.interval_ms * 1000);
	q.now = survey_take(&q.asker, args, q.before);
	if (q.now->sites->error)
		die(EXIT_FAILURE, "cannot ask this node: %s", strerror(q.now->sites->error));
	examine(&q);
	if (json)
		out_answer(&q);
	else
		print_answer(&q);

	survey_free(q.before);
	survey_free(q.now);
	free(q.followed);
	free(q.waits.at);
	free(q.causes.at);
	return q.causes.count ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command why_command = {
	.name = "why",
	.options = "Jpit",
	.max_words = 1,
	.run = why,
	.synopsis = "[JOB|PID] [--interval TIME] [--timeout TIME]",
	.help =
	"Say why a job is stuck or slow: who waits for whom, on all its nodes, and the\n"
	"likeliest cause. Run it on one of them, as a user of the job or as root. By default\n"
	"it takes WEFT_JOB, or the only job that runs here. The exit status is 1 if it finds\n"
	"a cause.\n"
	"\n"
	"  -J, --job PTAG       for a number that is both a job\n"
	"  -p, --pid PID        and a process\n"
	"  -i, --interval TIME  what does not move for this long is stuck; default: 1s\n"
	"  -t, --timeout TIME   how long to wait for each node; default: 3s\n",
};
