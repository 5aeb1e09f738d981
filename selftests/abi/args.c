// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Each ioctl's bad arguments: a specific errno, and no change. */
#include <net/if.h>
#include <sys/ioctl.h>

#include "support/raw_harness.h"

/* Calls @command with a copy of @good that the statement has spoilt, as "bad". */
#define spoilt(fd, command, good, statement) ({		\
	__auto_type bad = (good);			\
							\
	statement;					\
	raw_ioctl(fd, WEFT_IOC_##command, &bad);	\
})

/* All that a failed call might have changed */
struct state {
	struct weft_tunables tunables;
	uint64_t keys;
	uint8_t fingerprint[WEFT_KEYS_MAX][WEFT_FINGERPRINT_SIZE];
	struct weft_job_info jobs[4];
	struct weft_cdm_info cdms[4];
	uint64_t vcs;
	uint32_t rx_tail;
	uint32_t cq_tail;
};

FIXTURE(args) {
	struct raw_cdm a, b, remote;
	struct raw_vc local, wire;
	struct state before;
	int fd;		/* a's */
	int blank;	/* not attached */
};

static void observe(struct state *state, const struct raw_cdm *cdm)
{
	struct weft_node_info info;

	test_node_info(&net.node[0], &info);
	state->tunables = info.tunables;
	state->keys = info.keys;
	memcpy(state->fingerprint, info.fingerprint, sizeof(info.fingerprint));
	raw_list(cdm->dev.fd, WEFT_LIST_JOBS, state->jobs, sizeof(*state->jobs), 4);
	raw_list(cdm->dev.fd, WEFT_LIST_CDMS, state->cdms, sizeof(*state->cdms), 4);
	state->vcs = raw_count(&net.node[0], WEFT_LIST_VCS);
	state->rx_tail = load_acquire(&cdm->dev.ctl->rx_tail);
	state->cq_tail = load_acquire(&cdm->dev.ctl->cq_tail);
}

static bool unchanged(const FIXTURE_DATA(args) * self)
{
	struct state now;

	observe(&now, &self->a);
	return !memcmp(&now, &self->before, sizeof(now));
}

FIXTURE_SETUP(args)
{
	struct raw_vc far;

	raw_open_ends(&self->a, &self->b, &(struct raw_route)RAW_LOCAL);
	raw_open_at(&self->remote, 1, false, WEFT_ID_AUTO);
	raw_join(&self->local, &self->a, &far, &self->b);
	raw_join(&self->wire, &self->a, &far, &self->remote);
	self->fd = self->a.dev.fd;
	self->blank = test_node_open(&net.node[0]);
	/* An earlier test's CDMs and VCs count for a while after they have left the lists. */
	ASSERT_TRUE(raw_eventually(raw_used(&self->a, WEFT_QUOTA_CDMS) == 3 &&
				   raw_used(&self->a, WEFT_QUOTA_VCS) == 4));
	observe(&self->before, &self->a);
}

FIXTURE_TEARDOWN_PARENT(args)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

static const unsigned long cdm_commands[] = {
	WEFT_IOC_ID_ALLOC, WEFT_IOC_ID_FREE, WEFT_IOC_ID_ENABLE,
	WEFT_IOC_DGRAM_POST, WEFT_IOC_DGRAM_TEST, WEFT_IOC_DGRAM_CANCEL,
	WEFT_IOC_VC_CONNECT, WEFT_IOC_VC_CLOSE, WEFT_IOC_VC_MAP, WEFT_IOC_VC_WAKE, WEFT_IOC_VC_SEND,
	WEFT_IOC_VC_PAUSE, WEFT_IOC_LOCALS,
	WEFT_IOC_MR_REG, WEFT_IOC_MR_CLOSE, WEFT_IOC_RMA, WEFT_IOC_MR_COUNT, WEFT_IOC_VC_POLL,
};

static const unsigned long admin_commands[] = {
	WEFT_IOC_NODE_SET, WEFT_IOC_KEY_SET, WEFT_IOC_JOB_ADD, WEFT_IOC_JOB_DEL,
};

static const uint8_t link_local[16] = { 0xfe, 0x80, [15] = 1 };
static const uint8_t multicast[16] = { [10] = 0xff, 0xff, 224, 0, 0, 1 };
static const uint8_t unrouted[16] = { [10] = 0xff, 0xff, 10, 89, 0, 1 };

