// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Frames out and in on an open connection, under its mutex.
 *
 *	| struct weft_frame | the channel's bytes | seal |
 *
 * The seal goes by reference too, and is wiped when the connection is doomed. So a frame whose
 * pages may have changed on the way, since they were recalled, does not count as sealed.
 */
#include <linux/sizes.h>

#include "conn.h"

#define BUDGET	SZ_1M		/* each way, for one visit */
#define HEAD	((u32)sizeof(struct weft_frame))
#define SEAL	((u32)sizeof(__be64))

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

/* Returns whether there was a frame. Without memory, the watchdog's next visit tries again. */
static bool add_frame(struct weft_conn *conn)
{
	struct weft_frame *frame = netdev_alloc_frag(HEAD);
	struct weft_load *load = &conn->load;
	u16 count = load->count;
	struct weft_chan *chan;

	if (!frame)
		return false;
	weft_load_add(load, virt_to_page(frame), offset_in_page(frame), HEAD);
	skb_free_frag(frame);
	while ((chan = weft_conns_next_chan(conn))) {
		if (cut(conn, chan, frame)) {
			weft_load_add(load, conn->seal, 0, SEAL);
			return true;
		}
	}
	weft_load_trim(load, count);
	return false;
}

static bool has_turns(const struct weft_conn *conn)
{
	return !list_empty_careful(&conn->link->conns.turns);
}

/*
 * Returns whether there is a load. It has several frames, since each ACK that comes between two
 * splices sends off the first one's tail as a packet of its own.
 */
static bool reload(struct weft_conn *conn)
{
	struct weft_load *load = &conn->load;
	u32 room;

	if (!has_turns(conn))
		return false;
	room = min_t(u32, weft_tcp_room(&conn->tcp, weft_conns_is_striped(conn)), BUDGET);
	load->first = 0;
	load->count = 0;
	while (load->len < room && load->count + WEFT_FRAME_VECS <= WEFT_LOAD_VECS &&
	       has_turns(conn) && add_frame(conn))
		;
	return load->len;
}

/* These two return the bytes that they moved, or an error. */
int weft_frames_send(struct weft_conn *conn)
{
	struct weft_load *load = &conn->load;
	int total = 0;

	while (total < BUDGET && (load->len || reload(conn))) {
		int sent = weft_tcp_splice(&conn->tcp, load->vec + load->first,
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

/* Hands over the next of the frame's bytes, in @span, or else the news that it is sealed. */
static void deliver(struct weft_conn *conn, struct weft_span *span)
{
	const struct weft_frame *frame = &conn->in.frame;
	struct weft_chan *chan;

	local_bh_disable();
	rcu_read_lock();
	chan = weft_chan_find(conn->transport, be64_to_cpu(frame->token));
	rcu_read_unlock();
	if (chan) {
		spin_lock(&chan->lock);
		if (!chan->running || chan->link != conn->link || !chan->ops->bulk)
			weft_stat(conn->transport->stats, WEFT_STAT_DROP_TOKEN);
		else if (span)
			chan->ops->bulk->land(chan, be64_to_cpu(frame->tag),
					      be32_to_cpu(frame->len), conn->have - HEAD, span);
		else
			chan->ops->bulk->sealed(chan, be64_to_cpu(frame->tag));
		weft_chan_finish(chan, weft_now());
		weft_chan_put(chan);
	} else {
		weft_stat(conn->transport->stats, WEFT_STAT_DROP_TOKEN);
	}
	local_bh_enable();
}

/* Takes what @span has of the header, the payload or the seal. */
static int step(struct weft_conn *conn, struct weft_span *span)
{
	u32 len = be32_to_cpu(conn->in.frame.len), have;
	struct weft_span part = *span;

	if (conn->have < HEAD) {
		if (!weft_span_gather(span, &conn->in.frame, HEAD, &conn->have))
			return 0;
		len = be32_to_cpu(conn->in.frame.len);
		if (len && len <= WEFT_FRAME_MAX)
			return 0;
		weft_stat(conn->transport->stats, WEFT_STAT_DROP_MALFORMED);
		return -EPROTO;
	}

	if (conn->have < HEAD + len) {
		part.len = min(span->len, HEAD + len - conn->have);
		have = conn->have + part.len;
		weft_span_read(span, NULL, part.len);
		weft_stat_add(conn->transport->stats, WEFT_STAT_BULK_RX_BYTES, part.len);
		deliver(conn, &part);
		conn->have = have;
		return 0;
	}

	have = conn->have - HEAD - len;
	smp_rmb(); /* the sender may be on this machine; pairs with weft_conn_doom() */
	if (!weft_span_gather(span, &conn->in.seal, SEAL, &have)) {
		conn->have = HEAD + len + have;
		return 0;
	}
	if (conn->in.seal != cpu_to_be64(WEFT_SEAL))
		return -ECONNRESET;
	deliver(conn, NULL);
	conn->have = 0;
	return 0;
}

static int take_skb(read_descriptor_t *desc, struct sk_buff *skb, unsigned int offset, size_t len)
{
	struct weft_span span = {
		.view = weft_view_of(skb),
		.offset = offset,
		.len = len,
		.segment = U32_MAX,
	};

	while (span.len && !desc->error)
		desc->error = step(desc->arg.data, &span);
	desc->count -= desc->error ? desc->count : min(len, desc->count);
	return len;
}

int weft_frames_receive(struct weft_conn *conn)
{
	read_descriptor_t desc = { .arg.data = conn, .count = BUDGET };
	int taken = weft_tcp_consume(&conn->tcp, &desc, take_skb);

	if (!desc.count)
		set_bit(WEFT_CONN_PENDING, &conn->flags);
	return desc.error ?: taken;
}
