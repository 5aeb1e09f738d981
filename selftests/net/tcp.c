// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The bulk path's connections: who gets one, and what happens when one goes bad.
 *
 * A socket that is bound to a node's address takes the calls that were meant for its module. So
 * the test can put itself in the middle of a connection, with tickets that the modules made.
 */
#include <netinet/tcp.h>

#include "support/fuzz.h"
#include "support/moves.h"
#include "support/raw_harness.h"
#include "support/wire_peer.h"

#define STRANGERS	200
#define STRANGERS_MAX	128
#define GUARD		(64 * KIB)
#define FRAME_ROOM	(sizeof(struct weft_frame) + WEFT_FRAME_MAX + sizeof(uint64_t) + WEFT_TAG)
#define FUZZ_LEN	(2 * WEFT_FRAME_MAX + 100)
#define ROUNDS		(6 + test_count(40))

FIXTURE(tcp) {
	struct test_net own;
	struct test_node *here, *there;
	struct raw_cdm a, b;
	struct mover m;
	int listener;		/* that takes the calls to @there, or -1 */
};

FIXTURE_SETUP(tcp)
{
	raw_open_own(&self->own, &self->a, &self->b);
	self->listener = -1;
	self->here = &self->own.node[0];
	self->there = &self->own.node[1];
	mover_join(&self->m, &self->a, &self->b);
}

FIXTURE_TEARDOWN(tcp)
{
}

static struct sockaddr_in port_of(const struct test_node *node)
{
	struct sockaddr_in at = { .sin_family = AF_INET, .sin_port = htons(wire_port()) };

	memcpy(&at.sin_addr, node->addr4 + 12, sizeof(at.sin_addr));
	return at;
}

static int socket_in(const struct test_node *node)
{
	struct timeval patience = { .tv_sec = test_ms(RAW_PATIENCE_MS) / 1000 };
	int origin = test_node_visit(node), fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;
	struct linger reset = { .l_onoff = 1 };

	test_node_leave(origin);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) ||
	    setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof(on)) ||
	    setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)) ||
	    setsockopt(fd, SOL_TCP, TCP_NODELAY, &on, sizeof(on)))
		test_die("open a socket");
	return fd;
}

static int intercept(const struct test_node *node)
{
	struct sockaddr_in at = port_of(node);
	int fd = socket_in(node);

	if (bind(fd, (struct sockaddr *)&at, sizeof(at)) || listen(fd, 16))
		test_die("listen");
	return fd;
}

/* A reset may overtake the news that the connection was made. */
static int call(const struct test_node *from, const struct test_node *to)
{
	struct sockaddr_in at = port_of(to);
	int fd = socket_in(from);

	if (connect(fd, (struct sockaddr *)&at, sizeof(at)) && errno != ECONNRESET)
		test_die("connect");
	return fd;
}

static bool read_all(int fd, void *to, size_t len)
{
	return recv(fd, to, len, MSG_WAITALL) == (ssize_t)len;
}

static bool write_all(int fd, const void *from, size_t len)
{
	return send(fd, from, len, MSG_NOSIGNAL) == (ssize_t)len;
}

/* Waits for the end of the connection, and says whether no byte came before it. */
static bool gets_nothing(int fd)
{
	bool nothing = !recv(fd, &(char){ 0 }, 1, 0) || errno == ECONNRESET || errno == ENOTCONN;

	close(fd);
	return nothing;
}

/* Has @here dial, and returns its connection, with its ticket in @ticket. */
static int catch_call(FIXTURE_DATA(tcp) * self, struct weft_ticket *ticket)
{
	int listener = self->listener < 0 ? intercept(self->there) : self->listener, fd;

	do {
		if (!raw_eventually(mover_carries(&self->m, WEFT_RMA_PUT, 8) &&
				    test_readable(listener, 0)))
			test_die("no call comes");
		fd = accept(listener, NULL, NULL);
	} while (!read_all(fd, ticket, sizeof(*ticket)) && !close(fd));
	close(listener);
	self->listener = -1;
	return fd;
}

