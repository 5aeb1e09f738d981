// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A link's own channel: the records that make datagrams and VCs. */
#include "connect.h"
#include "dgram.h"
#include "link.h"

/* Callers wait above the first. Answers cannot, and a peer that lets them pile up is broken. */
#define BACKLOG_CALLERS	(256 * sizeof(struct weft_record))
#define BACKLOG_MAX	(16U << 20)

struct letter {
	struct list_head list;
	struct weft_record record;
};

static const u8 why_errno[] = {
	[WEFT_WHY_OK] = 0,
	[WEFT_WHY_DIED] = ECONNRESET,
	[WEFT_WHY_ABORTED] = ECONNABORTED,
	[WEFT_WHY_TIMEOUT] = ETIMEDOUT,
	[WEFT_WHY_NO_ID] = ECONNREFUSED,
	[WEFT_WHY_RETRY] = EAGAIN,
	[WEFT_WHY_QUOTA] = EDQUOT,
	[WEFT_WHY_MEMORY] = ENOMEM,
	[WEFT_WHY_PROTOCOL] = EPROTO,
	[WEFT_WHY_VERSION] = EPROTONOSUPPORT,
	[WEFT_WHY_CLUSTER_KEY] = EKEYREJECTED,
	[WEFT_WHY_NO_KEY] = ENOKEY,
	[WEFT_WHY_RIGHTS] = EACCES,
	[WEFT_WHY_BOUNDS] = ERANGE,
	[WEFT_WHY_ALIGNMENT] = EINVAL,
	[WEFT_WHY_UNSUPPORTED] = EOPNOTSUPP,
};

/* Error numbers differ between architectures, so they do not travel. */
u8 weft_why(int error)
{
	u8 reason;

	for (reason = 0; reason < ARRAY_SIZE(why_errno); reason++)
		if (why_errno[reason] == -error)
			return reason;
	return WEFT_WHY_ABORTED;
}

int weft_why_errno(u8 reason)
{
	return reason < ARRAY_SIZE(why_errno) ? -why_errno[reason] : -ECONNABORTED;
}

/*
 * Under node->lock. A record that cannot be queued fails the link, so that
 * whoever waits for it hears an error instead of nothing.
 */
void weft_control_send(struct weft_link *link, const struct weft_record *record)
{
	struct weft_chan *chan = &link->chan;
	void *to = ERR_PTR(-ENOMEM);

	spin_lock(&chan->lock);
	if (chan->running && !chan->error) {
		/* All its callers may leave at once, with a record each. */
		if (weft_chan_backlog(chan, WEFT_LANE_MESSAGE) <
		    BACKLOG_MAX + link->most_callers * sizeof(*record))
			to = weft_chan_reserve(chan, WEFT_LANE_MESSAGE, sizeof(*record));
		if (IS_ERR(to)) {
			weft_chan_fail(chan, -ENOMEM);
		} else {
			memcpy(to, record, sizeof(*record));
			weft_chan_commit(chan, WEFT_LANE_MESSAGE, sizeof(*record));
			weft_chan_pump(chan, weft_now());
		}
	}
	spin_unlock(&chan->lock);
}

/* If it has none, the link is run again at the next ACK. */
bool weft_control_has_room(struct weft_link *link)
{
	bool room;

	spin_lock(&link->chan.lock);
	room = weft_chan_backlog(&link->chan, WEFT_LANE_MESSAGE) < BACKLOG_CALLERS;
	link->expectant |= !room;
	spin_unlock(&link->chan.lock);
	return room;
}

static void control_deliver(struct weft_chan *chan, unsigned int lane, struct weft_span *span)
{
	struct weft_link *link = container_of(chan, struct weft_link, chan);
	struct letter *letter = NULL;

	while (span->len) {
		if (link->partial_len + span->len >= sizeof(link->partial)) {
			letter = weft_payer_alloc(&chan->payer, sizeof(*letter), WEFT_GFP_ATOMIC);
			if (IS_ERR(letter))
				return;
		}
		if (!weft_span_gather(span, &link->partial, sizeof(link->partial),
				      &link->partial_len))
			return;

		letter->record = link->partial;
		link->partial_len = 0;
		list_add_tail(&letter->list, &link->inbox);
		chan->unsettled = true;
	}
}

static void control_acked(struct weft_chan *chan)
{
	struct weft_link *link = container_of(chan, struct weft_link, chan);

	chan->unsettled |= link->expectant;
	link->expectant = false;
}

static void dispatch(struct weft_link *link, const struct weft_record *record)
{
	switch (record->type) {
	case WEFT_REC_OFFER:
	case WEFT_REC_ANSWER:
	case WEFT_REC_WITHDRAW:
		weft_dgram_input(link->chan.node, link, record);
		break;
	case WEFT_REC_CONNECT:
	case WEFT_REC_ACCEPT:
	case WEFT_REC_CLOSE:
		weft_connect_input(link, record);
		break;
	}
}

/* The inbox is emptied under node->lock, which keeps the records in order between CPUs. */
static void control_settle(struct weft_chan *chan)
{
	struct weft_link *link = container_of(chan, struct weft_link, chan);
	struct letter *letter, *next;
	LIST_HEAD(inbox);
	int error;

	spin_lock(&chan->node->lock);
	spin_lock(&chan->lock);
	list_splice_init(&link->inbox, &inbox);
	error = chan->error;
	spin_unlock(&chan->lock);

	list_for_each_entry_safe(letter, next, &inbox, list) {
		if (!link->dead)
			dispatch(link, &letter->record);
		weft_payer_free(&chan->payer, letter, sizeof(*letter));
	}
	if (error)
		weft_link_end(link, error);
	else
		weft_link_run(link);
	spin_unlock(&chan->node->lock);
}

const struct weft_chan_ops weft_control_ops = {
	.deliver = control_deliver,
	.acked = control_acked,
	.settle = control_settle,
	.release = weft_link_release,
};
