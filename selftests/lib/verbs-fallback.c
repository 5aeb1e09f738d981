// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Queue pairs, paths and devices that fail under a connection, which goes back to the wire. */
/* For one kernel only: the module has no part in this path. */
#include <spawn.h>

#include "support/remote.h"
#include "support/streams.h"
#include "support/two_devices.h"

#define MESSAGES	24
#define PUTS		6	/* each is followed by a get of the same bytes */
#define PUT_ROOM	(300 * KIB)
#define STREAMED	(100 * KIB)

/* Some of everything, from one side to the other. Seeds count its messages and puts. */
struct flow {
	const struct side *from, *to;
	struct region region;
	struct transfer stream;
	uint64_t seed;
	void *out[MESSAGES + PUTS], *in[MESSAGES + PUTS];
	struct counts {
		unsigned int sent, received, put, got, told;
	} count;
};

/* Both ways at once */
struct load {
	struct flow flows[2];
	struct ends ends;
};

static size_t message_len(unsigned int i)
{
	return i % 12 == 5 ? LARGE : i % 12 == 8 ? 40 * KIB : 1 + i * i * 7;
}

static size_t put_len(unsigned int i)
{
	return i % 3 == 1 ? PUT_ROOM : 1 + i * 3000;
}

static void flow_start(struct flow *flow)
{
	struct weft_peer *peer = flow->from->peer;

	flow->seed += MESSAGES + PUTS;
	flow->stream.total += STREAMED;
	for (unsigned int i = 0; i < MESSAGES + PUTS; i++) {
		size_t len = i < MESSAGES ? message_len(i) : put_len(i - MESSAGES);

		flow->out[i] = patterned(len, flow->seed + i);
		flow->in[i] = blank(len);
	}
	for (unsigned int i = 0; i < MESSAGES; i++) {
		unsigned int n = MESSAGES + i / 4;
		struct weft_span span = { 0, put_len(i / 4), flow->region.key };

		must(weft_recv(flow->to->ep, flow->in[i], message_len(i), NULL));
		must(weft_send(peer, flow->out[i], message_len(i), NULL));
		if (i % 4)
			continue;
		/* They overlap, so each get shows that it kept its place between two puts. */
		must(weft_putv(peer, OP(flow->out[n], span.len, .flags = WEFT_OP_DATA,
					.data = i / 4), &span, 1));
		must(weft_get(peer, flow->in[n], span.len, 0, span.key, NULL));
	}
}

/* Takes the completions at the start of @out, which is the end of @in. */
static void count_completions(struct flow *out, struct flow *in)
{
	struct weft_completion entry;

	while (must(weft_cq_read(out->from->cq, &entry, 1))) {
		if (entry.status ||
		    (entry.event == WEFT_EV_REMOTE_WRITE && entry.data != in->count.told))
			test_die("event %u has status %d", entry.event, entry.status);
		out->count.sent += entry.event == WEFT_EV_SEND;
		out->count.put += entry.event == WEFT_EV_WRITE;
		out->count.got += entry.event == WEFT_EV_READ;
		in->count.received += entry.event == WEFT_EV_RECV;
		in->count.told += entry.event == WEFT_EV_REMOTE_WRITE;
	}
}

static bool flow_has_ended(const struct flow *flow)
{
	const struct counts *count = &flow->count;

	return count->sent == MESSAGES && count->received == MESSAGES && count->put == PUTS &&
	       count->got == PUTS && count->told == PUTS && has_ended(&flow->stream);
}

static bool flow_check(struct flow *flow)
{
	bool good = true;

	for (unsigned int i = 0; i < MESSAGES + PUTS; i++) {
		size_t len = i < MESSAGES ? message_len(i) : put_len(i - MESSAGES);

		good &= test_matches(flow->in[i], len, flow->seed + i);
		free(flow->out[i]);
		free(flow->in[i]);
	}
	flow->count = (struct counts){};
	return good;
}

static void load_open(struct load *load, const struct side *a, const struct side *b)
{
	unsigned int qps = shim.qp_count;
	struct ends ends;

	if (!take_verbs(a, b))
		test_die("the sides do not take the verbs path");
	ends = join(a, NULL, b, NULL);
	if (!soon(shim.qp_count == qps + 8) || !exchanges(ends, 1000))
		test_die("the stream does not take the verbs path");
	load->flows[0] = (struct flow){ a, b, .stream = { ends.client, ends.server, 1 } };
	load->flows[1] = (struct flow){ b, a, .stream = { ends.server, ends.client, 2 } };
	load->ends = ends;
	for (struct flow *flow = load->flows; flow < load->flows + 2; flow++) {
		flow->region = region_open(flow->to, PUT_ROOM, REMOTE_RW);
		introduce(flow->from, flow->to, &flow->region);
	}
}

