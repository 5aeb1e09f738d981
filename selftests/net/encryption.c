// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The module's own cipher against whoever can read and send on the network. sim/cipher has the
 * rest, with a stand-in for it: packets that come in place of the real ones, and old age.
 */
#include <netinet/ip.h>
#include <netinet/udp.h>

#include "support/moves.h"
#include "support/raw_harness.h"
#include "support/wire_peer.h"

#define RECORDED_MAX	1024
#define PACKET_MAX	1500
#define BATCH		64

struct packet {
	size_t len;
	struct iphdr ip;
	struct udphdr udp;
	uint8_t bytes[PACKET_MAX];
};

FIXTURE(cipher) {
	struct test_net own;
	struct raw_cdm a, b;
	struct mover m;
	int capture;
};

FIXTURE_SETUP(cipher)
{
	raw_open_own(&self->own, &self->a, &self->b);
	for (int i = 0; i < 2; i++) {
		test_node_keys(&self->own.node[i], "k");
		test_node_offloads_off(&self->own.node[i]);
	}
	test_node_encrypt(&self->own.node[1], true);
	self->capture = wire_capture(&self->own.node[0], SOCK_DGRAM);
	mover_join(&self->m, &self->a, &self->b);
}

FIXTURE_TEARDOWN(cipher)
{
}

static bool rekeys(FIXTURE_DATA(cipher) * self, int node, const char *keys)
{
	uint64_t near = mover_stat(&self->m.near, WEFT_STAT_REKEYS);
	uint64_t far = mover_stat(&self->m.far, WEFT_STAT_REKEYS);

	test_node_keys(&self->own.node[node], keys);
	return raw_eventually(mover_stat(&self->m.near, WEFT_STAT_REKEYS) > near &&
			      mover_stat(&self->m.far, WEFT_STAT_REKEYS) > far);
}

TEST_F(cipher, session_keys_change_with_the_cluster_key_in_mid_transfer)
{
	static const char *const keys[] = { "kn", "kn", "nk", "nk", "n", "x" };
	const size_t len = WEFT_FRAME_MAX + test_count(MOVE_LEN);
	uint64_t link = raw_link(&self->own.node[0], self->b.dev.node).serial;

	ASSERT_TRUE(raw_eventually(mover_carries(&self->m, WEFT_RMA_PUT, 8) &&
				   mover_sum(&self->m, WEFT_STAT_BULK_RX_BYTES)));
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		mover_begin(&self->m, i % 3 ? WEFT_RMA_PUT : WEFT_RMA_GET, len);
		ASSERT_TRUE(rekeys(self, i % 2, keys[i]));
		ASSERT_TRUE(mover_ends(&self->m, len));
		ASSERT_TRUE(raw_stream(&self->m.near, &self->m.far, 20000));
	}
	EXPECT_EQ(link, raw_link(&self->own.node[0], self->b.dev.node).serial);
}

TEST_F(cipher, a_node_that_has_called_itself_gets_new_keys_too)
{
	uint64_t before = mover_stat(&self->m.far, WEFT_STAT_REKEYS);
	struct raw_vc near, far;
	struct raw_cdm other;

	raw_open(&other, &self->own.node[1], WEFT_PTAG_DEFAULT);
	ASSERT_EQ(0, raw_dial(&near, &other, &self->b.addr, WEFT_PATH_WIRE));
	raw_accept(&far, &self->b);
	test_node_keys(&self->own.node[1], "nk");
	ASSERT_TRUE(raw_eventually(mover_stat(&far, WEFT_STAT_REKEYS) == before + 2));
	EXPECT_TRUE(raw_stream(&near, &far, 20000));
}

TEST_F(cipher, everything_arrives_through_loss_duplication_reordering_and_a_narrow_hop)
{
	test_net_netem(&self->own, &(struct test_netem){ .loss = 5, .duplicate = 5, .reorder = 5 });
	ASSERT_TRUE(raw_stream(&self->m.near, &self->m.far, 10000 + test_count(200000)));
	ASSERT_TRUE(rekeys(self, 0, "kn"));
	ASSERT_TRUE(mover_carries(&self->m, WEFT_RMA_PUT, WEFT_FRAME_MAX + test_count(256 * KIB)));
	test_node_mtu(&self->own.node[1], 1500, 1300);
	ASSERT_TRUE(raw_stream(&self->m.near, &self->m.far, 10000 + test_count(100000)));
}

