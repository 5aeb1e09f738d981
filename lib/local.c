// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The local path. A few busy mailboxes are polled directly. The sender to any other
 * rings the receiver's bell, so idle peers cost nothing.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "local.h"

#define READ_BUDGET	64	/* records from one mailbox in one poll */

_Static_assert(2 * sizeof(struct ring) == WEFT_MAILBOX_SIZE, "a mailbox is two rings");
_Static_assert(offsetof(struct ring, starved) == WEFT_MAILBOX_STARVED, "the module shows it");

wl_noinline void wl_mailbox_ring_bell(struct mailbox *mailbox)
{
	struct weft_vc_handle args = { .vc = mailbox->conn->vc };
	struct weft_bell *bell = mailbox->peer_bell;
	__u64 *word = &bell->ready[mailbox->peer_bit / 64];
	uint64_t bit = 1ULL << mailbox->peer_bit % 64;

	/* The caller's barrier pairs with the one in wl_bell_answer(). */
	if (load_relaxed(word) & bit)
		return;
	__atomic_fetch_or(word, bit, __ATOMIC_SEQ_CST);
	__atomic_fetch_or(&bell->summary, 1ULL << mailbox->peer_bit / 64, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&bell->sleeping, __ATOMIC_SEQ_CST))
		wl_ioctl(&mailbox->conn->ep->domain->device, WEFT_IOC_VC_WAKE, &args);
}

/* Returns whether another record is ready. */
static wl_inline bool release(struct mailbox *mailbox, uint32_t size)
{
	mailbox->conn->ep->domain->worked = true;
	if (unlikely(ring_release(&mailbox->rx, size)))
		wl_mailbox_ring_bell(mailbox);
	return ring_ready(&mailbox->rx);
}

static wl_noinline wl_hot bool read_all(struct mailbox *mailbox)
{
	struct conn *conn = mailbox->conn;
	unsigned int budget = READ_BUDGET;

	do {
		uint32_t len, size = ring_peek(&mailbox->rx, &len), taken = mailbox->taken;

		if (unlikely(!size || taken > len)) {
			wl_conn_fail(conn, -EPROTO);
			return false;
		}
		taken += wl_input(conn, mailbox->rx.at->payload + taken, len - taken);
		if (unlikely(taken < len)) {
			mailbox->taken = taken;
			wl_conn_retry(conn);
			return true;
		}
		mailbox->taken = 0;
		if (!release(mailbox, size))
			return false;
	} while (--budget);

	if (!mailbox->hot || conn->state != CONN_OPEN)
		wl_conn_schedule(conn);
	return true;
}

/* Most often there is one record, and it is a small message. */
bool wl_mailbox_read(struct mailbox *mailbox)
{
	uint32_t len, size = ring_peek(&mailbox->rx, &len);

	mailbox->used = true;
	if (likely(size && !mailbox->taken &&
		   wl_input_one(mailbox->conn, mailbox->rx.at->payload, len) &&
		   !release(mailbox, size)))
		return false;
	return read_all(mailbox);
}

static void heat(struct weft_domain *domain, struct mailbox *mailbox)
{
	if (mailbox->hot || domain->hot_count == HOT_MAX || domain->sleepers.first)
		return;
	mailbox->hot = true;
	mailbox->used = true;
	domain->hot[domain->hot_count++] = mailbox;
	ring_start_polling(&mailbox->rx);
}

static void cool(struct weft_domain *domain, uint32_t i)
{
	domain->hot[i]->hot = false;
	domain->hot[i] = domain->hot[--domain->hot_count];
}

wl_noinline void wl_mailboxes_sweep(struct weft_domain *domain, bool all)
{
	for (uint32_t i = domain->hot_count; i--;) {
		struct mailbox *mailbox = domain->hot[i];

		if (all || !mailbox->used) {
			cool(domain, i);
			if (ring_stop_polling(&mailbox->rx))
				wl_conn_schedule(mailbox->conn);
		}
		mailbox->used = false;
	}
}

static void answer(struct weft_domain *domain, uint32_t bit)
{
	for (uint32_t index = bit; index < domain->conn_slots; index += WEFT_BELL_BITS) {
		struct conn *conn = domain->conns[index];

		if (conn && conn->via == WEFT_VIA_LOCAL) {
			heat(domain, conn->mailbox);
			wl_conn_schedule(conn);
		}
	}
}

void wl_bell_answer(struct weft_domain *domain)
{
	struct weft_bell *bell = domain->bell;
	uint64_t words = __atomic_exchange_n(&bell->summary, 0, __ATOMIC_SEQ_CST);

	domain->worked = true;
	for (; words; words &= words - 1) {
		unsigned int word = __builtin_ctzll(words);
		uint64_t bits = __atomic_exchange_n(&bell->ready[word], 0, __ATOMIC_SEQ_CST);

		for (; bits; bits &= bits - 1)
			answer(domain, word * 64 + __builtin_ctzll(bits));
	}
	/* Either the rings show what was added, or the sender sees its bit clear. */
	full_barrier();
}

static int local_open(struct conn *conn, const struct weft_rx_open *open)
{
	bool accepted = open->flags & WEFT_OPEN_ACCEPTED;
	bool self = !accepted && open->peer.id == open->id;
	struct mailbox *mailbox = calloc(1, sizeof(*mailbox));
	struct weft_vc_map args = { .vc = conn->vc };
	struct ring *rings;
	int err;

	err = mailbox ? wl_call(&conn->ep->domain->device, WEFT_IOC_VC_MAP, &args) : -ENOMEM;
	if (err) {
		free(mailbox);
		return err == -ENOMEM || err == -EINTR ? WAIT_RETRY : err;
	}

	rings = wl_pointer(args.map);
	ring_init(&mailbox->tx, &rings[accepted]);
	ring_init(&mailbox->rx, &rings[!accepted && !self]);
	mailbox->conn = conn;
	mailbox->peer_bit = WEFT_VC_INDEX(open->peer_vc) % WEFT_BELL_BITS;
	mailbox->peer_bell = wl_pointer(args.map + args.bell_offset);
	mailbox->map = rings;
	mailbox->map_size = args.map_size;
	conn->mailbox = mailbox;
	return 0;
}

static void local_close(struct conn *conn)
{
	struct weft_domain *domain = conn->ep->domain;
	struct mailbox *mailbox = conn->mailbox;

	for (uint32_t i = 0; mailbox->hot; i++)
		if (domain->hot[i] == mailbox)
			cool(domain, i);
	munmap(mailbox->map, mailbox->map_size);
	free(mailbox);
}

static int local_write(struct conn *conn, const struct iovec *iov, unsigned int count, size_t len,
		       uint32_t flags)
{
	void *to = ring_reserve_or_starve(&conn->mailbox->tx, len);

	if (!to)
		return WAIT_EVENT;
	wl_iov_gather(to, iov, len);
	wl_mailbox_submit(conn->mailbox, len);
	return 0;
}

static bool local_service(struct conn *conn)
{
	return ring_ready(&conn->mailbox->rx) && wl_mailbox_read(conn->mailbox);
}

const struct path wl_local_path = {
	.eager_max = 16U << 10,
	.write_max = RING_LEN_MAX - sizeof(struct long_frame),
	.window_min = 16U << 10,
	.open = local_open,
	.close = local_close,
	.write = local_write,
	.service = local_service,
};
