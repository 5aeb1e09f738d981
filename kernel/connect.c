// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Making and closing wire VCs, by records on their link.
 *
 *	CONNECT (token)		->
 *				<-	ACCEPT (token), or CLOSE (why not)
 *	...
 *	CLOSE (where its bytes end) ->
 *				<-	CLOSE, once it has them all
 *
 * Two ids have one VC. When their connects cross, that of the higher (node, id)
 * stands. Everything here runs under node->lock.
 */
#include "connect.h"
#include "local.h"
#include "stream.h"

static struct weft_vc *vc_of(struct weft_caller *caller)
{
	return container_of(caller, struct weft_vc, wire.caller);
}

static void refuse(struct weft_link *link, const struct weft_record *record, int error)
{
	struct weft_record close = {
		.type = WEFT_REC_CLOSE,
		.reason = weft_why(error),
		.token = record->echo,
		.echo = record->token,
	};

	weft_control_send(link, &close);
}

/* Unless @flush, the peer is not to wait for what it has not acknowledged. */
static void send_close(struct weft_vc *vc, int error, bool flush)
{
	struct weft_record record = {
		.type = WEFT_REC_CLOSE,
		.reason = weft_why(error),
		.token = cpu_to_be64(vc->chan.token),
		.echo = cpu_to_be64(vc->chan.peer_token),
	};
	unsigned int n;

	spin_lock(&vc->chan.lock);
	for (n = 0; n < WEFT_LANES && vc->chan.conn.lane[n]; n++) {
		const struct weft_lane *lane = vc->chan.conn.lane[n];

		record.close.ack[n] = cpu_to_be32(lane->expect);
		record.close.end[n] = cpu_to_be32(flush ? lane->end : lane->una);
	}
	spin_unlock(&vc->chan.lock);
	weft_control_send(vc->wire.caller.link, &record);
}

static void introduce(struct weft_vc *vc, u8 type)
{
	struct weft_record record;

	weft_id_record(vc->id, type, vc->peer.id, &record);
	record.serial = cpu_to_be64(++vc->chan.node->serial);
	record.token = cpu_to_be64(vc->chan.token);
	record.echo = cpu_to_be64(vc->chan.peer_token);
	memcpy(record.name, &vc->id->name, sizeof(record.name));
	weft_control_send(vc->wire.caller.link, &record);
}

static void set_peer_node(struct weft_vc *vc, u64 node)
{
	spin_lock(&vc->chan.lock);
	vc->peer.node = node;
	spin_unlock(&vc->chan.lock);
}

static void vc_ready(struct weft_caller *caller)
{
	struct weft_vc *vc = vc_of(caller);

	set_peer_node(vc, weft_link_peer(caller->link));
	if (weft_vc_to(vc->id, &vc->peer)) {
		weft_vc_end(vc, -EALREADY);
		return;
	}
	weft_vc_claim(vc);
	introduce(vc, WEFT_REC_CONNECT);
}

static void vc_lost(struct weft_caller *caller, int error)
{
	struct weft_vc *vc = vc_of(caller);

	/* Whatever the peer made of the connect has gone with its link, so it can be repeated. */
	if (vc->state == WEFT_VC_CONNECTING && error == -ECONNRESET) {
		weft_vc_unclaim(vc);
		error = weft_link_call(vc->chan.node, &vc->peer_ip, caller, &vc->chan.payer);
		if (!error) {
			weft_link_poke(caller->link);
			return;
		}
	}
	weft_vc_end(vc, error);
}

static const struct weft_caller_ops caller_ops = {
	.ready = vc_ready,
	.lost = vc_lost,
};

/* The reference that this takes is the link's, and weft_vc_end() puts it. */
static struct weft_vc *create(struct weft_id *id, const struct in6_addr *ip, u32 peer)
{
	struct weft_vc *vc = weft_vc_create(id, WEFT_PATH_WIRE, ip, peer);

