// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Memory regions, and the one-sided operations on them. */
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>

#include "support/raw_harness.h"
#include "support/wire_peer.h"

#define REGION	(WEFT_RMA_MAX + 8192)

/* @a is the initiator. @b has registered @region, which holds pattern 1. */
FIXTURE(rma) {
	struct raw_cdm a, b;
	struct raw_vc near, far;
	uint8_t *region, *local;
	uint64_t key;
};

FIXTURE_VARIANT(rma) {
	struct raw_route route;
	bool queued;
};

FIXTURE_VARIANT_ADD(rma, local) { .route = RAW_LOCAL };
FIXTURE_VARIANT_ADD(rma, ipv6) { .route = RAW_IPV6 };
FIXTURE_VARIANT_ADD(rma, lossy_ipv4) { .route = RAW_LOSSY_IPV4 };
FIXTURE_VARIANT_ADD(rma, queued) { RAW_IPV4, true };

FIXTURE_SETUP(rma)
{
	raw_open_ends(&self->a, &self->b, &variant->route);
	raw_join(&self->near, &self->a, &self->far, &self->b);
	self->near.queued = variant->queued;
	self->region = raw_pages(REGION, false);
	self->local = raw_pages(REGION, false);
	test_fill(self->region, REGION, 1);
	ASSERT_EQ(0, raw_register(&self->b, self->region, REGION, RW, &self->key));
}

FIXTURE_TEARDOWN_PARENT(rma)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

static struct weft_rma fetch_add(uint64_t key, uint64_t addr, uint64_t *result)
{
	static const uint64_t one = 1;

	return (struct weft_rma){
		.op = WEFT_RMA_FETCH,
		.atomic = WEFT_ATOMIC_SUM,
		.type = WEFT_TYPE_UINT64,
		.key = key,
		.addr = addr,
		.span = sizeof(one),
		.len = sizeof(one),
		.source = (uintptr_t)&one,
		.result = (uintptr_t)result,
	};
}

TEST_F(rma, puts_and_gets_move_any_length_at_any_alignment)
{
	static const size_t lens[] = { 0, 1, 7, 1399, 4097, 70001, WEFT_RMA_MAX };

	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		size_t len = lens[i], at = 1 + 1021 * i;
		uint8_t *from = self->local + i + 1;

		test_fill(from, len, 2);
		ASSERT_EQ(0, raw_put(&self->near, self->key, at, from, len));
		ASSERT_TRUE(test_matches(self->region, at, 1));
		ASSERT_TRUE(test_matches(self->region + at, len, 2));
		ASSERT_TRUE(test_matches_at(self->region + at + len, 100, 1, at + len));

		test_fill_at(self->region + at, len, 1, at);
		memset(from - 1, 0, len + 2);
		ASSERT_EQ(0, raw_get(&self->near, self->key, at, from, len));
		ASSERT_TRUE(test_matches_at(from, len, 1, at));
		ASSERT_EQ(0, from[-1] | from[len]);
	}
	ASSERT_EQ(0, raw_poll(&self->b, 0));
}

TEST_F(rma, a_vector_is_one_region_at_the_chosen_base_and_key)
{
	uint8_t *parts = raw_pages(20000, false);
	struct weft_iov iov[] = { { (uintptr_t)parts + 9000, 5000 }, { (uintptr_t)parts + 3, 10 } };
	struct weft_mr_spec pin = { (uintptr_t)iov, 2, RW | WEFT_MR_KEY, 1ULL << 40, 42 };

	ASSERT_EQ(0, raw_ioctl(self->b.dev.fd, WEFT_IOC_MR_REG, &pin));
	ASSERT_EQ(-EEXIST, raw_ioctl(self->b.dev.fd, WEFT_IOC_MR_REG, &pin));
	ASSERT_EQ(0, raw_put(&self->near, 42, pin.base, self->region, 5010));
	ASSERT_TRUE(test_matches(parts + 9000, 5000, 1));
	ASSERT_TRUE(test_matches_at(parts + 3, 10, 1, 5000));
	ASSERT_EQ(0, raw_get(&self->near, 42, pin.base + 4995, self->local, 15));
	ASSERT_TRUE(test_matches_at(self->local, 15, 1, 4995));
	ASSERT_EQ(-ERANGE, raw_get(&self->near, 42, pin.base - 1, self->local, 1));
}

