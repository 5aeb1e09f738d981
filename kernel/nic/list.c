// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* WEFT_IOC_LIST: a node's jobs, CDMs, VCs, links and rails. */
#include <linux/cred.h>
#include <linux/nospec.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <net/dst.h>

#include "admin.h"
#include "dgram.h"
#include "list.h"
#include "mailbox.h"
#include "member.h"
#include "rma.h"

/* A list is filled under the control lock, and copied out afterwards. */
struct listing {
	struct weft_node *node;
	struct weft_member who;
	bool admin;
	u32 skip;
	u32 room;
	u32 count;
	size_t size;		/* of an entry */
	void *entries;		/* zeroed */
};

/* Returns where the next object goes, or NULL if it is skipped or one too many. */
static void *next(struct listing *l)
{
	if (l->skip) {
		l->skip--;
		return NULL;
	}
	return l->count < l->room ? l->entries + l->count++ * l->size : NULL;
}

static bool visible(const struct listing *l, const struct weft_job *job)
{
	return l->admin || weft_job_admits(job, &l->who);
}

static void list_job(struct listing *l, const struct weft_job *job)
{
	struct weft_job_info *info = visible(l, job) ? next(l) : NULL;
	unsigned int i;

	if (!info)
		return;
	info->spec.ptag = job->ptag;
	info->spec.cookie = l->admin ? job->cookie : 0;
	info->spec.flags = job->encrypt ? WEFT_JOB_ENCRYPT : 0;
	info->spec.user_count = job->user_count;
	for (i = 0; i < job->user_count; i++)
		info->spec.users[i] = from_kuid_munged(current_user_ns(), job->users[i]);
	weft_cgroups_describe(&job->cgroups, &info->spec);
	for (i = 0; i < WEFT_QUOTAS; i++) {
		info->spec.limit[i] = weft_account_limit(job->account, i);
		info->used[i] = atomic64_read(&job->account->used[i]);
	}
}

static void list_jobs(struct listing *l)
{
	struct weft_node *node = l->node;
	struct weft_job *job, *own;

	list_for_each_entry(job, &node->jobs, list)
		if (!job->inherited)
			list_job(l, job);
	if (!node->machine)
		return;

	weft_machine_lock(node);
	list_for_each_entry(job, &node->machine->jobs, list) {
		if (job->ptag == WEFT_PTAG_DEFAULT || l->count == l->room)
			continue;
		own = weft_job_find_ptag(node, job->ptag);
		if (!own || own->inherited)
			list_job(l, job);
	}
	weft_machine_unlock(node);
}

static void list_cdms(struct listing *l)
{
	struct weft_cdm_info *info;
	struct weft_cdm *cdm;

	list_for_each_entry(cdm, &l->node->cdms, list) {
		info = visible(l, cdm->job) ? next(l) : NULL;
		if (!info)
			continue;
		info->serial = cdm->serial;
		info->ptag = cdm->job->ptag;
		info->uid = from_kuid_munged(current_user_ns(), cdm->uid);
		info->pid = pid_vnr(cdm->pid);
		info->ids = cdm->id_count;
		if (cdm->id_count)
			info->first_id = list_first_entry(&cdm->ids, struct weft_id, list)->number;
		info->vcs = cdm->vc_count;
		info->mrs = READ_ONCE(cdm->mrs->count);
		info->dgrams = cdm->dgrams->post_count;
		info->sq_bytes = READ_ONCE(cdm->ctl->sq_tail) - READ_ONCE(cdm->ctl->sq_head);
		info->rx_bytes = READ_ONCE(cdm->ctl->rx_tail) - READ_ONCE(cdm->ctl->rx_head);
		strscpy(info->comm, cdm->comm, sizeof(info->comm));
		weft_traffic_add(info->traffic, cdm->ctl->traffic);
	}
}

