// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A connection's life on the verbs path. Each end does this:
 *
 *	names the fabrics that it is on			HELLO ->
 *	on HELLO, makes queue pairs on one of both	CARD ->
 *	on CARD, connects them				READY ->
 *	on READY, gets a full-size packet through	SWITCH ->
 *
 * Until SWITCH its stream is on the wire VC. If anything fails, then or later, the stream
 * stays there or goes back: see fallback.c.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "path/verbs/state.h"
#include "path/wire/wire.h"

#define VERSION		1
#define ENCRYPTED	"the connection is encrypted, which a device cannot do"

#define HELLO_FORCED	(1U << 0)
#define HELLO_COUNTS	(1U << 1)	/* the endpoint counts remote operations */

/* One failure is usually that of every peer, so only the first is an error. */
static void complain(struct vc *vc, bool expected, const char *step, const char *why)
{
	struct nics *nics = vc->paths->nics;
	bool fatal = vc->setting_up && !vc->switched;
	bool loud = fatal || (!expected && !nics->complained);
	char name[WEFT_NAME_STRLEN];

	wl_log(loud ? WL_LOG_ERROR : WL_LOG_DEBUG, "peer %s: %s: %s: %s",
	       weft_name_format(&vc->wire.peer, name),
	       fatal ? "no verbs path" : "using the wire path", step, why);
	nics->complained |= loud;
}

void wl_verbs_fail(struct verbs_vc *verbs, bool expected, const char *step, const char *why)
{
	if (verbs->failed)
		return;
	verbs->failed = true;
	if (verbs->vc->state == VC_OPEN)
		complain(verbs->vc, expected, step, why);
	wl_vc_schedule(verbs->vc);
}

void wl_verbs_forbid(struct vc *vc)
{
	wl_verbs_fail(vc->verbs, true, "using RDMA", ENCRYPTED);
}

/* HELLO */

static int greet(const struct verbs_vc *verbs)
{
	struct long_frame frame = wl_verbs_note(VERBS_HELLO, verbs->outlets[0].fabric);
	struct vc *vc = verbs->vc;

	frame.head.flags = VERSION;
	frame.head.data = verbs->outlets[1].fabric;
	frame.ticket = verbs->outlets[2].fabric;
	frame.size = verbs->outlets[3].fabric;
	frame.key = verbs->outlet_count;
	frame.window = (vc->setting_up ? HELLO_FORCED : 0) | (vc->counted ? HELLO_COUNTS : 0);
	return wl_vc_say(vc, &frame);
}

static bool names_fabric(const struct long_frame *hello, uint64_t fabric)
{
	uint64_t fabrics[OUTLETS_MAX] = {
		hello->head.tag, hello->head.data, hello->ticket, hello->size,
	};

	for (unsigned int i = 0; i < OUTLETS_MAX && i < hello->key; i++)
		if (fabrics[i] == fabric)
			return true;
	return false;
}

bool wl_verbs_is_forced(const struct long_frame *hello)
{
	return hello->window & HELLO_FORCED;
}

int wl_verbs_start(struct vc *vc, bool forced)
{
	struct nics *nics = vc->paths->nics;
	struct verbs_vc *verbs;
	int err = -ENOMEM;

	if (vc->encrypted) {
		complain(vc, true, "using RDMA", ENCRYPTED);
		return -EPERM;
	}
	if (nics->vc_count == nics->settings.peers) {
		complain(vc, false, "making queue pairs", "WEFT_RDMA_PEERS allows no more");
		return -ENOSPC;
	}
	verbs = calloc(1, sizeof(*verbs));
	if (verbs) {
		verbs->vc = vc;
		verbs->nics = nics;
		verbs->outlet_count = wl_outlets_find(nics, vc->wire.peer.ip, forced,
						      verbs->outlets);
		err = verbs->outlet_count ? greet(verbs) : -ENODEV;
	}
	if (err) {
		complain(vc, err == -ENODEV && nics->settings.pkey == ANY,
			 nics->settings.pkey == ANY ? "finding an RDMA port that leads there" :
			 "finding an RDMA port in the partition WEFT_RDMA_PKEY", strerror(-err));
		free(verbs);
		return err;
	}
	vc->verbs = verbs;
	vc->proposed = true;
	nics->vc_count++;
	return 0;
}

