// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* CDMs, ids, jobs and datagrams. */
#include <ifaddrs.h>
#include <inttypes.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "raw.h"

#define LIST_MAX	32
#define OWN_POST	0xca11

const struct weft_attach raw_shape = {
	.abi = WEFT_ABI_VERSION,
	.sq_size = WEFT_RING_MIN,
	.rx_size = WEFT_RING_MIN,
	.cq_entries = RAW_CQ,
};

int raw_ioctl(int fd, unsigned long command, const void *arg)
{
	return ioctl(fd, command, arg) ? -errno : 0;
}

int64_t raw_must(int64_t result, const char *what)
{
	if (result < 0) {
		errno = -result;
		test_die("%s", what);
	}
	return result;
}

int raw_attach(struct raw_cdm *cdm, const struct test_node *node, const struct weft_attach *shape)
{
	struct weft_attach attach = *shape;
	int origin = test_node_visit(node), err;

	*cdm = (struct raw_cdm){};
	err = wl_device_attach(&cdm->dev, &attach);
	/* The error must be that of ATTACH, and not of open(2). */
	if (err)
		close(test_node_open(NULL));
	test_node_leave(origin);
	return err;
}

int raw_attach_job(struct raw_cdm *cdm, const struct test_node *node, uint32_t ptag)
{
	struct weft_attach shape = raw_shape;

	shape.ptag = ptag;
	return raw_attach(cdm, node, &shape);
}

void raw_take_id(struct raw_cdm *cdm, const uint8_t *ip, uint32_t id)
{
	cdm->addr = raw_addr(ip, raw_must(raw_id_alloc(cdm, id, 1), "take an id"));
	raw_must(raw_id_enable(cdm, cdm->addr.id, 0), "enable an id");
}

void raw_open(struct raw_cdm *cdm, const struct test_node *node, uint32_t ptag)
{
	static const uint8_t loopback[16] = { [10] = 0xff, 0xff, 127, 0, 0, 1 };

	raw_must(raw_attach_job(cdm, node, ptag), "attach");
	raw_take_id(cdm, node ? node->addr4 : loopback, WEFT_ID_AUTO);
}

unsigned int raw_parse_ips(uint8_t list[][16], unsigned int max, const char *ips)
{
	unsigned int count = 0;
	char word[64];

	for (int len; sscanf(ips, "%63s%n", word, &len) == 1; ips += len) {
		if (count == max)
			test_die("there are more than %u addresses", max);
		test_parse_ip(list[count++], word);
	}
	return count;
}

static unsigned int holder_of(const struct ifaddrs *all, const uint8_t *ip)
{
	for (const struct ifaddrs *ifa = all; ifa; ifa = ifa->ifa_next) {
		bool ipv4 = ifa->ifa_addr && ifa->ifa_addr->sa_family == AF_INET;
		size_t len = ipv4 ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
		struct weft_name name;

		if (!weft_name_from_sockaddr(ifa->ifa_addr, len, &name) &&
		    !memcmp(name.ip, ip, sizeof(name.ip)))
			return if_nametoindex(ifa->ifa_name);
	}
	test_die("no interface has the address");
}

int raw_locals(const struct raw_cdm *cdm, const struct test_node *node, uint32_t flags,
	       const char *ips)
{
	uint8_t list[WEFT_LOCALS_MAX][16];
	struct weft_locals locals = { .count = raw_parse_ips(list, WEFT_LOCALS_MAX, ips) };
	int origin = test_node_visit(node);
	struct ifaddrs *all;

	locals.flags = flags;
	if (getifaddrs(&all))
		test_die("list the addresses");
	for (unsigned int i = 0; i < locals.count; i++) {
		memcpy(locals.at[i].ip, list[i], sizeof(list[i]));
		locals.at[i].ifindex = holder_of(all, list[i]);
	}
	freeifaddrs(all);
	test_node_leave(origin);
	return raw_ioctl(cdm->dev.fd, WEFT_IOC_LOCALS, &locals);
}

void raw_open_on(struct raw_cdm *cdm, const struct test_node *node, uint32_t flags,
		 const char *ips)
{
	uint8_t list[WEFT_LOCALS_MAX][16];

	raw_parse_ips(list, WEFT_LOCALS_MAX, ips);
	raw_must(raw_attach_job(cdm, node, WEFT_PTAG_DEFAULT), "attach");
	raw_must(raw_locals(cdm, node, flags, ips), "give the local addresses");
	raw_take_id(cdm, list[0], WEFT_ID_AUTO);
}

void raw_close(struct raw_cdm *cdm)
{
	if (munmap(cdm->dev.ctl, cdm->dev.map_size) || close(cdm->dev.fd))
		test_die("close a CDM");
}