static unsigned long resized(unsigned long command, size_t size)
{
	return _IOC(_IOC_DIR(command), _IOC_TYPE(command), _IOC_NR(command), size);
}

/* Whether every call on a CDM fails so */
static bool all_fail(int fd, int error)
{
	static char zeros[512];

	for (size_t i = 0; i < ARRAY_SIZE(cdm_commands); i++) {
		if (raw_ioctl(fd, cdm_commands[i], zeros) != error) {
			fprintf(stderr, "# ioctl %#lx: %m\n", cdm_commands[i]);
			return false;
		}
	}
	return sq_kick(&(struct device){ .fd = fd }, 0) == error;
}

TEST_F(args, calls_need_a_live_cdm_of_the_callers_own)
{
	pid_t child = test_fork();

	if (!child)
		_exit(!all_fail(self->fd, -EPERM));
	EXPECT_EQ(0, test_wait(child));
	EXPECT_TRUE(all_fail(self->blank, -ENOTCONN));
	ASSERT_TRUE(unchanged(self));
	ASSERT_EQ(0, munmap(self->a.dev.ctl, self->a.dev.map_size));
	EXPECT_TRUE(all_fail(self->fd, -ESHUTDOWN));
}

TEST_F(args, unknown_commands_and_unreadable_arguments)
{
	const void *nowhere = (void *)RAW_UNMAPPED;
	char byte;

	EXPECT_EQ(-ENOTTY, raw_ioctl(self->fd, _IO(WEFT_IOC_TYPE, 0x1f), NULL));
	EXPECT_EQ(-ENOTTY, raw_ioctl(self->fd, _IO(WEFT_IOC_TYPE, 0xff), NULL));
	EXPECT_EQ(-ENOTTY, raw_ioctl(self->fd, _IO(WEFT_IOC_TYPE + 1, 1), NULL));
	EXPECT_EQ(-EINVAL, sq_kick(&self->a.dev, 2));
	for (size_t i = 0; i < ARRAY_SIZE(cdm_commands); i++)
		EXPECT_EQ(-EFAULT, raw_ioctl(self->fd, cdm_commands[i], nowhere));
	for (size_t i = 0; i < ARRAY_SIZE(admin_commands); i++)
		EXPECT_EQ(-EFAULT, raw_ioctl(self->blank, admin_commands[i], nowhere));
	EXPECT_EQ(-EFAULT, raw_ioctl(self->blank, WEFT_IOC_ATTACH, nowhere));
	EXPECT_EQ(-EFAULT, raw_ioctl(self->blank, WEFT_IOC_NODE_INFO, nowhere));
	EXPECT_EQ(-EFAULT, raw_ioctl(self->blank, WEFT_IOC_LIST, nowhere));
	EXPECT_EQ(-1, read(self->fd, &byte, 1));
	EXPECT_EQ(-1, lseek(self->fd, 0, SEEK_SET));
	ASSERT_TRUE(unchanged(self));
}

static const void *read_only(const void *arg, size_t size)
{
	void *copy = memcpy(raw_pages(size, false), arg, size);

	raw_must(mprotect(copy, size, PROT_READ), "mprotect");
	return copy;
}

TEST_F(args, a_result_that_cannot_be_written_undoes_the_call)
{
	struct weft_id_range range = { WEFT_ID_AUTO, 1 };
	struct weft_iov iov = { (uintptr_t)&range, 1 };
	struct weft_mr_spec pin = { .iov = (uintptr_t)&iov, .iov_count = 1, .flags = RW };
	struct weft_vc_connect connect = { .id = self->a.addr.id, .peer = self->a.addr };
	struct weft_vc_map map = { .vc = self->local.handle };
	struct weft_dgram_test test = { .post = 1 };
	int fd = self->fd;

	ASSERT_EQ(0, raw_post(&self->a, 1, NULL, 0));
	ASSERT_EQ(0, raw_cancel(&self->a, 1));
	observe(&self->before, &self->a);
	EXPECT_EQ(-EFAULT, raw_ioctl(self->blank, WEFT_IOC_ATTACH,
				     read_only(&raw_shape, sizeof(raw_shape))));
	EXPECT_EQ(-EFAULT, raw_ioctl(fd, WEFT_IOC_ID_ALLOC, read_only(&range, sizeof(range))));
	EXPECT_EQ(-EFAULT, raw_ioctl(fd, WEFT_IOC_DGRAM_TEST, read_only(&test, sizeof(test))));
	EXPECT_EQ(-EFAULT,
		  raw_ioctl(fd, WEFT_IOC_VC_CONNECT, read_only(&connect, sizeof(connect))));
	EXPECT_EQ(-EFAULT, raw_ioctl(fd, WEFT_IOC_VC_MAP, read_only(&map, sizeof(map))));
	EXPECT_EQ(-EFAULT, raw_ioctl(fd, WEFT_IOC_MR_REG, read_only(&pin, sizeof(pin))));
	ASSERT_TRUE(unchanged(self));
	ASSERT_EQ(0, raw_vc_map(&self->local));
}