static void describe_lanes(struct weft_vc *vc, struct weft_vc_info *info)
{
	unsigned int n;

	for (n = 0; n < WEFT_LANES && vc->chan.arq.lane[n]; n++) {
		struct weft_pipe *pipe = weft_chan_pipe(&vc->chan, n);

		info->unacked_bytes += weft_chan_backlog(&vc->chan, n);
		info->unacked_ms = max(info->unacked_ms, weft_sendbuf_age_ms(&pipe->out));
		if (pipe->lane.paused)
			info->waits |= WEFT_WAIT_PEER;
		else if (pipe->lane.una != pipe->lane.nxt)
			info->waits |= WEFT_WAIT_ACK;
	}
	if (!list_empty(&vc->chan.waiting))
		info->waits |= WEFT_WAIT_WINDOW;
	if (weft_rma_awaits_response(vc) || (vc->wire.rma && weft_moves_of(vc)->count[true]))
		info->waits |= WEFT_WAIT_RESPONSE;
}

/* @info is zeroed. */
void weft_vc_describe(struct weft_vc *vc, struct weft_vc_info *info)
{
	info->cdm = vc->cdm ? vc->cdm->serial : 0;
	info->node = vc->peer.node;
	memcpy(info->peer.ip, &vc->peer_ip, sizeof(info->peer.ip));
	info->peer.id = vc->peer.id;
	info->id = vc->number;
	info->ptag = vc->ptag;
	info->path = vc->path;
	info->state = vc->state;
	info->error = -vc->error;
	if (vc->wire.caller.link)
		info->link = vc->wire.caller.link->serial;

	spin_lock(&vc->chan.lock);
	info->flags = weft_vc_is_encrypted(vc) ? WEFT_VC_ENCRYPTED : 0;
	if (!list_empty(&vc->rx_wait))
		info->waits |= WEFT_WAIT_READER;
	if (vc->mailbox && vc->state == WEFT_VC_OPEN)
		info->waits |= weft_mailbox_waits(vc);
	else if (vc->chan.running)
		describe_lanes(vc, info);
	spin_unlock(&vc->chan.lock);
}

static void list_vc(struct listing *l, struct weft_vc *vc)
{
	struct weft_vc_info *info = next(l);

	if (info)
		weft_vc_describe(vc, info);
}

static void list_vcs(struct listing *l)
{
	struct weft_cdm *cdm;
	struct weft_vc *vc;
	unsigned long index;

	list_for_each_entry(cdm, &l->node->cdms, list) {
		if (!visible(l, cdm->job))
			continue;
		if (l->skip >= cdm->vc_count) {
			l->skip -= cdm->vc_count;
			continue;
		}
		xa_for_each(&cdm->vcs, index, vc) {
			if (l->count == l->room)
				return;
			list_vc(l, vc);
		}
	}
	list_for_each_entry(vc, &l->node->lingering, list) {
		if (l->count == l->room)
			return;
		if (l->admin ||
		    (l->who.kept_to ? vc->ptag == l->who.kept_to : uid_eq(vc->uid, l->who.uid)))
			list_vc(l, vc);
	}
}

static void describe_figures(const struct weft_rail *rail, struct weft_rail_figures *figures)
{
	figures->rtt_us = rail->cc.srtt;
	figures->cwnd = rail->cc.cwnd;
	figures->mtu = rail->cc.mtu + weft_route_overhead(&rail->ends);
	figures->route_mtu = rail->cc.ceiling + weft_route_overhead(&rail->ends);
	figures->flows = hweight32(rail->flows.good & WEFT_OWN_FLOWS);
	figures->reverse_flows = hweight32(rail->flows.good & ~WEFT_OWN_FLOWS);
	figures->dead_flows = hweight32(rail->flows.wanted & ~rail->flows.good);
}

static void list_link(struct listing *l, struct weft_link *link)
{
	struct weft_link_info *info = next(l);
	struct weft_rail *rail;
	u64 now = weft_now();
	unsigned int i;

	if (!info)
		return;
	memcpy(info->local, &link->first.ends.local, sizeof(info->local));
	memcpy(info->remote, &link->first.ends.remote, sizeof(info->remote));
	info->node = weft_link_peer(link);
	info->serial = link->serial;
	info->users = link->callers;
	info->silent_ms = div_u64(now - min(now, link->heard), USEC_PER_MSEC);
	info->flags = (link->translated ? WEFT_LINK_TRANSLATED : 0) |
		      (weft_bulk_is_blocked(link) ? WEFT_LINK_NO_TCP : 0);
	info->rails = link->rail_count;
	if (link->session.phase == WEFT_PHASE_UP)
		info->key_age_ms = div_u64(now - min(now, link->cipher.born), USEC_PER_MSEC);
	weft_for_each_rail(link, i, rail)
		info->retransmits += rail->cc.retransmits;
	describe_figures(weft_rails_best(link), &info->best);
}