	if (IS_ERR(vc))
		return vc;
	if (weft_chan_hash(&vc->chan)) {
		weft_vc_discard(vc);
		return ERR_PTR(-ENOMEM);
	}
	weft_chan_get(&vc->chan);
	vc->wire.caller.ops = &caller_ops;
	return vc;
}

static int dial(struct weft_cdm *cdm, const struct in6_addr *ip, struct weft_vc_connect *args)
{
	struct weft_id *id = weft_id_own(cdm, args->id);
	struct weft_vc *vc;
	int err;

	if (!id || !id->enabled)
		return -ENOENT;
	vc = create(id, ip, args->peer.id);
	if (IS_ERR(vc))
		return PTR_ERR(vc);

	err = weft_link_call(cdm->node, ip, &vc->wire.caller, &cdm->payer);
	if (err) {
		weft_vc_discard(vc);
		return err;
	}
	args->vc = vc->handle;
	weft_link_run(vc->wire.caller.link);
	return 0;
}

int weft_connect(struct weft_cdm *cdm, struct weft_vc_connect *args)
{
	struct in6_addr ip;
	int err;

	if (args->path == WEFT_PATH_VERBS)
		return -EOPNOTSUPP;
	if (args->reserved || args->path > WEFT_PATH_WIRE || weft_addr_check(&args->peer, &ip))
		return -EINVAL;
	if (args->path != WEFT_PATH_WIRE && weft_route_is_local(cdm->node, &ip))
		return weft_local_connect(cdm, &ip, args);
	if (args->path == WEFT_PATH_LOCAL)
		return -EXDEV;

	err = weft_cdm_lock(cdm);
	if (err)
		return err;
	err = dial(cdm, &ip, args);
	weft_cdm_unlock(cdm);
	return err;
}

/* Whether @rival, which is with the same peer, stands against that peer's connect. */
static bool prevails(const struct weft_vc *rival, const struct weft_record *record)
{
	struct weft_who self = { .node = rival->chan.node->id, .id = rival->number };

	if (rival->path == WEFT_PATH_LOCAL)
		return true;
	if (rival->state == WEFT_VC_CONNECTING)
		return weft_who_cmp(&self, &rival->peer) >= 0;
	return be64_to_cpu(record->serial) < rival->wire.peer_serial;
}

static int take_connect(struct weft_link *link, const struct weft_record *record)
{
	struct weft_who peer = { .node = weft_link_peer(link), .id = be32_to_cpu(record->from) };
	struct weft_id *id = weft_id_addressed(link->chan.node, record);
	u64 token = be64_to_cpu(record->token);
	struct weft_vc *vc, *rival;

	if (!id || !id->enabled)
		return -ECONNREFUSED;

	rival = weft_vc_to(id, &peer);
	if (rival && rival->state == WEFT_VC_CONNECTING && rival->chan.token == token) {
		/* An id has called itself, and its channel will hear its own packets. */
		weft_vc_open(rival, &id->name, rival->wire.caller.link, token);
		return 0;
	}
	if (rival && prevails(rival, record))
		return -EAGAIN;

	vc = create(id, &link->ends.remote, peer.id);
	if (IS_ERR(vc))
		return PTR_ERR(vc) == -ENOSPC ? -EDQUOT : PTR_ERR(vc);
	vc->accepted = true;
	vc->wire.peer_serial = be64_to_cpu(record->serial);
	set_peer_node(vc, peer.node);
	if (rival)
		weft_vc_unclaim(rival);
	weft_vc_claim(vc);
	weft_link_join(link, &vc->wire.caller);
	weft_vc_open(vc, record->name, link, token);
	introduce(vc, WEFT_REC_ACCEPT);

	/* An open rival has been closed at the other end, and will hear so itself. */
	if (rival && rival->state == WEFT_VC_CONNECTING)
		weft_vc_end(rival, -EALREADY);
	return 0;
}

static bool drained(const struct weft_vc *vc)
{
	unsigned int n;

	for (n = 0; n < WEFT_LANES; n++) {
		const struct weft_lane *lane = vc->chan.conn.lane[n];

		if (weft_before(lane ? lane->expect : 0, vc->wire.end[n]))
			return false;
	}
	return true;
}

