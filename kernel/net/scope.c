// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Checks the addresses that a process has chosen, and finds their VRF and their speeds. */
#include <linux/ethtool.h>
#include <linux/rtnetlink.h>
#include <net/ipv6.h>
#include <net/l3mdev.h>

#include "scope.h"

static u32 speed_of(struct net_device *dev)
{
	struct ethtool_link_ksettings settings;

	if (weft_is_anchor(dev))
		return WEFT_SPEED_ROUTED;
	if (!netif_running(dev) || __ethtool_get_link_ksettings(dev, &settings) ||
	    settings.base.speed == (u32)SPEED_UNKNOWN)
		return 0;
	return settings.base.speed;
}

/* An earlier address of the same interface and family, or -1 */
static int sibling(const struct weft_scope *scope, const struct weft_locals *locals, int n)
{
	int i;

	for (i = 0; i < n; i++)
		if (locals->at[i].ifindex == locals->at[n].ifindex &&
		    ipv6_addr_v4mapped(&scope->at[i].ip) == ipv6_addr_v4mapped(&scope->at[n].ip))
			return i;
	return -1;
}

static int add(struct weft_scope *scope, struct net *net, const struct weft_locals *locals, int n)
{
	struct net_device *dev = __dev_get_by_index(net, locals->at[n].ifindex);
	struct weft_address *address = &scope->at[n];
	int earlier;

	memcpy(&address->ip, locals->at[n].ip, sizeof(address->ip));
	if (locals->at[n].reserved || !weft_route_unicast(&address->ip))
		return -EINVAL;
	if (!dev || !weft_dev_has(dev, &address->ip))
		return -EADDRNOTAVAIL;
	if (n && scope->vrf != l3mdev_master_ifindex(dev))
		return -EXDEV;

	scope->vrf = l3mdev_master_ifindex(dev);
	earlier = sibling(scope, locals, n);
	address->megabits = earlier < 0 ? speed_of(dev) : scope->at[earlier].megabits;
	if (earlier < 0 && !weft_is_loopback(&address->ip))
		scope->offered |= BIT(n);
	return 0;
}

int weft_scope_make(struct weft_scope *scope, struct net *net, const struct weft_locals *locals)
{
	int err = 0;

	*scope = (struct weft_scope){ .only = locals->flags & WEFT_LOCALS_ONLY };
	if (locals->flags & ~WEFT_LOCALS_ONLY || locals->count > WEFT_LOCALS_MAX ||
	    (scope->only && !locals->count))
		return -EINVAL;

	rtnl_lock();
	while (!err && scope->count < locals->count)
		err = add(scope, net, locals, scope->count++);
	rtnl_unlock();
	return err;
}
