// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What keeps users apart: on a node, from namespaces of their own, and on the wire. */
#include <fcntl.h>
#include <sched.h>

#include "support/netlink.h"
#include "support/raw_harness.h"
#include "support/wire_peer.h"

#define ALICE	4242
#define BOB	4243
#define JOB	7
#define ID	100

/* Root's CDMs on node 0, in its default job and in JOB. Each has ID and a wildcard. */
FIXTURE(users) {
	struct raw_cdm own, in_job;
};

FIXTURE_SETUP(users)
{
	struct weft_job_spec spec = {
		.ptag = JOB, .user_count = 2, .cookie = 5, .users = { 0, BOB },
	};

	ASSERT_EQ(0, raw_admin(&net.node[0], WEFT_IOC_JOB_ADD, &spec));
	raw_open_at(&self->own, 0, false, ID);
	ASSERT_EQ(0, raw_attach_job(&self->in_job, &net.node[0], JOB));
	raw_take_id(&self->in_job, net.node[0].addr4, ID);
	ASSERT_EQ(0, raw_post(&self->own, 1, NULL, 8));
	ASSERT_EQ(0, raw_post(&self->in_job, 1, NULL, 8));
}

FIXTURE_TEARDOWN_PARENT(users)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
	EXPECT_EQ(0, raw_job_del(&net.node[0], JOB));
}

static bool undisturbed(const FIXTURE_DATA(users) * self)
{
	return !raw_poll(&self->own, 0) && !raw_poll(&self->in_job, 0);
}

/* As "unshare -Ur" does for Alice */
static void become_root_of_own_namespace(int flags)
{
	test_become(ALICE);
	raw_must(unshare(CLONE_NEWUSER | flags), "make a user namespace");
	test_write("/proc/self/uid_map", "0 4242 1");
}

/* What an outsider, in whichever node it is, gets when it tries to reach root's CDMs */
static void expect_shut_out(struct __test_metadata *_metadata, FIXTURE_DATA(users) * self)
{
	struct raw_cdm cdm;
	struct raw_vc vc;

	raw_open(&cdm, NULL, WEFT_PTAG_DEFAULT);
	EXPECT_EQ(-ECONNREFUSED, raw_call(&cdm, &self->own.addr));
	EXPECT_EQ(-ECONNREFUSED, raw_dial(&vc, &cdm, &self->own.addr, WEFT_PATH_ANY));
	EXPECT_EQ(-ECONNREFUSED, raw_dial(&vc, &cdm, &self->own.addr, WEFT_PATH_WIRE));
	EXPECT_EQ(ID, raw_id_alloc(&cdm, ID, 1));
	EXPECT_EQ(1, raw_count(NULL, WEFT_LIST_JOBS));
	EXPECT_EQ(1, raw_count(NULL, WEFT_LIST_CDMS));
	EXPECT_TRUE(undisturbed(self));
}

static void expect_no_privilege(struct __test_metadata *_metadata)
{
	struct weft_node_info info;

	test_node_info(NULL, &info);
	EXPECT_EQ(-EPERM, raw_job_add(NULL, JOB, 0, 0, 0));
	EXPECT_EQ(-EPERM, raw_job_del(NULL, JOB));
	EXPECT_EQ(-EPERM, raw_admin(NULL, WEFT_IOC_NODE_SET, &info.tunables));
	EXPECT_EQ(-EPERM, raw_admin(NULL, WEFT_IOC_KEY_SET, &(struct weft_keys){}));
}

TEST_F(users, another_user_on_the_node_is_shut_out)
{
	struct raw_cdm cdm;

	test_node_enter(&net.node[0]);
	test_become(ALICE);
	EXPECT_EQ(-EACCES, raw_attach_job(&cdm, NULL, JOB));
	expect_shut_out(_metadata, self);
	expect_no_privilege(_metadata);
}