static void load_close(struct load *load)
{
	part(load->ends);
	region_close(&load->flows[0].region);
	region_close(&load->flows[1].region);
	if (!shim.qp_count && shim.registered != shim.deregistered)
		test_die("some memory is still registered");
}

static void load_start(struct load *load)
{
	for (int i = 0; i < 2; i++)
		flow_start(&load->flows[i]);
	for (int i = 0; i < 2; i++)
		push(&load->flows[i].stream, STREAMED / 3);
}

/* Returns whether it has ended. */
static bool load_step(struct load *load)
{
	for (int i = 0; i < 2; i++) {
		push(&load->flows[i].stream, 10000);
		pull(&load->flows[i].stream, 10000, 0);
		count_completions(&load->flows[i], &load->flows[!i]);
	}
	return flow_has_ended(&load->flows[0]) && flow_has_ended(&load->flows[1]);
}

/* Whether everything comes, once and in order */
static bool load_finish(struct load *load)
{
	return soon(load_step(load)) && flow_check(&load->flows[0]) && flow_check(&load->flows[1]);
}

/* The same, and then the connections carry as much again, by the wire. */
static bool load_survives(struct load *load)
{
	const struct side *a = load->flows[0].from, *b = load->flows[0].to;

	if (!load_finish(load) || !soon(is_via(a, WEFT_VIA_WIRE) && is_via(b, WEFT_VIA_WIRE)))
		return false;
	load_start(load);
	return load_finish(load) && soon(!shim.qp_count) && quiet(a) && quiet(b);
}

/* The command ends only when every process has let go of the device. */
static pid_t start_deleting(int index)
{
	char *name = index ? "rxe1" : "rxe0", *argv[] = { "rdma", "link", "delete", name, NULL };
	pid_t pid;

	errno = posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ);
	if (errno)
		test_die("run rdma");
	return pid;
}

/* The load cannot end meanwhile, since the other side makes no progress. */
static bool survives_deleting(struct side *a, struct side *b, const struct route *route, int index)
{
	struct side *other = index ? a : b;
	struct load load;
	bool good;

	shim.soft = true;
	name_devices(a, b, route);
	load_open(&load, a, b);
	load_start(&load);
	for (int i = 0; i < 3; i++)
		load_step(&load);
	side_pause(other);
	good = !side_wait(start_deleting(index)) && !device_exists(index);
	side_resume(other);
	good = good && load_survives(&load);
	load_close(&load);
	device_add(index);
	return good;
}

PAIR_FIXTURE(removal);
ON_TWO_DEVICES(removal);
ROUTE(removal, forced, WEFT_VIA_VERBS, 0, 1, false);

TEST_F(removal, deleting_the_callers_device_in_mid_transfer_loses_nothing)
{
	ASSERT_TRUE(survives_deleting(&self->a, &self->b, &variant->route, 0));
}

TEST_F(removal, deleting_the_callees_device_in_mid_transfer_loses_nothing)
{
	ASSERT_TRUE(survives_deleting(&self->a, &self->b, &variant->route, 1));
}

PAIR_FIXTURE(failure);
ON_TWO_DEVICES(failure);

/* Encryption goes off again at once, which a connection that has it does not notice. */
static void encrypt_briefly(const struct side *a, const struct side *b, const struct route *route,
			    bool connect)
{
	test_node_encrypt(route_node(route, true), true);
	if (connect && !converse(a, b))
		test_die("the sides cannot talk");
	test_node_encrypt(route_node(route, true), false);
}

TEST_F(failure, encryption_that_begins_in_mid_transfer_takes_it_off_the_devices)
{
	struct load load;

	load_open(&load, &self->a, &self->b);
	load_start(&load);
	load_step(&load);
	encrypt_briefly(&self->a, &self->b, &variant->route, false);
	ASSERT_TRUE(load_survives(&load));
	load_close(&load);
}

TEST_F(failure, a_connection_that_the_peer_wants_encrypted_makes_no_queue_pair)
{
	encrypt_briefly(&self->a, &self->b, &variant->route, true);
	ASSERT_FALSE(within(shim.qp_count, 200));
	ASSERT_TRUE(carries(&self->a, &self->b, LARGE));
	EXPECT_TRUE(is_via(&self->a, WEFT_VIA_WIRE) && is_via(&self->b, WEFT_VIA_WIRE));
}