TEST_F(cipher, a_restart_is_noticed_at_once)
{
	test_node_blackhole(&self->own.node[0], true);
	raw_close(&self->a);
	test_net_restart(&self->own, 0);
	test_node_keys(&self->own.node[0], "k");
	raw_write(&self->m.far, 1);
	EXPECT_EQ(-ECONNRESET, raw_await_close(&self->m.far));
}

/* Recording and replaying */

static struct packet recorded[RECORDED_MAX];
static unsigned int recorded_count;

static struct packet *recorded_of(uint8_t type)
{
	for (struct packet *p = recorded; p < recorded + recorded_count; p++)
		if (p->bytes[0] == type)
			return p;
	return NULL;
}

/* Returns whether a packet of @type is among those that have been recorded. */
static bool record(FIXTURE_DATA(cipher) * self, uint8_t type)
{
	struct packet p;
	ssize_t len;

	while ((len = recv(self->capture, &p.ip, sizeof(p) - sizeof(p.len), 0)) > 0) {
		p.len = len - sizeof(p.ip) - sizeof(p.udp);
		if (p.ip.version == 4 && p.ip.protocol == IPPROTO_UDP &&
		    (recorded_count < RECORDED_MAX / 2 || !recorded_of(p.bytes[0])))
			recorded[recorded_count++] = p;
	}
	return recorded_of(type);
}

/* A session that has every type of packet but the two refusals. Its region is zeros afterwards. */
static void record_session(FIXTURE_DATA(cipher) * self)
{
	struct mover *m = &self->m;

	raw_must(raw_put(&m->near, m->key, 0, "written", 8), "put");
	raw_must(raw_exchange(&self->a, &self->b), "exchange datagrams");
	if (!rekeys(self, 0, "kn"))
		test_die("the keys stay");
	raw_must(raw_put(&m->near, m->key, 0, "written", 8), "put");
	test_node_mtu(&self->own.node[1], 1500, 1300);
	if (!raw_stream(&m->near, &m->far, 4000) || !raw_eventually(record(self, WEFT_PKT_PROBED)))
		test_die("the narrow hop is not found");
	test_node_mtu(&self->own.node[1], 1500, 1500);
	memset(m->region, 0, 8);
	raw_must(raw_post(&self->b, 9, NULL, 8), "post");
}

static uint64_t drops(FIXTURE_DATA(cipher) * self)
{
	struct weft_node_info info = {};
	uint64_t sum = 0;

	for (int i = 0; i < 2; i++) {
		raw_must(raw_ioctl((i ? &self->a : &self->b)->dev.fd, WEFT_IOC_NODE_INFO, &info),
			 "NODE_INFO");
		sum += info.stat[WEFT_STAT_DROP_MALFORMED] + info.stat[WEFT_STAT_DROP_KEY] +
		       info.stat[WEFT_STAT_DROP_TOKEN] + info.stat[WEFT_STAT_DROP_STALE];
	}
	return sum;
}

/* From the sender's own node, address and port */
static void inject(FIXTURE_DATA(cipher) * self, struct packet p)
{
	static int fds[2];
	int node = (ntohl(p.ip.saddr) & 0xff) - 1;
	struct sockaddr_in to = { .sin_family = AF_INET, .sin_addr.s_addr = p.ip.daddr };

	if (!fds[node]) {
		test_node_enter(&self->own.node[node]);
		fds[node] = socket(AF_INET, SOCK_RAW, IPPROTO_RAW);
	}
	p.udp.check = 0;
	p.udp.len = htons(sizeof(p.udp) + p.len);
	if (sendto(fds[node], &p.ip, sizeof(p.ip) + sizeof(p.udp) + p.len, 0,
		   (struct sockaddr *)&to, sizeof(to)) < 0)
		test_die("send a raw packet");
}

static bool is_unharmed(FIXTURE_DATA(cipher) * self, uint64_t link)
{
	struct mover *m = &self->m;

	return !raw_poll(&self->a, 0) && !raw_poll(&self->b, 0) && !m->region[0] &&
	       raw_link(&self->own.node[1], self->a.dev.node).serial == link &&
	       raw_stream(&m->near, &m->far, 20000) && mover_carries(m, WEFT_RMA_GET, 100);
}