TEST_F(users, another_user_on_another_node_is_shut_out)
{
	test_node_enter(&net.node[1]);
	test_become(ALICE);
	expect_shut_out(_metadata, self);
}

TEST_F(users, root_of_a_user_namespace_is_still_that_user)
{
	struct raw_cdm cdm;

	test_node_enter(&net.node[0]);
	become_root_of_own_namespace(0);
	ASSERT_EQ(0, geteuid());
	EXPECT_EQ(-EACCES, raw_attach_job(&cdm, NULL, JOB));
	expect_shut_out(_metadata, self);
	expect_no_privilege(_metadata);
}

TEST_F(users, a_node_of_ones_own_works_but_gives_no_privilege)
{
	struct raw_cdm a, b;

	become_root_of_own_namespace(CLONE_NEWNET);
	rtnl_link_up(1, 0);
	raw_open(&a, NULL, WEFT_PTAG_DEFAULT);
	raw_open(&b, NULL, WEFT_PTAG_DEFAULT);
	EXPECT_EQ(0, raw_exchange(&a, &b));
	expect_no_privilege(_metadata);
}

TEST_F(users, a_permitted_user_joins_the_job_but_does_not_see_its_cookie)
{
	struct weft_job_info job;
	struct raw_cdm cdm;

	test_node_enter(&net.node[0]);
	test_become(BOB);
	raw_open(&cdm, NULL, JOB);
	ASSERT_EQ(0, raw_call(&cdm, &self->in_job.addr));
	ASSERT_EQ(0, raw_poll(&self->own, 0));
	ASSERT_EQ(1, raw_list(cdm.dev.fd, WEFT_LIST_JOBS, &job, sizeof(job), 1));
	ASSERT_EQ(JOB, job.spec.ptag);
	ASSERT_EQ(0, job.spec.cookie);
	ASSERT_EQ(1, raw_count(NULL, WEFT_LIST_JOBS));
}

TEST_F(users, another_users_key_opens_nothing)
{
	uint64_t secret = 1, key = 0, got = 0;
	struct raw_vc near, far;
	struct raw_cdm a, b;

	ASSERT_EQ(0, raw_register(&self->own, &secret, sizeof(secret), RW, &key));
	test_node_enter(&net.node[0]);
	test_become(ALICE);
	raw_open(&a, NULL, WEFT_PTAG_DEFAULT);
	ASSERT_EQ(0, raw_attach_job(&b, NULL, WEFT_PTAG_DEFAULT));
	raw_take_id(&b, net.node[0].addr4, ID);
	raw_join(&near, &a, &far, &b);
	ASSERT_EQ(-ENOKEY, raw_get(&near, key, 0, &got, sizeof(got)));
	ASSERT_EQ(-ENOKEY, wl_dereg(&b.dev, key));
}

TEST_F(users, another_user_who_gets_hold_of_the_file_can_neither_map_nor_use_it)
{
	pid_t alice = test_fork();

	if (!alice) {
		struct weft_attach shape = raw_shape;
		int fd = self->own.dev.fd;

		become_root_of_own_namespace(0);
		_exit(mmap(NULL, getpagesize(), PROT_READ, MAP_SHARED, fd, 0) != MAP_FAILED ||
		      raw_ioctl(fd, WEFT_IOC_ATTACH, &shape) != -EISCONN ||
		      raw_cancel(&self->own, 1) != -EPERM || sq_kick(&self->own.dev, 0) != -EPERM);
	}
	ASSERT_EQ(0, test_wait(alice));
	ASSERT_TRUE(undisturbed(self));
}

/* Or she would share the node's packets, and could send as it. */
TEST_F(users, a_user_cannot_join_the_modules_sockets)
{
	struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htons(wire_port()) };
	int fd, on = 1;

	become_root_of_own_namespace(CLONE_NEWNET);
	close(test_node_open(NULL));
	fd = socket(AF_INET, SOCK_DGRAM, 0);
	ASSERT_EQ(0, setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &on, sizeof(on)));
	ASSERT_EQ(-1, bind(fd, (struct sockaddr *)&any, sizeof(any)));
	ASSERT_EQ(EADDRINUSE, errno);
}

