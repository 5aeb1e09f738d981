// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 *	node[0]  <-->  node[2], a relay with no weft  <-->  node[1]
 *
 * Two clients reach each other through the relay, which spoils some of their packets.
 * It has the cluster key, ends the key exchange on each side and encrypts anew. So the bad
 * packets have real tokens, sequence numbers and tags, and get as deep as any
 * can. A bystander's job goes the direct way.
 */
#include <netinet/udp.h>
#include <sys/param.h>

#include "support/fuzz.h"
#include "support/raw_harness.h"
#include "support/wire_peer.h"

#define RELAY		2
#define PACKET_MAX	1452
#define HISTORY		16
#define LINKS		32
#define KEY		'k'
#define STEPS		100
#define CALLS		(20 + test_count(200))
#define ROUNDS		(3 + test_count(30))

struct packet {
	struct sockaddr_in6 to;
	size_t len;
	union {
		struct weft_header header;
		struct weft_handshake handshake;
		struct weft_ping ping;
		uint8_t bytes[PACKET_MAX];
	};
};

/* One node's end of a link */
struct end {
	struct sockaddr_in6 at;
	uint64_t token;
	uint64_t peer_token;	/* as it has been told */
	uint32_t count;		/* of the packets that have been encrypted for it */
	struct noise noise;	/* the relay's, towards that node */
};

/* Greetings come more than once, and each copy must be passed on in the same form. */
struct link {
	struct end caller, callee;
	struct weft_handshake join, welcome;
};

static struct {
	int fd;			/* on an ephemeral port; all leaves from here */
	int well_known;
	const uint8_t *ip;
	unsigned int wildness;	/* one packet in so many is spoilt */
	bool translating;	/* lets the nodes see that they are behind NAT */
	struct link links[LINKS];
	unsigned int link_count;
	struct packet history[HISTORY];
	uint64_t passed, spoilt;
	bool vouched[256];	/* the types of the spoilt packets that it has signed or sealed */
} relay;

static int relay_socket(uint16_t port)
{
	struct sockaddr_in6 own = { .sin6_family = AF_INET6, .sin6_port = htons(port) };
	int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK, 0), size = 4 << 20;

	if (fd < 0 || bind(fd, (struct sockaddr *)&own, sizeof(own)) ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size)))
		test_die("open the relay's socket");
	return fd;
}

/* Unless @stride is 0, the bytes go as an aggregate. A full socket loses them. */
static void transmit(const struct sockaddr_in6 *to, const void *bytes, size_t len, int stride)
{
	if ((stride && setsockopt(relay.fd, SOL_UDP, UDP_SEGMENT, &stride, sizeof(stride))) ||
	    (sendto(relay.fd, bytes, len, 0, (const struct sockaddr *)to, sizeof(*to)) < 0 &&
	     errno != EAGAIN) ||
	    (stride && setsockopt(relay.fd, SOL_UDP, UDP_SEGMENT, &(int){ 0 }, sizeof(int))))
		test_die("relay %zu bytes at a stride of %d", len, stride);
}

/* The end of a link that a packet names, and in *@from the other; or NULL */
static struct end *addressee(const struct packet *p, struct end **from)
{
	for (unsigned int i = 0; i < 2 * MIN(relay.link_count, LINKS); i++) {
		struct link *link = &relay.links[i / 2];
		struct end *end = i % 2 ? &link->caller : &link->callee;

		*from = i % 2 ? &link->callee : &link->caller;
		if (link->welcome.g.type && end->token == p->header.token)
			return end;
	}
	return NULL;
}

/* Decrypts a packet of a link's own, and takes a DATA or an ACK out of its envelope. */
static void open_packet(struct packet *p)
{
	struct end *from;

	if (!addressee(p, &from) || !wire_cipher(from->noise.rx, p->bytes, p->len, false) ||
	    p->header.type != WEFT_PKT_ENCRYPTED)
		return;
	p->len -= WEFT_OVERHEAD;
	memmove(p->bytes, p->bytes + sizeof(struct weft_envelope), p->len);
}

