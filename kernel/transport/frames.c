// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Frames out and in on an open connection, under its mutex.
 *
 *	| struct weft_frame | the channel's bytes | seal |
 *
 * The seal goes by reference too, and is wiped when the connection is doomed. So a frame whose
 * pages may have changed on the way, since they were recalled, does not count as sealed.
 * An encrypted frame is a copy, and needs no seal.
 */
#include <linux/sizes.h>

#include "conn.h"

#define BUDGET	SZ_1M		/* each way, for one visit */
#define HEAD	((u32)sizeof(struct weft_frame))
#define SEAL	((u32)sizeof(__be64))

static_assert(sizeof(struct weft_envelope) == HEAD);

/* Out */

/* Takes @len bytes off the front. */
void weft_load_drop(struct weft_load *load, u32 len)
{
	load->len -= len;
	while (len && len >= load->vec[load->first].bv_len) {
		len -= load->vec[load->first].bv_len;
		put_page(load->vec[load->first++].bv_page);
	}
	if (len) {
		load->vec[load->first].bv_offset += len;
		load->vec[load->first].bv_len -= len;
	}
}

/* Has @chan add a frame behind the header @frame, and fills that in. */
static bool cut(struct weft_conn *conn, struct weft_chan *chan, struct weft_frame *frame)
{
	struct weft_load *load = &conn->load;
	u32 before = load->len;
	bool cut;

	local_bh_disable();
	spin_lock(&chan->lock);
	cut = chan->running && chan->ops->bulk->cut(chan, load);
	if (cut) {
		u32 len = load->len - before;

		*frame = (struct weft_frame){
			.type = chan->arq.encrypted ? WEFT_TCP_ENCRYPTED : WEFT_TCP_FRAME,
			.token = cpu_to_be64(chan->peer_token),
			.tag = cpu_to_be64(load->tag),
			.len = cpu_to_be32(len),
		};
		spin_lock(&conn->link->lock);
		conn->rail->tx_bytes += len;
		spin_unlock(&conn->link->lock);
		weft_stat_add(conn->transport->stats, WEFT_STAT_BULK_TX_BYTES, len);
	}
	weft_chan_finish(chan, weft_now());
	weft_chan_put(chan);
	local_bh_enable();
	return cut;
}

/* Returns the header to fill in, or NULL. */
static struct weft_frame *add_head(struct weft_load *load)
{
	struct weft_frame *frame = netdev_alloc_frag(HEAD);

	if (!frame)
		return NULL;
	weft_load_add(load, virt_to_page(frame), offset_in_page(frame), HEAD);
	skb_free_frag(frame);
	return frame;
}

/* A trial or its echo is as long as a frame can be. Without memory it is lost. */
static void load_trial(struct weft_conn *conn, u8 type)
{
	struct weft_load *load = &conn->load;
	struct weft_frame *frame;
	u32 len;

	load->first = 0;
	load->count = 0;
	frame = add_head(load);
	if (!frame)
		return;
	load->more = false;
	*frame = (struct weft_frame){ .type = type, .len = cpu_to_be32(WEFT_FRAME_MAX) };
	for (len = 0; len < WEFT_FRAME_MAX; len += PAGE_SIZE)
		weft_load_add(load, conn->seal, 0, min_t(u32, PAGE_SIZE, WEFT_FRAME_MAX - len));
	weft_load_add(load, conn->seal, 0, SEAL);
}

/*
 * Returns the type of the frame that it has added, 0 if there was none, or an error. Without
 * memory, the watchdog's next visit tries again.
 */
static int add_frame(struct weft_conn *conn)
{
	struct weft_load *load = &conn->load;
	u16 count = load->count;
	struct weft_frame *frame = add_head(load);
	struct weft_chan *chan;

	if (!frame)
		return 0;
	while ((chan = weft_conns_next_chan(conn))) {
		if (!cut(conn, chan, frame))
			continue;
		if (frame->type == WEFT_TCP_ENCRYPTED)
			return weft_frame_encrypt(conn, frame, count + 1) ?: WEFT_TCP_ENCRYPTED;
		weft_load_add(load, conn->seal, 0, SEAL);
		return WEFT_TCP_FRAME;
	}
	weft_load_trim(load, count);
	return 0;
}

