// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Wire VCs: making and closing them by records on their link, and their channels' hooks.
 *
 *	CONNECT (token)		->
 *				<-	ACCEPT (token), or CLOSE (why not)
 *	...
 *	CLOSE (where its bytes end) ->
 *				<-	CLOSE, once it has them all
 *
 * Two ids have one VC. When their connects cross, that of the higher (node, id)
 * stands. All but the hooks run under the control lock.
 */
#include "../transport/control.h"
#include "initiator.h"
#include "job.h"
#include "mailbox.h"
#include "move_data.h"
#include "neighbour.h"
#include "rma.h"
#include "rx.h"
#include "sq.h"
#include "target.h"
#include "wire.h"

static const struct weft_vc_ops wire_ops;

static struct weft_vc *vc_of(struct weft_caller *caller)
{
	return container_of(caller, struct weft_vc, wire.caller);
}

static void send_refusal(struct weft_link *link, const struct weft_record *record, int error)
{
	struct weft_record close = {
		.type = WEFT_REC_CLOSE,
		.reason = weft_why(error),
		.flags = WEFT_REC_F_TALLY,
		.token = record->echo,
		.echo = record->token,
	};

	if (error == -ECONNREFUSED &&
	    !weft_job_exists(weft_node_of(link->chan.transport), be32_to_cpu(record->ptag),
			     be64_to_cpu(record->cookie)))
		close.flags |= WEFT_REC_F_NO_JOB;
	weft_control_send(link, &close);
}

/*
 * Unless @flush, the peer is not to wait for what it has not acknowledged. If there is
 * no memory for the record, this returns false and has the VC settled again later.
 */
static bool send_close(struct weft_vc *vc, int error, bool flush)
{
	struct weft_record record = {
		.type = WEFT_REC_CLOSE,
		.reason = weft_why(error),
		.token = cpu_to_be64(vc->chan.token),
		.echo = cpu_to_be64(vc->chan.peer_token),
	};
	unsigned int n;

	spin_lock(&vc->chan.lock);
	for (n = 0; n < WEFT_LANES && vc->chan.arq.lane[n]; n++) {
		const struct weft_lane *lane = vc->chan.arq.lane[n];

		record.close.ack[n] = cpu_to_be32(lane->expect);
		record.close.end[n] = cpu_to_be32(flush ? lane->end : lane->una);
	}
	spin_unlock(&vc->chan.lock);
	if (!vc->cdm && vc->has_tally) {
		record.flags = WEFT_REC_F_TALLY;
		record.close.sent = cpu_to_be32(vc->tally.sent);
		record.close.taken = cpu_to_be32(vc->tally.taken);
	}
	if (vc->mailbox)
		weft_mailbox_bid_farewell(vc, &record);
	if (weft_control_send(vc->wire.caller.link, &record))
		return true;
	weft_chan_settle_later(&vc->chan);
	return false;
}

static void introduce(struct weft_vc *vc, u8 type, u8 flags)
{
	struct weft_record record;

	weft_id_record(vc->id, type, vc->peer.id, &record);
	record.serial = cpu_to_be64(++weft_vc_node(vc)->serial);
	record.token = cpu_to_be64(vc->chan.token);
	record.echo = cpu_to_be64(vc->chan.peer_token);
	record.card = vc->id->card;
	record.flags = flags | (vc->wire.encrypted ? WEFT_REC_F_ENCRYPT : 0);
	vc->wire.encrypt_owed = false;
	weft_control_send(vc->wire.caller.link, &record);
}

/* From now on the VC is encrypted. With @tell, its peer does not know that yet. */
static void encrypt(struct weft_vc *vc, bool tell)
{
	struct weft_chan *chan = &vc->chan;

	if (vc->wire.encrypted)
		return;

	vc->wire.encrypted = true;
	vc->wire.encrypt_owed = tell;
	if (chan->link)
		chan->link->guarded = true;
	spin_lock(&chan->lock);
	chan->arq.encrypted = true;
	if (vc->state == WEFT_VC_OPEN && weft_vc_is_encrypted(vc))
		weft_rx_event(vc, WEFT_RX_ENCRYPTED);
	/* Any packet of the VC's tells the peer too, in case the record is kept from it. */
	chan->arq.ping |= tell;
	if (tell && chan->running)
		weft_chan_settle_by(chan, weft_now());
	spin_unlock(&chan->lock);
}

