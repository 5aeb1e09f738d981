// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Listing a node's jobs, CDMs, VCs and links. */
#include <linux/cred.h>
#include <linux/nospec.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "admin.h"
#include "job.h"
#include "local.h"
#include "rma.h"

/* Filled under node->lock, and copied out afterwards. */
struct listing {
	struct weft_node *node;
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
	return l->admin || weft_job_admits(job, current_euid());
}

static void list_jobs(struct listing *l)
{
	struct weft_job_info *info;
	struct weft_job *job;
	unsigned int i;

	list_for_each_entry(job, &l->node->jobs, list) {
		info = visible(l, job) ? next(l) : NULL;
		if (!info)
			continue;
		info->spec.ptag = job->ptag;
		info->spec.cookie = l->admin ? job->cookie : 0;
		info->spec.user_count = job->user_count;
		for (i = 0; i < job->user_count; i++)
			info->spec.users[i] = from_kuid_munged(current_user_ns(), job->users[i]);
		for (i = 0; i < WEFT_QUOTAS; i++) {
			info->spec.limit[i] = weft_account_limit(job->account, i);
			info->used[i] = atomic64_read(&job->account->used[i]);
		}
	}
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
		info->mrs = READ_ONCE(cdm->mr_count);
		info->dgrams = cdm->post_count;
		info->sq_bytes = READ_ONCE(cdm->ctl->sq_tail) - READ_ONCE(cdm->ctl->sq_head);
		info->rx_bytes = READ_ONCE(cdm->ctl->rx_tail) - READ_ONCE(cdm->ctl->rx_head);
		strscpy(info->comm, cdm->comm, sizeof(info->comm));
		weft_traffic_add(info->traffic, cdm->ctl->traffic);
	}
}

static void describe_lanes(struct weft_vc *vc, struct weft_vc_info *info)
{
	unsigned int n;

	for (n = 0; n < WEFT_LANES && vc->chan.conn.lane[n]; n++) {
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
	if (vc->wire.rma && !list_empty(&vc->wire.rma->initiator.ops))
		info->waits |= WEFT_WAIT_RESPONSE;
}

static void list_vc(struct listing *l, struct weft_vc *vc)
{
	struct weft_vc_info *info = next(l);

	if (!info)
		return;
	info->cdm = vc->cdm ? vc->cdm->serial : 0;
	info->node = vc->peer.node;
	memcpy(info->peer.ip, &vc->peer_ip, sizeof(info->peer.ip));
	info->peer.id = vc->peer.id;
	info->id = vc->number;
	info->ptag = vc->ptag;
	info->path = vc->path;
	info->state = vc->state;
	info->error = -vc->error;

	spin_lock(&vc->chan.lock);
	if (!list_empty(&vc->rx_wait))
		info->waits |= WEFT_WAIT_READER;
	if (vc->chan.running)
		describe_lanes(vc, info);
	else if (vc->path == WEFT_PATH_LOCAL && vc->state == WEFT_VC_OPEN)
		info->waits |= weft_local_waits(vc);
	spin_unlock(&vc->chan.lock);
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
		if (l->admin || uid_eq(vc->uid, current_euid()))
			list_vc(l, vc);
	}
}

static void list_links(struct listing *l)
{
	u64 now = weft_now();
	struct rb_node *at;

	for (at = rb_first(&l->node->links); at && l->count < l->room; at = rb_next(at)) {
		struct weft_link *link = rb_entry(at, struct weft_link, tree);
		struct weft_link_info *info = next(l);

		if (!info)
			continue;
		memcpy(info->local, &link->ends.local, sizeof(info->local));
		memcpy(info->remote, &link->ends.remote, sizeof(info->remote));
		info->node = weft_link_peer(link);
		info->users = link->callers;

		spin_lock(&link->lock);
		info->retransmits = link->path.retransmits;
		info->rtt_us = link->path.srtt;
		info->cwnd = link->path.cwnd;
		info->silent_ms = div_u64(now - min(now, link->path.heard), USEC_PER_MSEC);
		info->mtu = link->path.mtu + weft_route_overhead(&link->ends);
		info->route_mtu = link->path.ceiling + weft_route_overhead(&link->ends);
		spin_unlock(&link->lock);
	}
}

static const struct kind {
	size_t size;
	void (*fill)(struct listing *l);
} kinds[] = {
	[WEFT_LIST_JOBS] = { sizeof(struct weft_job_info), list_jobs },
	[WEFT_LIST_CDMS] = { sizeof(struct weft_cdm_info), list_cdms },
	[WEFT_LIST_VCS] = { sizeof(struct weft_vc_info), list_vcs },
	[WEFT_LIST_LINKS] = { sizeof(struct weft_link_info), list_links },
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
	l.size = kind->size;
	l.entries = kvcalloc(l.room, l.size, WEFT_GFP_USER);
	if (!l.entries)
		return -ENOMEM;

	spin_lock_bh(&node->lock);
	kind->fill(&l);
	spin_unlock_bh(&node->lock);

	err = copy_out(&l, u64_to_user_ptr(args->entries), args->entry_size);
	args->count = l.count;
	kvfree(l.entries);
	return err;
}