static bool has_turns(const struct weft_conn *conn)
{
	return !list_empty_careful(&conn->link->conns.turns);
}

/*
 * A load has several frames, since each ACK that comes between two splices sends off the first
 * one's tail as a packet of its own. But the peer can open one while the next is encrypted.
 */
static int reload(struct weft_conn *conn)
{
	struct weft_load *load = &conn->load;
	int last = WEFT_TCP_FRAME;
	u32 room;

	conn->tried = !(conn->tried && has_turns(conn)) &&
		      (conn->echo_owed || weft_conns_take_trial(conn));
	if (unlikely(conn->tried)) {
		load_trial(conn, conn->echo_owed ? WEFT_TCP_ECHO : WEFT_TCP_TRIAL);
		conn->echo_owed = false;
		return 0;
	}
	if (!has_turns(conn))
		return 0;
	room = min_t(u32, weft_tcp_room(&conn->tcp, weft_conns_is_striped(conn)), BUDGET);
	load->first = 0;
	load->count = 0;
	while (last == WEFT_TCP_FRAME && load->len < room &&
	       load->count + WEFT_FRAME_VECS <= WEFT_LOAD_VECS && has_turns(conn))
		last = add_frame(conn);
	load->more &= last != WEFT_TCP_ENCRYPTED;
	return min(last, 0);
}

/* These two return the bytes that they moved, or an error. */
int weft_frames_send(struct weft_conn *conn)
{
	struct weft_load *load = &conn->load;
	int total = 0;

	while (total < BUDGET) {
		int sent = load->len ? 0 : reload(conn);

		if (!sent && !load->len)
			break;
		sent = sent ?: weft_tcp_splice(&conn->tcp, load->vec + load->first,
					       load->count - load->first, load->len, load->more);
		if (sent < 0)
			return sent;
		weft_load_drop(load, sent);
		total += sent;
		if (load->len)
			break;
	}
	if (total >= BUDGET) {
		set_bit(WEFT_CONN_PENDING, &conn->flags);
	} else if (load->more && !load->len) {
		load->more = false;
		weft_tcp_push(&conn->tcp);
	}
	return total;
}

/* In */

/* Under the lock of @chan. A frame in clear for an encrypted channel is an error. */
static int hand_over(struct weft_conn *conn, struct weft_chan *chan, u32 at, struct weft_span *span)
{
	const struct weft_frame *frame = &conn->in.frame;
	bool encrypted = frame->type == WEFT_TCP_ENCRYPTED;
	u64 tag = be64_to_cpu(frame->tag);

	if (!chan->running || chan->link != conn->link || !chan->ops->bulk) {
		weft_stat(conn->transport->stats, WEFT_STAT_DROP_TOKEN);
		return 0;
	}
	if (encrypted) {
		weft_chan_match_peer(chan);
	} else if (chan->arq.encrypted) {
		weft_stat(conn->transport->stats, WEFT_STAT_DROP_KEY);
		return -EBADMSG;
	}
	if (span)
		chan->ops->bulk->land(chan, tag, be32_to_cpu(frame->len), at, span);
	if (!span || encrypted)
		chan->ops->bulk->sealed(chan, tag);
	return 0;
}

/* Hands over the frame's bytes from @at on, in @span, or else the news that it is sealed. */
static int deliver(struct weft_conn *conn, u32 at, struct weft_span *span)
{
	struct weft_chan *chan;
	int err = 0;

	if (span)
		weft_stat_add(conn->transport->stats, WEFT_STAT_BULK_RX_BYTES, span->len);
	local_bh_disable();
	rcu_read_lock();
	chan = weft_chan_find(conn->transport, be64_to_cpu(conn->in.frame.token));
	rcu_read_unlock();
	if (chan) {
		spin_lock(&chan->lock);
		err = hand_over(conn, chan, at, span);
		weft_chan_finish(chan, weft_now());
		weft_chan_put(chan);
	} else {
		weft_stat(conn->transport->stats, WEFT_STAT_DROP_TOKEN);
	}
	local_bh_enable();
	return err;
}

