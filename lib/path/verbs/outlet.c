// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Finding the ports that could lead to a peer. A RoCE v2 GID is an IP address, so the route
 * to the peer names it. An InfiniBand port has nothing to do with the route, and reaches the
 * ports that have its subnet prefix. So the peer is offered one port on each fabric.
 */
#include <netinet/in.h>
#include <stdlib.h>

#include "path/verbs/state.h"

#define GIDS_MAX	1024	/* that are in use, on all the ports of a device */

/* Any other fabric is a subnet prefix. The two ends take the lowest that they share. */
enum fabric {
	FABRIC_ROCE_IPV4 = 1,
	FABRIC_ROCE_IPV6,
	FABRIC_ROCE_V1,
};

struct search {
	const struct settings *settings;
	uint8_t source[16];	/* of the route */
	struct outlet *outlets;
	unsigned int count;
};

/* Leaves @source alone if there is no route. */
static void find_source(const struct nics *nics, const uint8_t peer_ip[16], uint8_t source[16])
{
	struct weft_name name = wl_name(peer_ip, 1);
	struct sockaddr_in6 address;
	struct sockaddr *sa = (struct sockaddr *)&address;
	socklen_t len = weft_name_to_sockaddr(&name, sa, sizeof(address));
	int fd = nics->route_fds[!wl_ip_is_v4(peer_ip)];

	if (fd < 0 || connect(fd, sa, len))
		return;
	if (!getsockname(fd, sa, &len) && !weft_name_from_sockaddr(sa, len, &name))
		memcpy(source, name.ip, sizeof(name.ip));
	/* The socket would otherwise keep that source. */
	sa->sa_family = AF_UNSPEC;
	(void)connect(fd, sa, len);
}

static uint64_t fabric_of(const struct ibv_gid_entry *entry)
{
	if (entry->gid_type == IBV_GID_TYPE_ROCE_V1)
		return FABRIC_ROCE_V1;
	if (entry->gid_type == IBV_GID_TYPE_ROCE_V2)
		return wl_ip_is_v4(entry->gid.raw) ? FABRIC_ROCE_IPV4 : FABRIC_ROCE_IPV6;
	return be64toh(entry->gid.global.subnet_prefix);
}

/* 0 is no fit at all. */
static uint8_t score(const struct search *search, const struct ibv_gid_entry *entry)
{
	const struct settings *settings = search->settings;

	if (entry->port_num > UINT8_MAX || entry->gid_index > UINT8_MAX ||
	    (settings->port != ANY && entry->port_num != (uint32_t)settings->port))
		return 0;
	if (settings->gid_index != ANY)
		return entry->gid_index == (uint32_t)settings->gid_index;
	if (entry->gid_type == IBV_GID_TYPE_IB)
		return !entry->gid_index;
	if (entry->gid_type != IBV_GID_TYPE_ROCE_V2 || wl_ip_is_link_local(entry->gid.raw))
		return 0;
	if (!memcmp(entry->gid.raw, search->source, sizeof(search->source)))
		return 2;
	return settings->device[0] && wl_ip_is_v4(entry->gid.raw) == wl_ip_is_v4(search->source);
}

/* Returns whether the port is in the partition, which is its first unless one is @wanted. */
static bool find_pkey(struct outlet *outlet, int wanted, uint16_t table_len)
{
	for (int i = 0; i < (wanted == ANY ? 1 : table_len); i++) {
		__be16 entry;
		uint16_t pkey;

		if (wl_ibv.query_pkey(outlet->nic->context, outlet->port, i, &entry))
			break;
		pkey = be16toh(entry);
		if (wanted != ANY && (pkey ^ wanted) & ~PKEY_FULL)
			continue;
		outlet->pkey = pkey;
		outlet->pkey_index = i;
		if (pkey & PKEY_FULL)
			break;
	}
	return outlet->pkey & ~PKEY_FULL;
}

static void consider(struct search *search, struct nic *nic, const struct ibv_gid_entry *entry)
{
	struct outlet outlet = {
		.nic = nic,
		.fabric = fabric_of(entry),
		.gid = entry->gid,
		.port = entry->port_num,
		.gid_index = entry->gid_index,
		.score = score(search, entry),
	};
	struct ibv_port_attr port = {};
	unsigned int i = 0;

	while (i < search->count && search->outlets[i].fabric != outlet.fabric)
		i++;
	if (i == OUTLETS_MAX || outlet.score <= (i < search->count ? search->outlets[i].score : 0))
		return;
	if (wl_ibv.query_port(nic->context, outlet.port, (void *)&port) ||
	    port.state != IBV_PORT_ACTIVE ||
	    !find_pkey(&outlet, search->settings->pkey, port.pkey_tbl_len))
		return;

	outlet.lid = port.lid;
	outlet.mtu = port.active_mtu;
	outlet.global = port.link_layer == IBV_LINK_LAYER_ETHERNET ||
			(port.flags & IBV_QPF_GRH_REQUIRED);
	search->outlets[i] = outlet;
	search->count += i == search->count;
}

unsigned int wl_outlets_find(struct nics *nics, const uint8_t peer_ip[16], bool soft,
			     struct outlet outlets[OUTLETS_MAX])
{
	struct search search = { .settings = &nics->settings, .outlets = outlets };
	struct ibv_gid_entry *gids = malloc(GIDS_MAX * sizeof(*gids));
	struct list *open = &nics->open;

	if (!gids)
		return 0;
	/* Soft-RoCE is slower than the wire. */
	soft |= nics->settings.device[0] != 0;
	wl_nics_open(nics, soft);
	find_source(nics, peer_ip, search.source);
	for (struct nic *nic = list_first(open, struct nic); nic; nic = list_after(open, nic)) {
		ssize_t count;

		if (nic->failed || (nic->attr.orig_attr.vendor_id == SOFT_VENDOR && !soft))
			continue;
		count = wl_ibv.query_gid_table(nic->context, gids, GIDS_MAX, 0, sizeof(*gids));
		for (ssize_t i = 0; i < count; i++)
			consider(&search, nic, &gids[i]);
	}
	free(gids);
	return search.count;
}