TEST_F(args, a_structure_may_grow_but_not_shrink)
{
	struct {
		struct weft_id_range range;
		uint64_t tail;
	} longer = { { 100, 1 }, 1 };

	EXPECT_EQ(-E2BIG, raw_ioctl(self->fd, resized(WEFT_IOC_ID_ALLOC, sizeof(longer)), &longer));
	EXPECT_EQ(-EINVAL, raw_ioctl(self->fd, resized(WEFT_IOC_ID_ALLOC, 4), &longer));
	ASSERT_TRUE(unchanged(self));
	longer.tail = 0;
	EXPECT_EQ(0, raw_ioctl(self->fd, resized(WEFT_IOC_ID_ALLOC, sizeof(longer)), &longer));
}

TEST_F(args, attaching)
{
	struct weft_attach good = raw_shape;
	int fd = self->blank;

	EXPECT_EQ(-EPROTONOSUPPORT, spoilt(fd, ATTACH, good, bad.abi++));
	EXPECT_EQ(-EPROTONOSUPPORT, spoilt(fd, ATTACH, good, bad.abi--));
	EXPECT_EQ(-EINVAL, spoilt(fd, ATTACH, good, bad.abi = 0));
	EXPECT_EQ(-EINVAL, spoilt(fd, ATTACH, good, bad.flags = 1));
	EXPECT_EQ(-ENOENT, spoilt(fd, ATTACH, good, bad.ptag = 99));
	EXPECT_EQ(-EINVAL, spoilt(fd, ATTACH, good, bad.sq_size = WEFT_RING_MIN / 2));
	EXPECT_EQ(-EINVAL, spoilt(fd, ATTACH, good, bad.sq_size = WEFT_RING_MIN * 3));
	EXPECT_EQ(-EINVAL, spoilt(fd, ATTACH, good, bad.rx_size = 0));
	EXPECT_EQ(-EINVAL, spoilt(fd, ATTACH, good, bad.rx_size = WEFT_RING_MAX * 2));
	EXPECT_EQ(-EINVAL, spoilt(fd, ATTACH, good, bad.cq_entries = WEFT_CQ_MIN / 2));
	EXPECT_EQ(-EINVAL, spoilt(fd, ATTACH, good, bad.cq_entries = WEFT_CQ_MIN + 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, ATTACH, good, bad.cq_entries = WEFT_CQ_MAX * 2));
	EXPECT_EQ(-EISCONN, raw_ioctl(self->fd, WEFT_IOC_ATTACH, &good));
	ASSERT_TRUE(unchanged(self));
	EXPECT_EQ(0, raw_ioctl(fd, WEFT_IOC_ATTACH, &good));
}