/* Node 0 has the key "k". Node 1 has no weft, but an ordinary socket and one on weft's port. */
FIXTURE(packets) {
	struct test_net own;
	struct test_node *node;
	struct raw_cdm cdm;
	int ordinary, well_known;
	struct weft_handshake call;
	struct noise noise;
	struct weft_terms theirs;
};

#define TOKEN	0x1122334455667788ULL

FIXTURE_SETUP(packets)
{
	wire_port();
	test_net_create(&self->own, 2);
	self->node = &self->own.node[0];
	test_node_keys(self->node, "k");
	raw_open(&self->cdm, self->node, WEFT_PTAG_DEFAULT);
	ASSERT_EQ(0, raw_post(&self->cdm, 1, NULL, 8));
	test_node_enter(&self->own.node[1]);
	self->well_known = wire_socket(wire_port());
	self->ordinary = wire_socket(0);
	self->call = wire_hello(self->own.node[1].addr4, self->own.node[0].addr4, 1, TOKEN);
}

FIXTURE_TEARDOWN(packets)
{
}

static struct weft_handshake greet_from(FIXTURE_DATA(packets) * self, int fd)
{
	wire_send(fd, self->node, &self->call, sizeof(self->call));
	return wire_handshake(fd);
}

static struct weft_greeting greet(FIXTURE_DATA(packets) * self)
{
	return greet_from(self, self->ordinary).g;
}

/* Makes the call a JOIN with the cookie that it has. */
static void apply(FIXTURE_DATA(packets) * self, char key)
{
	wire_join(&self->call, &self->noise, key, wire_terms(&self->call));
}

static bool dropped(FIXTURE_DATA(packets) * self, const void *packet, size_t len, unsigned int stat)
{
	uint64_t before = test_node_stat(self->node, stat);

	return wire_dropped(self->ordinary, self->node, packet, len, stat) &&
	       test_node_stat(self->node, stat) == before + 1;
}

static void join(FIXTURE_DATA(packets) * self)
{
	struct weft_handshake welcome;

	self->call.g.cookie = greet(self).cookie;
	apply(self, 'k');
	welcome = greet_from(self, self->ordinary);
	if (!noise_read(&self->noise, welcome.noise, &self->theirs, sizeof(self->theirs)))
		test_die("no welcome");
}

/* Joins, and makes the first packet of the link: a record of root's default job. */
static struct wire_record join_and_make(FIXTURE_DATA(packets) * self, uint8_t type)
{
	struct wire_record packet = {
		.envelope.type = WEFT_PKT_ENCRYPTED,
		.header = { .type = WEFT_PKT_DATA, .delay = WEFT_NO_ECHO },
		.record = { .type = type, .from = htobe32(1), .serial = htobe64(1) },
	};
	uint64_t own = be64toh(self->call.g.token), theirs;

	join(self);
	packet.envelope.token = self->theirs.token;
	packet.header.token = self->theirs.token;
	theirs = be64toh(packet.header.token);
	packet.header.seq = htobe32(own ^ theirs >> 32);
	packet.header.ack[WEFT_LANE_MESSAGE] = htobe32(theirs ^ own >> 32);
	packet.record.to = htobe32(self->cdm.addr.id);
	packet.record.token = type == WEFT_REC_CONNECT ? htobe64(~TOKEN) : 0;
	wire_cipher(self->noise.tx, &packet, sizeof(packet), true);
	return packet;
}

