// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The handshake's packets: cookies, refusals and resets. */
#include <net/dst.h>
#include <net/ipv6.h>

#include "auth.h"
#include "greeting.h"
#include "socket.h"

#define COOKIE_PERIOD_SHIFT	24	/* of microseconds: a cookie lasts 17 to 34 s */
#define REPLY_INTERVAL		20	/* us, so 50,000 stateless replies a second */
#define REPLY_BURST		4096

static void send(struct weft_node *node, const struct weft_ends *ends, struct weft_greeting *g)
{
	struct weft_route route = {};
	struct sk_buff *skb;

	if (!weft_route_get(&route, node, ends)) {
		weft_stat(node, WEFT_STAT_DROP_ROUTE);
		return;
	}
	skb = weft_skb_alloc(sizeof(*g), 0);
	if (!skb) {
		weft_stat(node, WEFT_STAT_DROP_MEMORY);
		weft_route_release(&route);
		return;
	}

	g->node = cpu_to_be64(node->id);
	g->mtu = cpu_to_be16(min(weft_route_mtu(route.dst, ends), WEFT_MTU_MAX));
	weft_auth_sign(node, g, sizeof(*g));
	memcpy(skb->data, g, sizeof(*g));
	skb_dst_set(skb, route.dst);
	weft_xmit(node, ends, skb, weft_port, sizeof(*g));
}

/* Under node->lock, like all that is static here. */
void weft_greeting_send(struct weft_link *link)
{
	struct weft_greeting g;

	weft_session_greeting(&link->session, &g);
	send(link->chan.node, &link->ends, &g);
}

/* An answer to an address that has proved nothing. */
static void reply(struct weft_node *node, const struct weft_ends *ends, struct weft_greeting *g)
{
	u64 now = weft_now();

	if (node->reply_clock > now + REPLY_BURST * REPLY_INTERVAL) {
		weft_stat(node, WEFT_STAT_DROP_RATE);
		return;
	}
	node->reply_clock = max(node->reply_clock, now) + REPLY_INTERVAL;
	send(node, ends, g);
}

static void reject(struct weft_node *node, const struct weft_ends *ends,
		   const struct weft_greeting *g, u8 reason)
{
	struct weft_greeting answer;

	weft_greeting_init(&answer, WEFT_PKT_REJECT, be64_to_cpu(g->token));
	answer.reason = reason;
	reply(node, ends, &answer);
}

/* It covers the link that the JOIN would replace, so a replayed JOIN cannot end a later one. */
static u64 cookie(struct weft_node *node, const struct weft_ends *ends,
		  const struct weft_link *link, const struct weft_greeting *g, unsigned int age)
{
	struct {
		struct weft_ends ends;
		__be64 node;
		__be64 token;
		u64 replaces;
		u64 period;
	} input = {
		.ends = *ends,
		.node = g->node,
		.token = g->token,
		.replaces = link && link->session.phase == WEFT_PHASE_UP ? link->session.token : 0,
		.period = (weft_now() >> COOKIE_PERIOD_SHIFT) - age,
	};

	return siphash(&input, sizeof(input), &node->secret);
}

static void take_call(struct weft_node *node, const struct weft_ends *ends,
		      struct weft_link *link, const struct weft_greeting *g)
{
	bool up = link && link->session.phase == WEFT_PHASE_UP;
	u64 offered = be64_to_cpu(g->cookie), fresh;
	struct weft_greeting challenge;

	if (up && link->session.peer_token == be64_to_cpu(g->token)) {
		weft_session_greeting(&link->session, &challenge);
		reply(node, ends, &challenge);
		return;
	}

	fresh = cookie(node, ends, link, g, 0);
	if (g->type == WEFT_PKT_HELLO ||
	    (offered != fresh && offered != cookie(node, ends, link, g, 1))) {
		weft_greeting_init(&challenge, WEFT_PKT_CHALLENGE, be64_to_cpu(g->token));
		challenge.cookie = cpu_to_be64(fresh);
		reply(node, ends, &challenge);
		return;
	}

