// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* When a link repeats its greetings, when it pings, and when its peer counts as dead. */
#include <asm/byteorder.h>
#include <linux/minmax.h>

#include "proto.h"

#define RETRY_FIRST	4000U

void weft_session_init(struct weft_session *s, u64 token, u64 now)
{
	*s = (struct weft_session){ .token = token, .flow = token % WEFT_FLOW_PORTS, .due = now };
}

/* Somewhere in the upper half of the interval, so that a crowd spreads out. */
static u64 retry_after(struct weft_session *s, u64 death, u32 random)
{
	u32 interval = min(RETRY_FIRST << s->tries, WEFT_BACKOFF_MAX);

	interval = min_t(u64, interval, death / 16 + 1);
	if (s->tries < 8)
		s->tries++;
	return interval - random % (interval / 2 + 1);
}

static u64 next_chore(const struct weft_session *s, u64 heard, u64 quiet)
{
	if (s->phase != WEFT_PHASE_UP)
		return s->due;
	return quiet ? max(s->due, heard + quiet) : 0;
}

/* An open session pings once it has been @quiet for so long; 0 is never. */
enum weft_chore weft_session_tick(struct weft_session *s, u64 heard, u64 quiet, u64 death,
				  u32 random, u64 now)
{
	u64 due = next_chore(s, heard, quiet);

	if (now >= heard + death)
		return WEFT_CHORE_DEAD;
	if (s->phase == WEFT_PHASE_UP && now < heard + quiet)
		s->tries = 0;
	if (!due || now < due)
		return WEFT_CHORE_NONE;

	s->due = now + retry_after(s, death, random);
	if (s->phase == WEFT_PHASE_UP)
		return WEFT_CHORE_PING;
	/* The last flow may be the reason for the silence. */
	s->flow = (s->flow + 1) % WEFT_FLOW_PORTS;
	return WEFT_CHORE_GREET;
}

u64 weft_session_deadline(const struct weft_session *s, u64 heard, u64 quiet, u64 death)
{
	return weft_sooner(next_chore(s, heard, quiet), heard + death);
}

/* Begins a new attempt. Unless @at_once, its JOIN waits for the back-off. */
void weft_session_join(struct weft_session *s, bool at_once, u64 now)
{
	s->phase = WEFT_PHASE_JOIN;
	s->attempt = s->attempt % 0xffff + 1;
	if (!at_once)
		return;

	s->tries /= 2;
	s->due = now;
	/* The flow that has just been answered gets the first try. */
	s->flow = (s->flow + WEFT_FLOW_PORTS - 1) % WEFT_FLOW_PORTS;
}

void weft_session_open(struct weft_session *s, const struct weft_terms *terms)
{
	s->phase = WEFT_PHASE_UP;
	s->peer_token = be64_to_cpu(terms->token);
	s->peer_node = be64_to_cpu(terms->node);
	s->tries = 0;
	s->due = 0;
}

/*
 * A token names only the receiver, whose peer may have restarted in mid-handshake.
 * So the link's own lane counts from bytes that depend on both tokens.
 */
void weft_session_start_lane(const struct weft_session *s, struct weft_lane *lane)
{
	weft_lane_start(lane, s->token ^ s->peer_token >> 32, s->peer_token ^ s->token >> 32);
}

void weft_greeting_init(struct weft_greeting *g, u8 type, u64 echo)
{
	*g = (struct weft_greeting){
		.type = type,
		.version = WEFT_WIRE_VERSION,
		.oldest = WEFT_WIRE_OLDEST,
		.echo = cpu_to_be64(echo),
	};
}

/* Both ends use the older of their two newest versions. */
bool weft_greeting_speaks(const struct weft_greeting *g)
{
	return g->version >= WEFT_WIRE_OLDEST && g->oldest <= WEFT_WIRE_VERSION;
}
