// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What the three paths share: their limits, and the backlog. */
#include <stdlib.h>

#include "path/common/vc.h"

static const struct path limits[] = {
	[WEFT_VIA_LOCAL] = {
		.small_max = SMALL_MAX,
		.write_max = LOCAL_WRITE_MAX,
		.eager_max = 16U << 10,
		.window_min = 16U << 10,
		.immediate = true,
		.keeps_input = true,
	},
	[WEFT_VIA_WIRE] = {
		.small_max = WEFT_SQE_MAX - sizeof(struct frame),
		.write_max = 128U << 10,
		.eager_max = FRAME_EAGER_MAX,
		.window_min = 64U << 10,
		.move_min = 32U << 10,
	},
	[WEFT_VIA_VERBS] = {
		.small_max = SMALL_MAX,
		.write_max = 16U << 10,
		.eager_max = 64U << 10,
		.window_min = 64U << 10,
		.needs_sender = true,
	},
};

void wl_vc_set_path(struct vc *vc, enum weft_path via)
{
	vc->via = via;
	vc->path = &limits[via];
	vc->traffic = &vc->paths->device.ctl->traffic[via - 1];
}

struct vc *wl_vc_next(const struct paths *paths, uint32_t *cursor)
{
	struct vc *vc = NULL;

	while (!vc && *cursor < paths->slots)
		vc = paths->vcs[(*cursor)++];
	return vc;
}

void wl_vc_fail(struct vc *vc, int error)
{
	if (vc->state == VC_BROKEN)
		return;
	vc->state = VC_BROKEN;
	vc->error = error;
	wl_vc_schedule(vc);
}

void wl_vc_piece_done(struct vc *vc, uint64_t cookie, int status)
{
	struct paths *paths = vc->paths;

	vc->pieces--;
	/* With no bulk data left to wait for, small messages need no system call again. */
	if (!--paths->pieces && !paths->window_bytes)
		store_relaxed(&paths->wire.awaits, 0);
	paths->up->piece_done(vc, cookie, status);
}

/*
 * A backlog is input that one VC cannot take yet, moved out of a queue that all VCs share
 * so as not to hold the others up. Meanwhile the module lets no more in for that VC.
 */

struct parcel {
	struct link link;
	uint32_t len;		/* 0 if it is a struct weft_rx_write */
	uint32_t taken;
	uint64_t bytes[];
};

static size_t parcel_size(size_t len)
{
	return sizeof(struct parcel) + (len ?: sizeof(struct weft_rx_write));
}

bool wl_backlog_add(struct vc *vc, const void *from, size_t len)
{
	size_t size = parcel_size(len);
	struct parcel *parcel = malloc(size);

	if (!parcel)
		return false;
	*parcel = (struct parcel){ .len = len };
	memcpy(parcel->bytes, from, size - sizeof(*parcel));
	vc->paths->backlog_bytes += size;
	if (!vc->backlog.first)
		wl_vc_call(&vc->paths->device, WEFT_IOC_VC_PAUSE, vc->handle, WEFT_PAUSE_ON);
	list_append(&vc->backlog, &parcel->link);
	wl_vc_retry(vc);
	return true;
}

static void drop_first(struct vc *vc)
{
	struct parcel *parcel = list_pop(&vc->backlog, struct parcel);

	vc->paths->backlog_bytes -= parcel_size(parcel->len);
	free(parcel);
}

/* Returns whether all of @parcel was taken. */
static bool take(struct vc *vc, struct parcel *parcel, input_fn *input, written_fn *written)
{
	size_t taken;

	if (!parcel->len)
		return written(vc, (const struct weft_rx_write *)parcel->bytes);
	taken = input(vc, (const uint8_t *)parcel->bytes + parcel->taken,
		      parcel->len - parcel->taken);
	vc->paths->worked |= taken > 0;
	parcel->taken += taken;
	return parcel->taken == parcel->len;
}

bool wl_backlog_read(struct vc *vc, input_fn *input, written_fn *written)
{
	if (likely(!vc->backlog.first))
		return false;
	do {
		if (!take(vc, list_first(&vc->backlog, struct parcel), input, written)) {
			wl_vc_retry(vc);
			return true;
		}
		vc->paths->worked = true;
		drop_first(vc);
	} while (vc->backlog.first);
	wl_vc_call(&vc->paths->device, WEFT_IOC_VC_PAUSE, vc->handle, 0);
	return false;
}

void wl_backlog_drop(struct vc *vc)
{
	while (vc->backlog.first)
		drop_first(vc);
}