TEST_F(rma, a_wrong_key_a_missing_right_or_one_byte_too_far_changes_nothing)
{
	struct weft_rma piece = { .op = WEFT_RMA_PUT, .span = REGION + 1, .len = 8 };
	uint64_t closed = 0, read_only = 0, write_only = 0, others = 0, word;
	struct raw_vc *vc = &self->near;
	void *buf = self->local;
	struct raw_cdm third;

	raw_open_at(&third, variant->route.to, false, WEFT_ID_AUTO);
	ASSERT_EQ(0, raw_register(&third, self->region, 64, RW, &others));
	ASSERT_EQ(0, raw_register(&self->b, self->region, 64, WEFT_MR_READ, &read_only));
	ASSERT_EQ(0, raw_register(&self->b, self->region, 64, WEFT_MR_WRITE, &write_only));
	ASSERT_EQ(0, raw_register(&self->b, self->region, 64, RW, &closed));
	ASSERT_EQ(0, wl_dereg(&self->b.dev, closed));

	EXPECT_EQ(-ENOKEY, raw_put(vc, self->key ^ 1, 0, buf, 9000));
	EXPECT_EQ(-ENOKEY, raw_put(vc, closed, 0, buf, 8));
	EXPECT_EQ(-ENOKEY, raw_put(vc, others, 0, buf, 8));
	EXPECT_EQ(-EACCES, raw_put(vc, read_only, 0, buf, 8));
	EXPECT_EQ(-EACCES, raw_get(vc, write_only, 0, buf, 8));
	EXPECT_EQ(-EACCES, raw_rma(vc, fetch_add(read_only, 0, &word)));
	EXPECT_EQ(-EACCES, raw_rma(vc, fetch_add(write_only, 0, &word)));
	EXPECT_EQ(-ERANGE, raw_put(vc, write_only, 1, buf, 64));
	EXPECT_EQ(-ERANGE, raw_get(vc, read_only, 64, buf, 1));
	EXPECT_EQ(-ERANGE, raw_put(vc, self->key, UINT64_MAX - 3, buf, 8));
	EXPECT_EQ(-ERANGE, raw_rma(vc, fetch_add(self->key, REGION, &word)));
	EXPECT_EQ(-EINVAL, raw_rma(vc, fetch_add(self->key, 4, &word)));
	piece.key = self->key;
	piece.source = (uintptr_t)buf;
	EXPECT_EQ(-ERANGE, raw_rma(vc, piece));

	ASSERT_TRUE(test_matches(self->region, REGION, 1));
	ASSERT_EQ(0, *(uint64_t *)buf);
	ASSERT_EQ(0, raw_get(vc, read_only, 63, buf, 1));
}

TEST_F(rma, atomics_act_on_each_element_and_return_the_old_ones)
{
	int32_t operands[] = { 10, 20, 30 }, compare[] = { -1, 0, 3 }, old[3] = {};
	int32_t *words = (int32_t *)(self->region + getpagesize()) - 1;
	struct weft_rma swap = fetch_add(self->key, getpagesize() - 4, (void *)old);
	double *real = (double *)self->region, half = 0.5;
	struct weft_rma sum = fetch_add(self->key, 0, NULL);

	memcpy(words, (int32_t[]){ -1, 2, 3 }, sizeof(old));
	swap.atomic = WEFT_ATOMIC_CSWAP;
	swap.type = WEFT_TYPE_INT32;
	swap.span = sizeof(old);
	swap.len = sizeof(old);
	swap.source = (uintptr_t)operands;
	swap.compare = (uintptr_t)compare;
	ASSERT_EQ(0, raw_rma(&self->near, swap));
	ASSERT_TRUE(old[0] == -1 && old[1] == 2 && old[2] == 3);
	ASSERT_TRUE(words[0] == 10 && words[1] == 2 && words[2] == 30);

	*real = 1.25;
	sum.op = WEFT_RMA_ATOMIC;
	sum.type = WEFT_TYPE_DOUBLE;
	sum.source = (uintptr_t)&half;
	ASSERT_EQ(0, raw_rma(&self->near, sum));
	ASSERT_TRUE(*real == 1.75);
}

