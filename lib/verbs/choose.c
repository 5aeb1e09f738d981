// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Loading libibverbs, and choosing the device, port and GID that lead to a peer. */
#include <dlfcn.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "nic.h"

#define ANY		(-1)

#define LOAD(name)	{ "ibv_" #name, (void **)&wl_ibv.name },

struct ibv_calls wl_ibv;
static bool loaded;

/* What WEFT_RDMA=DEVICE[:PORT[:GID]] leaves open, and what the route says */
struct wish {
	char device[IBV_SYSFS_NAME_MAX];
	int port;
	int gid_index;
	bool soft;
	uint8_t source[16];
};

static void load(void)
{
	const struct {
		const char *name;
		void **pointer;
	} calls[] = { IBV_CALLS(LOAD) { "_ibv_query_gid_ex", (void **)&wl_ibv.query_gid } };
	void *library = dlopen("libibverbs.so.1", RTLD_NOW);

	loaded = library;
	for (size_t i = 0; loaded && i < ARRAY_SIZE(calls); i++) {
		*calls[i].pointer = dlsym(library, calls[i].name);
		loaded = *calls[i].pointer;
	}
	if (!loaded)
		wl_log(WL_LOG_DEBUG, "no RDMA: %s", dlerror());
}

bool wl_rdma_present(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const char *text = getenv("WEFT_RDMA");
	struct ibv_device **list;
	int count = 0;

	if ((text && !strcmp(text, "off")) || access("/dev/infiniband", F_OK))
		return false;
	pthread_once(&once, load);
	list = loaded ? wl_ibv.get_device_list(&count) : NULL;
	if (list)
		wl_ibv.free_device_list(list);
	return count;
}

/* Returns what follows ":NUMBER", or @text if that is not how it starts. */
static const char *read_index(const char *text, int *index)
{
	unsigned long value;
	char *end;

	if (text[0] != ':' || text[1] < '0' || text[1] > '9')
		return text;
	value = strtoul(text + 1, &end, 10);
	*index = (int)value;
	return value > UINT8_MAX ? text : end;
}

static int read_override(struct wish *wish)
{
	const char *text = getenv("WEFT_RDMA") ?: "";
	size_t len = strcspn(text, ":");

	wish->soft |= len > 0;
	if (len < sizeof(wish->device) && !*read_index(read_index(text + len, &wish->port),
						       &wish->gid_index)) {
		memcpy(wish->device, text, len);
		return 0;
	}
	wl_log(WL_LOG_ERROR, "WEFT_RDMA=%s is not DEVICE[:PORT[:GID_INDEX]] or off", text);
	return -EINVAL;
}

/* Connecting a UDP socket consults the routing table and sends nothing. */
static void find_source(const uint8_t peer_ip[16], uint8_t source[16])
{
	struct weft_name name = wl_name(peer_ip, 1);
	struct sockaddr_in6 addr;
	struct sockaddr *sa = (struct sockaddr *)&addr;
	socklen_t len = weft_name_to_sockaddr(&name, sa, sizeof(addr));
	int fd = socket(sa->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return;
	if (!connect(fd, sa, len) && !getsockname(fd, sa, &len) &&
	    !weft_name_from_sockaddr(sa, len, &name))
		memcpy(source, name.ip, sizeof(name.ip));
	close(fd);
}

/*
 * A RoCE v2 GID is an IP address, so the route names it. An InfiniBand port does not
 * depend on the route, but one that fits the route is better. 0 is no fit at all.
 */
static int score(const struct wish *wish, const struct ibv_gid_entry *entry)
{
	if (wish->gid_index != ANY)
		return entry->gid_index == (uint32_t)wish->gid_index;
	if (entry->gid_type == IBV_GID_TYPE_IB)
		return !entry->gid_index;
	if (entry->gid_type != IBV_GID_TYPE_ROCE_V2 || wl_ip_is_link_local(entry->gid.raw))
		return 0;
	if (!memcmp(entry->gid.raw, wish->source, sizeof(wish->source)))
		return 2;
	return wish->device[0] && wl_ip_is_v4(entry->gid.raw) == wl_ip_is_v4(wish->source);
}

static void search_port(struct ibv_context *context, uint8_t port, const struct wish *wish,
			struct outlet *outlet, int *best)
{
	struct ibv_port_attr attr = {};
	struct ibv_gid_entry entry;

	if (wl_ibv.query_port(context, port, (void *)&attr) || attr.state != IBV_PORT_ACTIVE)
		return;
	for (int i = 0; i < attr.gid_tbl_len && i <= UINT8_MAX && *best < 2; i++) {
		if (wl_ibv.query_gid(context, port, i, &entry, 0, sizeof(entry)) ||
		    score(wish, &entry) <= *best)
			continue;
		*best = score(wish, &entry);
		*outlet = (struct outlet){
			.port = port,
			.gid_index = i,
			.mtu = attr.active_mtu,
			.ethernet = attr.link_layer == IBV_LINK_LAYER_ETHERNET,
			.lid = attr.lid,
			.gid = entry.gid,
		};
	}
}

/* Returns whether it has found something better than *@best. */
static bool search(struct ibv_context *context, const struct wish *wish, struct outlet *outlet,
		   int *best)
{
	struct ibv_device_attr attr;
	int before = *best;

	if (wl_ibv.query_device(context, &attr) || (attr.vendor_id == SOFT_VENDOR && !wish->soft))
		return false;
	for (int port = 1; port <= attr.phys_port_cnt; port++)
		if (wish->port == ANY || wish->port == port)
			search_port(context, port, wish, outlet, best);
	return *best > before;
}

int wl_rdma_choose(const uint8_t peer_ip[16], bool soft, struct ibv_context **chosen,
		   struct outlet *outlet)
{
	struct wish wish = { .port = ANY, .gid_index = ANY, .soft = soft };
	int best = 0, err = read_override(&wish);
	struct ibv_device **list;

	if (err)
		return err;
	find_source(peer_ip, wish.source);
	if (*chosen)
		return search(*chosen, &wish, outlet, &best) ? 0 : -ENODEV;

	list = wl_ibv.get_device_list(NULL);
	for (struct ibv_device **device = list; device && *device; device++) {
		struct ibv_context *context, *loser;

		if ((*device)->transport_type != IBV_TRANSPORT_IB ||
		    (wish.device[0] && strcmp(wish.device, (*device)->name) != 0))
			continue;
		context = wl_ibv.open_device(*device);
		loser = context;
		if (context && search(context, &wish, outlet, &best)) {
			loser = *chosen;
			*chosen = context;
		}
		if (loser)
			wl_ibv.close_device(loser);
	}
	if (list)
		wl_ibv.free_device_list(list);
	return *chosen ? 0 : -ENODEV;
}
