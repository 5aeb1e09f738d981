// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What is wrong with the rails and flows of running jobs. The module tests no others. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "weftctl.h"

struct link {
	const struct weft_link_info *info;
	const struct weft_rail_info *rails, *end;
	unsigned int port;
};

void format_iface(char name[IF_NAMESIZE], uint32_t ifindex)
{
	if (!if_indextoname(ifindex, name))
		snprintf(name, IF_NAMESIZE, "-");
}

static bool works(const struct weft_rail_info *rail)
{
	return rail->state >= WEFT_RAIL_STANDBY;
}

static bool ends_at(const struct weft_rail_info *rail, const struct host *host)
{
	return !memcmp(rail->remote, host->ip, sizeof(host->ip));
}

static bool leads_to(const struct link *link, const struct host *host)
{
	for (const struct weft_rail_info *rail = link->rails; rail < link->end; rail++)
		if (ends_at(rail, host))
			return true;
	return !memcmp(link->info->remote, host->ip, sizeof(host->ip));
}

bool has_no_rail(const struct link *link, struct problem *problem)
{
	char peer[INET6_ADDRSTRLEN];

	for (const struct weft_rail_info *rail = link->rails; rail < link->end; rail++)
		if (works(rail))
			return false;
	format_address(peer, link->info->remote);
	problem_cause(problem, "no-rail", "no rail to %s works, and its connections wait", peer);
	problem_remedy(problem, "see whether that node is up, and the network to it; %s",
		       "they go on once it answers, or fail after the 'death' timeout");
	return true;
}

bool has_dead_rail(const struct link *link, struct problem *problem)
{
	char local[INET6_ADDRSTRLEN], peer[INET6_ADDRSTRLEN];
	const struct weft_rail_info *rail = link->rails;

	while (rail < link->end && rail->state != WEFT_RAIL_DOWN)
		rail++;
	if (rail == link->end)
		return false;
	format_address(local, rail->local);
	format_address(peer, rail->remote);
	problem_cause(problem, "rail-down", "the rail from %s to %s %s", local, peer,
		      rail->ifindex ? "has stopped answering" : "has lost its route");
	if (rail->ifindex)
		problem_remedy(problem, "check %s, its cable and switch, and the peer's NIC; %s",
			       iface_word(rail->ifindex).s,
			       "the rail is used again once it answers");
	else
		problem_remedy(problem, "see 'ip address' and 'ip route get %s from %s'", peer,
			       local);
	return true;
}

static void explain_flows(struct problem *problem, const struct link *link,
			  const struct weft_rail_info *rail)
{
	const struct weft_rail_figures *figures = &rail->figures;
	char peer[INET6_ADDRSTRLEN];

	format_address(peer, rail->remote);
	if (figures->flows) {
		problem_cause(problem, "dead-flows", "%u of %u source ports get no answer from %s",
			      figures->dead_flows, figures->dead_flows + figures->flows, peer);
		problem_remedy(problem, "the others are in use; %s",
			       "look for a bad link in a bond or in ECMP");
	} else if (link->info->flags & WEFT_LINK_TRANSLATED) {
		problem_cause(problem, "reverse-only", "a node behind NAT at %s %s", peer,
			      "is reached only by answering it, so it must always call first");
		problem_remedy(problem, "if others must call it, give it a routed address");
	} else {
		problem_cause(problem, "reverse-only", "%s %s", peer,
			      "is reached only by answering it, so it must always call first");
		problem_remedy(problem, "if others must call it, let UDP to port %u through %s",
			       link->port, "its firewall");
	}
}

bool has_dead_flows(const struct link *link, struct problem *problem)
{
	for (const struct weft_rail_info *rail = link->rails; rail < link->end; rail++) {
		if (works(rail) && rail->figures.dead_flows &&
		    (rail->figures.flows || rail->figures.reverse_flows)) {
			explain_flows(problem, link, rail);
			return true;
		}
	}
	return false;
}

bool has_no_tcp(const struct link *link, struct problem *problem)
{
	char peer[INET6_ADDRSTRLEN];

	if (!(link->info->flags & WEFT_LINK_NO_TCP))
		return false;
	format_address(peer, link->info->remote);
	problem_cause(problem, "no-tcp", "TCP port %u of %s cannot be used, %s", link->port, peer,
		      "so large transfers go by UDP, which is slower");
	problem_remedy(problem, "let TCP to port %u through, and see both nodes' kernel logs",
		       link->port);
	return true;
}

