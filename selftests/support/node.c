// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Test nodes and the network between them. */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>

#include "netlink.h"

/* The ends of a veth pair differ in index, or the kernel takes 1 s to notice the carrier. */
#define LOOPBACK	1
#define ETH(nic)	(50 + (nic))
#define BRIDGE(lan)	(99 - (lan))
#define PORT(index, nic) (100 + TEST_NODES_MAX * (nic) + (index))

#define MAC(index, nic)	((const uint8_t[]){ 0x02, 0x88, 0, 0, nic, (index) + 1 })
#define FEATURES_MAX	128

static int current_namespace(void)
{
	int fd = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		test_die("open the network namespace");
	return fd;
}

static void enter(int ns)
{
	if (setns(ns, CLONE_NEWNET))
		test_die("setns");
}

/* Enters @ns, and returns what come_back() needs. */
static int visit(int ns)
{
	int origin = current_namespace();

	enter(ns);
	return origin;
}

static void come_back(int origin)
{
	enter(origin);
	close(origin);
}

static int enter_new_namespace(void)
{
	if (unshare(CLONE_NEWNET))
		test_die("make a network namespace");
	return current_namespace();
}

static int enter_namespace_of(uid_t owner)
{
	pid_t child = test_fork();
	char path[32];
	int fd = -1;

	if (!child) {
		test_become(owner);
		_exit(unshare(CLONE_NEWUSER | CLONE_NEWNET) ?: raise(SIGSTOP));
	}
	snprintf(path, sizeof(path), "/proc/%d/ns/net", child);
	if (waitpid(child, NULL, WUNTRACED) == child)
		fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		test_die("have user %u make a network namespace", owner);
	test_kill(child);
	enter(fd);
	return fd;
}

static void link_ioctl(unsigned long command, struct ifreq *ifr)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || ioctl(fd, command, ifr) < 0)
		test_die("ioctl %#lx on %s", command, ifr->ifr_name);
	close(fd);
}

/* IPv6 adds the local route of a new address from a work queue. */
static bool is_local(const uint8_t *addr6)
{
	struct sockaddr_in6 self = { .sin6_family = AF_INET6, .sin6_port = htons(9) };
	int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0), mtu = 0;
	socklen_t len = sizeof(mtu);

	memcpy(&self.sin6_addr, addr6, sizeof(self.sin6_addr));
	if (!connect(fd, (struct sockaddr *)&self, sizeof(self)))
		getsockopt(fd, IPPROTO_IPV6, IPV6_MTU, &mtu, &len);
	close(fd);
	return mtu > 1500;
}

void test_parse_ip(uint8_t *ip, const char *text)
{
	inet_pton(AF_INET6, "::ffff:0.0.0.0", ip);
	if (inet_pton(AF_INET, text, ip + 12) != 1 && inet_pton(AF_INET6, text, ip) != 1)
		test_die("'%s' is not an address", text);
}

static void name_node(struct test_node *node, int hub, uint8_t index)
{
	node->hub = hub;
	node->index = index;
	snprintf(node->ip4, sizeof(node->ip4), "10.88.0.%d", index + 1);
	snprintf(node->ip6, sizeof(node->ip6), "fd88::%x", index + 1);
	test_parse_ip(node->addr4, node->ip4);
	test_parse_ip(node->addr6, node->ip6);
}

static void boot_node(struct test_net *net, struct test_node *node, uid_t owner)
{
	node->fd = owner ? enter_namespace_of(owner) : enter_new_namespace();
	/* No link-local address, and so none of its chatter */
	test_write("/proc/sys/net/ipv6/conf/default/addr_gen_mode", "1");
	enter(net->hub);
	rtnl_add_veth(PORT(node->index, 0), BRIDGE(0), "eth0", ETH(0), node->fd,
		      MAC(node->index, 0));

	enter(node->fd);
	rtnl_link_up(LOOPBACK, 0);
	rtnl_link_up(ETH(0), 0);
	rtnl_add_address(ETH(0), node->addr4);
	rtnl_add_address(ETH(0), node->addr6);
	for (int i = 0; i < net->count; i++) {
		if (i == node->index)
			continue;
		rtnl_add_neighbour(ETH(0), net->node[i].addr4, MAC(i, 0));
		rtnl_add_neighbour(ETH(0), net->node[i].addr6, MAC(i, 0));
	}
	if (!test_eventually(rtnl_link_ready(ETH(0)) && is_local(node->addr6), 10000))
		test_die("node %d's link stays down", node->index);

	enter(net->hub);
	if (!test_eventually(rtnl_link_ready(PORT(node->index, 0)), 10000))
		test_die("node %d's port stays down", node->index);
}

