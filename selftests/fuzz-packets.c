// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 *	node[0]  <-->  node[2], a relay with no weft  <-->  node[1]
 *
 * Two clients reach each other through a socket on weft's port, which spoils
 * some of their packets. So the bad ones have real tokens and sequence numbers,
 * and get as deep as any can. A bystander's job goes the direct way.
 */
#include <netinet/udp.h>
#include <sys/param.h>

#include "support/fuzz.h"
#include "support/raw_harness.h"
#include "support/wire_peer.h"

#define RELAY		2
#define PACKET_MAX	1452
#define HISTORY		16
#define STEPS		100
#define ROUNDS		(3 + test_count(30))

struct packet {
	struct sockaddr_in6 to;
	size_t len;
	union {
		struct weft_header header;
		uint8_t bytes[PACKET_MAX];
	};
};

static struct {
	int fd;
	unsigned int wildness;	/* one packet in so many is spoilt */
	bool forgetful;		/* resets the link, which the last round may have ruined */
	struct packet history[HISTORY];
	uint64_t passed, spoilt;
} relay;

static void relay_open(void)
{
	struct sockaddr_in6 own = { .sin6_family = AF_INET6, .sin6_port = htons(wire_port()) };
	int size = 4 << 20;

	test_node_enter(&net.node[RELAY]);
	relay.fd = socket(AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK, 0);
	if (relay.fd < 0 || bind(relay.fd, (struct sockaddr *)&own, sizeof(own)) ||
	    setsockopt(relay.fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size)))
		test_die("open the relay's socket");
}

/* Unless @stride is 0, the bytes go as an aggregate. */
static void transmit(const struct sockaddr_in6 *to, const void *bytes, size_t len, int stride)
{
	if ((stride && setsockopt(relay.fd, SOL_UDP, UDP_SEGMENT, &stride, sizeof(stride))) ||
	    sendto(relay.fd, bytes, len, 0, (const struct sockaddr *)to, sizeof(*to)) < 0 ||
	    (stride && setsockopt(relay.fd, SOL_UDP, UDP_SEGMENT, &(int){ 0 }, sizeof(int))))
		test_die("relay %zu bytes at a stride of %d", len, stride);
}

static void add_to(void *field, uint32_t amount)
{
	uint32_t value;

	memcpy(&value, field, sizeof(value));
	value = htobe32(be32toh(value) + amount);
	memcpy(field, &value, sizeof(value));
}

static uint32_t nudge(void)
{
	return fuzz_pick(fuzz_size(12), -fuzz_size(12), fuzz_size(32));
}

/* Ranges near what it acknowledges */
static void add_sacks(struct packet *p)
{
	p->header.type = WEFT_PKT_ACK;
	p->len = sizeof(p->header);
	for (uint64_t n = fuzz_size(4); n; n--, p->len += sizeof(struct weft_sack)) {
		struct weft_sack sack = { .lane = fuzz_below(WEFT_LANES + 1) };
		uint32_t start = be32toh(p->header.ack[sack.lane % WEFT_LANES]) + nudge();

		sack.start = htobe32(start);
		sack.end = htobe32(start + nudge());
		memcpy(p->bytes + p->len, &sack, sizeof(sack));
	}
}

static void spoil(struct packet *p)
{
	const size_t header = sizeof(p->header);

	switch (fuzz_below(10)) {
	case 0:
		p->len = fuzz_pick(fuzz_below(p->len + 1), fuzz_below(PACKET_MAX + 1));
		break;
	case 1:
		p->header.type = fuzz_pick(fuzz_below(WEFT_LANES), WEFT_PKT_ACK + fuzz_below(3),
					   WEFT_PKT_HELLO + fuzz_below(7));
		break;
	case 2:
		p->header.flags = fuzz_below(32);
		add_to(&p->bytes[offsetof(struct weft_header, stamp) + 4 * fuzz_below(5)], nudge());
		break;
	case 3:
		add_to(&p->bytes[offsetof(struct weft_header, seq)], nudge());
		break;
	case 4:
		add_sacks(p);
		break;
	case 5:
		fuzz_mutate(p->bytes, p->len);
		break;
	default:
		/* Where a record, a request or a response most often has its fields */
		fuzz_mutate(p->bytes + header, fuzz_pick(8, 48, 72));
	}
}

/* Copies that continue each other, or nearly */
static void transmit_aggregate(const struct packet *p)
{
	static uint8_t bytes[8 * PACKET_MAX];
	size_t count = 2 + fuzz_below(7), len = count * p->len;

	for (size_t i = 0; i < count; i++) {
		memcpy(bytes + i * p->len, p->bytes, p->len);
		add_to(bytes + i * p->len + offsetof(struct weft_header, seq),
		       i * (p->len - sizeof(p->header)));
	}
	if (fuzz_one_in(2))
		fuzz_mutate(bytes, len);
	transmit(&p->to, bytes, len - fuzz_pick(0, fuzz_below(p->len)), p->len);
}