TEST_F(tcp, strangers_get_nothing_and_are_few_and_do_not_stay)
{
	static int fds[STRANGERS];
	uint64_t random = test_seed();

	ASSERT_TRUE(raw_eventually(mover_uses_tcp(&self->m)));
	for (int i = 0; i < STRANGERS; i++) {
		uint8_t noise[4 * sizeof(struct weft_ticket)];

		fds[i] = call(self->here, self->there);
		test_fill(noise, sizeof(noise), i);
		noise[0] = WEFT_TCP_TICKET;
		/* Most say too little to be judged by. */
		write_all(fds[i], noise, test_below(&random, i % 8 ? sizeof(struct weft_ticket) :
									 sizeof(noise)));
	}
	/* Only one that has been accepted has an inode. The modules may have two of their own. */
	ASSERT_EQ(0, test_node_run(self->there, "awk '$2 ~ /:%04X$/ && %s { exit n > %d }' %s",
				   wire_port(), "$4 == 1 && $10 { n++ } END", STRANGERS_MAX + 2,
				   "/proc/net/tcp"));
	ASSERT_TRUE(mover_carries(&self->m, WEFT_RMA_GET, MOVE_LEN));

	for (int i = 0; i < STRANGERS; i++)
		ASSERT_TRUE(gets_nothing(fds[i]));
	EXPECT_TRUE(raw_eventually(mover_stat(&self->m.far, WEFT_STAT_DROP_TICKET) >= STRANGERS));
}

static bool is_refused(const struct test_node *from, const struct test_node *to,
		       const struct weft_ticket *ticket)
{
	int fd = call(from, to);

	return write_all(fd, ticket, sizeof(*ticket)) && gets_nothing(fd);
}

TEST_F(tcp, a_ticket_is_good_once_unchanged_and_from_its_own_node)
{
	struct weft_ticket ticket, spoilt, answer;
	int fd;

	intercept(self->here);
	close(catch_call(self, &ticket));
	EXPECT_TRUE(is_refused(self->there, self->there, &ticket));

	close(catch_call(self, &ticket));
	for (size_t bit = 0; bit < 8 * sizeof(ticket); bit += test_on_debug_kernel() ? 9 : 1) {
		spoilt = ticket;
		((uint8_t *)&spoilt)[bit / 8] ^= 1 << bit % 8;
		ASSERT_TRUE(is_refused(self->here, self->there, &spoilt));
	}
	fd = call(self->here, self->there);
	ASSERT_TRUE(write_all(fd, &ticket, sizeof(ticket)));
	ASSERT_TRUE(read_all(fd, &answer, sizeof(answer)));
	EXPECT_EQ(WEFT_TCP_ADMIT, answer.envelope.type);
	close(fd);
	EXPECT_TRUE(is_refused(self->here, self->there, &ticket));
}

TEST_F(tcp, a_listener_that_lacks_the_key_is_sent_no_data)
{
	struct weft_ticket ticket;
	int fd;

	intercept(self->here);
	fd = catch_call(self, &ticket);
	ticket.envelope.type = WEFT_TCP_ADMIT;
	write_all(fd, &ticket, sizeof(ticket));
	ASSERT_TRUE(mover_carries(&self->m, WEFT_RMA_PUT, MOVE_LEN));
	EXPECT_TRUE(gets_nothing(fd));
}

TEST_F(tcp, moves_arrive_through_loss_duplication_and_reordering)
{
	ASSERT_TRUE(raw_eventually(mover_uses_tcp(&self->m)));
	test_net_netem(&self->own, &(struct test_netem){ .loss = 5, .duplicate = 5, .reorder = 5 });
	for (int i = 0; i < 4; i++)
		ASSERT_TRUE(mover_carries(&self->m, i % 2 ? WEFT_RMA_PUT : WEFT_RMA_GET,
					  4 * WEFT_FRAME_MAX));
}

