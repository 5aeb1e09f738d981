// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* fi_getinfo(): each offer, on each address of the node that suits the caller. */
#include <unistd.h>

#include "provider.h"

/*
 * The core's private flag for when a utility provider asks what it could wrap.
 * Wrapped offers would be listed first, and so be what programs take.
 */
#define ASKED_BY_UTILITY	(1ULL << 59)

struct query {
	const struct fi_info *hints;
	const struct wf_domain *domain;	/* an open one, that the hints name */
	struct weft_iface *ifaces;
	int iface_count;
	int family;
	struct weft_name src, dest;
	bool has_dest;
};

static int family_of(const struct weft_name *name)
{
	return wf_name_is_ipv4(name) ? AF_INET : AF_INET6;
}

static bool same_ip(const struct weft_name *a, const struct weft_name *b)
{
	return !memcmp(a->ip, b->ip, sizeof(a->ip));
}

static int read_format(struct query *query)
{
	switch (query->hints->addr_format) {
	case FI_FORMAT_UNSPEC:
	case FI_SOCKADDR:
		query->family = AF_UNSPEC;
		return 0;
	case FI_SOCKADDR_IN:
		query->family = AF_INET;
		return 0;
	case FI_SOCKADDR_IN6:
		query->family = AF_INET6;
		return 0;
	default:
		return -FI_ENODATA;
	}
}

static int read_hinted(struct query *query, const void *addr, size_t len, struct weft_name *name)
{
	if (wf_addr_parse(addr, len, name) || (query->family && query->family != family_of(name)))
		return -FI_ENODATA;
	query->family = family_of(name);
	return 0;
}

static int read_addresses(struct query *query, const char *node, const char *service,
			  uint64_t flags)
{
	bool names_src = (node || service) && (flags & FI_SOURCE);
	bool names_dest = (node || service) && !names_src;
	const struct fi_info *hints = query->hints;
	int err = read_format(query);

	if (!err && hints->src_addr && !names_src)
		err = read_hinted(query, hints->src_addr, hints->src_addrlen, &query->src);
	if (!err && hints->dest_addr && !names_dest)
		err = read_hinted(query, hints->dest_addr, hints->dest_addrlen, &query->dest);
	if (!err && names_src)
		err = wf_addr_resolve(node, service, query->family, flags, &query->src);
	if (!err && names_dest)
		err = wf_addr_resolve(node ?: "localhost", service, query->family, flags,
				      &query->dest);
	if (!err && (names_dest || node))
		query->family = family_of(names_dest ? &query->dest : &query->src);
	query->has_dest = names_dest || hints->dest_addr;
	return err;
}

