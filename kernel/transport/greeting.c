// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The handshake that opens a link, and its refusals and resets.
 *
 *	HELLO (token)			->
 *					<-	CHALLENGE (cookie)	no state yet
 *	JOIN (cookie, Noise message)	->
 *					<-	WELCOME (Noise message)
 *
 * A caller tries its keys in turn, with a new JOIN after each REJECT. When two JOINs
 * cross, that of the higher node stands. All that is static here runs under the
 * control lock.
 */
#include <linux/random.h>
#include <net/dst.h>

#include "control.h"
#include "greeting.h"
#include "keys.h"

#define COOKIE_PERIOD_SHIFT	24	/* of microseconds: a cookie lasts 17 to 34 s */
#define REPLY_INTERVAL		20	/* us, so 50,000 stateless replies a second */
#define REPLY_BURST		4096
#define VERSION_CHECK_TRIES	4
#define PROLOGUE		offsetof(struct weft_handshake, noise)

static_assert(2 * sizeof(struct weft_reset) <= sizeof(struct weft_ping) &&
	      sizeof(struct weft_reset) <= sizeof(struct weft_handshake));

static void send(struct weft_transport *t, const struct weft_ends *ends, bool strict,
		 struct weft_ports ports, const void *packet, u32 size)
{
	struct weft_route route = { .port = ports.local };
	struct sk_buff *skb;

	if (!weft_route_get(&route, t->udp.net, ends, strict)) {
		weft_stat(t->stats, WEFT_STAT_DROP_ROUTE);
		weft_route_release(&route);
		return;
	}
	skb = weft_skb_of(packet, size);
	if (!skb) {
		weft_stat(t->stats, WEFT_STAT_DROP_MEMORY);
		weft_route_release(&route);
		return;
	}
	skb_dst_set(skb, route.dst);
	weft_udp_send(&t->udp, ends, skb, ports, size, weft_tos(t, 0));
}

/* A firewall there may let in only answers, or only what is for weft's port. */
static void send_both_ways(struct weft_transport *t, const struct weft_origin *to,
			   const void *packet, u32 size)
{
	const u16 *own = weft_udp_own_ports(&t->udp, &to->ends);
	struct weft_ports forward = { own[to->ports.remote % WEFT_OWN_PORTS], weft_port };

	send(t, &to->ends, false, to->ports, packet, size);
	if (to->whole && to->ports.remote != weft_port)
		send(t, &to->ends, false, forward, packet, size);
}

/* Whether the rate limit on work for strangers has been reached */
static bool is_swamped(struct weft_transport *t)
{
	bool swamped = t->reply_clock > weft_now() + REPLY_BURST * REPLY_INTERVAL;

	if (swamped)
		weft_stat(t->stats, WEFT_STAT_DROP_RATE);
	return swamped;
}

/* An answer to an address that may have proved nothing */
static void reply(struct weft_transport *t, const struct weft_origin *to, const void *packet,
		  u32 size)
{
	if (is_swamped(t))
		return;
	t->reply_clock = max(t->reply_clock, weft_now()) + REPLY_INTERVAL;
	send_both_ways(t, to, packet, size);
}

/* Starts an answer to @call. */
static void answer_init(struct weft_transport *t, struct weft_greeting *answer, u8 type,
			const struct weft_greeting *call)
{
	weft_greeting_init(answer, type, be64_to_cpu(call->token));
	answer->node = cpu_to_be64(t->id);
	answer->attempt = call->attempt;
}

static struct weft_terms own_terms(struct weft_link *link)
{
	struct weft_terms terms = {
		.node = cpu_to_be64(link->chan.transport->id),
		.token = cpu_to_be64(link->session.token),
		.version = WEFT_WIRE_VERSION,
		.oldest = WEFT_WIRE_OLDEST,
	};

	spin_lock(&link->lock);
	terms.mtu = cpu_to_be16(weft_rail_own_mtu(link, &link->first, link->session.flow));
	spin_unlock(&link->lock);
	return terms;
}

/* The caller */