void test_net_create(struct test_net *net, int count)
{
	if (count > TEST_NODES_MAX)
		test_die("%d nodes are too many", count);
	memset(net, 0, sizeof(*net));
	net->count = count;
	net->home = current_namespace();
	net->hub = enter_new_namespace();
	test_write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
	rtnl_add_bridge(BRIDGE(0));
	for (int i = 0; i < count; i++)
		name_node(&net->node[i], net->hub, i);
	for (int i = 0; i < count; i++)
		boot_node(net, &net->node[i], 0);
	enter(net->home);
}

void test_net_destroy(struct test_net *net)
{
	/* A test that has called test_become() has to stay where it is. */
	setns(net->home, CLONE_NEWNET);
	close(net->home);
	close(net->hub);
	while (net->count)
		close(net->node[--net->count].fd);
}

void test_net_hand_over(struct test_net *net, int index, uid_t owner)
{
	int origin = visit(net->hub);

	rtnl_del_link(PORT(index, 0));
	close(net->node[index].fd);
	boot_node(net, &net->node[index], owner);
	come_back(origin);
}

void test_net_restart(struct test_net *net, int index)
{
	test_net_hand_over(net, index, 0);
}

void test_node_enter(const struct test_node *node)
{
	enter(node->fd);
}

int test_node_visit(const struct test_node *node)
{
	return node ? visit(node->fd) : -1;
}

void test_node_leave(int origin)
{
	if (origin >= 0)
		come_back(origin);
}