static void destroy(struct verbs_vc *verbs)
{
	if (verbs->rings)
		munmap(verbs->rings, sizeof(*verbs->rings));
	verbs->nics->vc_count--;
	verbs->vc->verbs = NULL;
	free(verbs);
}

/* CARD */

static struct long_frame pack(const struct card *card)
{
	struct long_frame frame = wl_verbs_note(VERBS_CARD, 0);

	frame.head.tag = be64toh(card->gid.global.subnet_prefix);
	frame.head.data = be64toh(card->gid.global.interface_id);
	frame.ticket = (uint64_t)card->qp_num[LANE_RDMA] << 32 | card->qp_num[LANE_STREAM];
	frame.size = (uint64_t)card->pkey << 48 | (uint64_t)card->lid << 32 | card->psn;
	frame.key = (uint64_t)card->reads << 8 | card->mtu;
	frame.window = card->global;
	return frame;
}

static struct card unpack(const struct long_frame *frame)
{
	return (struct card){
		.gid.global = { htobe64(frame->head.tag), htobe64(frame->head.data) },
		.qp_num = { (uint32_t)frame->ticket, frame->ticket >> 32 },
		.psn = (uint32_t)frame->size,
		.lid = (uint16_t)(frame->size >> 32),
		.pkey = frame->size >> 48,
		.mtu = (uint8_t)frame->key,
		.reads = (uint8_t)(frame->key >> 8),
		.global = frame->window,
	};
}

/* Keeps only the outlet that the peer will choose too. Returns whether there is one. */
static bool choose(struct verbs_vc *verbs, const struct long_frame *hello)
{
	const struct outlet *best = NULL;

	for (unsigned int i = 0; i < verbs->outlet_count; i++) {
		const struct outlet *outlet = &verbs->outlets[i];

		if (names_fabric(hello, outlet->fabric) && (!best || outlet->fabric < best->fabric))
			best = outlet;
	}
	if (best)
		verbs->outlets[0] = *best;
	verbs->outlet_count = !!best;
	return best;
}

static void take_hello(struct verbs_vc *verbs, const struct long_frame *hello)
{
	struct long_frame frame;
	struct card card;
	const char *step;
	int err;

	if (hello->head.flags != VERSION) {
		wl_verbs_fail(verbs, false, "asking the peer", "its libweft uses RDMA differently");
		return;
	}
	if (!choose(verbs, hello)) {
		wl_verbs_fail(verbs, false, "asking the peer", "its ports are on other fabrics");
		return;
	}
	verbs->peer_counts = hello->window & HELLO_COUNTS;
	err = wl_qps_create(verbs, &card, &step);
	if (!err) {
		frame = pack(&card);
		err = wl_vc_say(verbs->vc, &frame);
	}
	if (err)
		wl_verbs_fail(verbs, false, step, strerror(-err));
	else
		verbs->state = VERBS_OFFERED;
}

static void take_card(struct verbs_vc *verbs, const struct long_frame *frame)
{
	struct long_frame ready = wl_verbs_note(VERBS_READY, (uintptr_t)verbs->rings->in);
	uint16_t pkey = verbs->outlets->pkey;
	struct card card = unpack(frame);
	int err;

	if (((pkey ^ card.pkey) & ~PKEY_FULL) || !((pkey | card.pkey) & PKEY_FULL)) {
		wl_verbs_fail(verbs, false, "asking the peer",
			      "it is in another partition, or neither end is a full member");
		return;
	}
	ready.key = verbs->rkey;
	err = wl_qps_connect(verbs, &card) ?: wl_vc_say(verbs->vc, &ready);
	if (err)
		wl_verbs_fail(verbs, false, "connecting queue pairs", strerror(-err));
	else
		verbs->state = VERBS_CONNECTED;
}

