/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The queues that a device shares with the module. The letters name the ordering points
 * that uapi/weft_queues.h draws. Each queue is for one thread at a time.
 */
#ifndef LIB_CORE_QUEUES_H
#define LIB_CORE_QUEUES_H

#include <unistd.h>

#include "core/device.h"

/* The send queue: see that there is room, write at sq_payload(), submit, and ring. */

static wl_inline uint32_t sqe_size(uint32_t len)
{
	return align_up(sizeof(struct weft_sqe) + len, WEFT_SQE_ALIGN);
}

/* For an entry of @len bytes, by the head that sq_is_drained() last saw */
static wl_inline bool sq_has_room(const struct device *device, uint32_t len)
{
	return sqe_size(len) <= device->sq.limit - device->sq.tail;
}

static inline bool sq_is_drained(struct device *device)
{
	uint32_t head = load_acquire(&device->ctl->sq_head);	/* A */

	device->sq.limit = head + device->sq.mask + 1;
	return head == device->sq.tail;
}

static wl_inline struct weft_sqe *sq_next(const struct device *device)
{
	return (struct weft_sqe *)(device->sq.bytes + (device->sq.tail & device->sq.mask));
}

static wl_inline void *sq_payload(const struct device *device)
{
	return sq_next(device) + 1;
}

static wl_inline void sq_submit(struct device *device, struct weft_sqe entry)
{
	*sq_next(device) = entry;
	device->sq.tail += sqe_size(entry.len);
	store_release(&device->ctl->sq_tail, device->sq.tail);	/* B */
}

/* Returns WEFT_SQ_*. With NEED_KICK, the module may not see what was submitted until a kick. */
static wl_inline uint32_t sq_ring(const struct device *device)
{
	full_barrier();	/* E */
	return load_relaxed(&device->ctl->sq_flags);
}

/* @flags are WEFT_KICK_*. */
static wl_inline int sq_kick(const struct device *device, unsigned long flags)
{
	return lseek(device->fd, (off_t)flags, WEFT_SEEK_KICK) ? -errno : 0;
}

static wl_inline bool sq_is_tight(const struct device *device)
{
	return load_relaxed(&device->ctl->sq_flags) & WEFT_SQ_TIGHT;
}

/* The receive ring: peek, read the entry and the bytes behind it in place, and release. */

static wl_inline uint32_t rxe_size(const struct weft_rxe *entry)
{
	return align_up(sizeof(*entry) + entry->len, WEFT_RXE_ALIGN);
}

/* How many bytes of entries there are */
static wl_inline uint32_t rx_filled(const struct device *device)
{
	return load_acquire(&device->ctl->rx_tail) - (uint32_t)device->rx.head;	/* C */
}

/* The entry that starts @offset bytes from the head, which is less than rx_filled() */
static wl_inline const struct weft_rxe *rx_at(const struct device *device, uint32_t offset)
{
	uint32_t at = ((uint32_t)device->rx.head + offset) & device->rx.mask;

	return (const struct weft_rxe *)(device->rx.bytes + at);
}

static inline const struct weft_rxe *rx_peek(const struct device *device)
{
	return rx_filled(device) ? rx_at(device, 0) : NULL;
}

/* Returns the size of @entry, which is the first. */
static wl_inline uint32_t rx_release(struct device *device, const struct weft_rxe *entry)
{
	uint32_t size = rxe_size(entry);

	device->rx.head += size;
	store_release(&device->ctl->rx_head, (uint32_t)device->rx.head);	/* D */
	return size;
}

/* The CQ */

static wl_inline uint32_t cq_filled(const struct device *device)
{
	return load_acquire(&device->ctl->cq_tail) - device->cq.head;	/* C */
}

/* Takes the first of the entries that cq_filled() has counted. */
static inline struct weft_cqe cq_take(struct device *device)
{
	struct weft_cqe entry = device->cq.entries[device->cq.head++ & device->cq.mask];

	store_release(&device->ctl->cq_head, device->cq.head);	/* D */
	return entry;
}

#endif /* LIB_CORE_QUEUES_H */