TEST_F(rma, operations_in_flight_together_apply_once_and_in_order)
{
	size_t count = 2 * RAW_CQ + test_count(1000), issued = 0, done = 0;
	uint64_t *word = (uint64_t *)self->region, *old = (uint64_t *)self->local;

	*word = 0;
	while (done < count) {
		struct weft_rma rma = fetch_add(self->key, 0, &old[issued]);
		struct weft_cqe cqe;
		int err;

		rma.vc = self->near.handle;
		rma.cookie = issued;
		err = issued < count ? raw_ioctl(self->a.dev.fd, WEFT_IOC_RMA, &rma) : -EAGAIN;
		if (!err) {
			issued++;
			done += self->near.path == WEFT_PATH_LOCAL;
			continue;
		}
		ASSERT_EQ(-EAGAIN, err);
		cqe = raw_await_cqe(&self->a);
		ASSERT_EQ(0, cqe.status);
		ASSERT_EQ(done++, cqe.cookie);
	}
	for (size_t i = 0; i < count; i++)
		ASSERT_EQ(i, old[i]);
	ASSERT_EQ(count, *word);
}

TEST_F(rma, the_target_is_told_only_when_the_initiator_asks)
{
	struct weft_rma put = { .op = WEFT_RMA_PUT, .addr = 5, .len = 9, .data = 77 };
	struct weft_ctl *ctl = self->b.dev.ctl;
	struct raw_event event;
	struct weft_rma add;
	uint64_t word;

	put.key = self->key;
	put.source = (uintptr_t)self->local;
	put.flags = WEFT_RMA_COUNT;
	add = fetch_add(self->key, 0, &word);
	add.flags = WEFT_RMA_COUNT;
	ASSERT_EQ(0, raw_rma(&self->near, put));
	ASSERT_EQ(0, raw_rma(&self->near, put));
	ASSERT_EQ(0, raw_rma(&self->near, add));
	add.key++;
	ASSERT_EQ(-ENOKEY, raw_rma(&self->near, add));
	ASSERT_EQ(POLLIN, raw_poll(&self->b, 0));
	ctl->remote_seen = load_acquire(&ctl->remote_events);
	ASSERT_EQ(0, raw_poll(&self->b, 0));

	put.flags = WEFT_RMA_NOTIFY;
	ASSERT_EQ(0, raw_rma(&self->near, put));
	event = raw_expect(&self->b, WEFT_RX_WRITE);
	ASSERT_EQ(self->far.handle, event.head.vc);
	ASSERT_EQ(0, memcmp(&event.write, &(struct weft_rx_write){ self->key, 5, 9, 77 },
			    sizeof(event.write)));
	ASSERT_EQ(2, ctl->remote[0].writes);
	ASSERT_EQ(1, ctl->remote[0].reads);
}

/* Leaves the target's ring with room for few notices, if any. */
static void fill_ring(FIXTURE_DATA(rma) * self, struct raw_vc *filler, int node)
{
	struct raw_vc sender;
	struct raw_cdm third;

	raw_open_at(&third, node, false, WEFT_ID_AUTO);
	raw_must(raw_dial(&sender, &third, &self->b.addr, WEFT_PATH_WIRE), "connect");
	raw_accept(filler, &self->b);
	if (!raw_write(&sender, WEFT_RING_MIN) ||
	    !raw_eventually(raw_waits(&net.node[node]) & WEFT_WAIT_READER))
		test_die("the ring does not fill");
}