/* READY and SWITCH */

static void take_ready(struct verbs_vc *verbs, const struct long_frame *frame)
{
	verbs->peer_ring = frame->head.tag;
	verbs->peer_rkey = frame->key;
	verbs->state = VERBS_PROBING;
	wl_ring_probe(verbs);
}

static void switch_over(struct verbs_vc *verbs)
{
	struct long_frame frame = wl_verbs_note(VERBS_SWITCH, 0);
	struct iovec iov = { &frame, sizeof(frame) };
	struct vc *vc = verbs->vc;

	/* The peer needs READY, which may still be queued, to come by the wire. */
	if (!vc->paths->up->is_quiet(vc) || wl_wire_write(vc, &iov, 1, sizeof(frame), 0)) {
		wl_vc_retry(vc);
		return;
	}
	verbs->state = VERBS_SWITCHED;
	wl_vc_set_path(vc, WEFT_VIA_VERBS);
	vc->setting_up = false;
	vc->paths->worked = true;
}

/* The peer may switch before it hears that this end has failed. */
static int take_switch(struct verbs_vc *verbs)
{
	struct vc *vc = verbs->vc;

	if (verbs->state < VERBS_CONNECTED || verbs->peer_switched || verbs->peer_left)
		return -EPROTO;
	verbs->peer_switched = true;
	vc->switched = true;
	vc->diverted = true;
	wl_vc_schedule(vc);
	return 0;
}

int wl_verbs_take_note(struct vc *vc, const struct long_frame *frame)
{
	struct verbs_vc *verbs = vc->verbs;
	uint8_t note = frame->head.kind;

	if (note == VERBS_SWITCH)
		return take_switch(verbs);
	if (note == VERBS_LEAVE && vc->switched)
		return -EPROTO;
	if (note == VERBS_LEAVE)
		wl_fallback_follow(verbs, frame);
	if (verbs->failed)
		return 0;

	if (note == VERBS_HELLO && verbs->state == VERBS_GREETED)
		take_hello(verbs, frame);
	else if (note == VERBS_CARD && verbs->state == VERBS_OFFERED)
		take_card(verbs, frame);
	else if (note == VERBS_READY && verbs->state == VERBS_CONNECTED)
		take_ready(verbs, frame);
	else if (note == VERBS_LOOKUP && verbs->state >= VERBS_CONNECTED)
		wl_verbs_take_lookup(verbs, frame->head.tag);
	else if (note == VERBS_KEY)
		wl_verbs_take_key(verbs, frame);
	else
		return -EPROTO;
	return 0;
}

bool wl_verbs_service(struct vc *vc)
{
	struct verbs_vc *verbs = vc->verbs;
	bool left;

	/* All that the peer sent before it died is in the CQ by now. */
	if (vc->state == VC_DRAINING && verbs->nic)
		wl_nic_reap(verbs->nic);
	if (verbs->failed)
		wl_qps_destroy(verbs);
	else if (verbs->state == VERBS_PROBING && verbs->acked_send && vc->state == VC_OPEN)
		switch_over(verbs);
	vc->paths->up->acked(vc);
	wl_pieces_service(verbs);
	left = wl_ring_deliver(verbs);

	/* A failure during this turn has asked for another. */
	if (verbs->failed && !verbs->nic && wl_fallback_service(verbs) &&
	    verbs->piece_head == verbs->piece_tail)
		destroy(verbs);
	return left;
}

void wl_verbs_close(struct vc *vc)
{
	struct verbs_vc *verbs = vc->verbs;

	wl_qps_destroy(verbs);
	if (vc->state == VC_OPEN && !load_relaxed(&vc->paths->device.ctl->dead) &&
	    !wl_fallback_close(verbs))
		vc->state = VC_BROKEN;
	destroy(verbs);
}