TEST_F(args, ids)
{
	struct raw_cdm *a = &self->a;

	ASSERT_EQ(100, raw_id_alloc(a, 100, 1));
	observe(&self->before, a);
	EXPECT_EQ(-EINVAL, raw_id_alloc(a, 200, 0));
	EXPECT_EQ(-EINVAL, raw_id_alloc(a, WEFT_ID_AUTO, 0));
	EXPECT_EQ(-EINVAL, raw_id_alloc(a, 200, WEFT_ID_BLOCK_MAX + 1));
	EXPECT_EQ(-EINVAL, raw_id_alloc(a, WEFT_ID_ANY, 1));
	EXPECT_EQ(-EINVAL, raw_id_alloc(a, WEFT_ID_ANY - 1, 2));
	EXPECT_EQ(-EINVAL, raw_id_alloc(a, WEFT_ID_ANY - 1, 10));
	EXPECT_EQ(-EINVAL, wl_ids_free(&a->dev, 100, 0));
	EXPECT_EQ(-EINVAL, wl_ids_free(&a->dev, WEFT_ID_ANY - 1, 200));
	EXPECT_EQ(-ENOENT, wl_ids_free(&a->dev, 101, 1));
	EXPECT_EQ(-ENOENT, raw_id_enable(a, 101, 0));
	EXPECT_EQ(-ENOENT, raw_id_enable(a, self->b.addr.id, 0));
	EXPECT_EQ(-EINVAL, raw_id_enable(a, 100, WEFT_CTL_COUNTERS));
	EXPECT_EQ(-EALREADY, raw_id_enable(a, a->addr.id, 1));
	ASSERT_TRUE(unchanged(self));
	EXPECT_EQ(0, raw_id_enable(a, 100, WEFT_CTL_COUNTERS - 1));
}

TEST_F(args, datagrams)
{
	struct weft_dgram_post good = { .id = self->a.addr.id, .peer = self->remote.addr };
	struct weft_dgram_test test = {};
	int fd = self->fd;

	EXPECT_EQ(-EMSGSIZE, spoilt(fd, DGRAM_POST, good, bad.len = WEFT_DGRAM_MAX + 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, DGRAM_POST, good, bad.flags = 2));
	EXPECT_EQ(-EINVAL, spoilt(fd, DGRAM_POST, good, bad.flags = WEFT_DGRAM_WILDCARD));
	EXPECT_EQ(-EINVAL, spoilt(fd, DGRAM_POST, good, bad.peer.reserved = 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, DGRAM_POST, good, bad.peer = raw_addr(link_local, 1)));
	EXPECT_EQ(-EINVAL, spoilt(fd, DGRAM_POST, good, bad.peer = raw_addr(multicast, 1)));
	EXPECT_EQ(-EINVAL, spoilt(fd, DGRAM_POST, good, memset(bad.peer.ip, 0, 16)));
	EXPECT_EQ(-ENETUNREACH, spoilt(fd, DGRAM_POST, good, bad.peer = raw_addr(unrouted, 1)));
	EXPECT_EQ(-ENOENT, spoilt(fd, DGRAM_POST, good, bad.id = self->b.addr.id));
	EXPECT_EQ(-ENOENT, spoilt(fd, DGRAM_POST, good, bad.id = WEFT_ID_ANY));
	EXPECT_EQ(-EINVAL, spoilt(fd, DGRAM_TEST, test, bad.flags = 4));
	EXPECT_EQ(-EINVAL, spoilt(fd, DGRAM_TEST, test, bad.reserved = 1));
	EXPECT_EQ(-ENOENT, spoilt(fd, DGRAM_TEST, test, bad.timeout_ms = -1));
	EXPECT_EQ(-ENOENT, raw_cancel(&self->a, 0));
	ASSERT_TRUE(unchanged(self));
	EXPECT_EQ(0, raw_ioctl(fd, WEFT_IOC_DGRAM_POST, &good));
}