TEST_F(rma, notices_wait_for_room_in_the_targets_ring)
{
	struct weft_rma put = { .op = WEFT_RMA_PUT, .flags = WEFT_RMA_NOTIFY, .span = 1, .len = 1 };
	struct raw_vc filler;
	uint64_t seen = 0;

	fill_ring(self, &filler, variant->route.to);
	put.vc = self->near.handle;
	put.key = self->key;
	put.source = (uintptr_t)self->local;
	while (!raw_ioctl(self->a.dev.fd, WEFT_IOC_RMA, &put))
		put.data++;
	ASSERT_EQ(EAGAIN, errno);
	while (seen < put.data || filler.received < WEFT_RING_MIN) {
		ASSERT_TRUE(raw_woken(&self->b));
		ASSERT_TRUE(raw_read(&filler));
		if (rx_peek(&self->b.dev) && rx_peek(&self->b.dev)->type != WEFT_RX_DATA)
			ASSERT_EQ(seen++, raw_expect(&self->b, WEFT_RX_WRITE).write.data);
	}
	for (; seen && self->near.path == WEFT_PATH_WIRE; seen--)
		ASSERT_EQ(0, raw_await_cqe(&self->a).status);
	ASSERT_EQ(0, raw_rma(&self->near, put));
}

TEST_F(rma, a_put_that_waits_to_give_its_notice_is_written_once)
{
	struct weft_vc_handle pause = { self->far.handle, WEFT_PAUSE_ON };
	struct weft_rma put = { .op = WEFT_RMA_PUT, .flags = WEFT_RMA_NOTIFY, .span = 1, .len = 1 };
	int err;

	put.vc = self->near.handle;
	put.key = self->key;
	put.source = (uintptr_t)"1";
	self->region[0] = 0;
	ASSERT_EQ(0, raw_ioctl(self->b.dev.fd, WEFT_IOC_VC_PAUSE, &pause));
	err = raw_ioctl(self->a.dev.fd, WEFT_IOC_RMA, &put);
	/* A local one is turned away whole. */
	ASSERT_EQ(self->near.path == WEFT_PATH_LOCAL ? -EAGAIN : 0, err);
	if (!err) {
		ASSERT_TRUE(raw_eventually(__atomic_exchange_n(self->region, 0, __ATOMIC_RELAXED)));
		pause.flags = 0;
		ASSERT_EQ(0, raw_ioctl(self->b.dev.fd, WEFT_IOC_VC_PAUSE, &pause));
		ASSERT_EQ(0, raw_await_cqe(&self->a).status);
	}
	ASSERT_EQ(0, self->region[0]);
}

TEST_F(rma, a_target_that_stopped_before_first_contact_is_served)
{
	uint64_t *words = raw_pages(16, true), key = 42, old = 0, nine = 9;
	pid_t target = test_fork();

	if (!target) {
		raw_open_at(&self->b, variant->route.to, variant->route.ipv6, 100);
		_exit(raw_register(&self->b, words, 16, RW | WEFT_MR_KEY, &key) || raise(SIGSTOP));
	}
	ASSERT_EQ(target, waitpid(target, NULL, WUNTRACED));
	self->b.addr.id = 100;
	ASSERT_EQ(0, raw_dial(&self->near, &self->a, &self->b.addr, WEFT_PATH_ANY));
	ASSERT_EQ(0, raw_put(&self->near, key, 8, &nine, 8));
	ASSERT_EQ(0, raw_rma(&self->near, fetch_add(key, 8, &old)));
	ASSERT_EQ(9, old);
	ASSERT_EQ(0, raw_get(&self->near, key, 8, &old, 8));
	ASSERT_EQ(10, old);
	ASSERT_EQ(10, words[1]);

	test_kill(target);
	ASSERT_EQ(ECONNRESET, raw_expect(&self->a, WEFT_RX_CLOSE).close.error);
	ASSERT_EQ(-EPIPE, raw_put(&self->near, key, 8, &nine, 8));
}