TEST_F(packets, a_handshake_needs_an_answered_challenge_as_well_as_the_key)
{
	self->call.g.cookie = greet(self).cookie ^ 1;
	apply(self, 'k');
	ASSERT_EQ(WEFT_PKT_CHALLENGE, greet(self).type);
	ASSERT_EQ(0, raw_count(self->node, WEFT_LIST_LINKS));
	self->call.g.cookie ^= 1;
	apply(self, 'k');
	ASSERT_EQ(WEFT_PKT_WELCOME, greet(self).type);
	ASSERT_EQ(1, raw_count(self->node, WEFT_LIST_LINKS));
}

TEST_F(packets, a_stranger_gets_nothing_from_a_privileged_port_either)
{
	const int sockets[] = { self->ordinary, wire_socket(wire_port() - 1) };
	struct weft_greeting answer;

	self->call.g.cookie = greet(self).cookie;
	for (int i = 0; i < 4; i++) {
		apply(self, 'x');
		if (i >= 2)
			memset(self->call.noise, 0, sizeof(self->call.noise));
		wire_send(self->well_known, self->node, &self->call, sizeof(self->call));
		answer = greet_from(self, sockets[i % 2]).g;
		ASSERT_EQ(WEFT_PKT_REJECT, answer.type);
		ASSERT_EQ(WEFT_WHY_CLUSTER_KEY, answer.reason);
	}
	ASSERT_TRUE(raw_eventually(test_node_stat(self->node, WEFT_STAT_RX_PACKETS) == 9));
	ASSERT_EQ(4, test_node_stat(self->node, WEFT_STAT_DROP_KEY));
	ASSERT_EQ(0, raw_count(self->node, WEFT_LIST_LINKS));
}

TEST_F(packets, no_byte_of_a_join_can_be_changed)
{
	uint8_t *bytes = (uint8_t *)&self->call;

	self->call.g.cookie = greet(self).cookie;
	apply(self, 'k');
	for (size_t i = 1; i < sizeof(self->call); i++) {
		bytes[i] ^= 4;
		ASSERT_NE(WEFT_PKT_WELCOME, greet(self).type) TH_LOG("byte %zu", i);
		bytes[i] ^= 4;
	}
	ASSERT_EQ(0, raw_count(self->node, WEFT_LIST_LINKS));
	ASSERT_EQ(WEFT_PKT_WELCOME, greet(self).type);
}

TEST_F(packets, a_datagram_needs_the_token_and_the_links_key_and_counts_once)
{
	struct wire_record offer = join_and_make(self, WEFT_REC_OFFER), bad = offer;
	struct wire_record plain = offer;
	uint8_t psk[NOISE_SIZE];

	bad.envelope.token ^= 1;
	ASSERT_TRUE(dropped(self, &bad, sizeof(bad), WEFT_STAT_DROP_TOKEN));
	for (size_t i = offsetof(struct weft_envelope, nonce); i < sizeof(bad); i += 3) {
		bad = offer;
		((uint8_t *)&bad)[i] ^= 1;
		ASSERT_TRUE(dropped(self, &bad, sizeof(bad), WEFT_STAT_DROP_KEY));
	}
	ASSERT_TRUE(wire_cipher(self->noise.tx, &plain, sizeof(plain), false));
	ASSERT_TRUE(dropped(self, &plain.header, sizeof(plain) - WEFT_OVERHEAD,
			    WEFT_STAT_DROP_KEY));
	bad = plain;
	wire_cipher(self->noise.rx, &bad, sizeof(bad), true);
	ASSERT_TRUE(dropped(self, &bad, sizeof(bad), WEFT_STAT_DROP_KEY));
	test_fill(psk, WEFT_KEY_SIZE, 'k');
	noise_hash(psk, psk, WEFT_KEY_SIZE);
	bad = plain;
	wire_cipher(psk, &bad, sizeof(bad), true);
	ASSERT_TRUE(dropped(self, &bad, sizeof(bad), WEFT_STAT_DROP_KEY));
	ASSERT_EQ(0, raw_poll(&self->cdm, 0));

	wire_send(self->ordinary, self->node, &offer, sizeof(offer));
	ASSERT_EQ(0, raw_collect(&self->cdm, 1).error);
	ASSERT_EQ(0, raw_post(&self->cdm, 2, NULL, 8));
	ASSERT_TRUE(dropped(self, &offer, sizeof(offer), WEFT_STAT_DROP_STALE));
	ASSERT_EQ(0, raw_poll(&self->cdm, 0));
}

