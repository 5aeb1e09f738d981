// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <linux/if.h>
#include <linux/if_ether.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>

#include "netlink.h"

#define CREATE		(NLM_F_CREATE | NLM_F_REPLACE)
#define NS_PER_TICK	64

struct request {
	struct nlmsghdr header;
	char body[496];
};

static void *tail(struct request *req)
{
	return (char *)req + req->header.nlmsg_len;
}

static void append(struct request *req, const void *data, size_t len)
{
	if (len)
		memcpy(tail(req), data, len);
	req->header.nlmsg_len += NLMSG_ALIGN(len);
}

static void begin(struct request *req, int type, int flags, const void *data, size_t len)
{
	memset(req, 0, sizeof(*req));
	req->header.nlmsg_len = NLMSG_HDRLEN;
	req->header.nlmsg_type = type;
	req->header.nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
	append(req, data, len);
}

static struct rtattr *put(struct request *req, int type, const void *data, size_t len)
{
	struct rtattr attr = { RTA_LENGTH(len), type }, *at = tail(req);

	append(req, &attr, sizeof(attr));
	append(req, data, len);
	return at;
}

static void put_u32(struct request *req, int type, uint32_t value)
{
	put(req, type, &value, sizeof(value));
}

static void put_string(struct request *req, int type, const char *text)
{
	put(req, type, text, strlen(text) + 1);
}

/* Makes @attr enclose all that was put after it. */
static void enclose(struct request *req, struct rtattr *attr)
{
	attr->rta_len = (char *)tail(req) - (char *)attr;
}

static int transact(const struct request *req)
{
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	struct {
		struct nlmsghdr header;
		struct nlmsgerr ack;
	} reply;

	if (fd < 0 || send(fd, req, req->header.nlmsg_len, 0) < 0 ||
	    recv(fd, &reply, sizeof(reply), 0) != sizeof(reply))
		test_die("talk to rtnetlink");
	close(fd);
	errno = -reply.ack.error;
	return reply.ack.error;
}

/* @module, if not NULL, is what the request needs in case the kernel cannot load it. */
static void submit(const struct request *req, const char *what, const char *module)
{
	if (transact(req) &&
	    (!module || test_node_run(NULL, "modprobe %s", module) || transact(req)))
		test_die("cannot %s", what);
}

static void begin_link(struct request *req, int type, int flags, int ifindex)
{
	struct ifinfomsg link = { .ifi_index = ifindex, .ifi_flags = IFF_UP, .ifi_change = IFF_UP };

	begin(req, type, flags, &link, sizeof(link));
}

void rtnl_add_bridge(int ifindex)
{
	struct rtattr *info, *data;
	char name[IFNAMSIZ];
	struct request req;
	uint8_t off = 0;

	if (if_indextoname(ifindex, name))
		return;
	snprintf(name, sizeof(name), "bridge%d", ifindex);
	begin_link(&req, RTM_NEWLINK, NLM_F_CREATE, ifindex);
	put_string(&req, IFLA_IFNAME, name);
	info = put(&req, IFLA_LINKINFO, NULL, 0);
	put_string(&req, IFLA_INFO_KIND, "bridge");
	data = put(&req, IFLA_INFO_DATA, NULL, 0);
	put(&req, IFLA_BR_MCAST_SNOOPING, &off, sizeof(off));
	enclose(&req, data);
	enclose(&req, info);
	submit(&req, "add a bridge", "bridge");
}

void rtnl_add_veth(int ifindex, int bridge, const char *peer_name, int peer_ifindex, int peer_ns,
		   const uint8_t *mac)
{
	struct ifinfomsg link = { .ifi_index = peer_ifindex };
	struct rtattr *info, *data, *peer;
	char name[IFNAMSIZ];
	struct request req;

	snprintf(name, sizeof(name), "port%d", ifindex);
	begin_link(&req, RTM_NEWLINK, NLM_F_CREATE, ifindex);
	put_string(&req, IFLA_IFNAME, name);
	put_u32(&req, IFLA_MASTER, bridge);
	info = put(&req, IFLA_LINKINFO, NULL, 0);
	put_string(&req, IFLA_INFO_KIND, "veth");
	data = put(&req, IFLA_INFO_DATA, NULL, 0);
	peer = put(&req, VETH_INFO_PEER, &link, sizeof(link));
	put_string(&req, IFLA_IFNAME, peer_name);
	put_u32(&req, IFLA_NET_NS_FD, peer_ns);
	put(&req, IFLA_ADDRESS, mac, ETH_ALEN);
	enclose(&req, peer);
	enclose(&req, data);
	enclose(&req, info);
	submit(&req, "add a veth pair", "veth");
}