/* UDP finds such a hop by probing, and TCP does not. */
TEST_F(tcp, a_connection_that_stalls_at_a_narrow_hop_is_given_up)
{
	ASSERT_TRUE(raw_eventually(mover_uses_tcp(&self->m)));
	test_net_netem(&self->own, NULL);
	test_node_mtu(self->here, 1500, 1300);
	test_node_mtu(self->there, 1500, 1300);
	for (int i = 0; i < 2; i++)
		ASSERT_TRUE(mover_carries(&self->m, i % 2 ? WEFT_RMA_PUT : WEFT_RMA_GET,
					  2 * WEFT_FRAME_MAX));
	EXPECT_LE(2 * WEFT_FRAME_MAX, mover_sum(&self->m, WEFT_STAT_BULK_UDP_BYTES));
}

static bool has_connection(const struct test_node *node)
{
	return test_node_run(node, "! grep -q ':%04X .* 01 0' /proc/net/tcp", wire_port());
}

TEST_F(tcp, an_idle_connection_is_closed_and_another_made_when_it_is_needed)
{
	ASSERT_TRUE(raw_eventually(mover_uses_tcp(&self->m)));
	ASSERT_TRUE(raw_eventually(!has_connection(self->here) && !has_connection(self->there)));
	EXPECT_EQ(0, raw_link(self->here, self->b.dev.node).flags);
	ASSERT_TRUE(raw_eventually(mover_uses_tcp(&self->m)));
}

/* The guest checks, as it ends, that the module unloads and has logged no warning. */
TEST_F(tcp, both_nodes_may_go_in_mid_move)
{
	ASSERT_TRUE(raw_eventually(mover_uses_tcp(&self->m)));
	test_node_netem(self->there, &(struct test_netem){ .delay_us = 20000 });
	mover_begin_on_tcp(&self->m, WEFT_RMA_PUT);
	raw_close(&self->a);
	raw_close(&self->b);
	test_net_destroy(&self->own);
}

/* In the middle of a connection from @here to @there */

struct tap {
	int from, to;
	union {
		struct weft_frame head;
		uint8_t bytes[FRAME_ROOM];
	};
	size_t len;
};

static void tap_open(struct tap *tap, FIXTURE_DATA(tcp) * self)
{
	struct weft_ticket ticket;

	tap->from = catch_call(self, &ticket);
	tap->to = call(self->here, self->there);
	self->listener = intercept(self->there);
	if (write_all(tap->to, &ticket, sizeof(ticket)) &&
	    read_all(tap->to, &ticket, sizeof(ticket)))
		write_all(tap->from, &ticket, sizeof(ticket));
}

static void tap_close(struct tap *tap)
{
	close(tap->from);
	close(tap->to);
}

/* Takes the next frame. Returns false if the move has ended, or the connection has. */
static bool tap_next(struct tap *tap, const struct raw_cdm *cdm)
{
	while (!test_readable(tap->from, 1))
		if (cq_filled(&cdm->dev) || test_readable(tap->to, 0))
			return false;
	if (!read_all(tap->from, &tap->head, sizeof(tap->head)))
		return false;
	tap->len = sizeof(tap->head) + be32toh(tap->head.len) + sizeof(uint64_t) +
		   (tap->head.type == WEFT_TCP_ENCRYPTED ? WEFT_TAG : 0);
	return read_all(tap->from, &tap->head + 1, tap->len - sizeof(tap->head));
}

/* Begins puts until the tap has the first frame of one. */
static void tap_catch(struct tap *tap, FIXTURE_DATA(tcp) * self, size_t len)
{
	for (int tries = 0; tries < 1000; tries++) {
		if (tries % 20 == 0)
			tap_open(tap, self);
		mover_begin(&self->m, WEFT_RMA_PUT, len);
		if (tap_next(tap, &self->a))
			return;
		if (!mover_ends(&self->m, len))
			break;
		if (tries % 20 == 19)
			tap_close(tap);
	}
	test_die("no frame comes");
}