static void interfere(const struct packet *original)
{
	struct packet p = *original;

	if (fuzz_one_in(8) && relay.spoilt >= HISTORY)
		p = relay.history[fuzz_below(HISTORY)];
	relay.history[relay.spoilt++ % HISTORY] = *original;
	if (!fuzz_one_in(8))
		spoil(&p);
	if (p.len >= 8 && fuzz_one_in(8))
		transmit_aggregate(&p);
	else
		transmit(&p.to, p.bytes, p.len, 0);
}

static void reset(const struct packet *p)
{
	struct weft_greeting g = { .type = WEFT_PKT_RESET, .node = 1, .echo = p->header.token };

	transmit(&p->to, &g, sizeof(g), 0);
}

/* Returns false if no packet was waiting. */
static bool relay_one(void)
{
	struct packet p = {};
	socklen_t size = sizeof(p.to);
	ssize_t len = recvfrom(relay.fd, p.bytes, PACKET_MAX, 0, (struct sockaddr *)&p.to, &size);
	bool wild = fuzz_one_in(relay.wildness);

	if (len < 0)
		return false;
	p.len = len;
	p.to.sin6_port = htons(wire_port());
	relay.forgetful &= !WEFT_PKT_IS_GREETING(p.header.type);
	if (relay.forgetful) {
		reset(&p);
		return true;
	}

	/* The nodes' addresses end in 1 and 2. */
	p.to.sin6_addr.s6_addr[15] ^= 3;
	if (wild)
		interfere(&p);
	if (!wild || fuzz_one_in(2))
		transmit(&p.to, p.bytes, p.len, 0);
	relay.passed++;
	return true;
}

static void play_round(uint64_t *successes)
{
	const uint8_t *ip = fuzz_one_in(2) ? net.node[RELAY].addr4 : net.node[RELAY].addr6;
	struct fuzz_client clients[2];

	relay.wildness = fuzz_pick(4, 12, 40);
	relay.forgetful = true;
	for (int i = 0; i < 2; i++) {
		clients[i] = (struct fuzz_client){ .ips = { ip, ip, ip, ip } };
		clients[i].successes = successes;
		test_node_enter(&net.node[i]);
		raw_must(fuzz_client_open(&clients[i], WEFT_PTAG_DEFAULT, FUZZ_ID + i), "attach");
		for (int n = 0; n < FUZZ_IDS; n++) {
			raw_id_alloc(&clients[i].cdm, FUZZ_ID + n, 1);
			raw_id_enable(&clients[i].cdm, FUZZ_ID + n, 0);
		}
	}
	for (int step = 0; step < STEPS; step++) {
		fuzz_client_step(&clients[step % 2]);
		for (int n = 0; n < 64 && relay_one(); n++)
			;
	}
	raw_close(&clients[0].cdm);
	raw_close(&clients[1].cdm);
}

/* Whether each of the paths behind the parser has run, and each kind of packet was refused */
static bool went_deep(void)
{
	static const unsigned int stats[] = {
		WEFT_STAT_DGRAMS, WEFT_STAT_PUTS, WEFT_STAT_GETS, WEFT_STAT_ATOMICS,
		WEFT_STAT_DROP_MALFORMED, WEFT_STAT_DROP_TOKEN, WEFT_STAT_DROP_STALE,
	};
	struct weft_node_info one, other;

	test_node_info(&net.node[0], &one);
	test_node_info(&net.node[1], &other);
	for (size_t i = 0; i < ARRAY_SIZE(stats); i++)
		if (!one.stat[stats[i]] && !other.stat[stats[i]])
			return false;
	return true;
}

FIXTURE(packets) {
};

FIXTURE_SETUP(packets)
{
	fuzz_state = test_seed();
	fuzz_arena_create();
	for (int i = 0; i < 2; i++) {
		fuzz_linger_briefly(&net.node[i]);
		test_node_offloads_off(&net.node[i]);
	}
	relay_open();
}

FIXTURE_TEARDOWN_PARENT(packets)
{
	/* Looking at the relay's node would give it a weft. */
	net.count = RELAY;
	EXPECT_TRUE(raw_all_idle(_metadata));
}

TEST_F_TIMEOUT(packets, spoilt_ones_harm_nobody_else, FUZZ_LIMIT)
{
	uint64_t end = test_now_ms() + 1000ULL * fuzz_seconds(), successes[FUZZ_CALLS] = {};
	struct fuzz_bystander bystander;
	unsigned long round;

	fuzz_bystander_open(&bystander, &net);
	for (round = 0; round < ROUNDS || !test_expired(end) || !went_deep(); round++) {
		play_round(successes);
		ASSERT_TRUE(fuzz_bystander_well(&bystander));
	}
	EXPECT_TRUE(fuzz_arena_intact());
	printf("# seed %lu: %lu rounds, %lu packets, %lu spoilt, %lu one-sided operations\n",
	       test_seed(), round, relay.passed, relay.spoilt, successes[_IOC_NR(WEFT_IOC_RMA)]);
}

int main(int argc, char **argv)
{
	test_net_create(&net, RELAY + 1);
	return test_harness_run(argc, argv);
}