static void send_encrypt(struct weft_vc *vc)
{
	struct weft_record record = {
		.type = WEFT_REC_ENCRYPT,
		.token = cpu_to_be64(vc->chan.token),
		.echo = cpu_to_be64(vc->chan.peer_token),
	};

	vc->wire.encrypt_owed = !weft_control_send(vc->wire.caller.link, &record);
	if (vc->wire.encrypt_owed)
		weft_chan_settle_later(&vc->chan);
}

/* The node or one of its jobs has begun to encrypt, and so do the VCs that it has already. */
void weft_wires_encrypt(struct weft_node *node)
{
	struct weft_cdm *cdm;
	struct weft_vc *vc;
	unsigned long index;

	list_for_each_entry(cdm, &node->cdms, list)
		if (weft_job_encrypts(node, cdm->job))
			xa_for_each(&cdm->vcs, index, vc)
				if (vc->path == WEFT_PATH_WIRE)
					encrypt(vc, true);
	list_for_each_entry(vc, &node->lingering, list)
		if (weft_job_encrypts(node, weft_job_find_ptag(node, vc->ptag)))
			encrypt(vc, true);
}

static void set_peer(struct weft_vc *vc, const struct weft_link *link)
{
	spin_lock(&vc->chan.lock);
	vc->peer.node = weft_link_peer(link);
	if (vc->wire.by_identity)
		vc->peer_ip = link->first.ends.remote;
	spin_unlock(&vc->chan.lock);
}

static void vc_ready(struct weft_caller *caller)
{
	static const u8 path_flags[WEFT_PATH_WIRE + 1] = {
		[WEFT_PATH_ANY] = WEFT_REC_F_LOCAL,
		[WEFT_PATH_LOCAL] = WEFT_REC_F_LOCAL | WEFT_REC_F_ONLY_LOCAL,
	};
	struct weft_vc *vc = vc_of(caller);

	if (vc->wire.by_identity && vc->peer.node != weft_link_peer(caller->link)) {
		weft_vc_end(vc, -ECONNREFUSED);
		return;
	}
	set_peer(vc, caller->link);
	if (weft_vc_to(vc->id, &vc->peer)) {
		weft_vc_end(vc, -EALREADY);
		return;
	}
	weft_vc_claim(vc);
	caller->link->guarded |= vc->wire.encrypted;
	introduce(vc, WEFT_REC_CONNECT, path_flags[vc->wire.wanted]);
}

static void vc_lost(struct weft_caller *caller, struct weft_link *link, int error)
{
	struct weft_vc *vc = vc_of(caller);

	/* Whatever the peer made of the connect has gone with its link, so it can be repeated. */
	if (vc->state == WEFT_VC_CONNECTING && error == -ECONNRESET) {
		weft_vc_unclaim(vc);
		error = weft_call(vc->chan.transport, vc->wire.callee, &vc->cdm->scope, caller,
				  &vc->chan.payer);
	}
	if (error)
		weft_vc_end(vc, error);
	else if (caller->link)
		weft_link_poke(caller->link);
}

static const struct weft_caller_ops caller_ops = {
	.ready = vc_ready,
	.lost = vc_lost,
};

/* The reference that this takes is the link's, and weft_vc_end() puts it. */
static struct weft_vc *create(struct weft_id *id, const struct in6_addr *ip, u32 peer)
{
	struct weft_vc *vc = weft_vc_create(id, &wire_ops, WEFT_PATH_WIRE, ip, peer);

	if (IS_ERR(vc))
		return vc;
	if (weft_chan_hash(&vc->chan)) {
		weft_vc_discard(vc);
		return ERR_PTR(-ENOMEM);
	}
	weft_chan_get(&vc->chan);
	vc->wire.caller.ops = &caller_ops;
	if (weft_job_encrypts(id->cdm->node, id->cdm->job))
		encrypt(vc, false);
	return vc;
}

static bool has_accepted(struct weft_link *link, const struct weft_job *job)
{
	struct weft_caller *caller;

	list_for_each_entry(caller, &link->active, list)
		if (caller->ops == &caller_ops && vc_of(caller)->accepted && vc_of(caller)->cdm &&
		    vc_of(caller)->cdm->job == job)
			return true;
	return false;
}

