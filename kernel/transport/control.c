// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A link's own channel: the records that make datagrams and VCs.
 *
 * Lack of memory loses none of them. Whoever cannot try again, because it is answering
 * a record or has been let through as a caller, sends while a letter is on loan. Its
 * record waits in that letter if the send buffer cannot grow.
 */
#include "control.h"
#include "output.h"

/* Callers wait above the first. Answers cannot, and a peer that lets them pile up is broken. */
#define BACKLOG_CALLERS	(256 * sizeof(struct weft_record))
#define BACKLOG_MAX	(16U << 20)

struct weft_letter {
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
	[WEFT_WHY_UNMAPPED] = EFAULT,
	[WEFT_WHY_NOT_LOCAL] = EXDEV,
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

/* Returns NULL if there is no memory. */
struct weft_letter *weft_control_letter(struct weft_transport *t)
{
	struct weft_letter *letter;

	letter = weft_payer_alloc(&t->payer, sizeof(*letter), WEFT_GFP_ATOMIC);
	return IS_ERR(letter) ? NULL : letter;
}

void weft_letter_free(struct weft_transport *t, struct weft_letter *letter)
{
	if (letter)
		weft_payer_free(&t->payer, letter, sizeof(*letter));
}

/* The next weft_control_send() cannot fail. Reclaim @letter before dropping the control lock. */
void weft_control_lend(struct weft_transport *t, struct weft_letter *letter)
{
	weft_letter_free(t, t->spare);
	t->spare = letter;
}

/* Ends the loan. Returns the letter, or NULL if it has been used. */
struct weft_letter *weft_control_reclaim(struct weft_transport *t)
{
	struct weft_letter *letter = t->spare;

	t->spare = NULL;
	return letter;
}

static bool append(struct weft_chan *chan, const struct weft_record *record)
{
	return !weft_chan_write(chan, WEFT_LANE_MESSAGE, record, sizeof(*record));
}

static bool defer(struct weft_link *link, const struct weft_record *record)
{
	struct weft_letter *letter = weft_control_reclaim(link->chan.transport);

	if (!letter)
		return false;
	letter->record = *record;
	list_add_tail(&letter->list, &link->outbox);
	spin_lock(&link->lock);
	weft_timer_arm(&link->timer, weft_now() + WEFT_MEMORY_DELAY);
	spin_unlock(&link->lock);
	return true;
}

/* Returns false if there is no memory, and no letter on loan. */
bool weft_control_send(struct weft_link *link, const struct weft_record *record)
{
	struct weft_chan *chan = &link->chan;
	bool sent = true;

	spin_lock(&chan->lock);
	/* All its callers may leave at once, with a record each. */
	if (weft_chan_backlog(chan, WEFT_LANE_MESSAGE) >=
	    BACKLOG_MAX + link->most_callers * sizeof(*record))
		weft_chan_fail(chan, -ENOBUFS);
	if (chan->running && !chan->error) {
		sent = (list_empty(&link->outbox) && append(chan, record)) || defer(link, record);
		weft_chan_pump(chan, weft_now());
	}
	spin_unlock(&chan->lock);
	return sent;
}

/* Sends the records that had to wait. Returns whether none is left. */
bool weft_control_flush(struct weft_link *link)
{
	struct weft_letter *letter, *next;

	if (list_empty(&link->outbox))
		return true;

	spin_lock(&link->chan.lock);
	list_for_each_entry_safe(letter, next, &link->outbox, list) {
		if (!append(&link->chan, &letter->record))
			break;
		list_del(&letter->list);
		weft_letter_free(link->chan.transport, letter);
	}
	weft_chan_pump(&link->chan, weft_now());
	spin_unlock(&link->chan.lock);
	return list_empty(&link->outbox);
}

void weft_control_stop(struct weft_link *link)
{
	struct weft_letter *letter, *next;

	spin_lock(&link->chan.lock);
	weft_chan_stop(&link->chan);
	list_for_each_entry_safe(letter, next, &link->outbox, list)
		weft_letter_free(link->chan.transport, letter);
	INIT_LIST_HEAD(&link->outbox);
	spin_unlock(&link->chan.lock);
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
	struct weft_letter *letter = NULL;

	while (span->len) {
		if (link->partial_len + span->len >= sizeof(link->partial)) {
			if (!list_empty(&link->outbox))
				return;
			letter = weft_control_letter(chan->transport);
			if (!letter)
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

static void take_record(struct weft_link *link, const struct weft_record *record)
{
	if (record->type == WEFT_REC_ADDRESS)
		weft_pairing_input(link, record);
	else
		link->chan.transport->take_record(link, record);
}

/* The inbox is emptied under the control lock, which keeps the records in order between CPUs. */
static void control_settle(struct weft_chan *chan)
{
	struct weft_link *link = container_of(chan, struct weft_link, chan);
	struct weft_letter *letter, *next;
	LIST_HEAD(inbox);
	int error;

	spin_lock(&chan->transport->lock);
	spin_lock(&chan->lock);
	list_splice_init(&link->inbox, &inbox);
	error = chan->error;
	spin_unlock(&chan->lock);

	if (!list_empty(&inbox) && !link->dead && weft_link_is_obsolete(link))
		weft_link_end(link, -EKEYREJECTED);
	list_for_each_entry_safe(letter, next, &inbox, list) {
		struct weft_record record = letter->record;

		weft_control_lend(chan->transport, letter);
		if (!link->dead)
			take_record(link, &record);
		weft_letter_free(chan->transport, weft_control_reclaim(chan->transport));
	}
	if (error)
		weft_link_end(link, error);
	else
		weft_link_run(link);
	spin_unlock(&chan->transport->lock);
}

const struct weft_chan_ops weft_control_ops = {
	.deliver = control_deliver,
	.acked = control_acked,
	.settle = control_settle,
	.release = weft_link_release,
};
