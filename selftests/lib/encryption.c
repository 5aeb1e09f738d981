// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * What a capture shows of a job that uses every kind of operation.
 * For one kernel only: net/encryption and net/tcp try the cipher on each.
 */
#include "support/streams.h"
#include "support/wire_peer.h"

#define JOB		0x7a3c91e5
#define COOKIE		0x5bd1e9955bd1e995
#define CALLER		0x44d5e6f7
#define CALLEE		0x48a9bacb
#define MARKS_MAX	24
#define MARK_MAX	16
#define BULK		(256 * KIB)

enum asker { NOBODY, NEAR_NODE, FAR_NODE, MACHINE, NEAR_JOB, FAR_JOB, MACHINE_JOB };

struct mark {
	const char *name;
	uint8_t bytes[MARK_MAX];
	size_t len;
	bool in_record;		/* and so hidden in any job */
	bool seen;
};

FIXTURE(capture) {
	struct test_net own;
	struct side a, b;
	struct region region;
	struct mark marks[MARKS_MAX];
	unsigned int count;
	uint64_t seed;
	int fd;
	bool bare;		/* a channel's header was seen in clear */
};

FIXTURE_VARIANT(capture) {
	enum asker asker;
};

FIXTURE_VARIANT_ADD(capture, in_clear) { NOBODY };
FIXTURE_VARIANT_ADD(capture, callers_node) { NEAR_NODE };
FIXTURE_VARIANT_ADD(capture, callees_node) { FAR_NODE };
FIXTURE_VARIANT_ADD(capture, machine) { MACHINE };
FIXTURE_VARIANT_ADD(capture, callers_job) { NEAR_JOB };
FIXTURE_VARIANT_ADD(capture, callees_job) { FAR_JOB };
FIXTURE_VARIANT_ADD(capture, machines_job) { MACHINE_JOB };

static void add_job(const struct test_node *node, uint32_t flags)
{
	struct weft_job_spec job = { .ptag = JOB, .cookie = COOKIE, .user_count = 1 };

	job.flags = flags;
	must(raw_admin(node, WEFT_IOC_JOB_ADD, &job));
}

static void ask(FIXTURE_DATA(capture) * self, enum asker asker)
{
	const struct test_node *nodes[] = { &self->own.node[0], &self->own.node[1], NULL };
	int origin = test_node_visit(&(struct test_node){ .fd = self->own.home });

	if (asker >= NEAR_JOB)
		add_job(nodes[asker - NEAR_JOB], WEFT_JOB_ENCRYPT);
	else if (asker)
		test_node_encrypt(nodes[asker - NEAR_NODE], true);
	test_node_leave(origin);
}

FIXTURE_SETUP(capture)
{
	self->fd = -1;
	test_net_create(&self->own, 2);
	add_job(NULL, 0);
	for (int i = 0; i < 2 && variant->asker != MACHINE_JOB; i++)
		add_job(&self->own.node[i], 0);
}

FIXTURE_TEARDOWN_PARENT(capture)
{
	test_node_encrypt(NULL, false);
	EXPECT_EQ(0, raw_job_del(NULL, JOB));
}

static void open_sides(FIXTURE_DATA(capture) * self)
{
	struct side_attr attr = { .domain = { WEFT_DOMAIN_JOB, JOB, WEFT_VIA_WIRE } };

	attr.ep.name = name_at(self->own.node[0].addr4, CALLER);
	side_open(&self->a, &self->own.node[0], &attr);
	attr.ep.name = name_at(self->own.node[1].addr4, CALLEE);
	side_open(&self->b, &self->own.node[1], &attr);
	sides_meet(&self->a, &self->b);
	self->region = region_open(&self->b, BULK, REMOTE_RW);
}

static void close_sides(FIXTURE_DATA(capture) * self)
{
	region_close(&self->region);
	side_close(&self->a);
	side_close(&self->b);
}

/* A later mark of the same name replaces an earlier one. */
static struct mark *mark(FIXTURE_DATA(capture) * self, const char *name, const void *bytes,
			 size_t len)
{
	struct mark *new = self->marks;

	while (new < self->marks + self->count && strcmp(new->name, name))
		new++;
	self->count += new == self->marks + self->count;
	*new = (struct mark){ .name = name, .len = len < MARK_MAX ? len : MARK_MAX };
	memcpy(new->bytes, bytes, new->len);
	return new;
}

