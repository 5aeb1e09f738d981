// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * This node's addresses and their interfaces, as rtnetlink tells them. getifaddrs() knows
 * nothing of VRFs, and sysfs may be another namespace's. Only interfaces that have an address
 * are asked about, so a host's thousands of container ports cost nothing.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/name.h"
#include "base/util.h"
#include "core/netlink.h"

/* After net/if.h, whose names it then leaves alone */
#include <linux/rtnetlink.h>

#define REPLY_MAX	16384

typedef int take_fn(const struct nlmsghdr *reply, void *arg);

/* Sends @request, and passes each message of the answer to @take. */
static int ask(int sock, const struct nlmsghdr *request, take_fn *take, void *arg)
{
	struct nlmsghdr replies[REPLY_MAX / sizeof(struct nlmsghdr)];

	if (send(sock, request, request->nlmsg_len, 0) < 0)
		return -errno;
	for (;;) {
		ssize_t len = TEMP_FAILURE_RETRY(recv(sock, replies, sizeof(replies), 0));
		const struct nlmsghdr *reply = replies;

		if (len < 0)
			return -errno;
		if (!NLMSG_OK(reply, len))
			return -EMSGSIZE;
		for (; NLMSG_OK(reply, len); reply = NLMSG_NEXT(reply, len)) {
			int err;

			if (reply->nlmsg_type == NLMSG_DONE || reply->nlmsg_type == NLMSG_ERROR)
				return *(const int *)NLMSG_DATA(reply);
			err = take(reply, arg);
			if (err || !(reply->nlmsg_flags & NLM_F_MULTI))
				return err;
		}
	}
}

static const struct rtattr *find(const struct rtattr *attr, size_t size, unsigned int type)
{
	for (int len = (int)size; RTA_OK(attr, len); attr = RTA_NEXT(attr, len))
		if ((attr->rta_type & NLA_TYPE_MASK) == type)
			return attr;
	return NULL;
}

static const struct rtattr *find_within(const struct rtattr *nest, unsigned int type)
{
	return nest ? find(RTA_DATA(nest), RTA_PAYLOAD(nest), type) : NULL;
}

static const char *text_of(const struct rtattr *attr)
{
	return attr ? RTA_DATA(attr) : "";
}

static int take_link(const struct nlmsghdr *reply, void *arg)
{
	const struct ifinfomsg *link = NLMSG_DATA(reply);
	const struct rtattr *attrs = IFLA_RTA(link), *info, *master;
	size_t size = IFLA_PAYLOAD(reply);
	struct netdev *dev = arg;

	info = find(attrs, size, IFLA_LINKINFO);
	master = find(attrs, size, IFLA_MASTER);
	dev->flags = link->ifi_flags;
	snprintf(dev->name, sizeof(dev->name), "%s", text_of(find(attrs, size, IFLA_IFNAME)));
	snprintf(dev->kind, sizeof(dev->kind), "%s", text_of(find_within(info, IFLA_INFO_KIND)));
	if (!strcmp(dev->kind, "vrf"))
		dev->vrf = dev->index;
	else if (master && !strcmp(text_of(find_within(info, IFLA_INFO_SLAVE_KIND)), "vrf"))
		dev->vrf = *(const uint32_t *)RTA_DATA(master);
	return 0;
}

/* Fills in @dev, which has only its index. */
static int describe(int sock, struct netdev *dev)
{
	struct {
		struct nlmsghdr head;
		struct ifinfomsg link;
	} request = {
		.head = { sizeof(request), RTM_GETLINK, NLM_F_REQUEST, 0, 0 },
		.link.ifi_index = (int)dev->index,
	};
	int err = ask(sock, &request.head, take_link, dev);

	return err == -ENODEV ? 0 : err;
}

static int append(struct addresses *list, const struct address *address)
{
	/* It doubles whenever the count reaches a power of two. */
	if (!(list->count & (list->count - 1))) {
		struct address *at = realloc(list->at, (2 * list->count ?: 1) * sizeof(*at));

		if (!at)
			return -ENOMEM;
		list->at = at;
	}
	list->at[list->count++] = *address;
	return 0;
}

static int take_address(const struct nlmsghdr *reply, void *list)
{
	const struct ifaddrmsg *ifa = NLMSG_DATA(reply);
	const struct rtattr *attrs = IFA_RTA(ifa), *ip;
	size_t size = IFA_PAYLOAD(reply), len = ifa->ifa_family == AF_INET ? 4 : 16;
	struct address address = {
		.iface.addr.ip = { [10] = 0xff, 0xff },
		.iface.prefix_len = ifa->ifa_prefixlen,
		.dev.index = ifa->ifa_index,
	};

	/* On a point-to-point link, IFA_ADDRESS is the other end's. */
	ip = find(attrs, size, IFA_LOCAL) ?: find(attrs, size, IFA_ADDRESS);
	if ((ifa->ifa_family != AF_INET && ifa->ifa_family != AF_INET6) || !ip ||
	    (ifa->ifa_flags & IFA_F_DADFAILED))
		return 0;
	memcpy(address.iface.addr.ip + 16 - len, RTA_DATA(ip), len);
	snprintf(address.iface.name, sizeof(address.iface.name), "%s",
		 text_of(find(attrs, size, IFA_LABEL)));
	return wl_ip_is_unicast(address.iface.addr.ip) ? append(list, &address) : 0;
}

static int list_addresses(int sock, struct addresses *list)
{
	struct {
		struct nlmsghdr head;
		struct ifaddrmsg any;
	} request = { .head = { sizeof(request), RTM_GETADDR, NLM_F_REQUEST | NLM_F_DUMP, 0, 0 } };
	int err = ask(sock, &request.head, take_address, list);

	for (size_t i = 0; !err && i < list->count; i++) {
		struct address *address = &list->at[i], *first = list->at;

		while (first->dev.index != address->dev.index)
			first++;
		if (first == address)
			err = describe(sock, &address->dev);
		else
			address->dev = first->dev;
		if (!address->iface.name[0])
			memcpy(address->iface.name, address->dev.name, sizeof(address->dev.name));
	}
	return err;
}

/* "ip vrf exec" leaves no other trace than that each new socket is bound. */
static int find_own_vrf(int sock, uint32_t *vrf)
{
	int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), err;
	struct netdev dev = {};
	socklen_t len = sizeof(dev.index);

	if (probe < 0)
		return -errno;
	err = getsockopt(probe, SOL_SOCKET, SO_BINDTOIFINDEX, &dev.index, &len) ? -errno : 0;
	close(probe);
	if (!err && dev.index)
		err = describe(sock, &dev);
	*vrf = dev.vrf;
	return err;
}

int wl_addresses_list(struct addresses *list)
{
	int sock = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE), err;

	*list = (struct addresses){};
	if (sock < 0)
		return -errno;
	err = find_own_vrf(sock, &list->vrf) ?: list_addresses(sock, list);
	close(sock);
	return err;
}