static void call_init(struct weft_link *link, u8 type, struct weft_handshake *call)
{
	*call = (struct weft_handshake){};
	weft_greeting_init(&call->g, type, 0);
	call->g.flags = link->chan.transport->nested ? WEFT_CALL_F_NESTED : 0;
	call->g.attempt = cpu_to_be16(link->session.attempt);
	call->g.node = cpu_to_be64(link->chan.transport->id);
	call->g.token = cpu_to_be64(link->session.token);
	call->g.cookie = cpu_to_be64(link->session.cookie);
	memcpy(call->source, &link->first.ends.local, sizeof(call->source));
	memcpy(call->target, &link->first.ends.remote, sizeof(call->target));
}

static bool join_is_made(const struct weft_link *link)
{
	return link->said.g.type == WEFT_PKT_JOIN &&
	       be16_to_cpu(link->said.g.attempt) == link->session.attempt;
}

/* Only a JOIN that is due is made, so no answer can cause more work than the back-off allows. */
static bool make_join(struct weft_link *link)
{
	struct weft_terms terms = own_terms(link);
	struct weft_key key;

	if (!weft_key_get(link->chan.transport, link->session.key, &key))
		return false;
	call_init(link, WEFT_PKT_JOIN, &link->said);
	link->fingerprint = key.fingerprint;
	weft_noise_init(&link->noise, key.psk, &link->said, PROLOGUE);
	memzero_explicit(&key, sizeof(key));
	return weft_noise_write(&link->noise, link->said.noise, &terms, sizeof(terms));
}

/* Sends the HELLO or the JOIN. After the last key, the next try starts again from the first. */
void weft_greeting_send(struct weft_link *link)
{
	struct weft_transport *t = link->chan.transport;
	struct weft_ports ports = { link->first.ports[link->session.flow], weft_port };
	bool hello = link->session.phase == WEFT_PHASE_HELLO;
	bool strict = weft_chan_is_strict(&link->chan);

	if (hello) {
		call_init(link, WEFT_PKT_HELLO, &link->said);
	} else if (!join_is_made(link) && !make_join(link)) {
		link->session.key = 0;
		weft_link_refuse(link, -EKEYREJECTED);
		return;
	}
	send(t, &link->first.ends, strict, ports, &link->said, sizeof(link->said));

	/* A node that speaks an older version says so only to a privileged port. */
	ports.local = weft_port;
	if (hello && link->session.tries >= VERSION_CHECK_TRIES)
		send(t, &link->first.ends, strict, ports, &link->said, sizeof(link->said));
}

static void take_welcome(struct weft_link *link, const struct weft_handshake *welcome)
{
	struct weft_terms terms;

	if (weft_noise_read(&link->noise, welcome->noise, &terms, sizeof(terms)) && terms.node &&
	    terms.version == welcome->g.version && terms.oldest == welcome->g.oldest) {
		weft_cipher_start(&link->cipher, &link->noise, true, false);
		weft_link_open(link, &terms, 0);
	} else {
		weft_stat(link->chan.transport->stats, WEFT_STAT_DROP_KEY);
		weft_session_join(&link->session, false, weft_now());
	}
	memzero_explicit(&link->noise, sizeof(link->noise));
}

/* Answers come twice, so only the first to the present attempt counts. */
static void take_answer(struct weft_link *link, const struct weft_handshake *packet)
{
	const struct weft_greeting *g = &packet->g;
	struct weft_session *s = &link->session;
	bool hello = s->phase == WEFT_PHASE_HELLO;

	if (s->phase == WEFT_PHASE_UP || be16_to_cpu(g->attempt) != s->attempt ||
	    !(hello || join_is_made(link))) {
		weft_stat(link->chan.transport->stats, WEFT_STAT_DROP_STALE);
		return;
	}

	s->claimed = be64_to_cpu(g->node);
	if (g->type == WEFT_PKT_CHALLENGE) {
		s->cookie = be64_to_cpu(g->cookie);
		weft_session_join(s, hello, weft_now());
	} else if (g->type == WEFT_PKT_REJECT && g->reason == WEFT_WHY_VERSION) {
		weft_link_refuse(link, -EPROTONOSUPPORT);
	} else if (g->type == WEFT_PKT_REJECT && !hello) {
		s->key++;
		weft_session_join(s, link->refusal != -EKEYREJECTED, weft_now());
	} else if (!hello) {
		take_welcome(link, packet);
	}
	weft_link_run(link);
}

/*
 * Any node of the cluster proves that it does not know a token, to whoever asks. So that counts
 * only from the peer itself, or from the node that now has the peer's address. The address of a
 * translated peer is another node's all along.
 */
