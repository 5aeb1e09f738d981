// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * From a peer's addresses to a link. A caller that knows the peer's identity searches: it
 * calls all the addresses at once, and takes the first link on which that node answers.
 */
#include "call.h"

struct attempt {
	struct weft_caller caller;
	struct weft_search *search;
	bool deferred;		/* it has let the others go first */
};

struct weft_search {
	struct weft_transport *transport;
	struct weft_caller *owner;
	u64 node;
	int error;		/* the most telling so far */
	unsigned int pending;
	struct attempt attempt[WEFT_CALLEE_ADDRESSES];
};

static bool is_loop(const struct weft_ends *ends)
{
	return ipv6_addr_equal(&ends->local, &ends->remote);
}

static bool is_named(const struct weft_scope *scope, const struct in6_addr *ip)
{
	unsigned int i;

	for (i = 0; i < scope->count; i++)
		if (ipv6_addr_equal(&scope->at[i].ip, ip))
			return true;
	return false;
}

/* Whether a caller with @scope may use the link. */
bool weft_link_serves(struct weft_link *link, const struct weft_scope *scope)
{
	const struct weft_ends *ends = &link->first.ends;

	if (is_loop(ends))
		return true;
	if (ends->vrf != scope->vrf)
		return false;
	if (!scope->only)
		return true;
	return is_named(scope, &ends->local) &&
	       (link->rail_count > 1 || weft_route_is_direct(link->chan.transport->udp.net, ends));
}

/* Fills in the local address: the routes' own choice or, failing that, one of @scope's. */
static int choose_source(struct net *net, const struct weft_scope *scope, struct weft_ends *ends)
{
	int err = weft_route_source(net, ends);
	unsigned int i;

	if (err == -ENOMEM)
		return err;
	if (!err && (!scope->only || is_loop(ends) ||
		     (is_named(scope, &ends->local) && weft_route_is_direct(net, ends))))
		return 0;

	for (i = 0; i < scope->count; i++) {
		ends->local = scope->at[i].ip;
		if (ipv6_addr_v4mapped(&ends->local) == ipv6_addr_v4mapped(&ends->remote) &&
		    weft_route_is_direct(net, ends))
			return 0;
	}
	return -ENETUNREACH;
}

/* Has @caller wait on a link that serves @scope. */
void weft_call_by(struct weft_link *link, const struct weft_scope *scope,
		  struct weft_caller *caller)
{
	weft_link_wait(link, caller, weft_pairing_enter(&link->pairing, scope));
}

static int call_address(struct weft_transport *t, const struct in6_addr *remote,
			const struct weft_scope *scope, struct weft_caller *caller,
			const struct weft_payer *payer)
{
	struct weft_ends ends = { .remote = *remote, .vrf = scope->vrf };
	int err = choose_source(t->udp.net, scope, &ends);
	struct weft_link *link;

	if (err)
		return err;

	link = weft_link_find(t, &ends, 0);
	if (link && weft_link_is_obsolete(link)) {
		weft_link_end(link, -EKEYREJECTED);
		link = NULL;
	}
	link = link ?: weft_link_create(t, &ends, 0, payer);
	if (!link)
		return -ENOMEM;

	weft_call_by(link, scope, caller);
	return 0;
}

/* Searching */

static void end_search(struct weft_search *search)
{
	unsigned int i;

	for (i = 0; i < WEFT_CALLEE_ADDRESSES; i++)
		weft_link_leave(&search->attempt[i].caller);
	search->owner->search = NULL;
	kfree(search);
}

static void found(struct attempt *attempt)
{
	weft_link_wait(attempt->caller.link, attempt->search->owner, attempt->caller.locals);
	end_search(attempt->search);
}

/* Any answer says more than silence. A refusal from the node itself is final. */
static void attempt_lost(struct weft_caller *caller, struct weft_link *link, int error)
{
	struct weft_search *search = container_of(caller, struct attempt, caller)->search;
	bool final = link->session.claimed == search->node &&
		     (error == -EKEYREJECTED || error == -EPROTONOSUPPORT);
	struct weft_caller *owner = search->owner;

	if (final || search->error == -ETIMEDOUT)
		search->error = error;
	if (--search->pending && !final)
		return;

	error = search->error;
	end_search(search);
	owner->ops->lost(owner, link, error);
}

static void attempt_ready(struct weft_caller *caller)
{
	struct attempt *attempt = container_of(caller, struct attempt, caller);
	struct weft_link *link = caller->link;

	if (weft_link_peer(link) != attempt->search->node) {
		weft_link_leave(caller);
		attempt_lost(caller, link, -ECONNREFUSED);
	} else if (link->tunnelled && attempt->search->pending > 1 && !attempt->deferred) {
		/* This link will find no better rail, so the other addresses get a moment. */
		attempt->deferred = true;
		weft_link_rest(caller);
	} else {
		found(attempt);
	}
}

static const struct weft_caller_ops attempt_ops = {
	.ready = attempt_ready,
	.lost = attempt_lost,
};

/* The caller on whose behalf @caller is on its link: itself, unless it is a search's attempt */
struct weft_caller *weft_call_owner(struct weft_caller *caller)
{
	if (caller->ops != &attempt_ops)
		return caller;
	return container_of(caller, struct attempt, caller)->search->owner;
}

/* If a link is answering already, the others are left before they have sent anything. */
static int start_attempts(struct weft_search *search, const struct weft_callee *callee,
			  const struct weft_scope *scope, const struct weft_payer *payer)
{
	struct weft_transport *t = search->transport;
	unsigned int i;
	int err;

	for (i = 0; i < callee->count; i++) {
		struct attempt *attempt = &search->attempt[i];
		struct weft_link *link;

		if (callee->node != t->id &&
		    weft_route_is_local(t->udp.net, scope->vrf, &callee->at[i]))
			continue;
		*attempt = (struct attempt){ .caller.ops = &attempt_ops, .search = search };
		err = call_address(t, &callee->at[i], scope, &attempt->caller, payer);
		if (err == -ENOMEM)
			return err;
		if (err)
			continue;

		search->pending++;
		link = attempt->caller.link;
		if (weft_link_peer(link) == callee->node && !link->tunnelled &&
		    weft_link_is_answering(link)) {
			found(attempt);
			return 0;
		}
		weft_link_poke(link);
	}
	return search->pending ? 0 : -ENETUNREACH;
}

/*
 * Has one of @caller's operations called in due course. If the caller is on a link when this
 * returns, follow with weft_link_run() or weft_link_poke().
 */
int weft_call(struct weft_transport *t, const struct weft_callee *callee,
	      const struct weft_scope *scope, struct weft_caller *caller,
	      const struct weft_payer *payer)
{
	struct weft_search *search;
	struct mem_cgroup *old;
	int err;

	if (!callee->node)
		return call_address(t, &callee->at[0], scope, caller, payer);

	old = set_active_memcg(payer->memcg);
	search = kzalloc(sizeof(*search), WEFT_GFP_ATOMIC);
	set_active_memcg(old);
	if (!search)
		return -ENOMEM;

	search->transport = t;
	search->owner = caller;
	search->node = callee->node;
	search->error = -ETIMEDOUT;
	caller->search = search;
	err = start_attempts(search, callee, scope, payer);
	if (err)
		end_search(search);
	return err;
}

/* Takes @caller off its link, or ends its search for one. */
void weft_call_end(struct weft_caller *caller)
{
	if (caller->search)
		end_search(caller->search);
	weft_link_leave(caller);
}