/* Undoes that, for the other end. Returns false if the packet names no link, or will not fit. */
static bool sign(struct packet *p)
{
	struct weft_envelope *envelope = &p->ping.envelope;
	struct end *from, *to = addressee(p, &from);

	if (!to || p->header.type > WEFT_PKT_ENCRYPTED || p->len + WEFT_OVERHEAD > PACKET_MAX)
		return false;
	if (p->header.type <= WEFT_PKT_ACK) {
		memmove(envelope + 1, p->bytes, p->len);
		p->len += WEFT_OVERHEAD;
		*envelope = (struct weft_envelope){ WEFT_PKT_ENCRYPTED, .token = to->token };
	}
	envelope->count = htobe32(to->count++);
	return wire_cipher(to->noise.tx, p->bytes, p->len, true);
}

static void spoil_terms(struct weft_terms *terms)
{
	if (fuzz_one_in(2))
		terms->mtu = htobe16(fuzz_size(16));
	else
		fuzz_mutate(terms, sizeof(*terms));
}

/* Opens the Noise message in @packet, which is from @from, and seals it again for @to. */
static bool reseal(struct weft_handshake *packet, struct end *from, struct end *to)
{
	struct noise noise = from->noise;
	struct weft_terms terms = {};

	if (!noise_read(&noise, packet->noise, &terms, sizeof(terms)))
		return false;
	from->noise = noise;
	from->token = terms.token;
	if (fuzz_one_in(6)) {
		spoil_terms(&terms);
		relay.vouched[packet->g.type] = true;
	}
	to->peer_token = terms.token;
	noise_write(&to->noise, packet->noise, &terms, sizeof(terms));
	return true;
}

static struct link *link_of(uint64_t token, uint16_t attempt)
{
	for (struct link *link = relay.links; link < relay.links + LINKS; link++)
		if (link->join.g.token == token && link->join.g.attempt == attempt)
			return link;
	return NULL;
}

/* Makes a call look as if the relay had made it, unless the relay is to be taken for NAT. */
static void readdress(struct weft_handshake *call, const struct sockaddr_in6 *to)
{
	if (relay.translating)
		return;
	memcpy(call->source, relay.ip, sizeof(call->source));
	memcpy(call->target, &to->sin6_addr, sizeof(call->target));
}

static void pass_join(struct packet *p, const struct sockaddr_in6 *from)
{
	struct weft_handshake *join = &p->handshake;
	struct link *link = link_of(join->g.token, join->g.attempt);

	if (!link) {
		link = &relay.links[relay.link_count++ % LINKS];
		*link = (struct link){ .caller.at = *from, .callee.at = p->to, .join = *join };
		readdress(&link->join, &p->to);
		wire_noise_start(&link->caller.noise, KEY, join);
		wire_noise_start(&link->callee.noise, KEY, &link->join);
		if (!reseal(&link->join, &link->caller, &link->callee))
			test_die("a JOIN does not open");
	}
	*join = link->join;
}

