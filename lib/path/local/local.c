// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The local path. A few busy mailboxes are polled directly. The sender to any other
 * rings the receiver's bell, so idle peers cost nothing.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "base/iov.h"
#include "base/log.h"
#include "base/memcheck.h"
#include "path/local/local.h"
#include "path/local/ring.h"

_Static_assert(sizeof(struct long_frame) + LOCAL_WRITE_MAX <= RING_LEN_MAX,
	       "a write is one record");

#define READ_BUDGET	64	/* records from one mailbox in one poll */

_Static_assert(2 * sizeof(struct ring) == WEFT_MAILBOX_SIZE, "a mailbox is two rings");
_Static_assert(offsetof(struct ring, starved) == WEFT_MAILBOX_STARVED, "the module shows it");

struct mailbox {
	struct ring_end rx;
	struct ring_end tx;
	struct vc *vc;
	bool hot;		/* in paths->local.hot */
	bool used;		/* since the last sweep */
	uint32_t taken;		/* bytes of the record at @rx */
	uint32_t peer_bit;
	struct weft_bell *peer_bell;
	void *map;
	size_t map_size;
	uint8_t peer_ip[16];	/* of a peer on another node; else zeros */
};

static wl_noinline void ring_bell(struct mailbox *mailbox)
{
	struct weft_bell *bell = mailbox->peer_bell;
	__u64 *word = &bell->ready[mailbox->peer_bit / 64];
	uint64_t bit = 1ULL << mailbox->peer_bit % 64;

	/* The caller's barrier pairs with the one in wl_local_answer_bell(). */
	if (load_relaxed(word) & bit)
		return;
	__atomic_fetch_or(word, bit, __ATOMIC_SEQ_CST);
	__atomic_fetch_or(&bell->summary, 1ULL << mailbox->peer_bit / 64, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&bell->sleeping, __ATOMIC_SEQ_CST))
		wl_vc_call(&mailbox->vc->paths->device, WEFT_IOC_VC_WAKE, mailbox->vc->handle, 0);
}

void *wl_local_reserve(struct vc *vc, uint32_t len)
{
	return ring_reserve(&vc->mailbox->tx, len);
}

void wl_local_submit(struct vc *vc, uint32_t len)
{
	if (unlikely(ring_submit(&vc->mailbox->tx, len)))
		ring_bell(vc->mailbox);
}

int wl_local_write(struct vc *vc, const struct iovec *iov, size_t len)
{
	void *to = ring_reserve_or_starve(&vc->mailbox->tx, len);

	if (!to)
		return WAIT_EVENT;
	wl_iov_gather(to, iov, len);
	wl_local_submit(vc, len);
	return 0;
}

/* Takes up to @budget records, of which the first is ready. Returns whether any is left. */
static wl_inline bool read_some(struct mailbox *mailbox, unsigned int budget, input_fn *input)
{
	struct vc *vc = mailbox->vc;

	mailbox->used = true;
	do {
		uint32_t len, size = ring_peek(&mailbox->rx, &len), taken = mailbox->taken;

		if (unlikely(!size || taken > len)) {
			wl_vc_fail(vc, -EPROTO);
			return false;
		}
		taken += input(vc, mailbox->rx.at->payload + taken, len - taken);
		if (unlikely(taken < len)) {
			mailbox->taken = taken;
			wl_vc_retry(vc);
			return true;
		}
		mailbox->taken = 0;
		vc->paths->worked = true;
		if (unlikely(ring_release(&mailbox->rx, size)))
			ring_bell(mailbox);
		if (likely(!ring_ready(&mailbox->rx)))
			return false;
	} while (--budget);

	if (!mailbox->hot || vc->state != VC_OPEN)
		wl_vc_schedule(vc);
	return true;
}

void wl_local_poll(struct paths *paths, input_fn *input)
{
	for (uint32_t i = 0; i < paths->local.hot_count; i++)
		if (likely(ring_ready(&paths->local.hot[i]->rx)))
			read_some(paths->local.hot[i], READ_BUDGET, input);
}

wl_noinline bool wl_local_read(struct vc *vc, bool all)
{
	return ring_ready(&vc->mailbox->rx) &&
	       read_some(vc->mailbox, all ? RING_DATA / RING_LINE : READ_BUDGET,
			 vc->paths->up->input);
}