/* Connecting a UDP socket consults the routing table and sends nothing. */
static bool route_from(const struct weft_name *dest, struct weft_name *src)
{
	struct sockaddr_in6 addr;
	struct sockaddr *sa = (struct sockaddr *)&addr;
	int fd, len = weft_name_to_sockaddr(dest, sa, sizeof(addr));
	socklen_t size = sizeof(addr);
	bool found;

	fd = len < 0 ? -1 : socket(family_of(dest), SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return false;
	found = !connect(fd, sa, len) && !getsockname(fd, sa, &size) &&
		!weft_name_from_sockaddr(sa, size, src);
	close(fd);
	return found;
}

static void put_route_first(struct query *query)
{
	struct weft_name src;

	if (!query->has_dest || !route_from(&query->dest, &src))
		return;
	for (int i = 0; i < query->iface_count; i++) {
		struct weft_iface iface = query->ifaces[i];

		if (same_ip(&iface.addr, &src)) {
			memmove(query->ifaces + 1, query->ifaces, i * sizeof(iface));
			query->ifaces[0] = iface;
			return;
		}
	}
}

static int list_ifaces(struct query *query)
{
	int room, count = 16;

	do {
		room = count;
		free(query->ifaces);
		query->ifaces = calloc(room, sizeof(*query->ifaces));
		count = query->ifaces ? weft_ifaces(query->ifaces, room) : -ENOMEM;
	} while (count > room);
	if (count < 0) {
		wf_warn(CORE, "declining: %s\n", count == -ENODEV ?
			"no interface matches WEFT_IFACE or the node's default" : strerror(-count));
		return count == -ENOMEM ? count : -FI_ENODATA;
	}
	query->iface_count = count;
	put_route_first(query);
	return 0;
}

/* Debian gives the host's own name the address 127.0.1.1, which no interface lists. */
static bool has_address(const struct weft_iface *iface, const struct weft_name *name)
{
	bool loopback = wf_name_is_ipv4(name) && name->ip[12] == 127;

	return !memcmp(iface->addr.ip, name->ip, loopback ? 13 : sizeof(name->ip));
}

static bool iface_suits(const struct query *query, const struct weft_iface *iface)
{
	const struct fi_domain_attr *domain = query->hints->domain_attr;

	if (query->family && query->family != family_of(&iface->addr))
		return false;
	if (domain && domain->name && strcmp(domain->name, iface->name))
		return false;
	if (query->domain && !has_address(iface, &query->domain->name))
		return false;
	return wf_name_is_any(&query->src) || has_address(iface, &query->src);
}

/*
 * Open MPI spreads its ranks over all answers that look alike. So loopback and the
 * containers' bridge claim to reach other nodes only if the caller has named them,
 * or there is nothing better.
 */
static bool reaches_out(const struct query *query, const struct weft_iface *iface)
{
	const struct fi_domain_attr *domain = query->hints->domain_attr;

	return iface->rank <= query->ifaces[0].rank || query->domain || (domain && domain->name) ||
	       !wf_name_is_any(&query->src);
}

static int place(struct fi_info *info, const struct query *query, const struct weft_iface *iface)
{
	struct weft_name src = wf_name_is_any(&query->src) ? iface->addr : query->src;
	int err;

	if (!reaches_out(query, iface)) {
		info->caps &= ~FI_REMOTE_COMM;
		info->domain_attr->caps &= ~FI_REMOTE_COMM;
	}
	src.id = query->src.id;
	info->addr_format = wf_name_is_ipv4(&src) ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
	info->handle = query->hints->handle;
	info->fabric_attr->name = strdup(wf_provider.name);
	info->domain_attr->name = strdup(iface->name);
	if (!info->fabric_attr->name || !info->domain_attr->name)
		return -FI_ENOMEM;
	err = wf_addr_store(&src, &info->src_addr, &info->src_addrlen);
	if (!err && query->has_dest)
		err = wf_addr_store(&query->dest, &info->dest_addr, &info->dest_addrlen);
	return err;
}

/* An open domain has settled how it locks, makes progress and names memory. */
static bool adopt_domain(struct fi_info *info, const struct query *query)
{
	const struct wf_domain *domain = query->domain;
	struct fi_domain_attr *attr = info->domain_attr;

	if (!attr->mr_mode && (domain->mr_mode & ~query->hints->domain_attr->mr_mode))
		return false;
	if ((domain->flags & WEFT_DOMAIN_UNLOCKED) && attr->threading != FI_THREAD_DOMAIN) {
		if (query->hints->domain_attr->threading)
			return false;
		attr->threading = FI_THREAD_DOMAIN;
	}
	if (attr->data_progress == FI_PROGRESS_AUTO && !(domain->flags & WEFT_DOMAIN_AUTO))
		return false;
	attr->mr_mode = attr->mr_mode ?: domain->mr_mode;
	attr->domain = query->hints->domain_attr->domain;
	info->fabric_attr->fabric = &domain->fabric->fid;
	return true;
}

static bool wants_remote(const struct fi_info *hints)
{
	return (hints->caps | (hints->domain_attr ? hints->domain_attr->caps : 0)) & FI_REMOTE_COMM;
}

static int append_type(struct fi_info ***tail, const struct query *query, uint32_t version,
		       enum fi_ep_type type)
{
	struct fi_info *offer;
	int err = wf_offer(version, type, query->hints, &offer);

	if (err)
		return err == -FI_ENODATA ? 0 : err;
	for (int i = 0; !err && i < query->iface_count; i++) {
		struct fi_info *info;

		if (!iface_suits(query, &query->ifaces[i]) ||
		    (wants_remote(query->hints) && !reaches_out(query, &query->ifaces[i])))
			continue;
		info = fi_dupinfo(offer);
		if (info && query->domain && !adopt_domain(info, query)) {
			fi_freeinfo(info);
			break;
		}
		err = info ? place(info, query, &query->ifaces[i]) : -FI_ENOMEM;
		**tail = info;
		if (info)
			*tail = &info->next;
	}
	fi_freeinfo(offer);
	return err;
}

static int answer(const struct query *query, uint32_t version, struct fi_info **out)
{
	static const enum fi_ep_type types[] = { FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM };
	struct fi_info *list = NULL, **tail = &list;
	int err = 0;

	for (size_t i = 0; !err && i < sizeof(types) / sizeof(*types); i++)
		err = append_type(&tail, query, version, types[i]);
	/* A program that takes any type expects completions, which streams do not have. */
	if (!err && wf_is_stream(query->hints) && FI_MAJOR(fi_version()) == 1)
		err = append_type(&tail, query, version, WF_EP_STREAM);
	if (err || !list) {
		fi_freeinfo(list);
		return err ?: -FI_ENODATA;
	}
	*out = list;
	return 0;
}

static bool names_another(struct query *query)
{
	const struct fi_fabric_attr *fabric = query->hints->fabric_attr;
	const struct fi_domain_attr *domain = query->hints->domain_attr;

	if (domain && domain->domain) {
		if (domain->domain->mr != &wf_mr_ops)
			return true;
		query->domain = container_of(domain->domain, struct wf_domain, fid);
	}
	return fabric && fabric->name && strcmp(fabric->name, wf_provider.name);
}

int wf_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
	       const struct fi_info *hints, struct fi_info **info)
{
	static const struct fi_info no_hints;
	struct query query = { .hints = hints ?: &no_hints };
	int err;

	if ((flags & ASKED_BY_UTILITY) || names_another(&query))
		return -FI_ENODATA;
	err = weft_probe();
	if (err) {
		wf_warn(CORE, "declining: %s\n", wf_explain(err));
		return -FI_ENODATA;
	}
	err = read_addresses(&query, node, service, flags);
	if (!err)
		err = list_ifaces(&query);
	if (!err)
		err = answer(&query, version, info);
	free(query.ifaces);
	return err;
}