	if (up)
		link = weft_link_renew(link);
	else if (!link && node->links_up < WEFT_LINKS_MAX)
		link = weft_link_create(node, ends, &node->payer);
	if (!link) {
		weft_stat(node, WEFT_STAT_DROP_MEMORY);
		return;
	}
	weft_link_open(link, g);
	weft_greeting_send(link);
	weft_link_run(link);
}

static void take_answer(struct weft_link *link, const struct weft_greeting *g, bool authentic)
{
	if (g->type == WEFT_PKT_REJECT && g->reason == WEFT_WHY_VERSION) {
		weft_link_end(link, -EPROTONOSUPPORT);
	} else if (g->type == WEFT_PKT_REJECT || !authentic) {
		weft_link_end(link, -EKEYREJECTED);
	} else if (g->type == WEFT_PKT_WELCOME) {
		weft_link_open(link, g);
		weft_link_run(link);
	} else if (weft_session_challenged(&link->session, g, weft_now())) {
		weft_link_run(link);
	}
}

static void take_reset(struct weft_link *link)
{
	link = weft_link_renew(link);
	if (link)
		weft_link_run(link);
}

/* A REJECT or a RESET may come from a node with another key, so the token must vouch for it. */
static void take(struct weft_node *node, const struct weft_ends *ends,
		 const struct weft_greeting *g, bool authentic)
{
	struct weft_link *link = weft_link_find(node, ends);
	bool up = link && link->session.phase == WEFT_PHASE_UP;
	u64 echo = be64_to_cpu(g->echo);

	switch (g->type) {
	case WEFT_PKT_HELLO:
	case WEFT_PKT_JOIN:
		if (!weft_greeting_speaks(g))
			reject(node, ends, g, WEFT_WHY_VERSION);
		else if (!authentic)
			reject(node, ends, g, WEFT_WHY_CLUSTER_KEY);
		else
			take_call(node, ends, link, g);
		return;
	case WEFT_PKT_CHALLENGE:
	case WEFT_PKT_WELCOME:
	case WEFT_PKT_REJECT:
		if (!link || up || echo != link->session.token)
			break;
		take_answer(link, g, authentic);
		return;
	case WEFT_PKT_RESET:
		if (!up || echo != link->session.peer_token)
			break;
		take_reset(link);
		return;
	}
	weft_stat(node, WEFT_STAT_DROP_STALE);
}

static bool unicast(const struct weft_ends *ends)
{
	return weft_route_unicast(&ends->local) && weft_route_unicast(&ends->remote);
}

void weft_greeting_input(struct weft_node *node, const struct weft_ends *ends,
			 const struct weft_greeting *g)
{
	bool authentic;

	if (!g->node || !unicast(ends)) {
		weft_stat(node, WEFT_STAT_DROP_MALFORMED);
		return;
	}
	authentic = weft_auth_check(node, g, sizeof(*g));
	if (!authentic)
		weft_stat(node, WEFT_STAT_DROP_KEY);

	spin_lock(&node->lock);
	take(node, ends, g, authentic);
	spin_unlock(&node->lock);
}

/* Tells the sender that @token means nothing here. */
void weft_greeting_reset(struct weft_node *node, const struct weft_ends *ends, u64 token)
{
	struct weft_greeting g;

	if (!unicast(ends))
		return;

	weft_greeting_init(&g, WEFT_PKT_RESET, token);
	spin_lock(&node->lock);
	reply(node, ends, &g);
	spin_unlock(&node->lock);
}

/* ICMP says that nobody listens where a packet went, which it quotes up to the token. */
void weft_greeting_bounced(struct weft_node *node, const struct weft_ends *ends,
			   const struct weft_greeting *quoted)
{
	const struct weft_header *header = (const void *)quoted;
	struct weft_link *link;

	spin_lock(&node->lock);
	link = weft_link_find(node, ends);
	if (link && link->session.phase != WEFT_PHASE_UP) {
		if (be64_to_cpu(quoted->token) == link->session.token)
			weft_link_end(link, -ENOPROTOOPT);
	} else if (link && be64_to_cpu(header->token) == link->session.peer_token) {
		take_reset(link);
	}
	spin_unlock(&node->lock);
}