TEST_F(rma, nothing_touches_a_region_once_its_close_returns)
{
	pid_t initiator;
	int err;

	memset(self->region, 0, REGION);
	initiator = test_fork();
	if (!initiator) {
		raw_open_at(&self->a, variant->route.from, variant->route.ipv6, WEFT_ID_AUTO);
		raw_must(raw_dial(&self->near, &self->a, &self->b.addr, WEFT_PATH_ANY), "connect");
		memset(self->local, 1, WEFT_RMA_MAX);
		do
			err = raw_put(&self->near, self->key, 0, self->local, WEFT_RMA_MAX);
		while (!err);
		_exit(err != -ENOKEY);
	}
	ASSERT_TRUE(raw_eventually(__atomic_load_n(self->region, __ATOMIC_RELAXED)));
	ASSERT_EQ(0, wl_dereg(&self->b.dev, self->key));
	test_fill(self->region, REGION, 3);
	ASSERT_EQ(0, test_wait(initiator));
	ASSERT_TRUE(test_matches(self->region, REGION, 3));
}

FIXTURE(region) {
	struct raw_cdm a, b;
	struct raw_vc near, far;
	size_t page;
	uint8_t *buf;
	uint64_t key;
};

FIXTURE_SETUP(region)
{
	raw_open_ends(&self->a, &self->b, &(struct raw_route)RAW_IPV4);
	raw_join(&self->near, &self->a, &self->far, &self->b);
	self->page = getpagesize();
	self->buf = raw_pages(4 * self->page, false);
}

FIXTURE_TEARDOWN_PARENT(region)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

TEST_F(region, neither_regions_nor_windows_need_a_memlock_allowance)
{
	uint64_t key = 0;

	test_node_enter(&net.node[0]);
	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){}));
	test_become(4242);
	raw_open(&self->a, NULL, WEFT_PTAG_DEFAULT);
	ASSERT_EQ(0, raw_register(&self->a, self->buf, 4 * self->page, RW, &key));
	ASSERT_EQ(0, raw_register(&self->a, self->buf, 4 * self->page, RW | WEFT_MR_WINDOW, &key));
}

static struct weft_rma numbered_add(FIXTURE_DATA(region) * self, uint64_t *old, uint64_t number)
{
	struct weft_rma add = fetch_add(self->key, 0, &old[number]);

	add.vc = self->near.handle;
	add.cookie = number;
	return add;
}

/* Those that have brought new requests. A timeout adds any number of others, such as PINGs. */
static unsigned int request_packets(int capture)
{
	struct {
		struct iphdr ip;
		struct udphdr udp;
		struct weft_header header;
	} p;
	unsigned int count = 0;
	uint32_t last = 0;
	ssize_t len;

	while ((len = recv(capture, &p, sizeof(p), MSG_TRUNC)) > 0) {
		if (len < (ssize_t)sizeof(p) || p.ip.version != 4 || p.ip.protocol != IPPROTO_UDP ||
		    p.header.type != WEFT_PKT_DATA + WEFT_LANE_REQUEST ||
		    be32toh(p.header.seq) <= last)
			continue;
		last = be32toh(p.header.seq);
		/* It may be an aggregate. */
		count += (len + ETH_DATA_LEN - 1) / ETH_DATA_LEN;
	}
	return count;
}

TEST_F(region, queued_pieces_share_packets_and_keep_their_order_with_calls)
{
	uint64_t old[RAW_CQ] = {};
	unsigned int packets;
	struct weft_rma add;
	int capture;

	ASSERT_EQ(0, raw_register(&self->b, self->buf, self->page, RW, &self->key));
	ASSERT_EQ(0, raw_rma(&self->near, numbered_add(self, old, 0)));
	/* A delayed ACK in mid-drain would take along what is there, and so would its answer. */
	ASSERT_TRUE(raw_eventually(!raw_waits(&net.node[0]) && !raw_waits(&net.node[1])));
	capture = wire_capture(&net.node[0], SOCK_DGRAM);
	for (uint64_t i = 1; i < RAW_CQ; i++) {
		add = numbered_add(self, old, i);
		ASSERT_TRUE(i < RAW_CQ - 1 ? raw_sq_push_rma(&self->a, &add) :
					     !raw_ioctl(self->a.dev.fd, WEFT_IOC_RMA, &add));
	}
	for (uint64_t i = 1; i < RAW_CQ; i++) {
		struct weft_cqe cqe = raw_await_cqe(&self->a);

		ASSERT_TRUE(!cqe.status && cqe.cookie == i && old[i] == i);
	}
	packets = request_packets(capture);
	ASSERT_LT(0, packets);
	ASSERT_GT(RAW_CQ / 2, packets);
}