static u16 locals_in(struct list_head *callers, const struct weft_job *job)
{
	struct weft_caller *caller;
	u16 locals = 0;

	list_for_each_entry(caller, callers, list) {
		struct weft_caller *owner = weft_call_owner(caller);

		if (owner->ops == &caller_ops && vc_of(owner)->cdm && vc_of(owner)->cdm->job == job)
			locals |= caller->locals;
	}
	return locals;
}

/* What the job's VCs offer on the link, those in the making too. With none, that is 0. */
u16 weft_wire_locals(struct weft_link *link, const struct weft_job *job)
{
	return locals_in(&link->active, job) | locals_in(&link->waiting, job) |
	       locals_in(&link->resting, job);
}

/*
 * A node behind NAT is reached only by a link that it has made. But any user there can have one
 * made, through a relay of their own. So a job takes only one that it has connected over itself.
 */
static struct weft_link *way_back(struct weft_cdm *cdm, u64 node)
{
	struct rb_node *at;

	for (at = rb_last(&cdm->node->transport.links); node && at; at = rb_prev(at)) {
		struct weft_link *link = rb_entry(at, struct weft_link, tree);

		if (!link->behind)
			break;
		if (weft_link_peer(link) == node && has_accepted(link, cdm->job) &&
		    weft_link_serves(link, &cdm->scope))
			return link;
	}
	return NULL;
}

/* Kept apart from the VC, since an open one has no use for it. */
static struct weft_callee *copy_callee(const struct weft_callee *callee,
				       const struct weft_payer *payer)
{
	struct mem_cgroup *old = set_active_memcg(payer->memcg);
	struct weft_callee *copy = kmemdup(callee, sizeof(*callee), WEFT_GFP_ATOMIC);

	set_active_memcg(old);
	return copy;
}

static int dial(struct weft_cdm *cdm, const struct weft_callee *callee,
		struct weft_vc_connect *args)
{
	struct weft_id *id = weft_id_own(cdm, args->id);
	struct weft_link *link;
	struct weft_vc *vc;
	int err = 0;

	if (!id || !id->enabled)
		return -ENOENT;
	vc = create(id, &callee->at[0], args->peer.id);
	if (IS_ERR(vc))
		return PTR_ERR(vc);

	vc->peer.node = callee->node;
	vc->wire.by_identity = callee->node;
	vc->wire.wanted = args->path;
	vc->wire.callee = copy_callee(callee, &cdm->payer);
	link = way_back(cdm, callee->node);
	if (!vc->wire.callee)
		err = -ENOMEM;
	else if (link)
		weft_call_by(link, &cdm->scope, &vc->wire.caller);
	else
		err = weft_call(vc->chan.transport, callee, &cdm->scope, &vc->wire.caller,
				&cdm->payer);
	if (err) {
		weft_vc_discard(vc);
		return err;
	}
	args->vc = vc->handle;
	if (vc->wire.caller.link)
		weft_link_run(vc->wire.caller.link);
	return 0;
}

int weft_wire_connect(struct weft_cdm *cdm, const struct weft_callee *callee,
		      struct weft_vc_connect *args)
{
	int err = weft_cdm_lock(cdm);

	if (err)
		return err;
	err = dial(cdm, callee, args);
	weft_cdm_unlock(cdm);
	return err;
}

/* Whether @rival, which is with the same peer, stands against that peer's connect. */
static bool prevails(const struct weft_vc *rival, const struct weft_record *record)
{
	struct weft_who self = { .node = rival->chan.transport->id, .id = rival->number };

	if (rival->chan.ops != &wire_ops.chan)
		return true;
	if (rival->state == WEFT_VC_CONNECTING)
		return weft_who_cmp(&self, &rival->peer) >= 0;
	return be64_to_cpu(record->serial) < rival->wire.peer_serial;
}

/* Puts @mailbox, which is NULL on the wire path. */
static void open_on_link(struct weft_vc *vc, const struct weft_record *record,
			 struct weft_mailbox *mailbox)
{
	struct weft_link *link = vc->wire.caller.link;
	u64 token = be64_to_cpu(record->token);