static void *marked(FIXTURE_DATA(capture) * self, const char *name, void *buf, size_t len)
{
	test_fill(buf, len, ++self->seed);
	mark(self, name, buf, len);
	return buf;
}

/* A captured frame refers to its sender's pages, so call this before those change. */
static void search(FIXTURE_DATA(capture) * self)
{
	static uint8_t packet[128 * KIB];
	ssize_t len;

	while ((len = recv(self->fd, packet, sizeof(packet), 0)) > 0) {
		self->bare |= packet[0] == 0x45 && packet[9] == IPPROTO_UDP &&
			      packet[28] <= WEFT_PKT_ACK;
		for (struct mark *each = self->marks; each < self->marks + self->count; each++)
			each->seen = each->seen || memmem(packet, len, each->bytes, each->len);
	}
}

static void message(FIXTURE_DATA(capture) * self, const char *name, const struct side *from,
		    const struct side *to, size_t len)
{
	void *out = marked(self, name, blank(len), len), *in = blank(len);

	must(weft_recv(to->ep, in, len, NULL));
	must(outcome(from, weft_send(from->peer, out, len, NULL)));
	must(next(to).status);
	if (memcmp(in, out, len))
		test_die("a %s has changed", name);
	search(self);
	free(out);
	free(in);
}

static void put_and_get(FIXTURE_DATA(capture) * self, const char *put, const char *get, size_t len)
{
	void *buf = marked(self, put, blank(len), len);
	uint8_t *far = self->region.bytes;

	must(outcome(&self->a, weft_put(self->a.peer, buf, len, 0, self->region.key, NULL)));
	if (memcmp(buf, far, len))
		test_die("a %s has changed", put);
	search(self);
	marked(self, get, far, len);
	must(outcome(&self->a, weft_get(self->a.peer, buf, len, 0, self->region.key, NULL)));
	if (memcmp(buf, far, len))
		test_die("a %s has changed", get);
	search(self);
	free(buf);
}

static void swap(FIXTURE_DATA(capture) * self)
{
	uint64_t operand, old, result;

	marked(self, "atomic's operand", &operand, sizeof(operand));
	memcpy(&old, marked(self, "atomic's result", self->region.bytes, sizeof(old)), sizeof(old));
	must(outcome(&self->a, weft_atomic(self->a.peer, WEFT_AMO_WRITE, WEFT_UINT64, &operand,
					   NULL, &result, 0, self->region.key, NULL)));
	if (result != old || memcmp(self->region.bytes, &operand, sizeof(operand)))
		test_die("an atomic has gone wrong");
}

static void use_stream(FIXTURE_DATA(capture) * self)
{
	struct ends ends = join(&self->a, NULL, &self->b, NULL);
	struct transfer transfer = { ends.client, ends.server, .total = 1000 };
	uint8_t start[MARK_MAX];

	marked(self, "stream", start, sizeof(start));
	transfer.seed = self->seed;
	if (!complete(&transfer, 1, transfer.total))
		test_die("a stream has stalled");
	part(ends);
}

static void post_datagram(FIXTURE_DATA(capture) * self)
{
	const uint64_t post = ++self->seed;
	uint8_t start[MARK_MAX];
	struct raw_cdm from, to;

	raw_open(&from, &self->own.node[0], JOB);
	raw_open(&to, &self->own.node[1], JOB);
	test_fill(start, sizeof(start), post);
	mark(self, "datagram", start, sizeof(start))->in_record = true;
	must(raw_post(&to, 1, NULL, 8));
	must(raw_post(&from, post, &to.addr, WEFT_DGRAM_MAX));
	if (!raw_met(&to, 1, &from.addr, post, WEFT_DGRAM_MAX))
		test_die("a datagram has changed");
	raw_close(&from);
	raw_close(&to);
}

static uint64_t bulk_by(FIXTURE_DATA(capture) * self, unsigned int stat)
{
	return test_node_stat(&self->own.node[0], stat) + test_node_stat(&self->own.node[1], stat);
}

/* Returns whether none of it went by UDP. */
static bool bulk_by_tcp(FIXTURE_DATA(capture) * self)
{
	uint64_t by_udp = bulk_by(self, WEFT_STAT_BULK_UDP_BYTES);

	message(self, "large message", &self->a, &self->b, LARGE);
	put_and_get(self, "large put", "large get", BULK);
	return bulk_by(self, WEFT_STAT_BULK_UDP_BYTES) == by_udp;
}

