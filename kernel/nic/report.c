// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * What a node says about one job: its quotas, its processes and the rails that it uses. This
 * runs under the control lock, and for another node in softirq, so it has a ration of time.
 */
#include <linux/cgroup.h>
#include <linux/nospec.h>
#include <linux/sched/signal.h>
#include <net/dst.h>

#include "../transport/bulk.h"
#include "../transport/probe.h"
#include "job.h"
#include "list.h"
#include "mailbox.h"
#include "report.h"
#include "rx.h"
#include "wire.h"

#define VCS_SEEN_MAX	4096	/* of one process */

/* The ration, in microseconds: each report moves a clock on, which may run only so far ahead. */
#define AHEAD_MAX	(250 * USEC_PER_MSEC)
#define COST_MIN	100
#define COST_FACTOR	10	/* times what the report took */
#define PROBE_COST	100
#define FRAME_COST	10000

static u64 *ration_clock(const struct weft_subject *subject)
{
	return &subject->node->report_clock[subject->admin];
}

static u32 ms_since(unsigned long then)
{
	return jiffies_to_msecs(min(jiffies - then, msecs_to_jiffies(S32_MAX)));
}

/* The job */

static void report_refusal(const struct weft_account *account, struct weft_job_report *report)
{
	unsigned int i;

	for (i = 0; i < WEFT_QUOTAS; i++) {
		unsigned long when = READ_ONCE(account->refused[i]);

		if (!when ||
		    (report->flags & WEFT_JOB_REFUSED && ms_since(when) > report->refused_ms))
			continue;
		report->flags |= WEFT_JOB_REFUSED;
		report->quota = i;
		report->refused_ms = ms_since(when);
		report->used = atomic64_read(&account->used[i]);
		report->limit = weft_account_limit(account, i);
	}
}

static int report_job(const struct weft_subject *subject, const struct weft_job *job,
		      struct weft_job_report *report)
{
	struct weft_member user = { .uid = subject->uid };
	struct weft_node *node = subject->node;
	struct weft_cdm *cdm;
	u64 cookie;

	if (!weft_job_exists(node, subject->ptag, subject->cookie))
		return -ECONNREFUSED;
	if (subject->ptag == WEFT_PTAG_DEFAULT ||
	    !weft_job_check(node, subject->ptag, &user, &cookie))
		report->flags |= WEFT_JOB_ADMITS;
	list_for_each_entry(cdm, &node->cdms, list)
		report->cdms += cdm->job == job;
	if (job)
		report_refusal(job->account, report);
	return 0;
}

/* Its processes */

static bool is_stopped(const struct weft_cdm *cdm)
{
	struct task_struct *task;
	bool stopped;

	rcu_read_lock();
	task = pid_task(cdm->pid, PIDTYPE_PID);
	stopped = task && (task_is_stopped_or_traced(task) || cgroup_task_frozen(task));
	rcu_read_unlock();
	return stopped;
}

/* The module takes no part in a local VC, but sees what its two ends have counted. */
static bool has_local_mail(struct weft_vc *vc)
{
	struct weft_vc *twin = weft_mailbox_twin(vc);
	u32 here, there;
	bool mail;

	if (IS_ERR(twin))
		return false;
	here = WEFT_VC_INDEX(vc->handle);
	there = WEFT_VC_INDEX(twin->handle);
	spin_lock(&twin->chan.lock);
	mail = twin->cdm && here < WEFT_TALLIES && there < WEFT_TALLIES &&
	       READ_ONCE(twin->cdm->ctl->tallies[there].sent) !=
	       READ_ONCE(vc->cdm->ctl->tallies[here].taken);
	spin_unlock(&twin->chan.lock);
	weft_vc_put(twin);
	return mail;
}

static void name_sender(struct weft_process_report *report, const struct weft_vc *vc)
{
	if (!vc || report->sender_id)
		return;
	report->sender_node = vc->peer.node;
	report->sender_id = vc->peer.id;
}