TEST_F(args, connecting_and_handles)
{
	struct weft_vc_connect good = { .id = self->a.addr.id, .peer = self->a.addr };
	struct weft_vc_handle handle = { .vc = self->local.handle };
	struct weft_vc_map map = { .vc = self->local.handle };
	int fd = self->fd;

	ASSERT_EQ(100, raw_id_alloc(&self->a, 100, 1));
	observe(&self->before, &self->a);
	EXPECT_EQ(-ENOENT, spoilt(fd, VC_CONNECT, good, bad.id = 100));
	EXPECT_EQ(-ENOENT, spoilt(fd, VC_CONNECT, good, bad.id = self->b.addr.id));
	EXPECT_EQ(-EOPNOTSUPP, spoilt(fd, VC_CONNECT, good, bad.path = WEFT_PATH_VERBS));
	EXPECT_EQ(-EINVAL, spoilt(fd, VC_CONNECT, good, bad.path = WEFT_PATH_VERBS + 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, VC_CONNECT, good, bad.peer.id = WEFT_ID_ANY));
	EXPECT_EQ(-EINVAL, spoilt(fd, VC_CONNECT, good, bad.other_count = 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, VC_CONNECT, good, bad.peer.reserved = 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, VC_CONNECT, good, bad.peer = raw_addr(link_local, 1)));
	EXPECT_EQ(-ENETUNREACH, spoilt(fd, VC_CONNECT, good, bad.peer = raw_addr(unrouted, 1)));
	EXPECT_EQ(-EBADF, spoilt(fd, VC_CLOSE, handle, bad.vc = 0));
	EXPECT_EQ(-EBADF, spoilt(fd, VC_CLOSE, handle, bad.vc ^= 1U << 31));
	EXPECT_EQ(-EINVAL, spoilt(fd, VC_CLOSE, handle, bad.flags = 2));
	EXPECT_EQ(-EBADF, spoilt(fd, VC_PAUSE, handle, bad.vc += 100));
	EXPECT_EQ(-EINVAL, spoilt(fd, VC_PAUSE, handle, bad.flags = 2));
	EXPECT_EQ(-EBADF, spoilt(fd, VC_WAKE, handle, bad.vc += 100));
	EXPECT_EQ(-EINVAL, spoilt(fd, VC_WAKE, handle, bad.flags = 1));
	EXPECT_EQ(-EOPNOTSUPP, spoilt(fd, VC_WAKE, handle, bad.vc = self->wire.handle));
	EXPECT_EQ(-EBADF, spoilt(fd, VC_MAP, map, bad.vc += 100));
	ASSERT_TRUE(unchanged(self));
	EXPECT_EQ(0, spoilt(fd, VC_WAKE, handle, bad.vc = 0));
	EXPECT_EQ(0, raw_ioctl(fd, WEFT_IOC_VC_CONNECT, &good));
}

TEST_F(args, connecting_by_identity)
{
	struct weft_vc_connect good = {
		.id = self->b.addr.id,
		.peer = raw_addr(unrouted, self->remote.addr.id),
		.node = self->remote.dev.node,
		.other_count = 1,
	};
	const uint8_t *own = self->a.addr.ip;
	int fd = self->b.dev.fd;

	memcpy(good.others[0], self->remote.addr.ip, 16);
	EXPECT_EQ(-EINVAL, spoilt(fd, VC_CONNECT, good, bad.other_count = WEFT_OTHERS_MAX + 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, VC_CONNECT, good, memcpy(bad.others, multicast, 16)));
	EXPECT_EQ(-ENETUNREACH, spoilt(fd, VC_CONNECT, good, bad.other_count = 0));
	EXPECT_EQ(-ENETUNREACH, spoilt(fd, VC_CONNECT, good, memcpy(bad.others, own, 16)));
	EXPECT_EQ(-EXDEV, spoilt(fd, VC_CONNECT, good, bad.path = WEFT_PATH_LOCAL));
	ASSERT_TRUE(unchanged(self));
	EXPECT_EQ(0, raw_ioctl(fd, WEFT_IOC_VC_CONNECT, &good));
}

TEST_F(args, local_addresses_and_code_points)
{
	struct weft_id_enable enable = { .id = 100, .dscp = WEFT_DSCP_SET | WEFT_DSCP_MAX };
	struct weft_locals good = { .count = 1, .flags = WEFT_LOCALS_ONLY };
	int fd = self->fd;

	test_node_enter(&net.node[0]);
	good.at[0].ifindex = if_nametoindex("eth0");
	memcpy(good.at[0].ip, net.node[0].addr4, 16);
	EXPECT_EQ(-EINVAL, spoilt(fd, LOCALS, good, bad.count = 0));
	EXPECT_EQ(-EINVAL, spoilt(fd, LOCALS, good, bad.count = WEFT_LOCALS_MAX + 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, LOCALS, good, bad.flags = 2));
	EXPECT_EQ(-EINVAL, spoilt(fd, LOCALS, good, bad.at[0].reserved = 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, LOCALS, good, memcpy(bad.at[0].ip, link_local, 16)));
	EXPECT_EQ(-EADDRNOTAVAIL, spoilt(fd, LOCALS, good, memcpy(bad.at[0].ip, unrouted, 16)));
	EXPECT_EQ(-EADDRNOTAVAIL, spoilt(fd, LOCALS, good, bad.at[0].ifindex = 0));
	EXPECT_EQ(-EADDRNOTAVAIL, spoilt(fd, LOCALS, good, bad.at[0].ifindex = 1));
	EXPECT_EQ(0, raw_ioctl(fd, WEFT_IOC_LOCALS, &good));
	EXPECT_EQ(0, spoilt(fd, LOCALS, good, memcpy(bad.at[0].ip, net.node[0].addr6, 16)));

	ASSERT_EQ(100, raw_id_alloc(&self->a, 100, 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, ID_ENABLE, enable, bad.dscp = 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, ID_ENABLE, enable, bad.dscp++));
	EXPECT_EQ(0, raw_ioctl(fd, WEFT_IOC_ID_ENABLE, &enable));
}

