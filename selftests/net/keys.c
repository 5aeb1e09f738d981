// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Which nodes a key lets in. A node with keys of its own stands for another machine, since
 * it holds neither this machine's cluster key nor its random one.
 */
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/prctl.h>

#include "support/raw_harness.h"
#include "support/wire_peer.h"

#define ALICE	4242
#define JOB	7
#define NODES	3

/* The machine starts with the key "m". Root has a CDM on each node. */
FIXTURE(keys) {
	struct test_net own;
	struct test_node *node;
	struct raw_cdm cdm[NODES];
};

FIXTURE_SETUP(keys)
{
	test_node_keys(NULL, "m");
	test_net_create(&self->own, NODES);
	self->node = self->own.node;
	for (int i = 0; i < NODES; i++)
		raw_open(&self->cdm[i], &self->node[i], WEFT_PTAG_DEFAULT);
}

FIXTURE_TEARDOWN_PARENT(keys)
{
	EXPECT_EQ(0, test_node_run(NULL, "weftctl key load $WEFT_VM_KEY && %s",
				   "weftctl set user_namespaces=off"));
}

/* The outcome of calls in both directions, which must agree */
static int meet(FIXTURE_DATA(keys) * self, int one, int other)
{
	int out = raw_exchange(&self->cdm[one], &self->cdm[other]);

	return out == raw_exchange(&self->cdm[other], &self->cdm[one]) ? out : -EBADE;
}

static void restart(FIXTURE_DATA(keys) * self, int index, const char *keys)
{
	raw_close(&self->cdm[index]);
	test_net_restart(&self->own, index);
	test_node_keys(&self->node[index], keys);
	raw_open(&self->cdm[index], &self->node[index], WEFT_PTAG_DEFAULT);
}

static void hand_to_alice(FIXTURE_DATA(keys) * self, int index)
{
	raw_close(&self->cdm[index]);
	test_net_hand_over(&self->own, index, ALICE);
	raw_open(&self->cdm[index], &self->node[index], WEFT_PTAG_DEFAULT);
}

static struct weft_node_info info_of(const struct test_node *node)
{
	struct weft_node_info info;

	test_node_info(node, &info);
	return info;
}

static bool same_keys(const struct test_node *one, const struct test_node *other)
{
	struct weft_node_info a = info_of(one), b = info_of(other);

	return a.keys == b.keys && !memcmp(a.fingerprint, b.fingerprint, sizeof(a.fingerprint));
}

