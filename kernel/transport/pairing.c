// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Finding a link's rails. Each end tells the other the addresses that its callers offer.
 * Both then make a rail of every pair whose route leaves by the local address's own
 * interface, and PINGs decide which of those work.
 */
#include "control.h"
#include "pairing.h"

#define REVIEW_INTERVAL	(16 * USEC_PER_SEC)	/* routes may have been added */

void weft_pairing_init(struct weft_pairing *pairing, const struct weft_ends *ends)
{
	pairing->local = (struct weft_addresses){ .count = 1, .at[0].ip = ends->local };
	pairing->remote = (struct weft_addresses){ .count = 1, .at[0].ip = ends->remote };
}

/* Returns the bit of @address, or 0 if there is no room for it. */
static u16 enter(struct weft_addresses *all, const struct weft_address *address)
{
	unsigned int i = 0;

	while (i < all->count && !ipv6_addr_equal(&all->at[i].ip, &address->ip))
		i++;
	if (i == WEFT_ADDRESSES_MAX)
		return 0;
	all->count += i == all->count;
	all->at[i] = *address;
	return BIT(i);
}

/* Returns the set of local addresses that @scope offers. */
u16 weft_pairing_enter(struct weft_pairing *pairing, const struct weft_scope *scope)
{
	u16 locals = scope->only ? WEFT_STRICT : WEFT_LAX;
	unsigned int i;

	for (i = 0; i < scope->count; i++)
		if (scope->offered & BIT(i) ||
		    ipv6_addr_equal(&scope->at[i].ip, &pairing->local.at[0].ip))
			locals |= enter(&pairing->local, &scope->at[i]);
	return locals;
}

void weft_pairing_hold(struct weft_link *link, u16 locals)
{
	struct weft_pairing *pairing = &link->pairing;
	unsigned int i;

	for (i = 0; locals >> i; i++)
		pairing->users[i] += locals >> i & 1;
	if (!(locals & ~pairing->offered))
		return;

	pairing->offered |= locals;
	pairing->due = 0;
	spin_lock(&link->lock);
	link->chan.locals |= locals;
	weft_timer_arm(&link->timer, weft_now());
	spin_unlock(&link->lock);
}

void weft_pairing_release(struct weft_link *link, u16 locals)
{
	struct weft_pairing *pairing = &link->pairing;
	u16 before = pairing->offered;
	unsigned int i;

	for (i = 0; locals >> i; i++)
		if (locals & BIT(i) && !--pairing->users[i])
			pairing->offered &= ~BIT(i);
	if (pairing->offered != before && link->rail_count > 1)
		weft_link_poke(link);
}

void weft_pairing_input(struct weft_link *link, const struct weft_record *record)
{
	struct weft_address address = { .megabits = be32_to_cpu(record->address.megabits) };
	struct weft_pairing *pairing = &link->pairing;

	memcpy(&address.ip, record->address.ip, sizeof(address.ip));
	if (weft_route_unicast(&address.ip))
		enter(&pairing->remote, &address);
	pairing->complete = !(record->flags & WEFT_REC_F_MORE);
	pairing->due = 0;
	weft_link_poke(link);
}

/* Returns false if memory ran out. */
static bool tell(struct weft_link *link)
{
	struct weft_pairing *pairing = &link->pairing;
	struct weft_record record = { .type = WEFT_REC_ADDRESS };
	u16 untold = pairing->offered & ~pairing->told & (WEFT_STRICT - 1);
	unsigned int i;

	for (i = 0; untold >> i; i++) {
		if (!(untold & BIT(i)))
			continue;
		record.flags = untold >> i > 1 ? WEFT_REC_F_MORE : 0;
		memcpy(record.address.ip, &pairing->local.at[i].ip, sizeof(record.address.ip));
		record.address.megabits = cpu_to_be32(pairing->local.at[i].megabits);
		if (!weft_control_send(link, &record))
			return false;
		pairing->told |= BIT(i);
	}
	return true;
}

/* A remote address that this node has too, such as a container bridge's, leads nowhere. */
static bool is_plausible(struct net *net, const struct weft_ends *ends)
{
	return ipv6_addr_v4mapped(&ends->local) == ipv6_addr_v4mapped(&ends->remote) &&
	       !weft_route_is_local(net, ends->vrf, &ends->remote) &&
	       weft_route_is_direct(net, ends);
}

/* Returns false if memory ran out. */
static bool try_pair(struct weft_link *link, unsigned int local, unsigned int remote, u64 now)
{
	struct weft_ends ends = {
		.local = link->pairing.local.at[local].ip,
		.remote = link->pairing.remote.at[remote].ip,
		.vrf = link->first.ends.vrf,
	};
	struct weft_rail *rail;

	if (link->rail_count == WEFT_RAILS_MAX || !((link->pairing.offered | 1) & BIT(local)) ||
	    weft_rail_find(link, &ends) || !is_plausible(link->chan.transport->udp.net, &ends))
		return true;
	rail = weft_payer_alloc(&link->chan.payer, sizeof(*rail), WEFT_GFP_ATOMIC | __GFP_ZERO);
	if (IS_ERR(rail))
		return false;

	rail->local = local;
	rail->remote = remote;
	spin_lock(&link->lock);
	weft_rail_add(link, rail, &ends);
	weft_flows_want(&rail->flows, link->chan.flow, now);
	spin_unlock(&link->lock);
	return true;
}

/* How many of the two addresses have a rail */
static unsigned int taken(const struct weft_link *link, unsigned int local, unsigned int remote)
{
	bool has_local = false, has_remote = false;
	const struct weft_rail *rail;
	unsigned int i;

	weft_for_each_rail(link, i, rail) {
		has_local |= rail->local == local;
		has_remote |= rail->remote == remote;
	}
	return has_local + has_remote;
}

/* Pairs of unused addresses come first, and are the same at both ends. */
static bool pair_all(struct weft_link *link, u64 now)
{
	const struct weft_pairing *pairing = &link->pairing;
	unsigned int shared, i, j;

	for (shared = 0; shared <= 2; shared++)
		for (i = 0; i < pairing->local.count; i++)
			for (j = 0; j < pairing->remote.count; j++)
				if (taken(link, i, j) <= shared && !try_pair(link, i, j, now))
					return false;
	return true;
}

/* Between two addresses of no interface, the routes are trusted only if those were called. */
static void set_speeds(struct weft_link *link)
{
	struct weft_rail *rail;
	unsigned int i;

	spin_lock(&link->lock);
	weft_for_each_rail(link, i, rail) {
		rail->megabits = min(link->pairing.local.at[rail->local].megabits,
				     link->pairing.remote.at[rail->remote].megabits);
		if (i && rail->megabits == WEFT_SPEED_ROUTED)
			rail->megabits = 0;
	}
	spin_unlock(&link->lock);
}

/* From the timer of a link that is up */
void weft_pairing_run(struct weft_link *link, u64 now)
{
	struct weft_pairing *pairing = &link->pairing;
	bool done;

	if (link->confined || !link->callers || now < pairing->due)
		return;

	done = tell(link) && (!pairing->complete || pair_all(link, now));
	set_speeds(link);
	pairing->due = now + (done ? REVIEW_INTERVAL : WEFT_MEMORY_DELAY);
	if (!done) {
		spin_lock(&link->lock);
		weft_timer_arm(&link->timer, pairing->due);
		spin_unlock(&link->lock);
	}
}