TEST_F(args, sending)
{
	static char data[WEFT_SEND_MAX + 1];
	struct weft_iov iov[WEFT_IOV_MAX + 1] = { { (uintptr_t)data, 2 } };
	struct weft_vc_send good = { self->wire.handle, WEFT_SEND_SIGNAL, 1, (uintptr_t)iov, 0 };
	int fd = self->fd;

	iov[1] = (struct weft_iov){ (uintptr_t)data, UINT64_MAX };
	EXPECT_EQ(-EBADF, spoilt(fd, VC_SEND, good, bad.vc = 0));
	EXPECT_EQ(-EINVAL, spoilt(fd, VC_SEND, good, bad.flags = 4));
	EXPECT_EQ(-EINVAL, spoilt(fd, VC_SEND, good, bad.iov_count = WEFT_IOV_MAX + 1));
	EXPECT_EQ(-EMSGSIZE, spoilt(fd, VC_SEND, good, bad.iov_count = 2));
	EXPECT_EQ(-EFAULT, spoilt(fd, VC_SEND, good, bad.iov = RAW_UNMAPPED));
	EXPECT_EQ(-EMSGSIZE, raw_send(&self->wire, data, sizeof(data), 0, 0));
	EXPECT_EQ(-EFAULT, raw_send(&self->wire, (void *)-4096L, 8, 0, 0));
	ASSERT_TRUE(unchanged(self));
	EXPECT_EQ(NULL, rx_peek(&self->remote.dev));
	EXPECT_EQ(0, raw_ioctl(fd, WEFT_IOC_VC_SEND, &good));
}

TEST_F(args, polling)
{
	struct weft_vc_poll good = { .vc = self->wire.handle, .moved = 1 };
	int fd = self->fd;

	EXPECT_EQ(-EBADF, spoilt(fd, VC_POLL, good, bad.vc = 0));
	EXPECT_EQ(-EINVAL, spoilt(fd, VC_POLL, good, bad.flags = 2));
	EXPECT_EQ(-EOPNOTSUPP, spoilt(fd, VC_POLL, good, bad.vc = self->local.handle));
	EXPECT_EQ(0, raw_ioctl(fd, WEFT_IOC_VC_POLL, &good));
	EXPECT_EQ(0, good.moved);
	ASSERT_TRUE(unchanged(self));
}

TEST_F(args, registering)
{
	struct weft_iov iov[WEFT_IOV_MAX + 1] = { { (uintptr_t)iov, 2 }, { 0, UINT64_MAX } };
	struct weft_mr_spec good = { .iov = (uintptr_t)iov, .iov_count = 1, .flags = RW };
	int fd = self->fd;
	uint64_t key = 0;

	EXPECT_EQ(-EINVAL, spoilt(fd, MR_REG, good, bad.flags = 1U << 5));
	EXPECT_EQ(-EINVAL, spoilt(fd, MR_REG, good, bad.iov_count = WEFT_IOV_MAX + 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, MR_REG, good, bad.base = UINT64_MAX));
	EXPECT_EQ(-EFAULT, spoilt(fd, MR_REG, good, bad.iov = RAW_UNMAPPED));
	EXPECT_EQ(-EINVAL, spoilt(fd, MR_REG, good, bad.iov_count = 2));
	EXPECT_EQ(-EINVAL, raw_register(&self->a, (void *)-1L, 2, RW, &key));
	EXPECT_EQ(-EINVAL, raw_register(&self->a, iov, WEFT_WINDOW_MAX + 1, WEFT_MR_WINDOW, &key));
	EXPECT_EQ(-EFAULT, raw_register(&self->a, (void *)RAW_UNMAPPED, 1, WEFT_MR_WINDOW, &key));
	EXPECT_EQ(-ENOKEY, wl_dereg(&self->a.dev, 1));
	ASSERT_TRUE(unchanged(self));
	EXPECT_EQ(0, raw_ioctl(fd, WEFT_IOC_MR_REG, &good));
}