TEST_F(region, queued_pieces_beyond_the_cq_wait_for_it_or_leave_with_their_process)
{
	uint64_t *word = (uint64_t *)self->buf, old[3 * RAW_CQ];

	ASSERT_EQ(0, raw_register(&self->b, word, sizeof(*word), RW, &self->key));
	for (uint64_t i = 0; i < ARRAY_SIZE(old); i++) {
		struct weft_rma add = numbered_add(self, old, i);

		ASSERT_TRUE(raw_sq_push_rma(&self->a, &add));
	}
	raw_doorbell(&self->a);
	for (uint64_t i = 0; i < RAW_CQ + 1; i++)
		ASSERT_EQ(i, raw_await_cqe(&self->a).cookie);
	raw_close(&self->a);
	ASSERT_EQ(-ECONNRESET, raw_await_close(&self->far));
	ASSERT_EQ(ARRAY_SIZE(old), *word);
}

/* The status of an entry for @piece that has @payload bytes behind it */
static int queue_as_is(struct raw_vc *vc, struct weft_rma piece, int payload, uint8_t flags)
{
	struct weft_sqe sqe = { vc->handle, WEFT_SQE_RMA, flags, sizeof(piece) + payload, 0 };
	uint8_t bytes[WEFT_SQE_MAX] = {};

	memcpy(bytes, &piece, sizeof(piece));
	raw_sq_push(vc->cdm, &sqe, bytes);
	raw_doorbell(vc->cdm);
	return raw_await_cqe(vc->cdm).status;
}

TEST_F(region, a_bad_queued_piece_fails_alone)
{
	struct weft_rma put = { .op = WEFT_RMA_PUT, .span = 8, .len = 8 }, big = put, odd = put;
	struct raw_vc *vc = &self->near, local, twin;
	struct raw_cdm neighbour;

	ASSERT_EQ(0, raw_register(&self->b, self->buf, 4 * self->page, RW, &self->key));
	put.key = self->key;
	big.len = WEFT_SQE_RMA_MAX + 1;
	big.span = big.len;
	odd.op = 0;
	EXPECT_EQ(-EINVAL, queue_as_is(vc, put, 7, 0));
	EXPECT_EQ(-EINVAL, queue_as_is(vc, put, 9, 0));
	EXPECT_EQ(-EINVAL, queue_as_is(vc, put, -1, 0));
	EXPECT_EQ(-EINVAL, queue_as_is(vc, put, 8, WEFT_SEND_SIGNAL));
	EXPECT_EQ(-EINVAL, queue_as_is(vc, big, big.len, 0));
	EXPECT_EQ(-EINVAL, queue_as_is(vc, odd, 8, 0));
	EXPECT_EQ(0, queue_as_is(vc, put, 8, 0));

	raw_open_at(&neighbour, 0, false, WEFT_ID_AUTO);
	raw_join(&local, &self->a, &twin, &neighbour);
	EXPECT_EQ(-EOPNOTSUPP, queue_as_is(&local, put, 8, 0));
	ASSERT_EQ(0, raw_vc_close(&self->far));
	raw_expect(&self->a, WEFT_RX_CLOSE);
	EXPECT_EQ(-EPIPE, queue_as_is(vc, put, 8, 0));
}

