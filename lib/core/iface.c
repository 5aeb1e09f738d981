// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Which of this node's addresses a CDM uses, and gives to its peers. */
#include <arpa/inet.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "core/iface.h"
#include "core/netlink.h"

#define LOOPBACK_INDEX	1	/* in every namespace */

enum rank {
	RANK_REAL,
	RANK_VIRTUAL,	/* a bridge or tunnel, which may still be the way out */
	RANK_PRIVATE,	/* one for this host's containers, or with no carrier */
	RANK_LOOPBACK,
	RANKS,
};

/* What an address adds to the better ones */
enum novelty {
	NEW_INTERFACE,
	NEW_FAMILY,	/* on its interface */
	NOTHING_NEW,
	NOVELTIES,
};

/* An interface's name or, if @bits is not negative, a subnet */
struct filter {
	char text[WEFT_IFACE_MAX];
	uint8_t ip[16];
	int bits;
};

static int parse_subnet(struct filter *filter)
{
	struct sockaddr_in v4 = { .sin_family = AF_INET };
	char copy[WEFT_IFACE_MAX], *slash, *end;
	unsigned long most = 128, bits;
	struct weft_name name;

	memcpy(copy, filter->text, sizeof(copy));
	slash = strchr(copy, '/');
	if (slash)
		*slash++ = '\0';
	if (inet_pton(AF_INET, copy, &v4.sin_addr) == 1) {
		weft_name_from_sockaddr((struct sockaddr *)&v4, sizeof(v4), &name);
		memcpy(filter->ip, name.ip, sizeof(filter->ip));
		most = 32;
	} else if (inet_pton(AF_INET6, copy, filter->ip) != 1) {
		return slash ? -EINVAL : 0;
	}

	bits = slash ? strtoul(slash, &end, 10) : most;
	if (bits > most || (slash && (end == slash || *end)))
		return -EINVAL;
	filter->bits = (int)(128 - most + bits);
	return 0;
}

static int ask_node(const struct device *device, struct weft_node_info *info)
{
	return device ? wl_ioctl(device, WEFT_IOC_NODE_INFO, info) : wl_node_info(info);
}

static int read_filter(struct filter *filter, const struct device *device)
{
	const char *text = getenv("WEFT_IFACE");
	struct weft_node_info info = {};

	*filter = (struct filter){ .bits = -1 };
	if (!text || !*text)
		text = ask_node(device, &info) ? "" : info.tunables.iface;
	if (snprintf(filter->text, sizeof(filter->text), "%s", text) < (int)sizeof(filter->text) &&
	    !parse_subnet(filter))
		return 0;
	wl_log(WL_LOG_ERROR, "WEFT_IFACE=%s is neither an interface nor a subnet", text);
	return -EINVAL;
}

static bool passes(const struct filter *filter, const struct weft_iface *iface)
{
	if (filter->bits < 0)
		return !filter->text[0] || !strcmp(filter->text, iface->name);
	for (int bit = 0; bit < filter->bits; bit++)
		if ((filter->ip[bit / 8] ^ iface->addr.ip[bit / 8]) & (0x80 >> bit % 8))
			return false;
	return true;
}

static bool is_one_of(const char *name, const char *const *patterns)
{
	while (*patterns && fnmatch(*patterns, name, 0))
		patterns++;
	return *patterns;
}

static enum rank rank_of(const struct address *address)
{
	static const char *const private[] = {
		"docker*", "br-*", "virbr*", "podman*", "cni*", "lx[cd]br*", NULL
	};
	static const char *const virtual[] = {
		"bridge", "tun", "dummy", "wireguard", "vxlan", "vrf", NULL,
	};
	const struct netdev *dev = &address->dev;

	if (wl_ip_is_loopback(address->iface.addr.ip))
		return RANK_LOOPBACK;
	/* Where the network routes to each host, a node's own address is on the loopback device. */
	if (dev->flags & IFF_LOOPBACK)
		return RANK_VIRTUAL;
	if (is_one_of(dev->name, private))
		return RANK_PRIVATE;
	if (is_one_of(dev->kind, virtual))
		return dev->flags & IFF_RUNNING ? RANK_VIRTUAL : RANK_PRIVATE;
	return dev->flags & IFF_RUNNING ? RANK_REAL : RANK_VIRTUAL;
}

static unsigned int order_of(const struct address *address)
{
	return 2 * address->iface.rank + !wl_ip_is_v4(address->iface.addr.ip);
}

/* Drops what is down or does not pass @filter, and sorts the rest. Equals keep their order. */
static void sift(struct addresses *list, const struct filter *filter)
{
	size_t kept = 0;

	for (size_t i = 0; i < list->count; i++) {
		struct address address = list->at[i];
		size_t place = kept;

		if (!(address.dev.flags & IFF_UP) || !passes(filter, &address.iface))
			continue;
		address.iface.rank = rank_of(&address);
		for (; place && order_of(&list->at[place - 1]) > order_of(&address); place--)
			list->at[place] = list->at[place - 1];
		list->at[place] = address;
		kept++;
	}
	list->count = kept;
}

/* A process that is in no VRF enters one only if a filter leaves it nothing else. */
static uint32_t choose_vrf(const struct addresses *list, const struct filter *filter)
{
	if (list->vrf || !filter->text[0] || !list->count)
		return list->vrf;
	for (size_t i = 0; i < list->count; i++)
		if (!list->at[i].dev.vrf)
			return 0;
	return list->at[0].dev.vrf;
}