static bool is_proved(struct weft_link *link, const struct weft_origin *from,
		      const struct weft_reset *reset)
{
	__be64 own[WEFT_PROOFS];
	unsigned int n = weft_keys_prove(link->chan.transport, reset, own), i;
	bool proved = false;

	while (n--)
		for (i = 0; i < WEFT_PROOFS; i++)
			proved |= reset->proof[i] == own[n];
	return proved && (be64_to_cpu(reset->g.node) == weft_link_peer(link) ||
			  (!link->translated &&
			   !memcmp(reset->address, &from->ends.remote, sizeof(reset->address))));
}

/* The RESET may be true all the same. So new callers get a new link, and the old ones keep this. */
static void doubt_reset(struct weft_link *link)
{
	weft_stat(link->chan.transport->stats, WEFT_STAT_DROP_KEY);
	link = link->behind || list_empty(&link->waiting) ? NULL : weft_link_set_aside(link);
	if (link)
		weft_link_run(link);
}

/*
 * A peer that has restarted has lost the link's keys, and may have no cluster key in common any
 * more. So the two tokens are enough for a RESET, unless the link is guarded. Behind NAT, weft's
 * port may be the host's, which never knew the link.
 */
static void take_reset(struct weft_link *link, const struct weft_origin *from,
		       const struct weft_reset *reset)
{
	const struct weft_flows *flows = &link->first.flows;
	struct weft_rail *rail = weft_rail_find(link, &from->ends);
	u64 node = be64_to_cpu(reset->g.node);
	bool believed, forgotten;
	unsigned int i;

	if (be64_to_cpu(reset->g.token) != link->session.peer_token) {
		weft_stat(link->chan.transport->stats, WEFT_STAT_DROP_TOKEN);
		return;
	}
	if (link->guarded && !is_proved(link, from, reset)) {
		doubt_reset(link);
		return;
	}

	spin_lock(&link->lock);
	believed = !link->translated || (flows->proven & WEFT_OWN_FLOWS);
	for (i = 0; i < WEFT_FLOW_PORTS; i++)
		believed |= flows->port[i] == from->ports.remote;
	believed &= rail->vouches;
	forgotten = believed &&
		    (node == weft_link_peer(link) || weft_rail_refute(link, rail, weft_now()));
	spin_unlock(&link->lock);

	if (forgotten)
		link = weft_link_renew(link);
	else if (believed && rail == &link->first && !link->behind)
		link = weft_link_set_aside(link);
	if (link)
		weft_link_run(link);
}

/* The link that an answer is for. The transport's table keeps it. */
static struct weft_link *answered(struct weft_transport *t, const struct weft_ends *ends, u64 token)
{
	struct weft_link *link;
	struct weft_chan *chan;

	rcu_read_lock();
	chan = weft_chan_find(t, token);
	rcu_read_unlock();
	link = weft_link_of(chan);
	if (link && (link->dead || !weft_rail_find(link, ends)))
		link = NULL;
	weft_chan_put(chan);
	return link;
}

/* The callee */

static void reject(struct weft_transport *t, const struct weft_origin *from,
		   const struct weft_greeting *call, u8 reason)
{
	struct weft_greeting answer;

	answer_init(t, &answer, WEFT_PKT_REJECT, call);
	answer.reason = reason;
	reply(t, from, &answer, sizeof(answer));
}

/* A cookie covers the link that its JOIN would replace, so a replay cannot end a later one. */
static u64 cookie(struct weft_transport *t, const struct weft_ends *ends,
		  const struct weft_link *link, const struct weft_greeting *g, unsigned int age)
{
	struct {
		struct weft_ends ends;
		__be64 node;
		__be64 token;
		u64 replaces;
		u64 period;
	} __packed __aligned(8) input = {
		.ends = *ends,
		.node = g->node,
		.token = g->token,
		.replaces = link && link->session.phase == WEFT_PHASE_UP ? link->session.token : 0,
		.period = (weft_now() >> COOKIE_PERIOD_SHIFT) - age,
	};

	return siphash(&input, sizeof(input), &t->secret);
}

/* What a JOIN yields if it was made with one of this node's keys */
struct applicant {
	struct weft_noise noise;
	struct weft_terms terms;
	u64 fingerprint;
};