static int deliver_gathered(struct weft_conn *conn)
{
	u32 len = be32_to_cpu(conn->in.frame.len);
	struct weft_span span = {
		.view = { .bytes = weft_frame_decrypt(conn), .end = len },
		.len = len,
		.segment = U32_MAX,
	};

	conn->gathered = false;
	conn->have = 0;
	return span.view.bytes ? deliver(conn, 0, &span) : -EBADMSG;
}

static bool is_trial(const struct weft_frame *frame)
{
	return frame->type == WEFT_TCP_TRIAL || frame->type == WEFT_TCP_ECHO;
}

static bool is_well_formed(const struct weft_frame *frame)
{
	/* So that no echo is longer than what it answers */
	if (is_trial(frame))
		return be32_to_cpu(frame->len) == WEFT_FRAME_MAX;
	return (frame->type == WEFT_TCP_FRAME || frame->type == WEFT_TCP_ENCRYPTED) && frame->len &&
	       be32_to_cpu(frame->len) <= WEFT_FRAME_MAX;
}

static int end_trial(struct weft_conn *conn)
{
	if (conn->in.frame.type == WEFT_TCP_ECHO) {
		weft_conns_trial_is_back(conn);
		return 0;
	}
	conn->echo_owed = true;
	set_bit(WEFT_CONN_PENDING, &conn->flags);
	return 0;
}

/* Takes what @span has of the header, the payload or the seal. */
static int step(struct weft_conn *conn, struct weft_span *span)
{
	u32 len = be32_to_cpu(conn->in.frame.len), have;
	struct weft_span part = *span;
	int err;

	if (conn->have < HEAD) {
		if (!weft_span_gather(span, &conn->in.frame, HEAD, &conn->have) ||
		    is_well_formed(&conn->in.frame))
			return 0;
		weft_stat(conn->transport->stats, WEFT_STAT_DROP_MALFORMED);
		return -EPROTO;
	}

	if (conn->in.frame.type == WEFT_TCP_ENCRYPTED) {
		err = weft_frame_gather(conn, span);
		conn->gathered = err > 0;
		return min(err, 0);
	}

	if (conn->have < HEAD + len) {
		part.len = min(span->len, HEAD + len - conn->have);
		have = conn->have - HEAD;
		conn->have += part.len;
		weft_span_read(span, NULL, part.len);
		return is_trial(&conn->in.frame) ? 0 : deliver(conn, have, &part);
	}

	have = conn->have - HEAD - len;
	smp_rmb(); /* the sender may be on this machine; pairs with weft_conn_doom() */
	if (!weft_span_gather(span, &conn->in.seal, SEAL, &have)) {
		conn->have = HEAD + len + have;
		return 0;
	}
	if (conn->in.seal != cpu_to_be64(WEFT_SEAL))
		return -ECONNRESET;
	conn->have = 0;
	return is_trial(&conn->in.frame) ? end_trial(conn) : deliver(conn, len, NULL);
}

static int take_skb(read_descriptor_t *desc, struct sk_buff *skb, unsigned int offset, size_t len)
{
	struct weft_span span = {
		.view = weft_view_of(skb),
		.offset = offset,
		.len = len,
		.segment = U32_MAX,
	};
	struct weft_conn *conn = desc->arg.data;

	while (span.len && !desc->error && !conn->gathered)
		desc->error = step(conn, &span);
	len -= span.len;
	desc->count -= desc->error ? desc->count : min(len, desc->count);
	return len;
}

/* A frame is decrypted with the socket unlocked, so that TCP goes on meanwhile. */
int weft_frames_receive(struct weft_conn *conn)
{
	read_descriptor_t desc = { .arg.data = conn, .count = BUDGET };
	int total = 0, taken;

	do {
		taken = weft_tcp_consume(&conn->tcp, &desc, take_skb);
		if (taken < 0 && !desc.error)
			return taken;
		total += taken;
		if (!conn->gathered)
			break;
		desc.error = deliver_gathered(conn);
	} while (!desc.error && desc.count);

	if (!desc.count)
		set_bit(WEFT_CONN_PENDING, &conn->flags);
	return desc.error ?: total;
}