TEST_F(packets, a_recorded_join_cannot_end_a_later_link)
{
	struct weft_handshake recorded;
	struct wire_record offer;

	join(self);
	recorded = self->call;
	self->call = wire_hello(recorded.source, recorded.target, 1, TOKEN + 1);
	offer = join_and_make(self, WEFT_REC_OFFER);
	self->call = recorded;
	ASSERT_EQ(WEFT_PKT_CHALLENGE, greet(self).type);
	wire_send(self->ordinary, self->node, &offer, sizeof(offer));
	ASSERT_EQ(0, raw_collect(&self->cdm, 1).error);
}

TEST_F(packets, a_ping_needs_the_links_key_and_one_for_no_link_draws_a_reset)
{
	struct weft_ping ping = { .envelope.type = WEFT_PKT_PING, .echo = htobe64(TOKEN) };
	struct weft_greeting reset;

	join(self);
	ping.envelope.token = self->theirs.token;
	ASSERT_TRUE(dropped(self, &ping, sizeof(ping), WEFT_STAT_DROP_KEY));
	ping.envelope.type = WEFT_PKT_PONG;
	ASSERT_TRUE(dropped(self, &ping, sizeof(ping), WEFT_STAT_DROP_KEY));
	ASSERT_EQ(0, raw_link(self->node, 1).best.flows);

	ping.envelope.type = WEFT_PKT_PING;
	ping.envelope.token ^= 1;
	ASSERT_TRUE(dropped(self, &ping, sizeof(ping), WEFT_STAT_DROP_TOKEN));
	reset = wire_greeting(self->ordinary);
	ASSERT_EQ(WEFT_PKT_RESET, reset.type);
	ASSERT_EQ(TOKEN, be64toh(reset.echo));
}

/* Connects as root's id 1, and returns the module's token for the VC. */
static uint64_t connect_by_hand(FIXTURE_DATA(packets) * self)
{
	struct wire_record packet = join_and_make(self, WEFT_REC_CONNECT);

	wire_send(self->ordinary, self->node, &packet, sizeof(packet));
	do {
		if (recv(self->ordinary, &packet, sizeof(packet), 0) < 0)
			test_die("wait to be accepted");
	} while (!wire_cipher(self->noise.rx, &packet, sizeof(packet), false) ||
		 packet.record.type != WEFT_REC_ACCEPT);
	return packet.record.token;
}

TEST_F(packets, a_regions_key_is_no_use_without_the_token_of_a_vc)
{
	struct {
		struct weft_header header;
		struct weft_request request;
		uint8_t byte;
	} __packed put = {
		.header = { .type = WEFT_PKT_DATA + WEFT_LANE_REQUEST, .delay = WEFT_NO_ECHO },
		.request = { .op = WEFT_RMA_PUT, .len = htobe32(1), .span = htobe64(1) },
		.byte = 1,
	};
	uint64_t token = connect_by_hand(self), key;
	uint8_t *region = raw_pages(1, false);

	ASSERT_EQ(0, raw_register(&self->cdm, region, 1, RW, &key));
	put.request.key = htobe64(key);
	for (int bit = 0; bit < 64; bit += 7) {
		put.header.token = token ^ 1ULL << bit;
		ASSERT_TRUE(dropped(self, &put, sizeof(put), WEFT_STAT_DROP_TOKEN));
	}
	ASSERT_EQ(0, *region);

	/* Nothing else was wrong with it. */
	put.header.token = token;
	wire_send(self->ordinary, self->node, &put, sizeof(put));
	ASSERT_TRUE(raw_eventually(*region));
}