int raw_poll(const struct raw_cdm *cdm, int ms)
{
	struct pollfd wanted = { .fd = cdm->dev.fd, .events = POLLIN };

	if (poll(&wanted, 1, ms) < 0)
		test_die("poll");
	return wanted.revents;
}

bool raw_woken(const struct raw_cdm *cdm)
{
	uint64_t deadline = test_deadline(RAW_PATIENCE_MS);

	return raw_poll(cdm, 1000 + test_ms(RAW_PATIENCE_MS)) & POLLIN && !test_expired(deadline);
}

int64_t raw_id_alloc(const struct raw_cdm *cdm, uint32_t base, uint32_t count)
{
	return wl_ids_alloc(&cdm->dev, &base, count) ?: (int64_t)base;
}

static int enable_id(const struct raw_cdm *cdm, struct weft_id_enable enable)
{
	memcpy(enable.name, cdm->addr.ip, sizeof(enable.name));
	return raw_ioctl(cdm->dev.fd, WEFT_IOC_ID_ENABLE, &enable);
}

int raw_id_enable(const struct raw_cdm *cdm, uint32_t id, uint32_t counter)
{
	return enable_id(cdm, (struct weft_id_enable){ .id = id, .counter = counter });
}

void raw_take_marked_id(struct raw_cdm *cdm, uint32_t dscp)
{
	struct weft_id_enable enable = { .dscp = WEFT_DSCP_SET | dscp };

	enable.id = raw_must(raw_id_alloc(cdm, WEFT_ID_AUTO, 1), "take an id");
	raw_must(enable_id(cdm, enable), "enable an id");
	cdm->addr.id = enable.id;
}

struct weft_addr raw_addr(const uint8_t *ip, uint32_t id)
{
	struct weft_addr addr = { .id = id };

	memcpy(addr.ip, ip, sizeof(addr.ip));
	return addr;
}

int raw_admin(const struct test_node *node, unsigned long command, const void *arg)
{
	int fd = test_node_open(node), err = raw_ioctl(fd, command, arg);

	close(fd);
	return err;
}

int raw_job_add(const struct test_node *node, uint32_t ptag, uid_t user, unsigned int quota,
		uint64_t limit)
{
	struct weft_job_spec spec = { .ptag = ptag, .user_count = 1, .users = { user } };

	spec.limit[quota] = limit;
	return raw_admin(node, WEFT_IOC_JOB_ADD, &spec);
}

int raw_job_del(const struct test_node *node, uint32_t ptag)
{
	return raw_admin(node, WEFT_IOC_JOB_DEL, &(struct weft_job_name){ .ptag = ptag });
}

unsigned int raw_list(int fd, uint32_t kind, void *entries, size_t size, unsigned int max)
{
	struct weft_list list = {
		.kind = kind,
		.entry_size = size,
		.count = max,
		.entries = (uintptr_t)entries,
	};

	memset(entries, 0, size * max);
	raw_must(raw_ioctl(fd, WEFT_IOC_LIST, &list), "list");
	return list.count;
}

unsigned int raw_count(const struct test_node *node, uint32_t kind)
{
	char entries[WEFT_LIST_MAX];
	int fd = test_node_open(node);
	unsigned int count = raw_list(fd, kind, entries, 1, sizeof(entries));

	close(fd);
	return count;
}

struct weft_link_info raw_link(const struct test_node *node, uint64_t peer)
{
	struct weft_link_info links[LIST_MAX], found = {};
	int fd = test_node_open(node);
	unsigned int count = raw_list(fd, WEFT_LIST_LINKS, links, sizeof(*links), LIST_MAX);

	close(fd);
	while (count--)
		if (links[count].node == peer && links[count].users >= found.users)
			found = links[count];
	if (!found.node)
		test_die("there is no link to node %#" PRIx64, peer);
	return found;
}

struct weft_rail_info raw_rail(const struct test_node *node, const char *iface)
{
	struct weft_rail_info rails[LIST_MAX], found = {};
	unsigned int ifindex = test_ifindex(node, iface);
	int fd = test_node_open(node);
	unsigned int count = raw_list(fd, WEFT_LIST_RAILS, rails, sizeof(*rails), LIST_MAX);

	close(fd);
	while (count--)
		if (rails[count].ifindex == ifindex && rails[count].state >= found.state)
			found = rails[count];
	return found;
}