	kfree(vc->wire.callee);
	vc->wire.callee = NULL;
	if (mailbox)
		weft_mailbox_open(mailbox, vc, &record->card, link, token);
	else
		weft_vc_open(vc, &record->card, link, token);
	weft_mailbox_put(mailbox);
}

/* Returns NULL if the VC is to use the wire, as it may when there is no memory for a mailbox. */
static struct weft_mailbox *offer_mailbox(struct weft_vc *vc, const struct weft_record *record)
{
	struct weft_mailbox *mailbox;

	if (!(record->flags & WEFT_REC_F_LOCAL))
		return NULL;
	mailbox = weft_neighbour_invite(vc, be64_to_cpu(record->token));
	return IS_ERR(mailbox) && !(record->flags & WEFT_REC_F_ONLY_LOCAL) ? NULL : mailbox;
}

static int take_connect(struct weft_link *link, const struct weft_record *record)
{
	struct weft_who peer = { .node = weft_link_peer(link), .id = be32_to_cpu(record->from) };
	struct weft_id *id = weft_id_addressed(weft_node_of(link->chan.transport), record);
	u64 token = be64_to_cpu(record->token);
	struct weft_mailbox *mailbox;
	struct weft_vc *vc, *rival;

	if (!id || !id->enabled || !weft_link_serves(link, &id->cdm->scope))
		return -ECONNREFUSED;

	rival = weft_vc_to(id, &peer);
	if (rival && rival->state == WEFT_VC_CONNECTING && rival->chan.token == token) {
		/* An id has called itself, and its channel will hear its own packets. */
		if (record->flags & WEFT_REC_F_ONLY_LOCAL)
			return -EXDEV;
		open_on_link(rival, record, NULL);
		return 0;
	}
	if (rival && prevails(rival, record))
		return -EAGAIN;

	vc = create(id, &link->first.ends.remote, peer.id);
	if (vc == ERR_PTR(-ENOMEM))
		return -EAGAIN;
	if (IS_ERR(vc))
		return PTR_ERR(vc) == -ENOSPC ? -EDQUOT : PTR_ERR(vc);
	vc->accepted = true;
	if (record->flags & WEFT_REC_F_ENCRYPT)
		encrypt(vc, false);
	vc->wire.peer_serial = be64_to_cpu(record->serial);
	set_peer(vc, link);
	mailbox = offer_mailbox(vc, record);
	if (IS_ERR(mailbox)) {
		weft_vc_discard(vc);
		return mailbox == ERR_PTR(-ENOMEM) ? -EAGAIN : PTR_ERR(mailbox);
	}
	if (rival)
		weft_vc_unclaim(rival);
	weft_vc_claim(vc);
	weft_link_join(link, &vc->wire.caller, weft_pairing_enter(&link->pairing, &id->cdm->scope));
	open_on_link(vc, record, mailbox);
	introduce(vc, WEFT_REC_ACCEPT, vc->mailbox ? WEFT_REC_F_LOCAL : 0);

	/* An open rival has been closed at the other end, and will hear so itself. */
	if (rival && rival->state == WEFT_VC_CONNECTING)
		weft_vc_end(rival, -EALREADY);
	return 0;
}

static bool drained(const struct weft_vc *vc)
{
	unsigned int n;

	for (n = 0; n < WEFT_LANES; n++) {
		const struct weft_lane *lane = vc->chan.arq.lane[n];

		if (weft_before(lane ? lane->expect : 0, vc->wire.end[n]))
			return false;
	}
	return true;
}

/* Ends the VC if it has failed, or has all that its peer left. Sends what records are owed. */
static void settle(struct weft_vc *vc)
{
	bool done, encrypted;
	int error;

	spin_lock(&vc->chan.lock);
	encrypted = vc->chan.arq.encrypted;
	error = vc->chan.error;
	done = vc->chan.running && (error || (vc->state == WEFT_VC_DRAINING && drained(vc)));
	spin_unlock(&vc->chan.lock);

	if (encrypted)
		encrypt(vc, false);
	if (vc->wire.encrypt_owed && vc->chan.running)
		send_encrypt(vc);
	if (done && send_close(vc, error, false))
		weft_vc_end(vc, error ?: vc->error);
	else if (!done && vc->state == WEFT_VC_LINGERING && vc->wire.close_owed)
		vc->wire.close_owed = !send_close(vc, vc->error, true);
}