int test_node_open(const struct test_node *node)
{
	int origin = test_node_visit(node);
	int fd = open(WEFT_DEVICE, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		test_die("open " WEFT_DEVICE);
	test_node_leave(origin);
	return fd;
}

int test_node_run(const struct test_node *node, const char *format, ...)
{
	char command[2048], *argv[] = { "sh", "-c", command, NULL };
	int origin = node ? visit(node->fd) : -1;
	va_list args;
	pid_t pid;

	va_start(args, format);
	if (vsnprintf(command, sizeof(command), format, args) >= (int)sizeof(command))
		test_die("the command is too long");
	va_end(args);

	fflush(NULL);
	errno = posix_spawn(&pid, "/bin/sh", NULL, NULL, argv, environ);
	if (errno)
		test_die("run %s", command);
	if (node)
		come_back(origin);
	return test_wait(pid);
}

void test_node_ip(const struct test_node *node, const char *format, ...)
{
	char commands[1536];
	va_list args;

	va_start(args, format);
	vsnprintf(commands, sizeof(commands), format, args);
	va_end(args);
	if (test_node_run(node, "exec ip -batch - <<END\n%s\nEND", commands))
		test_die("ip fails on node %d", node->index);
}

void test_node_plug(const struct test_node *node, int nic, int lan, const char *ip)
{
	int origin = visit(node->hub), port = PORT(node->index, nic);
	char name[IFNAMSIZ];
	uint8_t addr[16];

	snprintf(name, sizeof(name), "eth%d", nic);
	rtnl_add_bridge(BRIDGE(lan));
	rtnl_add_veth(port, BRIDGE(lan), name, ETH(nic), node->fd, MAC(node->index, nic));

	enter(node->fd);
	rtnl_link_up(ETH(nic), 0);
	if (ip) {
		test_parse_ip(addr, ip);
		rtnl_add_address(ETH(nic), addr);
	}
	if (!test_eventually(rtnl_link_ready(ETH(nic)) && (!ip || !addr[0] || is_local(addr)),
			     10000))
		test_die("node %d's %s stays down", node->index, name);

	enter(node->hub);
	if (!test_eventually(rtnl_link_ready(port), 10000))
		test_die("the port of node %d's %s stays down", node->index, name);
	come_back(origin);
}

void test_nic_netem(const struct test_node *node, int nic, const struct test_netem *netem)
{
	static const struct test_netem none;
	int origin = visit(node->hub);

	rtnl_set_netem(PORT(node->index, nic), netem ?: &none);
	come_back(origin);
}

void test_nic_power(const struct test_node *node, int nic, bool on)
{
	int origin = visit(node->fd);

	if (on)
		rtnl_link_up(ETH(nic), 0);
	else
		rtnl_link_down(ETH(nic));
	come_back(origin);
}

void test_nic_mtu(const struct test_node *node, int nic, unsigned int mtu, unsigned int port_mtu)
{
	int origin = visit(node->fd);

	rtnl_link_up(ETH(nic), mtu);
	enter(node->hub);
	rtnl_link_up(PORT(node->index, nic), port_mtu);
	come_back(origin);
}

void test_node_netem(const struct test_node *node, const struct test_netem *netem)
{
	test_nic_netem(node, 0, netem);
}

void test_net_netem(const struct test_net *net, const struct test_netem *netem)
{
	for (int i = 0; i < net->count; i++) {
		test_node_offloads_off(&net->node[i]);
		test_node_netem(&net->node[i], netem);
	}
}

static void ethtool(void *command)
{
	struct ifreq ifr = { .ifr_name = "eth0", .ifr_data = command };

	link_ioctl(SIOCETHTOOL, &ifr);
}

void test_node_offloads_off(const struct test_node *node)
{
	struct {
		struct ethtool_gstrings head;
		char name[FEATURES_MAX][ETH_GSTRING_LEN];
	} names = { .head = { .cmd = ETHTOOL_GSTRINGS, .string_set = ETH_SS_FEATURES } };
	struct {
		struct ethtool_sfeatures head;
		struct ethtool_set_features_block block[FEATURES_MAX / 32];
	} set = { .head.cmd = ETHTOOL_SFEATURES };
	int origin = visit(node->fd);

	ethtool(&names);
	set.head.size = (names.head.len + 31) / 32;
	for (unsigned int i = 0; i < names.head.len; i++) {
		if (strstr(names.name[i], "segmentation"))
			set.block[i / 32].valid |= 1U << i % 32;
	}
	ethtool(&set);
	come_back(origin);
}

void test_node_blackhole(const struct test_node *node, bool on)
{
	int origin = visit(node->hub);

	rtnl_isolate(PORT(node->index, 0), BRIDGE(0), on);
	come_back(origin);
}

void test_node_mtu(const struct test_node *node, unsigned int mtu, unsigned int port_mtu)
{
	test_nic_mtu(node, 0, mtu, port_mtu);
}

static void node_ioctl(const struct test_node *node, unsigned long command, const void *arg)
{
	int fd = test_node_open(node);

	if (ioctl(fd, command, arg))
		test_die("ioctl %#lx on " WEFT_DEVICE, command);
	close(fd);
}

void test_node_info(const struct test_node *node, struct weft_node_info *info)
{
	memset(info, 0, sizeof(*info));
	node_ioctl(node, WEFT_IOC_NODE_INFO, info);
}

uint64_t test_node_stat(const struct test_node *node, unsigned int stat)
{
	struct weft_node_info info;

	test_node_info(node, &info);
	return info.stat[stat];
}

void test_node_set(const struct test_node *node, const struct weft_tunables *tunables)
{
	node_ioctl(node, WEFT_IOC_NODE_SET, tunables);
}

void test_node_encrypt(const struct test_node *node, bool on)
{
	struct weft_node_info info;

	test_node_info(node, &info);
	info.tunables.encrypt = on;
	test_node_set(node, &info.tunables);
}

void test_node_death_ms(const struct test_node *node, unsigned int ms)
{
	struct weft_node_info info;

	test_node_info(node, &info);
	info.tunables.death_ms = ms;
	test_node_set(node, &info.tunables);
}

void test_node_keys(const struct test_node *node, const char *names)
{
	struct weft_keys keys = { .count = strlen(names) };

	for (unsigned int i = 0; i < keys.count; i++)
		test_fill(keys.key[i], WEFT_KEY_SIZE, names[i]);
	node_ioctl(node, WEFT_IOC_KEY_SET, &keys);
}

void test_share_machine(bool on)
{
	test_write("/sys/module/weft/parameters/local", on ? "machine" : "namespace");
}