uint64_t raw_used(const struct raw_cdm *cdm, unsigned int quota)
{
	struct weft_job_info jobs[LIST_MAX];
	unsigned int count = raw_list(cdm->dev.fd, WEFT_LIST_JOBS, jobs, sizeof(*jobs), LIST_MAX);

	for (const struct weft_job_info *job = jobs; job < jobs + count; job++) {
		if (job->spec.ptag == cdm->dev.job &&
		    (job->spec.ptag || job->spec.users[0] == geteuid()))
			return job->used[quota];
	}
	test_die("job %u is not listed", cdm->dev.job);
}

uint32_t raw_waits(const struct test_node *node)
{
	struct weft_vc_info vcs[LIST_MAX];
	int fd = test_node_open(node);
	unsigned int count = raw_list(fd, WEFT_LIST_VCS, vcs, sizeof(*vcs), LIST_MAX);
	uint32_t waits = 0;

	close(fd);
	while (count--)
		waits |= vcs[count].waits;
	return waits;
}

bool raw_vc_has_ended(const struct test_node *node)
{
	struct weft_vc_info vc;
	int fd = test_node_open(node);
	unsigned int count = raw_list(fd, WEFT_LIST_VCS, &vc, sizeof(vc), 1);

	close(fd);
	return count && vc.state == WEFT_VC_ENDED;
}

bool raw_idle(const struct test_node *node)
{
	struct weft_job_info jobs[LIST_MAX];
	int fd = test_node_open(node);
	unsigned int count = raw_list(fd, WEFT_LIST_JOBS, jobs, sizeof(*jobs), LIST_MAX);
	uint64_t used = 0;
	char entry;

	while (count--) {
		for (int quota = 0; quota < WEFT_QUOTAS; quota++)
			used |= jobs[count].used[quota];
	}
	used |= raw_list(fd, WEFT_LIST_CDMS, &entry, 1, 1);
	used |= raw_list(fd, WEFT_LIST_VCS, &entry, 1, 1);
	close(fd);
	return !used;
}

int raw_post(const struct raw_cdm *cdm, uint64_t post, const struct weft_addr *peer, size_t len)
{
	struct weft_dgram_post arg = { .post = post, .id = cdm->addr.id, .len = len };

	if (peer)
		arg.peer = *peer;
	else
		arg.flags = WEFT_DGRAM_WILDCARD;
	test_fill(arg.data, sizeof(arg.data), post);
	return raw_ioctl(cdm->dev.fd, WEFT_IOC_DGRAM_POST, &arg);
}

int raw_cancel(const struct raw_cdm *cdm, uint64_t post)
{
	return raw_ioctl(cdm->dev.fd, WEFT_IOC_DGRAM_CANCEL, &(struct weft_dgram_cancel){ post });
}

int raw_test(const struct raw_cdm *cdm, uint64_t post, uint32_t flags, int timeout_ms,
	     struct weft_dgram_test *result)
{
	*result = (struct weft_dgram_test){
		.post = post,
		.flags = flags,
		.timeout_ms = timeout_ms,
	};
	return raw_ioctl(cdm->dev.fd, WEFT_IOC_DGRAM_TEST, result);
}

struct weft_dgram_test raw_collect(const struct raw_cdm *cdm, uint64_t post)
{
	struct weft_dgram_test result;

	raw_must(raw_test(cdm, post, 0, test_ms(RAW_PATIENCE_MS), &result), "collect a datagram");
	return result;
}

bool raw_met(const struct raw_cdm *cdm, uint64_t post, const struct weft_addr *peer,
	     uint64_t theirs, size_t len)
{
	static const uint8_t zeros[WEFT_DGRAM_MAX];
	struct weft_dgram_test got = raw_collect(cdm, post);

	if (got.state == WEFT_DGRAM_COMPLETED && !got.error && got.node && got.len == len &&
	    got.id == cdm->addr.id && !memcmp(&got.peer, peer, sizeof(*peer)) &&
	    !memcmp(got.data + len, zeros, sizeof(zeros) - len))
		return test_matches(got.data, len, theirs);
	fprintf(stderr, "# post %llu of id %u: state %u, error %u, %u bytes from id %u\n",
		got.post, got.id, got.state, got.error, got.len, got.peer.id);
	return false;
}

int raw_call(const struct raw_cdm *cdm, const struct weft_addr *peer)
{
	return raw_post(cdm, OWN_POST, peer, 0) ?: -(int)raw_collect(cdm, OWN_POST).error;
}

int raw_exchange(const struct raw_cdm *from, const struct raw_cdm *to)
{
	int err = raw_post(to, OWN_POST + 1, NULL, 0);

	if (err)
		return err;
	err = raw_call(from, &to->addr);
	if (err)
		raw_must(raw_cancel(to, OWN_POST + 1), "cancel a wildcard that nothing met");
	if (raw_collect(to, OWN_POST + 1).error && !err)
		test_die("only one side of an exchange completed");
	return err;
}