TEST_F(region, the_modules_keys_show_no_pattern)
{
	uint64_t last = 0, steps_or = 0, steps_and = UINT64_MAX;

	for (int i = 0; i < 48; i++, last = self->key) {
		ASSERT_EQ(0, raw_register(&self->b, self->buf, 1, RW, &self->key));
		steps_or |= i ? self->key ^ last : 0;
		steps_and &= i ? self->key ^ last : UINT64_MAX;
	}
	ASSERT_EQ(UINT64_MAX, steps_or);
	ASSERT_EQ(0, steps_and);
}

TEST_F(region, closing_a_vc_cancels_its_gets_and_leaves_their_buffers_alone)
{
	struct weft_rma get = { .op = WEFT_RMA_GET, .span = 64, .len = 64, .cookie = 5 };
	uint8_t result[64] = {};
	struct weft_cqe cqe;

	test_fill(self->buf, sizeof(result), 1);
	ASSERT_EQ(0, raw_register(&self->b, self->buf, self->page, RW, &self->key));
	get.vc = self->near.handle;
	get.key = self->key;
	get.result = (uintptr_t)result;
	test_node_blackhole(&net.node[1], true);
	EXPECT_EQ(0, raw_ioctl(self->a.dev.fd, WEFT_IOC_RMA, &get));
	EXPECT_EQ(0, raw_vc_close(&self->near));
	test_node_blackhole(&net.node[1], false);

	ASSERT_TRUE(raw_cq_pop(&self->a, &cqe));
	ASSERT_EQ(5, cqe.cookie);
	ASSERT_EQ(-ECANCELED, cqe.status);
	ASSERT_EQ(0, raw_await_close(&self->far));
	ASSERT_TRUE(raw_eventually(!raw_used(&self->a, WEFT_QUOTA_VCS)));
	ASSERT_EQ(0, *(uint64_t *)result);
}

TEST_F(region, the_window_bounds_what_is_unfinished)
{
	struct weft_rma get = { .op = WEFT_RMA_GET, .span = WEFT_RMA_MAX, .len = WEFT_RMA_MAX };
	uint8_t *target = raw_pages(WEFT_RMA_MAX, false), *result = raw_pages(WEFT_RMA_MAX, false);
	int issued = 0;

	test_fill(target, WEFT_RMA_MAX, 1);
	ASSERT_EQ(0, raw_register(&self->b, target, WEFT_RMA_MAX, RW, &self->key));
	get.vc = self->near.handle;
	get.key = self->key;
	get.result = (uintptr_t)result;
	test_node_blackhole(&net.node[1], true);
	while (!raw_ioctl(self->a.dev.fd, WEFT_IOC_RMA, &get))
		issued++;
	EXPECT_EQ(EAGAIN, errno);
	test_node_blackhole(&net.node[1], false);

	ASSERT_EQ(WEFT_RMA_WINDOW / WEFT_RMA_MAX, issued);
	while (issued--)
		ASSERT_EQ(0, raw_await_cqe(&self->a).status);
	ASSERT_TRUE(test_matches(result, WEFT_RMA_MAX, 1));
}

struct lender {
	const struct raw_vc *vc;
	uint64_t moved;
	__u32 polls;
	bool stop;
};

static void run_on(int cpu)
{
	cpu_set_t set = {};

	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		test_die("run on CPU %d", cpu);
}

/* Returns the bytes that moved meanwhile. */
static uint32_t busy_poll(const struct raw_vc *vc)
{
	struct weft_vc_poll poll = { .vc = vc->handle };

	raw_must(raw_ioctl(vc->cdm->dev.fd, WEFT_IOC_VC_POLL, &poll), "VC_POLL");
	return poll.moved;
}