static void start_draining(struct weft_vc *vc, const struct weft_record *record)
{
	struct weft_tally tally = {
		.sent = be32_to_cpu(record->close.sent),
		.taken = be32_to_cpu(record->close.taken),
	};
	unsigned int n;

	weft_vc_unclaim(vc);
	weft_vc_set_tally(vc, record->flags & WEFT_REC_F_TALLY ? &tally : NULL);
	spin_lock(&vc->chan.lock);
	vc->state = WEFT_VC_DRAINING;
	vc->error = weft_why_errno(record->reason);
	for (n = 0; n < WEFT_LANES; n++)
		vc->wire.end[n] = be32_to_cpu(record->close.end[n]);
	weft_sends_acked(vc, be32_to_cpu(record->close.ack[WEFT_LANE_MESSAGE]));
	weft_moves_disown(vc);
	weft_chan_abandon(&vc->chan);
	spin_unlock(&vc->chan.lock);
	settle(vc);
}

static void take_close(struct weft_vc *vc, const struct weft_record *record)
{
	int error = weft_why_errno(record->reason);

	if (vc->state == WEFT_VC_CONNECTING && error == -EAGAIN) {
		weft_vc_unclaim(vc);
		weft_link_rest(&vc->wire.caller);
	} else if (vc->state == WEFT_VC_CONNECTING || vc->state == WEFT_VC_LINGERING) {
		/* The peer lingers until it hears of this end's. */
		if (vc->wire.close_owed)
			send_close(vc, vc->error, false);
		vc->no_job = error == -ECONNREFUSED && record->flags & WEFT_REC_F_NO_JOB;
		weft_vc_end(vc, error ?: -ECONNRESET);
	} else {
		start_draining(vc, record);
	}
}

/* Takes a CLOSE that a neighbour has left in the mailbox. Returns whether there was one. */
static bool take_farewell(struct weft_vc *vc)
{
	const struct weft_record *close;

	if (!vc->mailbox || (vc->state != WEFT_VC_OPEN && vc->state != WEFT_VC_LINGERING))
		return false;
	close = weft_mailbox_farewell(vc);
	if (close)
		take_close(vc, close);
	return close;
}

static void take_accept(struct weft_vc *vc, struct weft_link *link,
			const struct weft_record *record)
{
	struct weft_mailbox *mailbox = weft_neighbour_invitation(vc, be64_to_cpu(record->token));

	if (!mailbox && (record->flags & WEFT_REC_F_LOCAL || vc->wire.wanted == WEFT_PATH_LOCAL)) {
		send_refusal(link, record, -EPROTO);
		weft_vc_end(vc, -EPROTO);
		return;
	}
	vc->wire.peer_serial = be64_to_cpu(record->serial);
	if (record->flags & WEFT_REC_F_ENCRYPT)
		encrypt(vc, false);
	open_on_link(vc, record, mailbox);
	if (vc->wire.encrypt_owed)
		send_encrypt(vc);
	take_farewell(vc);
}

/* The VC that a record answers, if it is on that link. The link's reference keeps it. */
static struct weft_vc *answered(struct weft_link *link, const struct weft_record *record)
{
	struct weft_vc *vc = NULL;
	struct weft_chan *chan;

	rcu_read_lock();
	chan = weft_chan_find(link->chan.transport, be64_to_cpu(record->echo));
	rcu_read_unlock();
	if (chan && !weft_chan_is_control(chan) && weft_vc_of(chan)->wire.caller.link == link)
		vc = weft_vc_of(chan);
	weft_chan_put(chan);
	return vc;
}

void weft_wire_input(struct weft_link *link, const struct weft_record *record)
{
	struct weft_vc *vc;
	int err;

	if (record->type == WEFT_REC_CONNECT) {
		err = take_connect(link, record);
		if (err)
			send_refusal(link, record, err);
		return;
	}

	vc = answered(link, record);
	if (record->type == WEFT_REC_CLOSE) {
		if (vc)
			take_close(vc, record);
	} else if (record->type == WEFT_REC_ENCRYPT) {
		if (vc)
			encrypt(vc, false);
	} else if (!vc) {
		/* It was closed while it was connecting. */
		send_refusal(link, record, 0);
	} else if (vc->state == WEFT_VC_CONNECTING && !RB_EMPTY_NODE(&vc->tree)) {
		take_accept(vc, link, record);
	}
}