static void report_vc(struct weft_vc *vc, struct weft_process_report *report)
{
	struct weft_vc_info info = {};

	weft_vc_describe(vc, &info);
	if (info.waits & WEFT_WAIT_READER || has_local_mail(vc)) {
		report->flags |= WEFT_PROCESS_UNREAD;
		name_sender(report, vc);
	}
	info.waits &= ~WEFT_WAIT_READER;
	if (info.waits && (!report->waits || info.unacked_ms > report->waits_ms)) {
		report->waits = info.waits;
		report->waits_ms = info.unacked_ms;
		report->awaited_node = vc->peer.node;
		report->awaited_id = vc->peer.id;
	}
}

/* All that comes from the mapping is only reported, or looked up as any handle would be. */
static void report_ring(struct weft_cdm *cdm, struct weft_process_report *report)
{
	const struct weft_rx *rx = cdm->rx;
	const struct weft_rxe *first;

	report->rx_head = READ_ONCE(cdm->ctl->rx_head);
	if (report->rx_head == READ_ONCE(rx->tail))
		return;
	first = rx->ring + ALIGN_DOWN(report->rx_head & (rx->size - 1), WEFT_RXE_ALIGN);
	report->flags |= WEFT_PROCESS_UNREAD;
	report->unread_ms = ms_since(READ_ONCE(rx->written));
	name_sender(report, weft_vc_find(cdm, READ_ONCE(first->vc)));
}

static int report_process(const struct weft_subject *subject, struct weft_cdm *cdm,
			  struct weft_process_report *report)
{
	unsigned int i, seen = 0;
	unsigned long index;
	struct weft_vc *vc;

	if (!cdm)
		return -ECONNREFUSED;
	strscpy(report->comm, cdm->comm, sizeof(report->comm));
	report->serial = cdm->serial;
	report->pid = subject->remote ? pid_nr(cdm->pid) : pid_vnr(cdm->pid);
	report->flags = is_stopped(cdm) ? WEFT_PROCESS_STOPPED : 0;
	if (cdm->id_count)
		report->first_id = list_first_entry(&cdm->ids, struct weft_id, list)->number;
	for (i = 0; i < WEFT_PATHS; i++)
		report->rx_messages += READ_ONCE(cdm->ctl->traffic[i].rx_messages);

	report_ring(cdm, report);
	xa_for_each(&cdm->vcs, index, vc) {
		if (seen++ == VCS_SEEN_MAX)
			break;
		report_vc(vc, report);
	}
	report->held_bytes = READ_ONCE(cdm->ctl->held_bytes);
	if (report->held_bytes)
		name_sender(report, weft_vc_find(cdm, READ_ONCE(cdm->ctl->held_from)));
	return 0;
}

/* A node's CDMs are in the order of their serials. */
static struct weft_cdm *cdm_from(struct weft_node *node, const struct weft_job *job, u64 serial)
{
	struct weft_cdm *cdm;

	list_for_each_entry(cdm, &node->cdms, list)
		if (cdm->job == job && cdm->serial >= serial)
			return cdm;
	return NULL;
}

static struct weft_cdm *owner_of(const struct weft_job *job, u64 number)
{
	struct weft_id *id = job && number <= U32_MAX ? weft_id_find(job, number) : NULL;

	return id ? id->cdm : NULL;
}

/* Its rails */

static_assert(WEFT_RAIL_NUMBER(1, 0) >= WEFT_RAILS_MAX);

/* The link that has the first rail whose number is @which or more */
static struct weft_link *link_from(struct weft_node *node, u64 which)
{
	struct weft_link *best = NULL;
	struct rb_node *at;

	for (at = rb_first(&node->transport.links); at; at = rb_next(at)) {
		struct weft_link *link = rb_entry(at, struct weft_link, tree);

		if (WEFT_RAIL_NUMBER(link->serial, link->rail_count) > which &&
		    (!best || link->serial < best->serial))
			best = link;
	}
	return best;
}

static void describe_rail(struct weft_link *link, struct weft_rail *rail,
			  struct weft_rail_report *report)
{
	u64 now = weft_now();
	struct dst_entry *dst;