TEST_F(packets, a_version_from_the_future_is_rejected_unless_it_speaks_this_one)
{
	self->call.g.version = WEFT_WIRE_VERSION + 1;
	ASSERT_EQ(WEFT_PKT_CHALLENGE, greet(self).type);
	self->call.g.oldest = WEFT_WIRE_VERSION + 1;
	ASSERT_EQ(WEFT_WHY_VERSION, greet(self).reason);
}

/* Version 2 has only short greetings, between two of weft's ports, and hears no others. */
TEST_F(packets, a_caller_of_an_older_version_is_told_so)
{
	struct weft_greeting answer;

	self->call.g.version = 2;
	self->call.g.oldest = 2;
	wire_send(self->well_known, self->node, &self->call.g, sizeof(self->call.g));
	answer = wire_greeting(self->well_known);
	ASSERT_EQ(WEFT_PKT_REJECT, answer.type);
	ASSERT_EQ(WEFT_WHY_VERSION, answer.reason);
	ASSERT_EQ(TOKEN, be64toh(answer.echo));
}

TEST_F(packets, a_call_to_an_older_version_fails_for_that_reason)
{
	struct weft_addr peer = raw_addr(self->own.node[1].addr4, 1);
	struct sockaddr_in from = {};
	socklen_t size = sizeof(from);
	struct weft_greeting g = {};

	ASSERT_EQ(0, raw_post(&self->cdm, 2, &peer, 8));
	while (ntohs(from.sin_port) != wire_port())
		ASSERT_EQ(sizeof(g), recvfrom(self->well_known, &g, sizeof(g), 0,
					      (struct sockaddr *)&from, &size));
	g = (struct weft_greeting){
		.type = WEFT_PKT_REJECT, .version = 2, .oldest = 2, .reason = WEFT_WHY_VERSION,
		.flags = 0x05, .reserved0 = 0xc0, .node = htobe64(1), .echo = g.token,
	};
	wire_send(self->well_known, self->node, &g, sizeof(g));
	ASSERT_EQ(EPROTONOSUPPORT, raw_collect(&self->cdm, 2).error);
}

/* Whole calls and pings have their answers. */
static size_t too_short_to_answer(uint8_t type)
{
	if (type == WEFT_PKT_HELLO || type == WEFT_PKT_JOIN)
		return sizeof(struct weft_greeting);
	return type == WEFT_PKT_PING || type == WEFT_PKT_REKEY ? sizeof(struct weft_ping) : 300;
}

TEST_F(packets, noise_is_counted_and_never_answered)
{
	uint64_t random = test_seed(), count = 60 + test_count(600), drops = 0;
	struct weft_node_info info;
	uint8_t packet[300];

	for (uint64_t i = 0; i < count; i++) {
		test_fill(packet, sizeof(packet), test_random(&random));
		packet[0] &= i % 4 ? 0x8b : 0xff;
		wire_send(self->ordinary, self->node, packet,
			  i ? test_below(&random, too_short_to_answer(packet[0])) : 0);
	}
	ASSERT_TRUE(raw_eventually(test_node_stat(self->node, WEFT_STAT_RX_PACKETS) == count));
	ASSERT_EQ(WEFT_PKT_CHALLENGE, greet(self).type);
	ASSERT_EQ(WEFT_PKT_CHALLENGE, wire_greeting(self->well_known).type);
	test_node_info(self->node, &info);
	for (int stat = WEFT_STAT_DROP_MALFORMED; stat < WEFT_STATS; stat++)
		drops += info.stat[stat];
	ASSERT_EQ(count, drops);
	ASSERT_EQ(2, info.stat[WEFT_STAT_TX_PACKETS]);
	ASSERT_EQ(0, info.links);
}

int main(int argc, char **argv)
{
	noise_prepare();
	return raw_main(argc, argv, 2);
}