static void spoil_operations(struct __test_metadata *_metadata, int fd, struct weft_rma good)
{
	EXPECT_EQ(-EBADF, spoilt(fd, RMA, good, bad.vc = 0));
	EXPECT_EQ(-EINVAL, spoilt(fd, RMA, good, bad.op = 0));
	EXPECT_EQ(-EINVAL, spoilt(fd, RMA, good, bad.op = WEFT_RMA_FETCH + 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, RMA, good, bad.flags = 16));
	EXPECT_EQ(-EINVAL, spoilt(fd, RMA, good, bad.reserved = 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, RMA, good, bad.offset = bad.span - 7));
	EXPECT_EQ(-EINVAL, spoilt(fd, RMA, good, bad.offset = UINT64_MAX));
	EXPECT_EQ(-EMSGSIZE, spoilt(fd, RMA, good, bad.len = WEFT_RMA_MAX + 1));
	EXPECT_EQ(-EFAULT, spoilt(fd, RMA, good, bad.source = RAW_UNMAPPED));
	good.op = WEFT_RMA_GET;
	EXPECT_EQ(-EINVAL, spoilt(fd, RMA, good, bad.flags = WEFT_RMA_NOTIFY));
	EXPECT_EQ(-EFAULT, spoilt(fd, RMA, good, bad.result = RAW_UNMAPPED));
	good.op = WEFT_RMA_ATOMIC;
	good.atomic = WEFT_ATOMIC_BXOR;
	EXPECT_EQ(-EOPNOTSUPP, spoilt(fd, RMA, good, bad.type = WEFT_TYPE_FLOAT));
	EXPECT_EQ(-EOPNOTSUPP, spoilt(fd, RMA, good, bad.type = WEFT_TYPE_UINT16 + 1));
	EXPECT_EQ(-EOPNOTSUPP, spoilt(fd, RMA, good, bad.atomic = WEFT_ATOMIC_MSWAP + 1));
	EXPECT_EQ(-EOPNOTSUPP, spoilt(fd, RMA, good, bad.atomic = WEFT_ATOMIC_CSWAP));
	EXPECT_EQ(-EINVAL, spoilt(fd, RMA, good, bad.len = 6));
	EXPECT_EQ(-EMSGSIZE, spoilt(fd, RMA, good, bad.len = WEFT_OPERANDS_MAX + 4));
	good.op = WEFT_RMA_FETCH;
	EXPECT_EQ(-EFAULT, spoilt(fd, RMA, good, bad.result = RAW_UNMAPPED));
	EXPECT_EQ(-EFAULT, spoilt(fd, RMA, good, bad.atomic = WEFT_ATOMIC_CSWAP));
}

TEST_F(args, one_sided_operations)
{
	struct weft_rma good = { .op = WEFT_RMA_PUT, .key = 1, .span = 2 * WEFT_RMA_MAX, .len = 8 };
	uint64_t key = 1, *target = raw_pages(good.span, false), word = 5;

	ASSERT_EQ(0, raw_register(&self->b, target, good.span, RW | WEFT_MR_KEY, &key));
	ASSERT_EQ(0, raw_register(&self->remote, target, good.span, RW | WEFT_MR_KEY, &key));
	/* A VC's first try makes lanes that it keeps. One that fails leaves no buffer to free. */
	ASSERT_EQ(-EFAULT, raw_get(&self->wire, key, 0, (void *)RAW_UNMAPPED, 8));
	observe(&self->before, &self->a);
	good.source = (uintptr_t)&word;
	good.result = (uintptr_t)&word;
	good.vc = self->local.handle;
	spoil_operations(_metadata, self->fd, good);
	good.vc = self->wire.handle;
	spoil_operations(_metadata, self->fd, good);
	ASSERT_TRUE(unchanged(self));
	ASSERT_EQ(0, *target);
	EXPECT_EQ(0, raw_rma(&self->wire, good));
}