bool rtnl_link_ready(int ifindex)
{
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE), len;
	struct {
		struct nlmsghdr header;
		struct ifinfomsg link;
		char attributes[8192];
	} reply;
	struct request req;

	begin_link(&req, RTM_GETLINK, 0, ifindex);
	if (fd < 0 || send(fd, &req, req.header.nlmsg_len, 0) < 0 ||
	    recv(fd, &reply, sizeof(reply), 0) < 0 || reply.header.nlmsg_type != RTM_NEWLINK)
		test_die("ask about link %d", ifindex);
	close(fd);

	len = IFLA_PAYLOAD(&reply.header);
	for (struct rtattr *at = IFLA_RTA(&reply.link); RTA_OK(at, len); at = RTA_NEXT(at, len))
		if (at->rta_type == IFLA_OPERSTATE)
			return *(uint8_t *)RTA_DATA(at) == IF_OPER_UP;
	return false;
}

void rtnl_del_link(int ifindex)
{
	struct request req;

	begin_link(&req, RTM_DELLINK, 0, ifindex);
	submit(&req, "delete a link", NULL);
}

void rtnl_link_up(int ifindex, unsigned int mtu)
{
	struct request req;

	begin_link(&req, RTM_SETLINK, 0, ifindex);
	if (mtu)
		put_u32(&req, IFLA_MTU, mtu);
	submit(&req, "set a link up", NULL);
}

void rtnl_link_down(int ifindex)
{
	struct request req;

	begin_link(&req, RTM_SETLINK, 0, ifindex);
	((struct ifinfomsg *)NLMSG_DATA(&req.header))->ifi_flags = 0;
	submit(&req, "set a link down", NULL);
}

void rtnl_isolate(int ifindex, int bridge, bool on)
{
	struct request req;

	begin_link(&req, RTM_SETLINK, 0, ifindex);
	put_u32(&req, IFLA_MASTER, on ? 0 : bridge);
	submit(&req, "change a port's bridge", NULL);
}

static bool is_ipv4(const uint8_t *addr)
{
	return !addr[0];
}

static void put_address(struct request *req, int type, const uint8_t *addr)
{
	if (is_ipv4(addr))
		put(req, type, addr + 12, 4);
	else
		put(req, type, addr, 16);
}

void rtnl_add_address(int ifindex, const uint8_t *addr)
{
	struct ifaddrmsg msg = {
		.ifa_family = is_ipv4(addr) ? AF_INET : AF_INET6,
		.ifa_prefixlen = is_ipv4(addr) ? 24 : 64,
		.ifa_flags = IFA_F_NODAD,
		.ifa_index = ifindex,
	};
	struct request req;

	begin(&req, RTM_NEWADDR, CREATE, &msg, sizeof(msg));
	put_address(&req, IFA_LOCAL, addr);
	submit(&req, "add an address", NULL);
}

void rtnl_add_neighbour(int ifindex, const uint8_t *addr, const uint8_t *mac)
{
	struct ndmsg msg = {
		.ndm_family = is_ipv4(addr) ? AF_INET : AF_INET6,
		.ndm_ifindex = ifindex,
		.ndm_state = NUD_PERMANENT,
	};
	struct request req;

	begin(&req, RTM_NEWNEIGH, CREATE, &msg, sizeof(msg));
	put_address(&req, NDA_DST, addr);
	put(&req, NDA_LLADDR, mac, ETH_ALEN);
	submit(&req, "add a neighbour", NULL);
}

static uint32_t probability(double percent)
{
	return percent / 100 * UINT32_MAX;
}

void rtnl_set_netem(int ifindex, const struct test_netem *netem)
{
	struct tcmsg msg = { .tcm_ifindex = ifindex, .tcm_parent = TC_H_ROOT };
	struct tc_netem_reorder reorder = { .probability = probability(netem->reorder) };
	unsigned int delay_us = netem->delay_us ?: reorder.probability ? 1000 : 0;
	struct tc_netem_qopt netem_options = {
		.latency = delay_us * 1000ULL / NS_PER_TICK,
		.limit = 10000,
		.loss = probability(netem->loss),
		.duplicate = probability(netem->duplicate),
		.gap = !!reorder.probability,
	};
	struct rtattr *options;
	struct request req;

	begin(&req, RTM_NEWQDISC, CREATE, &msg, sizeof(msg));
	put_string(&req, TCA_KIND, "netem");
	options = put(&req, TCA_OPTIONS, &netem_options, sizeof(netem_options));
	put(&req, TCA_NETEM_REORDER, &reorder, sizeof(reorder));
	enclose(&req, options);
	submit(&req, "set up netem", "sch_netem");
}