TEST_F(failure, a_sleeping_process_lets_its_device_go_and_a_new_one_is_used)
{
	struct remote *remote;
	struct side near;

	shim.soft = true;
	name_devices(&self->a, &self->b, &variant->route);
	remote = remote_start(&variant->route, NULL);
	near = self->a;
	near.peer = peer_named(&near, &remote->name);
	ASSERT_TRUE(echoes(&near, near.peer, 100));
	ASSERT_TRUE(soon(is_via(&near, WEFT_VIA_VERBS)) && echoes(&near, near.peer, LARGE));
	ASSERT_TRUE(soon(test_asleep(remote->pid)));

	ASSERT_EQ(0, test_wait(start_deleting(1)));
	device_add(1);
	ASSERT_TRUE(echoes(&near, near.peer, LARGE));
	ASSERT_TRUE(is_via(&near, WEFT_VIA_WIRE));
	ASSERT_TRUE(take_verbs(&self->a, &self->b));
	remote_kill(remote);
}

TEST_F(failure, a_device_that_reports_its_end_in_mid_transfer_loses_nothing)
{
	struct load load;

	load_open(&load, &self->a, &self->b);
	load_start(&load);
	side_pause(&self->a);
	shim.fatal[1] = true;
	ASSERT_TRUE(soon(is_via(&self->b, WEFT_VIA_WIRE)));
	side_resume(&self->a);
	ASSERT_TRUE(load_survives(&load));
	load_close(&load);
}

TEST_F_TIMEOUT(failure, queue_pairs_that_fail_at_any_moment_lose_nothing, TEST_SOAK_LIMIT)
{
	uint64_t state = test_seed();

	for (int round = 0; round < (test_soak() ? 300 : 3); round++) {
		unsigned int messages = test_below(&state, MESSAGES);
		struct load load;

		REOPEN_A();
		REOPEN_B();
		load_open(&load, &self->a, &self->b);
		load_start(&load);
		ASSERT_TRUE(soon(load_step(&load) || load.flows[0].count.received >= messages));
		for (int i = 0; i < SHIM_DEVICES; i++)
			if (round % 3 != i)
				shim_break(i);
		ASSERT_TRUE(load_survives(&load));
		load_close(&load);
	}
}

/* On arrival, so that their sender is not told */
static void drop_large_packets(bool on)
{
	run_in(&devices_home, "nft '%s'", !on ? "delete table roce" :
	       "table roce { chain in { type filter hook input priority 0; "
	       "udp dport 4791 meta length > 800 drop; }; }");
}

TEST_F(failure, a_path_that_drops_full_size_packets_is_never_taken)
{
	drop_large_packets(true);
	EXPECT_TRUE(take_wire(&self->a, &self->b, "retry counter exceeded"));
	drop_large_packets(false);
}

TEST_F(failure, a_path_that_begins_to_drop_full_size_packets_loses_nothing)
{
	struct load load;

	load_open(&load, &self->a, &self->b);
	drop_large_packets(true);
	load_start(&load);
	EXPECT_TRUE(load_survives(&load));
	drop_large_packets(false);
	load_close(&load);
}

TEST_F(failure, injects_that_the_device_never_delivered_outlive_a_close)
{
	uint8_t *buf = blank(WEFT_INJECT_MAX);

	ASSERT_TRUE(take_verbs(&self->a, &self->b));
	drop_large_packets(true);
	for (int i = 0; i < 10; i++) {
		test_fill(buf, WEFT_INJECT_MAX, i);
		EXPECT_EQ(0, weft_inject(self->a.peer, buf, i < 2 ? 100 : WEFT_INJECT_MAX));
	}
	side_close(&self->a);
	drop_large_packets(false);
	for (int i = 0; i < 10; i++) {
		ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, buf, WEFT_INJECT_MAX, NULL)));
		ASSERT_TRUE(test_matches(buf, i < 2 ? 100 : WEFT_INJECT_MAX, i));
	}
	ASSERT_TRUE(reaches(self->b.peer, WEFT_PEER_DISCONNECTED));
	ASSERT_TRUE(quiet(&self->b));
	free(buf);
}

TEST_F(failure, sends_and_puts_end_by_the_wire_while_the_peer_makes_no_progress)
{
	struct region region = region_open(&self->b, LARGE, REMOTE_RW);
	char buf[8];

	ASSERT_TRUE(take_verbs(&self->a, &self->b));
	introduce(&self->a, &self->b, &region);
	side_pause(&self->b);
	shim_break(0);
	ASSERT_TRUE(puts_and_gets(&self->a, &region, LARGE));
	ASSERT_EQ(0, outcome(&self->a, weft_sendv(self->a.peer,
						  OP("ended", 6, .flags = WEFT_OP_TRANSMITTED))));
	side_resume(&self->b);
	ASSERT_EQ(0, outcome(&self->b, weft_recv(self->b.ep, buf, sizeof(buf), NULL)));
	ASSERT_STREQ("ended", buf);
	region_close(&region);
}

int main(int argc, char **argv)
{
	return devices_main(argc, argv);
}