static void keep_to_vrf(struct addresses *list, uint32_t vrf)
{
	size_t kept = 0;

	for (size_t i = 0; i < list->count; i++)
		if (list->at[i].dev.vrf == vrf)
			list->at[kept++] = list->at[i];
	list->count = kept;
}

/* @list is zeroed, and the caller's to free. A failure leaves it empty. @device may be NULL. */
static int list_usable(struct addresses *list, struct filter *filter, const struct device *device)
{
	int err = read_filter(filter, device) ?: wl_addresses_list(list);

	if (err) {
		list->count = 0;
		return err;
	}
	sift(list, filter);
	keep_to_vrf(list, choose_vrf(list, filter));
	if (list->count || !filter->text[0])
		return 0;
	wl_log(WL_LOG_ERROR, "no address %s matches '%s' (WEFT_IFACE, or the node's default)",
	       list->vrf ? "in this process's VRF" : "here", filter->text);
	return -ENODEV;
}

int weft_ifaces(struct weft_iface *ifaces, size_t max)
{
	struct addresses list = {};
	struct filter filter;
	int err;

	if (!ifaces && max)
		return -EINVAL;
	err = list_usable(&list, &filter, NULL);
	for (size_t i = 0; i < min_size(list.count, max); i++)
		ifaces[i] = list.at[i].iface;
	free(list.at);
	return err ?: (int)list.count;
}

static enum novelty novelty_of(const struct addresses *list, const struct address *address)
{
	enum novelty novelty = NEW_INTERFACE;

	for (const struct address *better = list->at; better < address; better++) {
		if (better->dev.index != address->dev.index)
			continue;
		if (wl_ip_is_v4(better->iface.addr.ip) == wl_ip_is_v4(address->iface.addr.ip))
			return NOTHING_NEW;
		novelty = NEW_FAMILY;
	}
	return novelty;
}

/* How many of the first addresses have no worse a rank than @worst, or than the very first */
static size_t count_down_to(const struct addresses *list, enum rank worst)
{
	size_t count = 0;

	while (count < list->count &&
	       list->at[count].iface.rank <= max_size(worst, list->at[0].iface.rank))
		count++;
	return count;
}

/* Peers get few, so each interface has one among them before any has two. */
static void add_own(struct own_ips *own, const struct addresses *list, size_t from, size_t to)
{
	for (enum novelty novelty = 0; novelty < NOVELTIES; novelty++) {
		for (size_t i = from; i < to && own->count < WEFT_CONTACT_IPS; i++)
			if (novelty_of(list, &list->at[i]) == novelty)
				memcpy(own->ips[own->count++], list->at[i].iface.addr.ip, 16);
	}
}

static void choose_locals(struct weft_locals *locals, const struct addresses *list, bool only)
{
	size_t count = count_down_to(list, only ? RANK_PRIVATE : RANK_VIRTUAL);

	*locals = (struct weft_locals){ .flags = only ? WEFT_LOCALS_ONLY : 0 };
	for (size_t i = 0; i < count && locals->count < WEFT_LOCALS_MAX; i++) {
		struct weft_local *local = &locals->at[locals->count];

		if (!only && novelty_of(list, &list->at[i]) == NOTHING_NEW)
			continue;
		memcpy(local->ip, list->at[i].iface.addr.ip, sizeof(local->ip));
		local->ifindex = list->at[i].dev.index;
		locals->count++;
	}
}

static bool is_stale(int err)
{
	return err == -EADDRNOTAVAIL || err == -EXDEV;
}

/*
 * Addresses may have gone or moved since they were listed. The module does not say which, so
 * it is then given them one more at a time. ENODEV: it takes none.
 */
static int give_locals(const struct device *device, struct weft_locals *locals)
{
	struct weft_locals taken = { .flags = locals->flags };
	int err = locals->count ? wl_ioctl(device, WEFT_IOC_LOCALS, locals) : -ENODEV;

	if (!is_stale(err))
		return err;
	for (uint32_t i = 0; i < locals->count; i++) {
		taken.at[taken.count++] = locals->at[i];
		err = wl_ioctl(device, WEFT_IOC_LOCALS, &taken);
		if (is_stale(err))
			taken.at[--taken.count] = (struct weft_local){};
		else if (err)
			return err;
	}
	return taken.count ? 0 : -ENODEV;
}

static int keep_to_loopback(const struct device *device)
{
	struct weft_locals locals = {
		.count = 1,
		.flags = WEFT_LOCALS_ONLY,
		.at[0].ifindex = LOOPBACK_INDEX,
	};

	memcpy(locals.at[0].ip, wl_ip_loopback, sizeof(wl_ip_loopback));
	return give_locals(device, &locals);
}

int wl_ifaces_use(const struct device *device, struct own_ips *own)
{
	struct addresses list = {};
	struct weft_locals locals;
	struct filter filter;
	size_t public;
	int err;

	*own = (struct own_ips){ .error = list_usable(&list, &filter, device) };
	public = count_down_to(&list, RANK_VIRTUAL);
	add_own(own, &list, 0, public);
	add_own(own, &list, public, count_down_to(&list, RANK_PRIVATE));
	choose_locals(&locals, &list, filter.text[0]);
	free(list.at);

	err = own->error == -ENOMEM ? -ENOMEM : give_locals(device, &locals);
	if (err == -ENOSPC)
		wl_log(WL_LOG_ERROR, "weft is in use in %u other VRFs of this node", WEFT_VRFS_MAX);
	if (err != -ENODEV)
		return err;
	return filter.text[0] || list.vrf ? keep_to_loopback(device) : 0;
}