TEST_F(keys, any_key_in_common_is_enough)
{
	static const char *const pairs[][2] = {
		{ "ab", "cb" }, { "ab", "bc" }, { "b", "ab" }, { "ab", "b" }, { "ab", "ca" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		restart(self, 0, pairs[i][0]);
		test_node_keys(&self->node[1], pairs[i][1]);
		ASSERT_EQ(0, meet(self, 0, 1)) TH_LOG("%s calls %s", pairs[i][0], pairs[i][1]);
	}
	restart(self, 0, "bd");
	ASSERT_EQ(-EKEYREJECTED, raw_exchange(&self->cdm[0], &self->cdm[1]));
}

TEST_F(keys, a_link_outlasts_its_key_only_while_it_is_in_use)
{
	struct raw_vc near, far;

	test_node_keys(&self->node[0], "a");
	test_node_keys(&self->node[1], "a");
	raw_join(&near, &self->cdm[0], &far, &self->cdm[1]);
	test_node_keys(&self->node[0], "b");
	ASSERT_TRUE(raw_carries(&near, &far));
	ASSERT_EQ(0, meet(self, 0, 1));

	ASSERT_EQ(0, raw_vc_close(&near));
	ASSERT_EQ(0, raw_await_close(&far));
	ASSERT_TRUE(raw_eventually(raw_exchange(&self->cdm[0], &self->cdm[1]) == -EKEYREJECTED));
}

TEST_F(keys, namespaces_inherit_the_machines_key_as_it_changes)
{
	test_node_keys(&self->node[1], "m");
	test_node_keys(&self->node[2], "n");
	ASSERT_EQ(WEFT_KEYS_MACHINE, info_of(&self->node[0]).key_source);
	ASSERT_TRUE(same_keys(&self->node[0], &self->node[1]));
	ASSERT_EQ(0, meet(self, 0, 1));
	ASSERT_EQ(-EKEYREJECTED, meet(self, 0, 2));

	test_node_keys(NULL, "n");
	ASSERT_TRUE(same_keys(&self->node[0], &self->node[2]));
	ASSERT_EQ(0, meet(self, 0, 2));
}

TEST_F(keys, a_key_that_is_set_in_a_namespace_stays_there)
{
	test_node_keys(&self->node[1], "x");
	test_node_keys(&self->node[2], "m");
	ASSERT_EQ(WEFT_KEYS_NAMESPACE, info_of(&self->node[1]).key_source);
	ASSERT_FALSE(same_keys(NULL, &self->node[1]));
	ASSERT_TRUE(same_keys(NULL, &self->node[2]));
	ASSERT_EQ(-EKEYREJECTED, meet(self, 0, 1));

	test_node_keys(&self->node[1], "");
	ASSERT_EQ(WEFT_KEYS_MACHINE, info_of(&self->node[1]).key_source);
	ASSERT_EQ(0, meet(self, 1, 2));
}

TEST_F(keys, with_no_cluster_key_a_machine_reaches_itself_and_nothing_else)
{
	struct weft_keys zeros = { .count = 1 };

	test_node_keys(NULL, "");
	ASSERT_EQ(0, info_of(&self->node[0]).keys);
	ASSERT_EQ(0, meet(self, 0, 1));
	test_node_keys(&self->node[2], "m");
	ASSERT_EQ(-EKEYREJECTED, meet(self, 0, 2));
	ASSERT_EQ(0, raw_admin(&self->node[2], WEFT_IOC_KEY_SET, &zeros));
	ASSERT_EQ(-EKEYREJECTED, meet(self, 0, 2));
}

TEST_F(keys, a_users_namespace_reaches_only_its_own_machine_until_it_is_admitted)
{
	struct weft_tunables tunables = info_of(NULL).tunables;

	hand_to_alice(self, 1);
	test_node_keys(&self->node[2], "m");
	ASSERT_EQ(WEFT_KEYS_WITHHELD, info_of(&self->node[1]).key_source);
	ASSERT_EQ(0, info_of(&self->node[1]).keys);
	ASSERT_EQ(0, meet(self, 1, 0));
	ASSERT_EQ(-EKEYREJECTED, meet(self, 1, 2));

	tunables.user_namespaces = 1;
	test_node_set(NULL, &tunables);
	ASSERT_TRUE(same_keys(&self->node[1], &self->node[2]));
	ASSERT_EQ(0, meet(self, 1, 2));
}

/* All that the owner of a namespace has seen of one exchange */
struct recording {
	struct weft_handshake join, welcome;
	struct wire_record offer, answer;
};

static struct recording read_capture(int capture)
{
	struct recording seen = {};
	struct {
		struct iphdr ip;
		struct udphdr udp;
		union {
			struct weft_handshake handshake;
			struct wire_record data;
		};
	} p;
	ssize_t len;

	while ((len = recv(capture, &p, sizeof(p), 0)) > 0) {
		bool record = len == sizeof(p) && p.data.envelope.type == WEFT_PKT_ENCRYPTED;

		if (p.ip.version != 4 || p.ip.protocol != IPPROTO_UDP)
			continue;
		if (p.handshake.g.type == WEFT_PKT_JOIN)
			seen.join = p.handshake;
		if (p.handshake.g.type == WEFT_PKT_WELCOME)
			seen.welcome = p.handshake;
		/* The OFFER is the first record, and its ANSWER the first that goes back. */
		if (record && !seen.offer.envelope.type)
			seen.offer = p.data;
		else if (record && p.data.envelope.token != seen.offer.envelope.token)
			seen.answer = p.data;
	}
	if (!seen.join.g.type || !seen.welcome.g.type || !seen.answer.envelope.type)
		test_die("the capture lacks a packet");
	return seen;
}

static void open_as_alice(struct raw_cdm *cdm, const struct test_node *node)
{
	int origin = test_node_visit(node);

	raw_must(seteuid(ALICE), "become Alice");
	raw_must(raw_attach_job(cdm, NULL, WEFT_PTAG_DEFAULT), "attach");
	raw_must(seteuid(0), "become root");
	prctl(PR_SET_DUMPABLE, 1);
	raw_take_id(cdm, node->addr4, WEFT_ID_AUTO);
	test_node_leave(origin);
}

/* Tries @plain as it is, and encrypted with each string of the handshake that could be a key. */
static bool refused_however_signed(int fd, const struct test_node *to, struct wire_record plain,
				   const struct recording *seen)
{
	const uint8_t *bytes = (const uint8_t *)seen;

	for (size_t at = 0; at + NOISE_SIZE <= offsetof(struct recording, offer); at += 8) {
		struct wire_record forged = plain;

		wire_cipher(bytes + at, &forged, sizeof(forged), true);
		if (!wire_dropped(fd, to, &forged, sizeof(forged), WEFT_STAT_DROP_KEY))
			return false;
	}
	return wire_dropped(fd, to, &plain, sizeof(plain), WEFT_STAT_DROP_KEY) &&
	       wire_dropped(fd, to, &plain.header, sizeof(plain) - WEFT_OVERHEAD,
			    WEFT_STAT_DROP_KEY);
}

TEST_F(keys, the_owner_of_a_namespace_sees_all_its_packets_and_can_act_as_nobody_else)
{
	struct raw_cdm *roots = &self->cdm[0], in_job, caller, callee;
	const struct test_node *victim = &self->node[0];
	struct wire_record forged;
	struct recording seen;
	int capture, fd;

	hand_to_alice(self, 1);
	ASSERT_EQ(0, raw_job_add(victim, JOB, 0, 0, 0));
	raw_open(&in_job, victim, JOB);
	open_as_alice(&callee, victim);
	open_as_alice(&caller, &self->node[1]);
	capture = wire_capture(&self->node[1], SOCK_DGRAM);
	ASSERT_EQ(0, raw_exchange(&caller, &callee));
	seen = read_capture(capture);

	ASSERT_EQ(0, raw_post(roots, 1, NULL, 8));
	ASSERT_EQ(0, raw_post(&in_job, 1, NULL, 8));
	ASSERT_EQ(0, raw_post(&callee, 1, NULL, 8));
	test_node_enter(&self->node[1]);
	fd = wire_socket(0);
	ASSERT_TRUE(wire_dropped(fd, victim, &seen.offer, sizeof(forged), WEFT_STAT_DROP_STALE));

	/* As the link's next record: root's, then the job's, then the victim's own turned round */
	forged = (struct wire_record){ seen.offer.envelope, .record.type = WEFT_REC_OFFER };
	forged.envelope.count = htobe32(be32toh(forged.envelope.count) + 100);
	forged.header.token = forged.envelope.token;
	forged.record.to = htobe32(roots->addr.id);
	ASSERT_TRUE(refused_however_signed(fd, victim, forged, &seen));
	forged.record.ptag = htobe32(JOB);
	forged.record.to = htobe32(in_job.addr.id);
	ASSERT_TRUE(refused_however_signed(fd, victim, forged, &seen));
	seen.answer.envelope.token = forged.envelope.token;
	ASSERT_TRUE(wire_dropped(fd, victim, &seen.answer, sizeof(forged), WEFT_STAT_DROP_KEY));

	/* The recorded JOIN gets the recorded answer, and is no use for another link. */
	wire_send(fd, victim, &seen.join, sizeof(seen.join));
	ASSERT_EQ(0, memcmp(wire_handshake(fd).noise, seen.welcome.noise, sizeof(seen.join.noise)));
	seen.join.g.token ^= 1;
	wire_send(fd, victim, &seen.join, sizeof(seen.join));
	seen.join.g.cookie = wire_greeting(fd).cookie;
	wire_send(fd, victim, &seen.join, sizeof(seen.join));
	ASSERT_EQ(WEFT_WHY_CLUSTER_KEY, wire_greeting(fd).reason);

	ASSERT_EQ(0, raw_poll(roots, 0) | raw_poll(&in_job, 0) | raw_poll(&callee, 0));
	ASSERT_EQ(0, raw_call(&caller, &callee.addr));
}

int main(int argc, char **argv)
{
	noise_prepare();
	wire_port();
	return test_harness_run(argc, argv);
}