/* Ends the VC if it has failed, or has all that its peer left. */
void weft_connect_settle(struct weft_vc *vc)
{
	bool done;
	int error;

	spin_lock(&vc->chan.lock);
	error = vc->chan.error;
	done = vc->chan.running && (error || (vc->state == WEFT_VC_DRAINING && drained(vc)));
	spin_unlock(&vc->chan.lock);
	if (!done)
		return;

	send_close(vc, error, false);
	weft_vc_end(vc, error ?: vc->error);
}

static void start_draining(struct weft_vc *vc, const struct weft_record *record)
{
	unsigned int n;

	weft_vc_unclaim(vc);
	spin_lock(&vc->chan.lock);
	vc->state = WEFT_VC_DRAINING;
	vc->error = weft_why_errno(record->reason);
	for (n = 0; n < WEFT_LANES; n++)
		vc->wire.end[n] = be32_to_cpu(record->close.end[n]);
	weft_stream_acked(vc, be32_to_cpu(record->close.ack[WEFT_LANE_MESSAGE]));
	weft_chan_abandon(&vc->chan);
	spin_unlock(&vc->chan.lock);
	weft_connect_settle(vc);
}

static void take_close(struct weft_vc *vc, const struct weft_record *record)
{
	int error = weft_why_errno(record->reason);

	if (vc->state == WEFT_VC_CONNECTING && error == -EAGAIN) {
		weft_vc_unclaim(vc);
		weft_link_rest(&vc->wire.caller);
	} else if (vc->state == WEFT_VC_CONNECTING || vc->state == WEFT_VC_LINGERING) {
		weft_vc_end(vc, error ?: -ECONNRESET);
	} else {
		start_draining(vc, record);
	}
}

/* The VC that a record answers, if it is on that link. The link's reference keeps it. */
static struct weft_vc *answered(struct weft_link *link, const struct weft_record *record)
{
	struct weft_vc *vc = NULL;
	struct weft_chan *chan;

	rcu_read_lock();
	chan = weft_chan_find(link->chan.node, be64_to_cpu(record->echo));
	rcu_read_unlock();
	if (chan && !weft_chan_is_control(chan) && weft_vc_of(chan)->wire.caller.link == link)
		vc = weft_vc_of(chan);
	weft_chan_put(chan);
	return vc;
}

void weft_connect_input(struct weft_link *link, const struct weft_record *record)
{
	struct weft_vc *vc;
	int err;

	if (record->type == WEFT_REC_CONNECT) {
		err = take_connect(link, record);
		if (err)
			refuse(link, record, err);
		return;
	}

	vc = answered(link, record);
	if (record->type == WEFT_REC_CLOSE) {
		if (vc)
			take_close(vc, record);
	} else if (!vc) {
		/* It was closed while it was connecting. */
		refuse(link, record, 0);
	} else if (vc->state == WEFT_VC_CONNECTING && !RB_EMPTY_NODE(&vc->tree)) {
		vc->wire.peer_serial = be64_to_cpu(record->serial);
		weft_vc_open(vc, record->name, link, be64_to_cpu(record->token));
	}
}

/* The VC has been closed here. */
void weft_connect_hang_up(struct weft_vc *vc, int error)
{
	struct weft_node *node = vc->chan.node;
	bool failed;

	if (vc->state == WEFT_VC_DRAINING)
		send_close(vc, error, false);
	if (vc->state != WEFT_VC_OPEN || vc->chan.peer_token == vc->chan.token) {
		weft_vc_end(vc, error);
		return;
	}

	list_add_tail(&vc->list, &node->lingering);
	spin_lock(&vc->chan.lock);
	vc->state = WEFT_VC_LINGERING;
	vc->chan.expires = weft_now() + READ_ONCE(node->linger);
	weft_timer_arm(&vc->chan.timer, vc->chan.expires);
	failed = vc->chan.error;
	spin_unlock(&vc->chan.lock);

	if (failed)
		weft_connect_settle(vc);
	else
		send_close(vc, error, true);
}
