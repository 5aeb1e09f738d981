// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The handshake of a link, and its liveness.
 *
 *	HELLO (token)		->
 *				<-	CHALLENGE (cookie)	no state yet
 *	JOIN (token, cookie)	->
 *				<-	WELCOME (token)
 *
 * A JOIN opens a session just as a WELCOME does, so two nodes that dial each
 * other at once need no tie-break. The caller makes and checks cookies.
 */
#include <asm/byteorder.h>
#include <linux/minmax.h>

#include "proto.h"

#define RETRY_FIRST	4000U

void weft_session_init(struct weft_session *s, u64 token, u64 now)
{
	*s = (struct weft_session){ .token = token, .due = now };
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

static u64 next_chore(const struct weft_session *s, const struct weft_path *path, u64 quiet)
{
	if (s->phase != WEFT_PHASE_UP)
		return s->due;
	return quiet ? max(s->due, path->heard + quiet) : 0;
}

/* An open session pings once it has been @quiet for so long; 0 is never. */
enum weft_chore weft_session_tick(struct weft_session *s, const struct weft_path *path,
				  u64 quiet, u64 death, u32 random, u64 now)
{
	u64 due = next_chore(s, path, quiet);

	if (now >= path->heard + death)
		return WEFT_CHORE_DEAD;
	if (s->phase == WEFT_PHASE_UP && now < path->heard + quiet)
		s->tries = 0;
	if (!due || now < due)
		return WEFT_CHORE_NONE;

	s->due = now + retry_after(s, death, random);
	return s->phase == WEFT_PHASE_UP ? WEFT_CHORE_PING : WEFT_CHORE_GREET;
}

u64 weft_session_deadline(const struct weft_session *s, const struct weft_path *path,
			  u64 quiet, u64 death)
{
	return weft_sooner(next_chore(s, path, quiet), path->heard + death);
}

/* Returns whether the challenge is news, and so a JOIN is due. */
bool weft_session_challenged(struct weft_session *s, const struct weft_greeting *g, u64 now)
{
	u64 cookie = be64_to_cpu(g->cookie);

	if (s->phase == WEFT_PHASE_UP || (s->phase == WEFT_PHASE_JOIN && cookie == s->cookie))
		return false;

	/* A cookie that has merely expired does not shorten the back-off. */
	if (s->phase == WEFT_PHASE_HELLO) {
		s->tries /= 2;
		s->due = now;
	}
	s->phase = WEFT_PHASE_JOIN;
	s->cookie = cookie;
	return true;
}

void weft_session_open(struct weft_session *s, const struct weft_greeting *g)
{
	s->phase = WEFT_PHASE_UP;
	s->peer_token = be64_to_cpu(g->token);
	s->peer_node = be64_to_cpu(g->node);
	s->peer_mtu = be16_to_cpu(g->mtu);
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

/* The caller adds the node, the MTU and the keyed hash. */
void weft_greeting_init(struct weft_greeting *g, u8 type, u64 echo)
{
	*g = (struct weft_greeting){
		.type = type,
		.version = WEFT_WIRE_VERSION,
		.oldest = WEFT_WIRE_OLDEST,
		.echo = cpu_to_be64(echo),
	};
}

/* What a session has to say in its phase: HELLO, JOIN or WELCOME. */
void weft_session_greeting(const struct weft_session *s, struct weft_greeting *g)
{
	static const u8 type[] = {
		[WEFT_PHASE_HELLO] = WEFT_PKT_HELLO,
		[WEFT_PHASE_JOIN] = WEFT_PKT_JOIN,
		[WEFT_PHASE_UP] = WEFT_PKT_WELCOME,
	};

	weft_greeting_init(g, type[s->phase], s->peer_token);
	g->token = cpu_to_be64(s->token);
	g->cookie = cpu_to_be64(s->cookie);
}

/* Both ends use the older of their two newest versions. */
bool weft_greeting_speaks(const struct weft_greeting *g)
{
	return g->version >= WEFT_WIRE_OLDEST && g->oldest <= WEFT_WIRE_VERSION;
}