TEST_F(tcp, a_frame_has_this_layout_and_may_come_a_byte_at_a_time)
{
	static struct tap tap;

	intercept(self->here);
	tap_catch(&tap, self, 5);
	ASSERT_EQ(24 + 5 + 8, tap.len);
	EXPECT_EQ(0, memcmp(tap.bytes, "\x42\0\0\0\0\0\0\5", 8));
	EXPECT_EQ(0, memcmp(tap.bytes + 20, "\0\0\1\0", 4));
	EXPECT_TRUE(test_matches(tap.bytes + 24, 5, self->m.seed));
	EXPECT_EQ(0, memcmp(tap.bytes + 29, "weftseal", 8));
	for (size_t i = 0; i < tap.len; i++) {
		write_all(tap.to, tap.bytes + i, 1);
		test_sleep_ms(1);
	}
	ASSERT_TRUE(mover_ends(&self->m, 5));
}

TEST_F(tcp, after_a_reset_in_mid_frame_the_rest_comes_again_and_no_byte_lands_twice)
{
	static struct tap tap;
	const size_t half = WEFT_FRAME_MAX / 2;
	struct mover *m = &self->m;

	intercept(self->here);
	tap_catch(&tap, self, MOVE_LEN);
	ASSERT_TRUE(write_all(tap.to, tap.bytes, sizeof(tap.head) + half));
	ASSERT_TRUE(raw_eventually(!memcmp(m->region, m->buffer, half)));
	memset(m->region, 0, 8);
	tap_close(&tap);

	ASSERT_EQ(0, mover_await(m));
	EXPECT_EQ(0, memcmp(m->region, &(uint64_t){ 0 }, 8));
	EXPECT_TRUE(test_matches_at(m->region + 8, MOVE_LEN - 8, m->seed, 8));
}

TEST_F(tcp, a_frame_that_comes_again_after_its_move_lands_nowhere)
{
	static struct tap tap;
	struct mover *m = &self->m;
	uint64_t taken;

	intercept(self->here);
	tap_catch(&tap, self, 4096);
	write_all(tap.to, tap.bytes, tap.len);
	ASSERT_TRUE(mover_ends(m, 4096));
	test_fill(m->region, 4096, 0);

	taken = test_node_stat(self->there, WEFT_STAT_BULK_RX_BYTES);
	write_all(tap.to, tap.bytes, tap.len);
	ASSERT_TRUE(raw_eventually(test_node_stat(self->there, WEFT_STAT_BULK_RX_BYTES) > taken ||
				   test_readable(tap.to, 0)));
	EXPECT_TRUE(test_matches(m->region, 4096, 0));
}

/* Encrypted frames */

static void encrypt(FIXTURE_DATA(tcp) * self)
{
	test_node_encrypt(self->there, true);
	raw_expect(&self->a, WEFT_RX_ENCRYPTED);
	raw_expect(&self->b, WEFT_RX_ENCRYPTED);
	intercept(self->here);
}

static uint64_t refusals(FIXTURE_DATA(tcp) * self)
{
	return mover_stat(&self->m.far, WEFT_STAT_DROP_KEY) +
	       mover_stat(&self->m.far, WEFT_STAT_DROP_MALFORMED) +
	       mover_stat(&self->m.far, WEFT_STAT_DROP_STALE) +
	       mover_stat(&self->m.far, WEFT_STAT_DROP_TOKEN);
}

/* Whether these bytes are counted and end the connection, with nothing written */
static bool is_rejected(struct tap *tap, FIXTURE_DATA(tcp) * self, const void *bytes, size_t len)
{
	static const uint8_t padding[FRAME_ROOM];
	uint64_t before = refusals(self);

	/* A sender that is reset with bytes unacknowledged waits before it dials again. */
	setsockopt(tap->from, SOL_TCP, TCP_QUICKACK, &(int){ 1 }, sizeof(int));
	memset(self->m.region, 0, 8);
	write_all(tap->to, bytes, len);
	/* A length that has grown needs as many bytes. */
	if (!test_readable(tap->to, 2))
		write_all(tap->to, padding, sizeof(padding));
	return gets_nothing(tap->to) && refusals(self) > before &&
	       !memcmp(self->m.region, padding, 8);
}

