// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Going back to the wire, because something has failed or the connection is closing.
 *
 * Each end destroys its queue pairs and says LEAVE, of its own accord or when the other does.
 * An end that had switched may have stopped in the middle of a frame, and cannot know what has
 * arrived. But its ring still holds all that the peer has not credited, so on the wire VC it
 * writes:
 *
 *	... SWITCH | LEAVE (from where) | the stream, from there on ...
 *
 * The receiver takes what its own ring holds, and skips as much on the wire. Neither end waits
 * for the other, so a send can end, and its process too, while the peer is stopped.
 */
#include <poll.h>

#include "path/verbs/state.h"
#include "path/wire/wire.h"

#define CLOSE_MS	2000	/* for the module to find memory */

/* Sending */

static struct long_frame farewell(const struct verbs_vc *verbs)
{
	struct long_frame frame = wl_verbs_note(VERBS_LEAVE, verbs->credited);

	frame.head.data = verbs->received;
	return frame;
}

static int write_farewell(const struct verbs_vc *verbs)
{
	struct long_frame frame = farewell(verbs);
	struct iovec iov = { &frame, sizeof(frame) };

	long_frame_swap(&frame);
	return wl_wire_write(verbs->vc, &iov, 1, sizeof(frame), 0);
}

static int resend(struct verbs_vc *verbs)
{
	int err;

	if (verbs->state == VERBS_SWITCHED) {
		err = write_farewell(verbs);
		if (err)
			return err;
		verbs->state = VERBS_RESENDING;
		verbs->resent = verbs->credited;
	}
	while (verbs->resent != verbs->written) {
		uint32_t offset = verbs->resent % RING_SIZE;
		size_t len = min_size(verbs->written - verbs->resent, RING_SIZE - offset);
		struct iovec iov = { verbs->rings->out + offset, min_size(len, SMALL_MAX) };

		err = wl_wire_write(verbs->vc, &iov, 1, iov.iov_len, 0);
		if (err)
			return err;
		verbs->resent += iov.iov_len;
	}
	return 0;
}

static int switch_back(struct verbs_vc *verbs)
{
	struct vc *vc = verbs->vc;
	int err = resend(verbs);

	if (err)
		return err;
	wl_vc_set_path(vc, WEFT_VIA_WIRE);
	vc->returned_at = vc->wire.sent;
	vc->wire.wanted = vc->wire.sent;
	vc->wire.confirming = true;
	return 0;
}

static int stay(struct verbs_vc *verbs)
{
	struct long_frame frame = farewell(verbs);
	struct vc *vc = verbs->vc;

	/* A path that was forced has to have worked once. */
	if (vc->setting_up && !verbs->peer_switched)
		return -EXDEV;
	if (wl_vc_say(vc, &frame))
		return WAIT_RETRY;
	vc->setting_up = false;
	/* Without READY, the peer cannot switch. */
	verbs->peer_left |= verbs->state < VERBS_CONNECTED;
	return 0;
}

static void leave(struct verbs_vc *verbs)
{
	struct vc *vc = verbs->vc;
	int err = on_verbs(vc) ? switch_back(verbs) : stay(verbs);

	if (wl_waits(err)) {
		wl_vc_retry(vc);
	} else if (err) {
		wl_vc_fail(vc, err);
	} else {
		verbs->state = VERBS_LEFT;
		vc->paths->worked = true;
	}
}

/* The module sends on behalf of a connection that has closed, and a device does not. */
bool wl_fallback_close(struct verbs_vc *verbs)
{
	int64_t deadline = wl_deadline(CLOSE_MS);
	struct vc *vc = verbs->vc;
	int err;

	if (!on_verbs(vc)) {
		if (vc->switched && verbs->state != VERBS_LEFT && vc->paths->up->is_quiet(vc))
			write_farewell(verbs);
		return true;
	}
	while ((err = resend(verbs)) == WAIT_RETRY && wl_time_left(deadline))
		poll(NULL, 0, 1);
	return !err || verbs->acked == verbs->written;
}

/* Receiving */

/* A peer that closes takes the device's last acknowledgements along, so LEAVE is one too. */
void wl_fallback_follow(struct verbs_vc *verbs, const struct long_frame *frame)
{
	uint32_t received = frame->head.data;

	verbs->peer_left = true;
	wl_verbs_fail(verbs, true, "asking the peer", "it has no verbs path");
	wl_qps_destroy(verbs);
	if (received - verbs->acked <= verbs->written - verbs->acked)
		verbs->acked = received;
	wl_vc_schedule(verbs->vc);
}

static size_t take_farewell(struct verbs_vc *verbs, const uint8_t *bytes, size_t len)
{
	struct long_frame *frame = &verbs->farewell;

	len = min_size(len, sizeof(*frame) - verbs->farewell_len);
	memcpy((uint8_t *)frame + verbs->farewell_len, bytes, len);
	verbs->farewell_len += len;
	if (verbs->farewell_len < sizeof(*frame))
		return len;

	long_frame_swap(frame);
	wl_fallback_follow(verbs, frame);
	verbs->skip = verbs->received - (uint32_t)frame->head.tag;
	if (frame->head.type != FRAME_VERBS || frame->head.kind != VERBS_LEAVE ||
	    verbs->skip > RING_SIZE)
		wl_vc_fail(verbs->vc, -EPROTO);
	return len;
}

/* Has the wire feed the layer above again, if all that comes before has been taken. */
static void rejoin(struct verbs_vc *verbs)
{
	struct vc *vc = verbs->vc;

	if (!vc->switched || !verbs->peer_left || verbs->skip || wl_ring_deliver(verbs) ||
	    verbs->taken != verbs->received)
		return;
	vc->switched = false;
	vc->diverted = false;
	wl_vc_schedule(vc);
}

size_t wl_verbs_take_wire(struct vc *vc, const uint8_t *bytes, size_t len)
{
	struct verbs_vc *verbs = vc->verbs;
	size_t taken = verbs->peer_left ? 0 : take_farewell(verbs, bytes, len);
	size_t skipped = min_size(len - taken, verbs->skip);

	verbs->skip -= skipped;
	rejoin(verbs);
	return taken + skipped;
}

bool wl_fallback_service(struct verbs_vc *verbs)
{
	if (verbs->state != VERBS_LEFT && verbs->vc->state == VC_OPEN)
		leave(verbs);
	rejoin(verbs);
	return verbs->state == VERBS_LEFT && verbs->peer_left && !verbs->vc->switched;
}