static bool authenticate(struct weft_transport *t, const struct weft_handshake *call,
			 struct applicant *who)
{
	struct weft_key key;
	bool good = false;
	unsigned int n;

	for (n = 0; !good && weft_key_get(t, n, &key); n++) {
		weft_noise_init(&who->noise, key.psk, call, PROLOGUE);
		good = weft_noise_read(&who->noise, call->noise, &who->terms, sizeof(who->terms));
		who->fingerprint = key.fingerprint;
	}
	memzero_explicit(&key, sizeof(key));
	return good && who->terms.node == call->g.node && who->terms.token == call->g.token;
}

/* Opens @link, which is not up, for the node whose JOIN is @call. */
static void welcome(struct weft_link *link, const struct weft_origin *from,
		    const struct weft_handshake *call, struct applicant *who)
{
	struct weft_transport *t = link->chan.transport;
	struct weft_terms terms = own_terms(link);
	struct weft_handshake answer = {};

	answer_init(t, &answer.g, WEFT_PKT_WELCOME, &call->g);
	if (weft_noise_write(&who->noise, answer.noise, &terms, sizeof(terms))) {
		weft_cipher_start(&link->cipher, &who->noise, false,
				  who->terms.token == terms.token);
		memzero_explicit(&link->noise, sizeof(link->noise));
		link->fingerprint = who->fingerprint;
		link->said = answer;
		weft_link_open(link, &who->terms, from->ports.remote);
		send_both_ways(t, from, &answer, sizeof(answer));
	}
	weft_link_run(link);
}

/*
 * Whether the other end may still have @link, though @call comes from its address: by other rails,
 * or after doubt_reset(). If not, a RESET will say so.
 */
static bool may_live_on(const struct weft_link *link, const struct weft_handshake *call)
{
	return link->rail_count > 1 ||
	       (link->guarded && be64_to_cpu(call->g.node) == weft_link_peer(link));
}

/* @link is the one that this node has with the caller's address, or NULL. */
static void take_join(struct weft_transport *t, const struct weft_origin *from,
		      struct weft_link *link, u64 behind, const struct weft_handshake *call)
{
	struct applicant who;

	if (is_swamped(t))
		return;
	if (!authenticate(t, call, &who)) {
		weft_stat(t->stats, WEFT_STAT_DROP_KEY);
		reject(t, from, &call->g, WEFT_WHY_CLUSTER_KEY);
		goto out;
	}
	if (link && link->session.phase == WEFT_PHASE_JOIN && t->id > be64_to_cpu(call->g.node))
		goto out;

	if (link && link->session.phase == WEFT_PHASE_UP)
		link = may_live_on(link, call) ? weft_link_set_aside(link) : weft_link_renew(link);
	else if (!link && t->links_up[!!behind] < WEFT_LINKS_MAX)
		link = weft_link_create(t, &from->ends, behind, &t->payer);
	if (link)
		welcome(link, from, call, &who);
	else
		weft_stat(t->stats, WEFT_STAT_DROP_MEMORY);
out:
	memzero_explicit(&who, sizeof(who));
}

/*
 * A call may become this node's link to its address, and replace the one that is there, only
 * if the caller's kernel vouches for both addresses. Otherwise NAT has changed one, or a user
 * has passed on a call that was meant for elsewhere, or made it in a namespace of their own.
 * Such a link is kept apart, under the key that this returns. So are all calls to a nested
 * node, whose own calls were kept apart at the other end.
 */
static u64 behind_of(const struct weft_transport *t, const struct weft_ends *ends,
		     const struct weft_handshake *call)
{
	struct {
		struct weft_ends ends;
		__be64 node;
	} __packed __aligned(8) claim = { .ends.vrf = ends->vrf, .node = call->g.node };

	memcpy(&claim.ends.local, call->target, sizeof(call->target));
	memcpy(&claim.ends.remote, call->source, sizeof(call->source));
	if (!t->nested && !(call->g.flags & WEFT_CALL_F_NESTED) &&
	    !memcmp(&claim.ends, ends, sizeof(*ends)))
		return 0;
	return siphash(&claim, sizeof(claim), &t->secret) | 1;
}