	spin_lock(&link->lock);
	dst = weft_rail_route(&link->chan, rail, weft_chan_flow(&link->chan, rail));
	if (dst)
		strscpy(report->iface, dst->dev->name, sizeof(report->iface));
	memcpy(report->remote, &rail->ends.remote, sizeof(report->remote));
	report->node = weft_link_peer(link);
	report->tx_bytes = rail->tx_bytes;
	report->retransmits = rail->cc.retransmits;
	report->state = weft_rail_state(link, rail);
	report->silent_ms = div_u64(now - min(now, link->heard), USEC_PER_MSEC);
	report->rtt_us = rail->cc.srtt;
	report->senders = rail->senders;
	report->probes_sent = rail->trial.sent;
	report->probes_answered = rail->trial.answered;
	report->frames_asked = rail->trial.frames_asked;
	report->frames_back = rail->trial.frames_back;
	spin_unlock(&link->lock);
}

static void probe(const struct weft_subject *subject, struct weft_link *link,
		  struct weft_rail *rail, u32 kind)
{
	if (kind == WEFT_ASK_PROBE_BULK) {
		*ration_clock(subject) += FRAME_COST;
		weft_bulk_trial(link, rail);
	} else {
		*ration_clock(subject) += WEFT_ASK_PROBES * PROBE_COST;
		weft_probe_trial(link, rail, WEFT_ASK_PROBES, kind == WEFT_ASK_PROBE_LARGE);
	}
}

/* Any local user may list the links. Another node hears only of those that the job uses. */
static int report_rail(const struct weft_subject *subject, const struct weft_job *job, u32 kind,
		       struct weft_rail_report *report)
{
	struct weft_link *link = job || !subject->remote ?
				 link_from(subject->node, subject->which) : NULL;
	struct weft_rail *rail;
	u64 first;
	u16 locals;

	if (!link)
		return -ECONNREFUSED;
	first = WEFT_RAIL_NUMBER(link->serial, 0);
	locals = job ? weft_wire_locals(link, job) : 0;
	report->number = max(first, subject->which);
	rail = link->rail[array_index_nospec((u32)(report->number - first), link->rail_count)];
	report->used = locals && weft_rail_is_among(rail, locals);
	if (subject->remote && !report->used) {
		if (!locals)
			report->number = WEFT_RAIL_NUMBER(link->serial + 1, 0) - 1;
		return 0;
	}

	describe_rail(link, rail, report);
	/* The rail of the handshake counts as down until a job has had it tested. */
	if (kind != WEFT_ASK_RAIL && report->number == subject->which &&
	    link->session.phase == WEFT_PHASE_UP &&
	    (report->state >= WEFT_RAIL_STANDBY ||
	     (rail == &link->first && READ_ONCE(rail->vouches))))
		probe(subject, link, rail, kind);
	return 0;
}

static int fill(const struct weft_subject *subject, u32 kind, union weft_report *report)
{
	struct weft_job *job = weft_job_find(subject->node, subject->ptag, subject->cookie);

	switch (kind) {
	case WEFT_ASK_JOB:
		return report_job(subject, job, &report->job);
	case WEFT_ASK_PROCESS:
		return report_process(subject, cdm_from(subject->node, job, subject->which),
				      &report->process);
	case WEFT_ASK_OWNER:
		return report_process(subject, owner_of(job, subject->which), &report->process);
	case WEFT_ASK_RAIL:
	case WEFT_ASK_PROBE:
	case WEFT_ASK_PROBE_LARGE:
	case WEFT_ASK_PROBE_BULK:
		return report_rail(subject, job, kind, &report->rail);
	}
	return -EOPNOTSUPP;
}

int weft_report(const struct weft_subject *subject, u32 kind, union weft_report *report)
{
	u64 *clock = ration_clock(subject), start = weft_now();
	int err;

	if (*clock > start + AHEAD_MAX)
		return -EAGAIN;
	*clock = max(*clock, start);
	memset(report, 0, sizeof(*report));
	err = fill(subject, kind, report);
	*clock += clamp_t(u64, (weft_now() - start) * COST_FACTOR, COST_MIN, AHEAD_MAX);
	return err;
}