static void use_everything(FIXTURE_DATA(capture) * self)
{
	const uint32_t ids[] = { htobe32(CALLER), htobe32(CALLEE) };
	const uint32_t job[] = { htobe32(JOB), htobe32(COOKIE >> 32) };

	mark(self, "ids", ids, sizeof(ids))->in_record = true;
	mark(self, "job's name", job, sizeof(job))->in_record = true;
	mark(self, "region's key", &(uint64_t){ htobe64(self->region.key) }, sizeof(uint64_t));
	message(self, "small message", &self->a, &self->b, 64);
	message(self, "reply", &self->b, &self->a, 64);
	message(self, "message of several packets", &self->a, &self->b, 12 * KIB);
	put_and_get(self, "small put", "small get", 64);
	put_and_get(self, "first large put", "first large get", BULK);
	if (!soon(bulk_by_tcp(self)))
		test_die("no bulk data goes by TCP");
	swap(self);
	use_stream(self);
	post_datagram(self);
}

static void judge(struct __test_metadata *_metadata, FIXTURE_DATA(capture) * self, bool clear)
{
	socklen_t size = sizeof(struct tpacket_stats);
	struct tpacket_stats stats;

	search(self);
	ASSERT_EQ(0, getsockopt(self->fd, SOL_PACKET, PACKET_STATISTICS, &stats, &size));
	EXPECT_EQ(0, stats.tp_drops);
	EXPECT_EQ(clear, self->bare);
	for (struct mark *each = self->marks; each < self->marks + self->count; each++) {
		EXPECT_EQ(clear && !each->in_record, each->seen)
			TH_LOG("the %s", each->name);
	}
}

TEST_F(capture, shows_a_jobs_bytes_only_if_nobody_asks_for_encryption)
{
	ask(self, variant->asker);
	self->fd = wire_capture(&self->own.node[0], SOCK_DGRAM);
	open_sides(self);
	use_everything(self);
	close_sides(self);
	judge(_metadata, self, !variant->asker);
}

static bool all_encrypted(const struct test_node *node)
{
	struct weft_vc_info vc;
	int fd = test_node_open(node);
	unsigned int count = raw_list(fd, WEFT_LIST_VCS, &vc, sizeof(vc), 1);

	close(fd);
	return count && vc.flags & WEFT_VC_ENCRYPTED;
}

TEST_F(capture, a_running_job_is_covered_from_when_somebody_asks_and_loses_nothing)
{
	void *out = patterned(8 * LARGE, 0), *in = blank(8 * LARGE);

	open_sides(self);
	ASSERT_TRUE(converse(&self->a, &self->b) && soon(bulk_by_tcp(self)));
	must(weft_recv(self->b.ep, in, 8 * LARGE, NULL));
	must(weft_send(self->a.peer, out, 8 * LARGE, NULL));
	progress();
	ask(self, variant->asker);
	ASSERT_EQ(0, next(&self->a).status | next(&self->b).status);
	ASSERT_TRUE(test_matches(in, 8 * LARGE, 0));
	for (int i = 0; i < 2; i++)
		ASSERT_TRUE(soon(all_encrypted(&self->own.node[i]) == !!variant->asker));

	self->fd = wire_capture(&self->own.node[0], SOCK_DGRAM);
	use_everything(self);
	close_sides(self);
	judge(_metadata, self, !variant->asker);
	free(out);
	free(in);
}

TEST(a_running_peer_follows_though_the_links_own_packets_are_kept_from_it)
{
	struct weft_handshake join = {};
	struct raw_vc near, far;
	struct test_net own;
	struct raw_cdm a, b;
	uint8_t packet[28 + sizeof(join)];
	int capture;

	raw_open_own(&own, &a, &b);
	capture = wire_capture(&own.node[0], SOCK_DGRAM);
	raw_join(&near, &a, &far, &b);
	while (join.g.type != WEFT_PKT_JOIN && recv(capture, packet, sizeof(packet), 0) > 0)
		memcpy(&join, packet + 28, sizeof(join));
	run_in(&own.node[0], "nft 'add table t; add chain t c { %s; }; add rule t c %s %#llx drop'",
	       "type filter hook input priority 0", "meta l4proto udp @th,128,64",
	       (unsigned long long)be64toh(join.g.token));

	test_node_encrypt(&own.node[1], true);
	raw_expect(&b, WEFT_RX_ENCRYPTED);
	raw_expect(&a, WEFT_RX_ENCRYPTED);
	EXPECT_TRUE(raw_stream(&near, &far, 1000));
}

TEST_HARNESS_MAIN