static void take_call(struct weft_transport *t, const struct weft_origin *from,
		      const struct weft_handshake *call)
{
	const struct weft_greeting *g = &call->g;
	u64 behind = behind_of(t, &from->ends, call), offered = be64_to_cpu(g->cookie), fresh;
	struct weft_link *link = weft_link_find(t, &from->ends, behind);
	struct weft_greeting challenge;

	if (link && link->said.g.type == WEFT_PKT_WELCOME && link->said.g.echo == g->token &&
	    link->said.g.attempt == g->attempt) {
		reply(t, from, &link->said, sizeof(link->said));
		return;
	}

	fresh = cookie(t, &from->ends, link, g, 0);
	if (g->type == WEFT_PKT_JOIN &&
	    (offered == fresh || offered == cookie(t, &from->ends, link, g, 1))) {
		take_join(t, from, link, behind, call);
		return;
	}
	answer_init(t, &challenge, WEFT_PKT_CHALLENGE, g);
	challenge.cookie = cpu_to_be64(fresh);
	reply(t, from, &challenge, sizeof(challenge));
}

static void take(struct weft_transport *t, const struct weft_origin *from,
		 const struct weft_handshake *packet)
{
	const struct weft_greeting *g = &packet->g;
	bool call = g->type == WEFT_PKT_HELLO || g->type == WEFT_PKT_JOIN;
	struct weft_link *link = call ? NULL : answered(t, &from->ends, be64_to_cpu(g->echo));

	if (call && !weft_greeting_speaks(g)) {
		reject(t, from, g, WEFT_WHY_VERSION);
	} else if (g->type > WEFT_PKT_RESET ||
		   (!from->whole && (call || g->type == WEFT_PKT_WELCOME))) {
		weft_stat(t->stats, WEFT_STAT_DROP_MALFORMED);
	} else if (call) {
		/* Under NAT, a packet between two of weft's ports may reach the wrong node. */
		if (from->ports.remote != weft_port)
			take_call(t, from, packet);
	} else if (!link) {
		weft_stat(t->stats, WEFT_STAT_DROP_STALE);
	} else if (g->type == WEFT_PKT_RESET) {
		take_reset(link, from, (const struct weft_reset *)packet);
	} else {
		take_answer(link, packet);
	}
}

static bool can_answer(const struct weft_origin *from)
{
	return from->ports.remote && weft_route_unicast(&from->ends.local) &&
	       weft_route_unicast(&from->ends.remote);
}

/* Unless it is whole, only the greeting at the start of @packet has come. */
void weft_greeting_input(struct weft_transport *t, const struct weft_origin *from,
			 const struct weft_handshake *packet)
{
	if (!packet->g.node || !can_answer(from)) {
		weft_stat(t->stats, WEFT_STAT_DROP_MALFORMED);
		return;
	}
	spin_lock(&t->lock);
	take(t, from, packet);
	spin_unlock(&t->lock);
}

/* Tells the sender of a PING or a REKEY, whose link is @echo, that no link here is @unknown. */
void weft_greeting_reset(struct weft_transport *t, const struct weft_origin *from,
			 __be64 unknown, __be64 echo)
{
	__be64 proofs[WEFT_PROOFS] = {};
	struct weft_reset reset = {};

	if (!can_answer(from))
		return;

	weft_greeting_init(&reset.g, WEFT_PKT_RESET, be64_to_cpu(echo));
	reset.g.node = cpu_to_be64(t->id);
	reset.g.token = unknown;
	if (!t->nested)
		memcpy(reset.address, &from->ends.local, sizeof(reset.address));
	weft_keys_prove(t, &reset, proofs);
	memcpy(reset.proof, proofs, sizeof(proofs));
	spin_lock(&t->lock);
	reply(t, from, &reset, sizeof(reset));
	spin_unlock(&t->lock);
}

/* ICMP says that nobody listens where a packet went, which it quotes up to the token. */
void weft_greeting_bounced(struct weft_transport *t, const struct weft_ends *ends,
			   const struct weft_greeting *quoted)
{
	const struct weft_envelope *envelope = (const void *)quoted;
	struct weft_link *link;

	spin_lock(&t->lock);
	link = weft_link_find(t, ends, 0);
	if (link && (link->session.phase == WEFT_PHASE_UP ?
		     be64_to_cpu(envelope->token) == link->session.peer_token :
		     be64_to_cpu(quoted->token) == link->session.token) && !link->refused) {
		weft_link_refuse(link, -ENOPROTOOPT);
		weft_link_run(link);
	}
	spin_unlock(&t->lock);
}