/* One that answers a JOIN of the last round passes as it is. */
static void pass_welcome(struct weft_handshake *welcome)
{
	struct link *link = link_of(welcome->g.echo, welcome->g.attempt);

	if (link && link->welcome.g.type)
		*welcome = link->welcome;
	else if (link && reseal(welcome, &link->callee, &link->caller))
		link->welcome = *welcome;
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

static void spoil_ping(struct weft_ping *ping)
{
	ping->envelope.type = fuzz_pick(WEFT_PKT_PING, WEFT_PKT_PONG);
	ping->flags = fuzz_size(8);
	ping->flow = fuzz_pick(ping->flow, fuzz_below(WEFT_FLOWS + 1), fuzz_below(256));
	ping->round = htobe32(be32toh(ping->round) + fuzz_pick(0, nudge()));
	add_to(&ping->stamp, fuzz_pick(0, nudge()));
	ping->mtu = fuzz_pick(ping->mtu, htobe16(fuzz_size(16)));
}

static void spoil(struct packet *p)
{
	const size_t header = sizeof(p->header);

	if ((p->header.type == WEFT_PKT_PING || p->header.type == WEFT_PKT_PONG) &&
	    fuzz_one_in(2)) {
		spoil_ping(&p->ping);
		return;
	}
	switch (fuzz_below(10)) {
	case 0:
		p->len = fuzz_pick(fuzz_below(p->len + 1), fuzz_below(PACKET_MAX + 1));
		break;
	case 1:
		p->header.type = fuzz_pick(fuzz_below(WEFT_LANES), WEFT_PKT_ACK + fuzz_below(9),
					   WEFT_PKT_HELLO + fuzz_below(7));
		break;
	case 2:
		p->header.flags = fuzz_below(128);
		add_to(&p->bytes[offsetof(struct weft_header, number) + 4 * fuzz_below(6)],
		       nudge());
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
	size_t count = 2 + fuzz_below(7), len = 0;
	struct packet copy;

	for (size_t i = 0; i < count; i++) {
		copy = *p;
		add_to(copy.bytes + offsetof(struct weft_header, seq),
		       i * (p->len - sizeof(p->header)));
		sign(&copy);
		memcpy(bytes + len, copy.bytes, copy.len);
		len += copy.len;
	}
	if (fuzz_one_in(2))
		fuzz_mutate(bytes, len);
	transmit(&p->to, bytes, len - fuzz_pick(0, fuzz_below(copy.len)), copy.len);
}

static void interfere(const struct packet *original)
{
	struct packet p = *original;
	uint8_t type;

	if (fuzz_one_in(8) && relay.spoilt >= HISTORY)
		p = relay.history[fuzz_below(HISTORY)];
	relay.history[relay.spoilt++ % HISTORY] = *original;
	if (!fuzz_one_in(8))
		spoil(&p);
	if (p.len >= 8 && fuzz_one_in(8)) {
		transmit_aggregate(&p);
		return;
	}
	/* Left unsigned, it is what a stranger could send. */
	type = p.header.type;
	if (!fuzz_one_in(8) && sign(&p))
		relay.vouched[type] = true;
	transmit(&p.to, p.bytes, p.len, 0);
}

/* The last round may have ruined the links. */
static void reset_links(void)
{
	for (unsigned int i = 0; i < 2 * MIN(relay.link_count, LINKS); i++) {
		const struct link *link = &relay.links[i / 2];
		const struct end *end = i % 2 ? &link->caller : &link->callee;
		struct weft_greeting g = { .type = WEFT_PKT_RESET, .node = 1, .echo = end->token };

		g.token = end->peer_token;
		transmit(&end->at, &g, sizeof(g), 0);
	}
	memset(relay.links, 0, sizeof(relay.links));
	relay.link_count = 0;
}

/* Returns false if no packet was waiting. */
static bool relay_one(int fd)
{
	struct sockaddr_in6 from = {};
	socklen_t size = sizeof(from);
	struct packet p = {};
	ssize_t len = recvfrom(fd, p.bytes, PACKET_MAX, 0, (struct sockaddr *)&from, &size);
	bool wild = fuzz_one_in(relay.wildness);

	if (len < 0)
		return false;
	p.len = len;
	from.sin6_port = htons(wire_port());
	/* The nodes' addresses end in 1 and 2. */
	p.to = from;
	p.to.sin6_addr.s6_addr[15] ^= 3;

	if (p.header.type == WEFT_PKT_HELLO)
		readdress(&p.handshake, &p.to);
	else if (p.header.type == WEFT_PKT_JOIN)
		pass_join(&p, &from);
	else if (p.header.type == WEFT_PKT_WELCOME)
		pass_welcome(&p.handshake);
	else
		open_packet(&p);
	if (wild)
		interfere(&p);
	sign(&p);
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
	relay.translating = fuzz_one_in(4);
	relay.ip = ip;
	reset_links();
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
		for (int n = 0; n < 64 && relay_one(relay.well_known) + relay_one(relay.fd); n++)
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
		WEFT_STAT_DROP_KEY,
	};
	struct weft_node_info one, other;

	test_node_info(&net.node[0], &one);
	test_node_info(&net.node[1], &other);
	for (size_t i = 0; i < ARRAY_SIZE(stats); i++)
		if (!one.stat[stats[i]] && !other.stat[stats[i]])
			return false;
	return relay.vouched[WEFT_PKT_JOIN] && relay.vouched[WEFT_PKT_WELCOME] &&
	       relay.vouched[WEFT_PKT_PING] && relay.vouched[WEFT_PKT_PONG] &&
	       relay.vouched[WEFT_PKT_DATA];
}

FIXTURE(packets) {
};

FIXTURE_SETUP(packets)
{
	fuzz_state = test_seed();
	fuzz_arena_create();
	for (int i = 0; i < 2; i++) {
		test_node_keys(&net.node[i], (char[]){ KEY, 0 });
		fuzz_linger_briefly(&net.node[i]);
		test_node_offloads_off(&net.node[i]);
	}
	wire_port();
	test_node_enter(&net.node[RELAY]);
	relay.well_known = relay_socket(wire_port());
	relay.fd = relay_socket(0);
}

FIXTURE_TEARDOWN_PARENT(packets)
{
	/* Looking at the relay's node would give it a weft. */
	net.count = RELAY;
	EXPECT_TRUE(raw_all_idle(_metadata));
	net.count = RELAY + 1;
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

/* Sends @call to node 0 and waits for its answer, past those to earlier packets. */
static struct weft_handshake ask(int fd, const struct weft_handshake *call)
{
	struct weft_handshake answer;

	wire_send(fd, &net.node[0], call, sizeof(*call));
	do {
		/* The rate limit may hold an answer back. */
		if (!test_readable(fd, 1000))
			wire_send(fd, &net.node[0], call, sizeof(*call));
		answer = wire_handshake(fd);
	} while (answer.g.echo != call->g.token || answer.g.attempt != call->g.attempt);
	return answer;
}

static void send_pings(int fd, uint64_t token, const uint8_t *key)
{
	struct packet p = { .ping.envelope.token = token };

	for (int i = 0; i < 8; i++) {
		spoil_ping(&p.ping);
		p.ping.envelope.count = htobe32(i);
		p.len = fuzz_one_in(8) ? fuzz_below(300) : sizeof(p.ping);
		wire_cipher(key, p.bytes, p.len, true);
		wire_send(fd, &net.node[0], p.bytes, p.len);
	}
}

/* Answers a challenge with a JOIN under @key, and goes on from there. Returns if it got in. */
static bool call_wildly(int fd, char key)
{
	struct weft_handshake call = wire_hello(net.node[RELAY].addr4, net.node[0].addr4,
						1 + fuzz_below(3), test_random(&fuzz_state));
	struct weft_handshake answer;
	struct weft_terms terms = wire_terms(&call);
	struct packet p = { .len = sizeof(call) };
	struct noise noise;
	bool admitted;

	call.g.cookie = ask(fd, &call).g.cookie;
	call.g.attempt = htobe16(1 + fuzz_size(15));
	if (fuzz_one_in(4))
		fuzz_mutate(&call.g.features, 2 * sizeof(call.g.features));
	if (fuzz_one_in(4))
		fuzz_mutate(call.source, sizeof(call.source));
	if (fuzz_one_in(2))
		spoil_terms(&terms);
	wire_join(&call, &noise, key, terms);
	answer = ask(fd, &call);
	admitted = answer.g.type == WEFT_PKT_WELCOME;
	if (admitted && !noise_read(&noise, answer.noise, &terms, sizeof(terms)))
		test_die("a welcome does not open");
	send_pings(fd, terms.token, noise.tx);

	for (int i = 0; i < 4; i++) {
		p.handshake = call;
		spoil(&p);
		wire_send(fd, &net.node[0], p.bytes, p.len);
	}
	return admitted;
}

/* Returns how many of the calls got in. */
static unsigned long call_beside_a_job(char key)
{
	uint64_t end = test_now_ms() + 250ULL * fuzz_seconds();
	struct fuzz_bystander bystander;
	unsigned long admitted = 0;
	int fd = wire_socket(0);

	fuzz_bystander_open(&bystander, &net);
	for (unsigned long i = 0; i < CALLS || !test_expired(end); i++)
		admitted += call_wildly(fd, key);
	if (!fuzz_bystander_well(&bystander))
		test_die("the bystander was disturbed");
	return admitted;
}

TEST_F_TIMEOUT(packets, a_stranger_never_gets_in, FUZZ_LIMIT)
{
	unsigned int links = raw_count(&net.node[0], WEFT_LIST_LINKS);
	uint64_t drops = test_node_stat(&net.node[0], WEFT_STAT_DROP_KEY);

	ASSERT_EQ(0, call_beside_a_job('x'));
	ASSERT_GE(links + 1, raw_count(&net.node[0], WEFT_LIST_LINKS));
	ASSERT_LE(drops + CALLS / 2, test_node_stat(&net.node[0], WEFT_STAT_DROP_KEY));
}

TEST_F_TIMEOUT(packets, a_caller_with_the_key_harms_nobody_else, FUZZ_LIMIT)
{
	ASSERT_LT(0, call_beside_a_job(KEY));
}

int main(int argc, char **argv)
{
	noise_prepare();
	test_net_create(&net, RELAY + 1);
	return test_harness_run(argc, argv);
}