TEST_F(args, administration)
{
	struct weft_job_spec job = { .ptag = 7, .user_count = 1 };
	struct weft_list list = { .entry_size = 1, .count = 1, .entries = (uintptr_t)&job };
	struct weft_tunables set = self->before.tunables;
	struct weft_job_name name = { .ptag = 7 };
	struct weft_keys keys = { .count = 1 };
	int fd = self->blank;

	set.linger_ms++;
	EXPECT_EQ(-EINVAL, spoilt(fd, NODE_SET, set, bad.death_ms = WEFT_TIMEOUT_MIN_MS - 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, NODE_SET, set, bad.linger_ms = WEFT_TIMEOUT_MAX_MS + 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, NODE_SET, set, memset(bad.iface, 'x', WEFT_IFACE_MAX)));
	EXPECT_EQ(-EINVAL, spoilt(fd, NODE_SET, set, bad.user_limit[WEFT_QUOTAS] = 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, NODE_SET, set, bad.user_namespaces = 2));
	EXPECT_EQ(-EINVAL, spoilt(fd, NODE_SET, set, bad.reserved = 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, NODE_SET, set, bad.encrypt = 2));
	EXPECT_EQ(-EINVAL, spoilt(fd, NODE_SET, set, bad.dscp = WEFT_DSCP_MAX + 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, KEY_SET, keys, bad.count = 3));
	EXPECT_EQ(-EINVAL, spoilt(fd, KEY_SET, keys, bad.reserved = 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, JOB_ADD, job, bad.ptag = WEFT_PTAG_DEFAULT));
	EXPECT_EQ(-EINVAL, spoilt(fd, JOB_ADD, job, bad.user_count = 0));
	EXPECT_EQ(-EINVAL, spoilt(fd, JOB_ADD, job, bad.user_count = WEFT_JOB_USERS_MAX + 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, JOB_ADD, job, bad.users[0] = UINT32_MAX));
	EXPECT_EQ(-EINVAL, spoilt(fd, JOB_ADD, job, bad.limit[WEFT_QUOTAS] = 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, JOB_ADD, job, bad.flags = WEFT_JOB_ENCRYPT << 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, JOB_ADD, job, bad.cgroup_count = WEFT_JOB_CGROUPS_MAX + 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, JOB_DEL, name, bad.reserved = 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, JOB_DEL, name, bad.ptag = WEFT_PTAG_DEFAULT));
	EXPECT_EQ(-EINVAL, spoilt(fd, LIST, list, bad.kind = WEFT_LIST_RAILS + 1));
	EXPECT_EQ(-EINVAL, spoilt(fd, LIST, list, bad.entry_size = 0));
	EXPECT_EQ(-EINVAL, spoilt(fd, LIST, list, bad.entry_size = 4097));
	EXPECT_EQ(-EINVAL, spoilt(fd, LIST, list, bad.count = WEFT_LIST_MAX + 1));
	EXPECT_EQ(-EFAULT, spoilt(fd, LIST, list, bad.entries = RAW_UNMAPPED));
	ASSERT_TRUE(unchanged(self));
}

TEST_F(args, a_list_is_skipped_cut_and_padded_as_asked)
{
	struct weft_list list = {
		.kind = WEFT_LIST_CDMS, .entry_size = 4096, .skip = 1, .count = 2,
	};
	uint64_t entries[1024];

	memset(entries, 0xff, sizeof(entries));
	list.entries = (uintptr_t)entries;
	ASSERT_EQ(0, raw_ioctl(self->blank, WEFT_IOC_LIST, &list));
	ASSERT_EQ(1, list.count);
	ASSERT_EQ(self->before.cdms[1].serial, entries[0]);
	ASSERT_EQ(0, entries[511]);
	ASSERT_EQ(UINT64_MAX, entries[512]);

	ASSERT_EQ(2, raw_list(self->blank, WEFT_LIST_CDMS, entries, sizeof(*entries), 3));
	ASSERT_EQ(self->before.cdms[1].serial, entries[1]);
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