static int by_serial(const void *a, const void *b)
{
	const struct weft_link_info *x = a, *y = b;

	return (x->serial > y->serial) - (x->serial < y->serial);
}

static int by_link(const void *a, const void *b)
{
	const struct weft_rail_info *x = a, *y = b;

	return (x->link > y->link) - (x->link < y->link);
}

bool find_link(const struct device *dev, const struct host *host, link_test test,
	       struct problem *problem)
{
	unsigned int link_count, rail_count, found = 0;
	struct weft_link_info *links = device_list(dev, WEFT_LIST_LINKS, sizeof(*links),
						   &link_count);
	struct weft_rail_info *rails = device_list(dev, WEFT_LIST_RAILS, sizeof(*rails),
						   &rail_count);
	struct link link = { .end = rails, .port = dev->info.port };

	qsort(links, link_count, sizeof(*links), by_serial);
	qsort(rails, rail_count, sizeof(*rails), by_link);
	while (link.end < rails + rail_count) {
		struct weft_link_info key = { .serial = link.end->link };

		link.rails = link.end;
		while (link.end < rails + rail_count && link.end->link == key.serial)
			link.end++;
		link.info = bsearch(&key, links, link_count, sizeof(*links), by_serial);
		if (link.info && link.info->node && link.info->users &&
		    (!host || leads_to(&link, host)))
			found += test(&link, problem);
	}
	if (found > 1) {
		size_t len = strlen(problem->cause);

		snprintf(problem->cause + len, sizeof(problem->cause) - len,
			 " (%u links are like this)", found);
	}
	free(rails);
	free(links);
	return found;
}

static bool may_send_from(const uint8_t *ip)
{
	struct weft_iface ifaces[WEFT_LOCALS_MAX];
	int count = weft_ifaces(ifaces, WEFT_LOCALS_MAX);

	for (int i = 0; i < count && i < WEFT_LOCALS_MAX; i++)
		if (!memcmp(ifaces[i].addr.ip, ip, sizeof(ifaces[i].addr.ip)))
			return true;
	return false;
}

struct weft_rail_info rail_to(const struct device *dev, const struct host *host, uint64_t node)
{
	unsigned int count;
	struct weft_rail_info *rails = device_list(dev, WEFT_LIST_RAILS, sizeof(*rails), &count);
	struct weft_rail_info best = {};

	for (const struct weft_rail_info *rail = rails; rail < rails + count; rail++) {
		if (rail->node == node && rail->ifindex && ends_at(rail, host) &&
		    (!best.node || rail->state > best.state) && may_send_from(rail->local))
			best = *rail;
	}
	free(rails);
	return best;
}

static unsigned int pick_rails(const struct link *link, struct weft_rail_info *found,
			       struct trial *trials, unsigned int room)
{
	bool tested = false;
	unsigned int kept = 0;

	for (const struct weft_rail_info *rail = link->rails; rail < link->end; rail++)
		tested |= works(rail);
	for (const struct weft_rail_info *rail = link->rails; rail < link->end && kept < room;
	     rail++) {
		/* Until a job has used the link, it knows only the rail of its handshake. */
		if (!(tested ? works(rail) : rail == link->rails) || !may_send_from(rail->local))
			continue;
		found[kept] = *rail;
		trials[kept++].number = WEFT_RAIL_NUMBER(rail->link, rail - link->rails);
	}
	return kept;
}

unsigned int rails_to(const struct device *dev, const struct host *host, uint64_t node,
		      struct weft_rail_info *found, struct trial *trials, unsigned int room)
{
	unsigned int count, kept = 0;
	struct weft_rail_info *rails = device_list(dev, WEFT_LIST_RAILS, sizeof(*rails), &count);
	struct link link = { .end = rails };

	while (link.end < rails + count) {
		bool leads = false;

		link.rails = link.end;
		for (; link.end < rails + count && link.end->link == link.rails->link; link.end++)
			leads |= link.end->node == node && ends_at(link.end, host);
		if (leads)
			kept += pick_rails(&link, found + kept, trials + kept, room - kept);
	}
	for (unsigned int i = 0; i < kept; i++)
		trials[i].node = dev->info.node;
	free(rails);
	return kept;
}