u32 weft_rail_state(struct weft_link *link, const struct weft_rail *rail)
{
	if (!rail->grade)
		return rail->flows.proven ? WEFT_RAIL_DOWN : WEFT_RAIL_UNTRIED;
	return rail->grade == weft_rails_best(link)->grade ? WEFT_RAIL_ACTIVE : WEFT_RAIL_STANDBY;
}

static void list_link_rails(struct listing *l, struct weft_link *link)
{
	struct weft_rail_info *info;
	struct weft_rail *rail;
	struct dst_entry *dst;
	unsigned int i;

	weft_for_each_rail(link, i, rail) {
		info = next(l);
		if (!info)
			continue;
		memcpy(info->local, &rail->ends.local, sizeof(info->local));
		memcpy(info->remote, &rail->ends.remote, sizeof(info->remote));
		info->node = weft_link_peer(link);
		info->link = link->serial;
		info->tx_bytes = rail->tx_bytes;
		info->retransmits = rail->cc.retransmits;
		info->state = weft_rail_state(link, rail);
		dst = weft_rail_route(&link->chan, rail, weft_chan_flow(&link->chan, rail));
		info->ifindex = dst ? dst->dev->ifindex : 0;
		info->megabits = rail->megabits == WEFT_SPEED_ROUTED ? 0 : rail->megabits;
		info->senders = rail->senders;
		describe_figures(rail, &info->figures);
	}
}

static void each_link(struct listing *l, void (*list)(struct listing *, struct weft_link *))
{
	struct rb_node *at = rb_first(&l->node->transport.links);

	for (; at && l->count < l->room; at = rb_next(at)) {
		struct weft_link *link = rb_entry(at, struct weft_link, tree);

		spin_lock(&link->lock);
		list(l, link);
		spin_unlock(&link->lock);
	}
}

static void list_links(struct listing *l)
{
	each_link(l, list_link);
}

static void list_rails(struct listing *l)
{
	each_link(l, list_link_rails);
}

static const struct kind {
	size_t size;
	void (*fill)(struct listing *l);
} kinds[] = {
	[WEFT_LIST_JOBS] = { sizeof(struct weft_job_info), list_jobs },
	[WEFT_LIST_CDMS] = { sizeof(struct weft_cdm_info), list_cdms },
	[WEFT_LIST_VCS] = { sizeof(struct weft_vc_info), list_vcs },
	[WEFT_LIST_LINKS] = { sizeof(struct weft_link_info), list_links },
	[WEFT_LIST_RAILS] = { sizeof(struct weft_rail_info), list_rails },
};

static int copy_out(const struct listing *l, void __user *to, size_t theirs)
{
	size_t common = min(l->size, theirs);
	u32 i;

	for (i = 0; i < l->count; i++, to += theirs)
		if (copy_to_user(to, l->entries + i * l->size, common) ||
		    clear_user(to + common, theirs - common))
			return -EFAULT;
	return 0;
}

int weft_admin_list(struct weft_node *node, struct weft_list *args)
{
	struct listing l = { .node = node, .skip = args->skip, .room = args->count };
	const struct kind *kind;
	int err;

	if (args->kind >= ARRAY_SIZE(kinds) || !args->entry_size || args->entry_size > SZ_4K ||
	    args->count > WEFT_LIST_MAX)
		return -EINVAL;

	kind = &kinds[array_index_nospec(args->kind, ARRAY_SIZE(kinds))];
	l.admin = ns_capable_noaudit(&init_user_ns, CAP_NET_ADMIN);
	l.who = weft_member_current(node);
	l.size = kind->size;
	l.entries = kvcalloc(l.room, l.size, WEFT_GFP_USER);
	if (!l.entries)
		return -ENOMEM;

	weft_node_lock(node);
	kind->fill(&l);
	weft_node_unlock(node);

	err = copy_out(&l, u64_to_user_ptr(args->entries), args->entry_size);
	args->count = l.count;
	kvfree(l.entries);
	return err;
}