TEST_F(tcp, an_encrypted_frame_with_any_bit_flipped_writes_nothing_and_is_sent_again)
{
	static struct tap tap;

	encrypt(self);
	for (size_t bit = 0; !bit || bit < 8 * tap.len; bit += test_on_main_kernel() ? 1 : 37) {
		tap_catch(&tap, self, 8);
		ASSERT_EQ(24 + 8 + 8 + 16, tap.len);
		tap.bytes[bit / 8] ^= 1 << bit % 8;
		ASSERT_TRUE(is_rejected(&tap, self, tap.bytes, tap.len)) TH_LOG("bit %zu", bit);
		close(tap.from);
		ASSERT_TRUE(mover_ends(&self->m, 8));
	}
}

TEST_F(tcp, an_encrypted_frame_is_good_once_and_on_its_own_connection_alone)
{
	static struct tap tap, old;

	encrypt(self);
	tap_catch(&tap, self, 8);
	for (size_t i = 0; i < tap.len; i++)
		write_all(tap.to, tap.bytes + i, 1);
	ASSERT_TRUE(mover_ends(&self->m, 8));
	ASSERT_TRUE(is_rejected(&tap, self, tap.bytes, tap.len));
	close(tap.from);

	old = tap;
	tap_catch(&tap, self, 8);
	ASSERT_TRUE(is_rejected(&tap, self, old.bytes, old.len));
	close(tap.from);
	ASSERT_TRUE(mover_ends(&self->m, 8));
}

TEST_F(tcp, no_byte_of_an_encrypted_frame_lands_before_the_last_is_verified)
{
	static struct tap tap;

	encrypt(self);
	tap_catch(&tap, self, WEFT_FRAME_MAX);
	tap.bytes[tap.len - 1] ^= 1;
	ASSERT_TRUE(is_rejected(&tap, self, tap.bytes, tap.len));
	close(tap.from);
	ASSERT_TRUE(mover_ends(&self->m, WEFT_FRAME_MAX));
}

static void pass_spoilt(struct tap *tap)
{
	static uint8_t copy[FRAME_ROOM];
	struct weft_frame *head = (void *)copy;
	size_t len = tap->len;

	memcpy(copy, tap->bytes, len);
	switch (fuzz_below(6)) {
	case 0:
		head->tag ^= htobe64(fuzz_pick(fuzz_size(9), fuzz_below(4) << 32));
		break;
	case 1:
		head->len = htobe32(fuzz_pick(be32toh(head->len) - 1, fuzz_size(32)));
		break;
	case 2:
		fuzz_mutate(copy + len - sizeof(uint64_t), sizeof(uint64_t));
		break;
	case 3:
		len = fuzz_size(17) % len;
		break;
	default:
		fuzz_mutate(head, sizeof(*head));
	}
	write_all(tap->to, copy, len);
}

/* A spoilt frame may end its VC or land in its own move, and do nothing else. */
TEST_F_TIMEOUT(tcp, spoilt_frames_reach_nothing_but_their_own_move, FUZZ_LIMIT)
{
	uint64_t deadline = test_now_ms() + 1000 * fuzz_seconds();
	struct mover *m = &self->m;
	static struct tap tap;

	fuzz_state = test_seed();
	intercept(self->here);
	for (unsigned long round = 0; round < ROUNDS || test_now_ms() < deadline; round++) {
		int status;

		test_fill(m->region + FUZZ_LEN, GUARD, 0);
		tap_catch(&tap, self, FUZZ_LEN);
		for (int i = 0; i < 3 && (!i || tap_next(&tap, &self->a)); i++) {
			for (uint64_t n = fuzz_below(3); n; n--)
				pass_spoilt(&tap);
			write_all(tap.to, tap.bytes, tap.len);
		}
		test_readable(tap.to, test_ms(5));
		tap_close(&tap);

		status = mover_await(m);
		ASSERT_TRUE(test_matches(m->region + FUZZ_LEN, GUARD, 0));
		if (status) {
			ASSERT_EQ(-EPROTO, raw_await_close(&m->near));
			ASSERT_EQ(-EPROTO, raw_await_close(&m->far));
			raw_join(&m->near, &self->a, &m->far, &self->b);
		}
		ASSERT_TRUE(mover_carries(m, WEFT_RMA_GET, FUZZ_LEN));
	}
}

TEST_HARNESS_MAIN
