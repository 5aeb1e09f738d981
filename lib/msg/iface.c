// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Which of this node's addresses to give to peers. */
#include <arpa/inet.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "core/device.h"

enum rank {
	RANK_REAL,
	RANK_VIRTUAL,	/* a bridge or tunnel, which may still be the way out */
	RANK_PRIVATE,	/* one for this host's containers, or with no carrier */
	RANK_LOOPBACK,
	RANKS,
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

static int read_filter(struct filter *filter)
{
	const char *text = getenv("WEFT_IFACE");
	struct weft_node_info info;

	*filter = (struct filter){ .bits = -1 };
	if (!text || !*text)
		text = wl_node_info(&info) ? "" : info.tunables.iface;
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

static bool is_loopback(const struct sockaddr *sa)
{
	if (sa->sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)sa)->sin6_addr);
	return ntohl(((const struct sockaddr_in *)sa)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

/* The driver is asked through a socket, since sysfs may be another namespace's. */
static enum rank rank_of(const struct ifaddrs *ifa, int sock)
{
	static const char *const private[] = {
		"docker*", "br-*", "virbr*", "podman*", "cni*", "lx[cd]br*", NULL
	};
	static const char *const virtual[] = {
		"bridge", "tun", "dummy", "wireguard", "vxlan", NULL,
	};
	struct ethtool_drvinfo info = { .cmd = ETHTOOL_GDRVINFO };
	struct ifreq request = { .ifr_data = (char *)&info };

	/* Where the network routes to each host, a node's own address is on the loopback device. */
	if (ifa->ifa_flags & IFF_LOOPBACK)
		return is_loopback(ifa->ifa_addr) ? RANK_LOOPBACK : RANK_VIRTUAL;
	if (is_one_of(ifa->ifa_name, private))
		return RANK_PRIVATE;
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", ifa->ifa_name);
	if (!ioctl(sock, SIOCETHTOOL, &request) && is_one_of(info.driver, virtual))
		return ifa->ifa_flags & IFF_RUNNING ? RANK_VIRTUAL : RANK_PRIVATE;
	return ifa->ifa_flags & IFF_RUNNING ? RANK_REAL : RANK_VIRTUAL;
}

static bool describe(const struct ifaddrs *ifa, int family, struct weft_iface *iface)
{
	size_t len = family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
	struct weft_name mask;

	memset(iface, 0, sizeof(*iface));
	if (!(ifa->ifa_flags & IFF_UP) || !ifa->ifa_addr || ifa->ifa_addr->sa_family != family ||
	    weft_name_from_sockaddr(ifa->ifa_addr, len, &iface->addr))
		return false;

	snprintf(iface->name, sizeof(iface->name), "%s", ifa->ifa_name);
	if (!weft_name_from_sockaddr(ifa->ifa_netmask, len, &mask))
		for (int i = family == AF_INET ? 12 : 0; i < 16; i++)
			iface->prefix_len += __builtin_popcount(mask.ip[i]);
	return true;
}

static int collect(const struct ifaddrs *all, const struct filter *filter, int sock,
		   struct weft_iface *list, size_t max)
{
	struct weft_iface iface;
	size_t count = 0;

	for (unsigned int pass = 0; pass < 2 * RANKS; pass++) {
		for (const struct ifaddrs *ifa = all; ifa; ifa = ifa->ifa_next) {
			if (!describe(ifa, pass % 2 ? AF_INET6 : AF_INET, &iface) ||
			    !passes(filter, &iface) || rank_of(ifa, sock) != pass / 2)
				continue;
			iface.rank = pass / 2;
			if (count < max)
				list[count] = iface;
			count++;
		}
	}
	return (int)count;
}

int weft_ifaces(struct weft_iface *list, size_t max)
{
	struct filter filter;
	struct ifaddrs *all;
	int count, sock;

	if (!list && max)
		return -EINVAL;
	count = read_filter(&filter);
	if (count)
		return count;
	if (getifaddrs(&all))
		return -errno;

	sock = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	count = sock < 0 ? -errno : collect(all, &filter, sock, list, max);
	if (sock >= 0)
		close(sock);
	freeifaddrs(all);
	if (count || !filter.text[0])
		return count;
	wl_log(WL_LOG_ERROR, "no address here matches '%s' (WEFT_IFACE, or the node's default)",
	       filter.text);
	return -ENODEV;
}