static void heat(struct paths *paths, struct mailbox *mailbox)
{
	if (mailbox->hot || paths->local.hot_count == HOT_MAX || paths->asleep)
		return;
	mailbox->hot = true;
	mailbox->used = true;
	paths->local.hot[paths->local.hot_count++] = mailbox;
	ring_start_polling(&mailbox->rx);
}

static void cool(struct paths *paths, uint32_t i)
{
	paths->local.hot[i]->hot = false;
	paths->local.hot[i] = paths->local.hot[--paths->local.hot_count];
}

wl_noinline void wl_local_sweep(struct paths *paths, bool all)
{
	for (uint32_t i = paths->local.hot_count; i--;) {
		struct mailbox *mailbox = paths->local.hot[i];

		if (all || !mailbox->used) {
			cool(paths, i);
			if (ring_stop_polling(&mailbox->rx))
				wl_vc_schedule(mailbox->vc);
		}
		mailbox->used = false;
	}
}

static void answer(struct paths *paths, uint32_t bit)
{
	for (uint32_t index = bit; index < paths->slots; index += WEFT_BELL_BITS) {
		struct vc *vc = paths->vcs[index];

		if (vc && vc->via == WEFT_VIA_LOCAL) {
			heat(paths, vc->mailbox);
			wl_vc_schedule(vc);
		}
	}
}

void wl_local_answer_bell(struct paths *paths)
{
	struct weft_bell *bell = paths->device.bell;
	uint64_t words = __atomic_exchange_n(&bell->summary, 0, __ATOMIC_SEQ_CST);

	paths->worked = true;
	for (; words; words &= words - 1) {
		unsigned int word = __builtin_ctzll(words);
		uint64_t bits = __atomic_exchange_n(&bell->ready[word], 0, __ATOMIC_SEQ_CST);

		for (; bits; bits &= bits - 1)
			answer(paths, word * 64 + __builtin_ctzll(bits));
	}
	/* Either the rings show what was added, or the sender sees its bit clear. */
	full_barrier();
}

static void log_shortage(struct device *device)
{
	if (!device->memory_logged)
		wl_log(WL_LOG_ERROR, "a connection waits for memory; is the cgroup at its limit?");
	device->memory_logged = true;
}

int wl_local_open(struct vc *vc, uint32_t handle, const struct weft_rx_open *open)
{
	bool accepted = open->flags & WEFT_OPEN_ACCEPTED;
	bool same_node = open->node == vc->paths->device.node;
	bool self = !accepted && same_node && open->peer.id == open->id;
	struct mailbox *mailbox = calloc(1, sizeof(*mailbox));
	struct weft_vc_map args = { .vc = handle };
	struct ring *rings;
	int err;

	err = mailbox ? wl_call(&vc->paths->device, WEFT_IOC_VC_MAP, &args) : -ENOMEM;
	if (err) {
		free(mailbox);
		if (err == -ENOMEM)
			log_shortage(&vc->paths->device);
		return err == -ENOMEM || err == -EINTR ? WAIT_RETRY : err;
	}

	rings = wl_pointer(args.map);
	VALGRIND_MAKE_MEM_DEFINED(rings, args.map_size);
	ring_init(&mailbox->tx, &rings[accepted]);
	ring_init(&mailbox->rx, &rings[!accepted && !self]);
	mailbox->vc = vc;
	mailbox->peer_bit = WEFT_VC_INDEX(open->peer_vc) % WEFT_BELL_BITS;
	mailbox->peer_bell = wl_pointer(args.map + args.bell_offset);
	mailbox->map = rings;
	mailbox->map_size = args.map_size;
	if (!same_node)
		memcpy(mailbox->peer_ip, open->peer.ip, sizeof(mailbox->peer_ip));
	vc->mailbox = mailbox;
	return 0;
}

bool wl_local_is_read(const struct vc *vc)
{
	return load_acquire(&vc->mailbox->tx.ring->head) == vc->mailbox->tx.position;
}

const uint8_t *wl_local_peer_ip(const struct vc *vc)
{
	static const uint8_t none[sizeof(vc->mailbox->peer_ip)];

	return memcmp(vc->mailbox->peer_ip, none, sizeof(none)) ? vc->mailbox->peer_ip : NULL;
}

void wl_local_close(struct vc *vc)
{
	struct paths *paths = vc->paths;
	struct mailbox *mailbox = vc->mailbox;

	for (uint32_t i = 0; mailbox->hot; i++)
		if (paths->local.hot[i] == mailbox)
			cool(paths, i);
	munmap(mailbox->map, mailbox->map_size);
	free(mailbox);
}
