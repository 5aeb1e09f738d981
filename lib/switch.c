// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A wire VC's part in the verbs path. Even a library that has no verbs must decline them. */
#include "verbs.h"
#include "wire.h"

const struct path wl_verbs_path = {
	.eager_max = 64U << 10,
	.write_max = 16U << 10,
	.window_min = 64U << 10,
	.close = wl_backlog_drop,
	.write = wl_verbs_write,
	.service = wl_wire_service,
	.confirm = wl_verbs_confirm,
};

int wl_wire_say(struct conn *conn, enum verbs_note note)
{
	struct long_frame frame = { .head = { .type = FRAME_VERBS, .kind = note } };

	return wl_conn_say(conn, &frame);
}

int wl_wire_note(struct conn *conn, const struct long_frame *frame, size_t more)
{
	uint8_t note = frame->head.kind;
	int err;

	if (conn->via == WEFT_VIA_LOCAL || frame->head.len ||
	    (note == VERBS_HELLO && conn->greeted) ||
	    (note == VERBS_SWITCH && (!conn->verbs || conn->switched)))
		return -EPROTO;
	conn->greeted |= note == VERBS_HELLO;
	if (note == VERBS_SWITCH) {
		conn->switched = true;
		wl_conn_schedule(conn);
		return more ? -EPROTO : 0;
	}

	if (!conn->ep->domain->nic)
		return note == VERBS_HELLO ? wl_wire_say(conn, VERBS_DECLINE) : 0;
	err = wl_verbs_note(conn, frame);
	return !err && note == VERBS_DECLINE && conn->paused ? -EXDEV : err;
}

bool wl_wire_has_closed(const struct conn *conn)
{
	const struct weft_domain *domain = conn->ep->domain;
	uint32_t tail = load_acquire(&domain->device.ctl->rx_tail);
	const struct weft_rxe *entry;

	for (uint32_t at = domain->rx_head; at != tail; at += wl_rxe_size(entry)) {
		entry = wl_rxe_at(domain, at);
		if (entry->type == WEFT_RX_CLOSE && entry->vc == conn->vc)
			return true;
	}
	return false;
}