static void wire_hang_up(struct weft_vc *vc, int error)
{
	struct weft_node *node = weft_vc_node(vc);
	bool draining = vc->state == WEFT_VC_DRAINING;

	if (!draining && (vc->state != WEFT_VC_OPEN || vc->chan.peer_token == vc->chan.token)) {
		weft_vc_end(vc, error);
		return;
	}

	list_add_tail(&vc->list, &node->lingering);
	weft_link_linger(&vc->wire.caller);
	vc->wire.close_owed = true;
	spin_lock(&vc->chan.lock);
	vc->state = WEFT_VC_LINGERING;
	vc->error = error;
	vc->chan.expires = weft_now() + READ_ONCE(node->linger);
	weft_timer_arm(&vc->chan.timer, vc->chan.expires);
	/* The peer has closed too, and waits only to hear that it can stop sending. */
	if (draining)
		weft_chan_fail(&vc->chan, -ECONNABORTED);
	spin_unlock(&vc->chan.lock);
	settle(vc);
}

static void wire_fail(struct weft_vc *vc, int error)
{
	weft_sends_fail(vc, error);
	weft_initiator_fail(vc, error);
	weft_moves_fail(vc, error);
}

static void wire_ended(struct weft_vc *vc)
{
	if (!vc->chan.hashed)
		return;
	weft_mailbox_leave(vc);
	weft_chan_unhash(&vc->chan);
	weft_call_end(&vc->wire.caller);
	weft_vc_put(vc);
}

/* The channel's hooks */

static __flatten void wire_deliver(struct weft_chan *chan, unsigned int lane,
				   struct weft_span *span)
{
	struct weft_vc *vc = weft_vc_of(chan);

	if (unlikely(!vc->cdm || vc->path != WEFT_PATH_WIRE))
		return;

	if (unlikely(lane == WEFT_LANE_REQUEST))
		weft_target_input(vc, span);
	else if (unlikely(lane == WEFT_LANE_RESPONSE))
		weft_initiator_input(vc, span);
	else if (unlikely(weft_rx_data(vc, span)) && weft_sq_is_neglected(vc->cdm))
		chan->unsettled = true;
	if (unlikely(vc->state == WEFT_VC_DRAINING))
		chan->unsettled = true;
}

static void wire_acked(struct weft_chan *chan)
{
	struct weft_vc *vc = weft_vc_of(chan);

	if (!list_empty(&vc->wire.signals))
		weft_sends_acked(vc, chan->first.lane.una);
	if (!vc->wire.rma)
		return;
	weft_target_acked(vc);
	if (unlikely(weft_moves_of(vc)->blocked))
		weft_moves_resume(vc);
}

static int wire_widen(struct weft_chan *chan)
{
	return weft_rma_widen(weft_vc_of(chan));
}

static void wire_settle(struct weft_chan *chan)
{
	struct weft_vc *vc = weft_vc_of(chan);

	spin_lock(&chan->transport->lock);
	if (!take_farewell(vc))
		settle(vc);
	spin_unlock(&chan->transport->lock);
	weft_sq_collect(vc);
	if (!weft_rma_state(vc))
		return;

	spin_lock(&chan->lock);
	if (!list_empty(&weft_moves_of(vc)->all))
		weft_moves_resume(vc);
	spin_unlock(&chan->lock);
}

static void wire_release(struct weft_chan *chan)
{
	struct weft_vc *vc = weft_vc_of(chan);

	weft_rma_release(vc);
	kfree(vc->wire.callee);
	weft_mailbox_put(vc->wire.invitation);
	weft_mailbox_put(vc->mailbox);
	weft_vc_release(vc);
}

static const struct weft_vc_ops wire_ops = {
	.chan.deliver = wire_deliver,
	.chan.acked = wire_acked,
	.chan.widen = wire_widen,
	.chan.settle = wire_settle,
	.chan.release = wire_release,
	.chan.bulk = &weft_move_bulk_ops,
	.fail = wire_fail,
	.hang_up = wire_hang_up,
	.ended = wire_ended,
};