TEST_F(cipher, a_packet_of_any_type_with_any_bit_flipped_is_dropped_and_counted)
{
	static const uint8_t types[] = {
		WEFT_PKT_ENCRYPTED, WEFT_PKT_PING, WEFT_PKT_PONG, WEFT_PKT_PROBE, WEFT_PKT_PROBED,
		WEFT_PKT_REKEY, WEFT_PKT_REKEYED, WEFT_PKT_HELLO, WEFT_PKT_CHALLENGE, WEFT_PKT_JOIN,
		WEFT_PKT_WELCOME,
	};
	uint64_t link = raw_link(&self->own.node[1], self->a.dev.node).serial;
	unsigned int stride = test_on_debug_kernel() ? 29 : 1;

	record_session(self);
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		const struct packet *original = recorded_of(types[i]);
		uint64_t wanted = drops(self);

		ASSERT_NE(NULL, original) TH_LOG("no packet has the type %#x", types[i]);
		/* Each PROBE with a whole MTU of padding has a small one behind it. */
		while (original->bytes[0] != types[i] || original->len > 400)
			ASSERT_GT(recorded + recorded_count, ++original);
		for (size_t bit = 0; bit < 8 * original->len; bit += stride) {
			struct packet p = *original;

			p.bytes[bit / 8] ^= 1 << bit % 8;
			inject(self, p);
			/* Anyone may call, and gets a challenge or a refusal. */
			wanted += !WEFT_PKT_IS_GREETING(types[i]);
			if (bit % BATCH == 0)
				ASSERT_TRUE(raw_eventually(drops(self) >= wanted));
		}
		ASSERT_TRUE(raw_eventually(drops(self) >= wanted)) TH_LOG("type %#x", types[i]);
	}
	EXPECT_TRUE(is_unharmed(self, link));
}

TEST_F(cipher, a_whole_session_is_replayed_to_no_effect)
{
	uint64_t link = raw_link(&self->own.node[1], self->a.dev.node).serial, wanted;
	uint64_t puts;

	record_session(self);
	puts = mover_stat(&self->m.far, WEFT_STAT_PUTS);
	wanted = drops(self);
	for (const struct packet *p = recorded; p < recorded + recorded_count; p++) {
		inject(self, *p);
		/* What the narrow hop has lost is not a replay. */
		wanted += !WEFT_PKT_IS_GREETING(p->bytes[0]) && p->len < 1200;
		ASSERT_TRUE(raw_eventually(drops(self) >= wanted)) TH_LOG("type %#x", p->bytes[0]);
	}
	EXPECT_EQ(puts, mover_stat(&self->m.far, WEFT_STAT_PUTS));
	EXPECT_TRUE(is_unharmed(self, link));
}

static bool is_refused(FIXTURE_DATA(cipher) * self, struct packet like, const void *bytes,
		       size_t len)
{
	uint64_t before = mover_sum(&self->m, WEFT_STAT_DROP_KEY);

	memcpy(like.bytes, bytes, len);
	like.len = len;
	inject(self, like);
	return raw_eventually(mover_sum(&self->m, WEFT_STAT_DROP_KEY) > before);
}

TEST_F(cipher, the_tokens_that_a_capture_shows_are_no_use_in_clear_or_in_a_reset)
{
	uint64_t link = raw_link(&self->own.node[1], self->a.dev.node).serial;

	record_session(self);
	for (const struct packet *p = recorded; p < recorded + recorded_count; p++) {
		const struct weft_ping *seen = (const void *)p->bytes;
		struct weft_header ack = { .type = WEFT_PKT_ACK, .token = seen->envelope.token };
		struct weft_reset reset = {
			.g = { .type = WEFT_PKT_RESET, .token = seen->echo, .echo = ack.token },
		};

		reset.g.node = htobe64(p->ip.saddr == recorded->ip.saddr ? self->a.dev.node :
									   self->b.dev.node);
		if (p->bytes[0] == WEFT_PKT_ENCRYPTED)
			ASSERT_TRUE(is_refused(self, *p, &ack, sizeof(ack)));
		if (p->bytes[0] == WEFT_PKT_PING)
			ASSERT_TRUE(is_refused(self, *p, &reset, sizeof(reset)));
	}
	EXPECT_TRUE(is_unharmed(self, link));
}

TEST_HARNESS_MAIN