static void *lend_cpu(void *arg)
{
	struct lender *lender = arg;

	run_on(1);
	while (!__atomic_load_n(&lender->stop, __ATOMIC_RELAXED)) {
		lender->moved += busy_poll(lender->vc);
		__atomic_fetch_add(&lender->polls, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

/* Whether a put and a get of a new pattern both carry it */
static bool there_and_back(const struct raw_vc *vc, uint64_t key, uint8_t *buf)
{
	static uint64_t seed;

	test_fill(buf, WEFT_RMA_MAX, ++seed);
	raw_must(raw_put(vc, key, 0, buf, WEFT_RMA_MAX), "put");
	memset(buf, 0, WEFT_RMA_MAX);
	raw_must(raw_get(vc, key, 0, buf, WEFT_RMA_MAX), "get");
	return test_matches(buf, WEFT_RMA_MAX, seed);
}

/*
 * A poll keeps its claim to a socket only briefly. One on another CPU has it if the host runs
 * both CPUs at once. One on the CPU to which the link's delay brings the packets has it if the
 * kernel is quick. So both poll, and either is enough.
 */
TEST_F(region, a_busy_poll_takes_in_packets_and_softirq_does_again_after_it)
{
	uint8_t *target = raw_pages(WEFT_RMA_MAX, false), *buf = raw_pages(WEFT_RMA_MAX, false);
	struct weft_rma put = { .op = WEFT_RMA_PUT, .span = 8192, .len = 8192 };
	uint64_t deadline, sent = 0, moved = 0;
	struct lender lender = { .vc = &self->far };
	struct test_net own;
	struct weft_cqe cqe;
	pthread_t thread;

	if (test_on_rt_kernel())
		SKIP(return, "under PREEMPT_RT a busy poll takes no packets");
	run_on(0);
	raw_open_own(&own, &self->a, &self->b);
	raw_join(&self->near, &self->a, &self->far, &self->b);
	test_node_netem(&own.node[1], &(struct test_netem){ .delay_us = test_ms(2) * 1000 });
	ASSERT_EQ(0, raw_register(&self->b, target, WEFT_RMA_MAX, RW, &self->key));
	put.vc = self->near.handle;
	put.key = self->key;
	put.source = (uintptr_t)buf;

	ASSERT_EQ(0, pthread_create(&thread, NULL, lend_cpu, &lender));
	deadline = test_deadline(RAW_PATIENCE_MS);
	for (uint64_t attended = 0, before; attended < 40;) {
		test_fill(buf, put.len, sent);
		ASSERT_EQ(0, raw_ioctl(self->a.dev.fd, WEFT_IOC_RMA, &put));
		do {
			ASSERT_FALSE(test_expired(deadline));
			moved += busy_poll(&self->far);
		} while (!raw_cq_pop(&self->a, &cqe));
		ASSERT_EQ(0, cqe.status);
		ASSERT_TRUE(test_matches(target, put.len, sent));
		sent += put.len + 128;

		before = attended;
		attended = test_node_stat(&own.node[1], WEFT_STAT_ATTENDED);
		if (attended > before)
			deadline = test_deadline(RAW_PATIENCE_MS);
	}
	__atomic_store_n(&lender.stop, true, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);

	EXPECT_LT(0, moved + lender.moved);
	EXPECT_GE(sent, moved);
	EXPECT_GE(sent, lender.moved);
	EXPECT_TRUE(there_and_back(&self->near, self->key, buf));
}

/* Which of the two takes a packet is chance, and must make no difference. */
TEST_F(region, a_busy_poll_and_another_cpus_softirq_share_a_socket)
{
	uint8_t *target = raw_pages(WEFT_RMA_MAX, false), *buf = raw_pages(WEFT_RMA_MAX, false);
	struct lender lender = { .vc = &self->far };
	uint64_t sent = 0;
	pthread_t thread;

	run_on(0);
	ASSERT_EQ(0, raw_register(&self->b, target, WEFT_RMA_MAX, RW, &self->key));
	ASSERT_EQ(0, pthread_create(&thread, NULL, lend_cpu, &lender));
	ASSERT_TRUE(raw_eventually(load_acquire(&lender.polls)));
	for (unsigned long i = 0; i < 4 + test_count(30); i++) {
		ASSERT_TRUE(there_and_back(&self->near, self->key, buf));
		sent += 2 * (WEFT_RMA_MAX + 64);
	}
	__atomic_store_n(&lender.stop, true, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);

	EXPECT_GE(sent, lender.moved);
	EXPECT_TRUE(there_and_back(&self->near, self->key, buf));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 4);
}
