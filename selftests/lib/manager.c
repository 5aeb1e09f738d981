// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The connection manager's control messages, and the raw datagrams beneath them. */
#include <signal.h>

#include "support/pair.h"

#define KIND	3

struct inbox {
	struct weft_cm_message last;
	unsigned long count;
	int answer;
};

struct outbox {
	unsigned long ended;
	unsigned long failed;
	int status;
};

static int deliver(void *context, const struct weft_cm_message *message)
{
	struct inbox *inbox = context;

	inbox->last = *message;
	__atomic_add_fetch(&inbox->count, 1, __ATOMIC_RELEASE);
	return inbox->answer;
}

static void note_sent(void *context, int status)
{
	struct outbox *outbox = context;

	outbox->status = status;
	outbox->failed += !!status;
	outbox->ended++;
}

/* Sends @len bytes of the pattern @len, and returns how that ended. */
static int tell(const struct side *from, const struct weft_name *to, uint32_t kind, size_t len)
{
	uint8_t data[WEFT_CM_MAX + 1];
	struct outbox outbox = {};
	int err;

	test_fill(data, len, len);
	err = insist(weft_cm_send(from->ep, to, kind, data, len, note_sent, &outbox));
	if (!err && !soon(outbox.ended))
		test_die("a control message did not end");
	return err ?: outbox.status;
}

static bool tells(const struct side *from, const struct side *to, size_t len)
{
	struct inbox inbox = {};
	bool good;

	must(weft_cm_listen(to->ep, KIND, deliver, &inbox));
	good = !tell(from, &to->name, KIND, len) && soon(inbox.count) && inbox.count == 1 &&
	       inbox.last.kind == KIND && inbox.last.len == len &&
	       inbox.last.from.id == from->name.id && test_matches(inbox.last.data, len, len) &&
	       is_blank(inbox.last.data + len, WEFT_CM_MAX - len);
	must(weft_cm_listen(to->ep, KIND, NULL, NULL));
	return good;
}

/* How many sends the pool takes, with no progress in between. They all fail in the end. */
static unsigned long pool_size(const struct side *side, const struct weft_name *near)
{
	struct weft_name nobody = name_at(near->ip, RAW_UNUSED_ID);
	struct outbox outbox = {};
	unsigned long taken = 0;
	int err;

	for (; !(err = weft_cm_send(side->ep, &nobody, KIND, "", 1, note_sent, &outbox)); taken++)
		nobody.id++;
	if (err != -EAGAIN || !soon(outbox.failed == taken) || outbox.status != -ECONNREFUSED)
		test_die("%lu of %lu sends to nobody failed; then %d", outbox.failed, taken, err);
	return taken;
}

PAIR_FIXTURE(manager);
ON_LOCAL(manager);
ON_WIRE(manager);

TEST_F(manager, the_longest_message_arrives_whole_and_a_short_one_shows_nothing_of_it)
{
	const struct side *targets[] = { &self->a, &self->b };

	for (size_t i = 0; i < ARRAY_SIZE(targets); i++) {
		ASSERT_TRUE(tells(&self->a, targets[i], WEFT_CM_MAX));
		ASSERT_TRUE(tells(&self->a, targets[i], 3));
		ASSERT_TRUE(tells(&self->a, targets[i], 0));
		ASSERT_EQ(-EMSGSIZE, tell(&self->a, &targets[i]->name, KIND, WEFT_CM_MAX + 1));
	}
	ASSERT_EQ(WEFT_CM_POOL, pool_size(&self->a, &self->b.name));
}

TEST_F(manager, sends_to_a_dead_peer_each_fail_and_leave_the_pool_full)
{
	struct weft_name dead = self->b.name;

	side_close_ep(&self->b);
	for (unsigned long i = 0; i < test_count(1000); i++)
		ASSERT_EQ(-ECONNREFUSED, tell(&self->a, &dead, KIND, 8));
	ASSERT_EQ(WEFT_CM_POOL, pool_size(&self->a, &dead));
}

TEST_F(manager, a_peer_is_busy_until_the_last_message_to_it_has_ended)
{
	struct outbox outbox = {};
	struct inbox inbox = {};

	ASSERT_EQ(0, weft_cm_send(self->a.ep, &self->b.name, KIND, "", 1, note_sent, &outbox));
	linger();
	ASSERT_EQ(0, outbox.ended);
	ASSERT_EQ(-EAGAIN, weft_cm_send(self->a.ep, &self->b.name, KIND, "", 1, NULL, NULL));
	ASSERT_EQ(0, weft_cm_listen(self->b.ep, KIND, deliver, &inbox));
	ASSERT_TRUE(soon(outbox.ended && inbox.count));
	ASSERT_TRUE(tells(&self->a, &self->b, 8));
}

TEST_F(manager, each_kind_has_its_own_handler_which_can_be_replaced_or_put_off)
{
	struct inbox first = {}, second = { .answer = -EAGAIN }, other = {};
	unsigned long offers;

	ASSERT_EQ(0, weft_cm_listen(self->b.ep, KIND + 1, deliver, &other));
	ASSERT_EQ(0, weft_cm_listen(self->b.ep, KIND, deliver, &first));
	ASSERT_EQ(0, weft_cm_listen(self->b.ep, KIND, deliver, &second));
	ASSERT_EQ(0, tell(&self->a, &self->b.name, KIND + 2, 1));
	ASSERT_EQ(0, tell(&self->a, &self->b.name, KIND, 2));
	ASSERT_TRUE(soon(second.count > 3));
	second.answer = 0;
	offers = second.count;
	ASSERT_TRUE(soon(second.count > offers));
	linger();
	ASSERT_EQ(offers + 1, second.count);
	ASSERT_EQ(2, second.last.len);
	ASSERT_EQ(0, first.count + other.count);
}

TEST_F(manager, malformed_messages_and_failing_handlers_do_no_lasting_harm)
{
	struct inbox inbox = { .answer = -EINVAL };
	uint64_t state = test_seed();
	struct weft_raw *raw;
	uint32_t id = 0;

	ASSERT_EQ(0, weft_cm_listen(self->b.ep, KIND, deliver, &inbox));
	test_node_enter(route_node(&variant->route, false));
	ASSERT_EQ(0, weft_raw_open(NULL, &raw));
	ASSERT_EQ(0, weft_raw_ids_alloc(raw, &id, 1));
	for (uint64_t post = 0; post < 100; post++) {
		struct weft_exchange exchange;
		size_t len = post < 20 ? post : test_below(&state, WEFT_RAW_MAX + 1);
		uint8_t junk[WEFT_RAW_MAX];

		test_fill(junk, sizeof(junk), test_random(&state));
		ASSERT_EQ(0, weft_raw_post(raw, post, id, &self->b.name, junk, len));
		ASSERT_EQ(0, insist(weft_raw_wait(raw, &post, 0, &exchange)));
		ASSERT_EQ(0, exchange.status);
	}
	ASSERT_EQ(0, weft_raw_close(raw));
	ASSERT_EQ(0, inbox.count);

	for (int i = 0; i < 100; i++)
		ASSERT_EQ(0, tell(&self->a, &self->b.name, KIND, 8));
	ASSERT_TRUE(soon(inbox.count == 100));
	ASSERT_TRUE(tells(&self->a, &self->b, 8));
	ASSERT_TRUE(converse(&self->a, &self->b));
}

TEST_F(manager, it_outlives_any_one_of_the_endpoints_that_share_it)
{
	struct side chosen = self->b, automatic = self->b;

	side_open_ep(&chosen, (struct weft_ep_attr){ .name = name_at(self->b.name.ip, 100) });
	side_open_ep(&automatic, (struct weft_ep_attr){ .name = name_at(self->b.name.ip, 0) });
	ASSERT_TRUE(tells(&self->a, &chosen, 8));
	ASSERT_TRUE(tells(&self->a, &automatic, 8));
	ASSERT_TRUE(tells(&chosen, &self->b, 8));
	side_close_ep(&chosen);
	ASSERT_EQ(-ECONNREFUSED, tell(&self->a, &chosen.name, KIND, 8));
	ASSERT_TRUE(tells(&self->a, &self->b, 8));
	side_close_ep(&self->b);
	ASSERT_TRUE(tells(&self->a, &automatic, 8));
	ASSERT_TRUE(tells(&automatic, &self->a, 8));
	side_close_ep(&automatic);
}

TEST_F(manager, closing_with_messages_under_way_calls_nothing)
{
	struct outbox outbox = {}, survivor = {};
	struct inbox inbox = {};
	struct weft_name name = name_at(self->a.name.ip, 100), *far = &self->b.name;
	struct side other = self->a;

	ASSERT_TRUE(tells(&self->a, &self->a, 8));
	for (int i = 0; i < 4; i++) {
		side_open_ep(&other, (struct weft_ep_attr){ .name = name });
		ASSERT_EQ(0, weft_cm_listen(other.ep, KIND, deliver, &inbox));
		ASSERT_EQ(0, weft_cm_send(other.ep, far, KIND, "", 1, note_sent, &outbox));
		ASSERT_EQ(0, weft_cm_send(other.ep, &name, KIND, "", 1, note_sent, &outbox));
		ASSERT_EQ(0, weft_cm_send(self->a.ep, &name, KIND, "", 1, note_sent, &survivor));
		test_sleep_ms(i * 3);
		side_close_ep(&other);
		linger();
	}
	ASSERT_TRUE(soon(survivor.ended == 4));
	ASSERT_EQ(0, outbox.ended + inbox.count);
	ASSERT_EQ(WEFT_CM_POOL, pool_size(&self->a, &self->b.name));
}

TEST_F(manager, a_thread_delivers_with_no_call_and_otherwise_the_next_poll_does)
{
	struct inbox inbox = {};

	ASSERT_EQ(0, weft_cm_listen(self->b.ep, KIND, deliver, &inbox));
	side_pause(&self->b);
	ASSERT_EQ(0, tell(&self->a, &self->b.name, KIND, 8));
	linger();
	ASSERT_EQ(0, inbox.count);
	ASSERT_LT(0, weft_progress(self->b.domain));
	ASSERT_EQ(1, inbox.count);

	REOPEN_B(.domain.flags = WEFT_DOMAIN_AUTO);
	ASSERT_EQ(0, weft_cm_listen(self->b.ep, KIND, deliver, &inbox));
	ASSERT_EQ(0, tell(&self->a, &self->b.name, KIND, 8));
	ASSERT_TRUE(soon(__atomic_load_n(&inbox.count, __ATOMIC_ACQUIRE) == 2));
	ASSERT_EQ(0, weft_cm_send(self->b.ep, &self->b.name, KIND, "", 1, NULL, NULL));
	ASSERT_TRUE(soon(__atomic_load_n(&inbox.count, __ATOMIC_ACQUIRE) == 3));
	side_close(&self->b);
}

struct burst {
	struct side *side;
	struct weft_name to;
	unsigned long total, sent, received;
	uintptr_t deepest;
	bool sending;
};

static void send_next(void *context, int status)
{
	struct burst *burst = context;

	must(status);
	if (burst->sent == burst->total)
		return;
	burst->sending = true;
	must(weft_cm_send(burst->side->ep, &burst->to, KIND, &burst->sent, sizeof(burst->sent),
			  send_next, burst));
	burst->sending = false;
	burst->sent++;
}

static int take_next(void *context, const struct weft_cm_message *message)
{
	uintptr_t depth = (uintptr_t)__builtin_frame_address(0);
	struct burst *burst = context;

	if (burst->sending || memcmp(message->data, &burst->received, sizeof(burst->received)))
		test_die("message %lu came inline or out of order", burst->received);
	if (depth < burst->deepest)
		burst->deepest = depth;
	burst->received++;
	return 0;
}

TEST_F_TIMEOUT(manager, a_burst_arrives_in_order_on_a_bounded_stack, TEST_SOAK_LIMIT)
{
	for (int to_self = 0; to_self < 2; to_self++) {
		const struct side *target = to_self ? &self->a : &self->b;
		struct burst burst = {
			.side = &self->a, .to = target->name, .deepest = UINTPTR_MAX,
			.total = test_count(to_self || test_soak() ? 10000 : 500),
		};

		ASSERT_EQ(0, weft_cm_listen(target->ep, KIND, take_next, &burst));
		send_next(&burst, 0);
		ASSERT_TRUE(within(burst.received == burst.total, 60000));
		ASSERT_GT(32 * KIB, (uintptr_t)__builtin_frame_address(0) - burst.deepest);
		linger();
	}
}

#define STOPPED	200

/* A raw id that never posts is as deaf as a stopped process whose wildcards are used up. */
TEST_F(manager, sends_to_many_stopped_peers_do_not_keep_it_from_a_live_one)
{
	uint32_t *base = raw_pages(sizeof(*base), true);
	struct outbox outbox = {};
	pid_t sleeper = side_fork();

	if (!sleeper) {
		struct weft_raw *raw;

		test_node_enter(route_node(&variant->route, true));
		must(weft_raw_open(NULL, &raw));
		must(weft_raw_ids_alloc(raw, base, STOPPED));
		pause();
	}
	ASSERT_TRUE(soon(load_acquire(base)));
	test_stop(sleeper);
	for (uint32_t i = 0; i < STOPPED; i++) {
		struct weft_name name = name_at(self->b.name.ip, *base + i);

		ASSERT_EQ(0, insist(weft_cm_send(self->a.ep, &name, KIND, "", 1, note_sent,
						 &outbox)));
	}
	ASSERT_TRUE(tells(&self->b, &self->a, 8));
	ASSERT_TRUE(tells(&self->a, &self->b, 8));
	ASSERT_TRUE(converse(&self->a, &self->b));
	ASSERT_EQ(0, outbox.ended);
	test_kill(sleeper);
	ASSERT_TRUE(soon(outbox.failed == STOPPED));
}

TEST_F(manager, raw_posts_are_exchanged_probed_polled_and_cancelled)
{
	struct weft_name name = name_at(self->b.name.ip, 100);
	struct pollfd ready = { .events = POLLIN };
	struct weft_exchange exchange;
	struct weft_raw *near, *far;
	uint32_t id = 0;

	ASSERT_EQ(0, weft_raw_open(NULL, &far));
	ASSERT_EQ(0, weft_raw_ids_alloc(far, &name.id, 1));
	test_node_enter(route_node(&variant->route, false));
	ASSERT_EQ(0, weft_raw_open(NULL, &near));
	ASSERT_EQ(0, weft_raw_ids_alloc(near, &id, 2));

	ASSERT_EQ(0, weft_raw_post(near, 1, id, &name, "question", 9));
	ASSERT_EQ(-EEXIST, weft_raw_post(near, 1, id, NULL, "", 0));
	ASSERT_EQ(-EBUSY, weft_raw_post(near, 2, id, &name, "", 0));
	ASSERT_EQ(-EAGAIN, weft_raw_wait(near, NULL, 0, &exchange));
	ASSERT_EQ(-ETIMEDOUT, weft_raw_wait(near, NULL, 10, &exchange));
	ASSERT_EQ(0, weft_raw_ready(near));

	ASSERT_EQ(0, weft_raw_post(far, 5, name.id, NULL, "answer", 7));
	ASSERT_EQ(0, weft_raw_wait(far, NULL, -1, &exchange));
	ASSERT_EQ(5, exchange.post);
	ASSERT_EQ(id, exchange.peer.id);
	ASSERT_STREQ("question", (char *)exchange.data);
	ready.fd = weft_raw_fd(near);
	ASSERT_EQ(1, poll(&ready, 1, -1));
	ASSERT_EQ(1, weft_raw_ready(near));
	ASSERT_EQ(-EALREADY, weft_raw_cancel(near, 1));
	ASSERT_EQ(0, weft_raw_wait(near, &(uint64_t){ 1 }, 0, &exchange));
	ASSERT_EQ(7, exchange.len);
	ASSERT_STREQ("answer", (char *)exchange.data);

	ASSERT_EQ(0, weft_raw_post(near, 3, id, NULL, "", 0));
	ASSERT_EQ(0, weft_raw_cancel(near, 3));
	ASSERT_EQ(0, weft_raw_wait(near, NULL, 0, &exchange));
	ASSERT_EQ(-ECANCELED, exchange.status);
	ASSERT_EQ(-ENOENT, weft_raw_wait(near, &(uint64_t){ 3 }, 0, &exchange));
	ASSERT_EQ(0, weft_raw_ids_free(near, id + 1, 1));
	ASSERT_EQ(0, weft_raw_close(near));
	ASSERT_EQ(0, weft_raw_close(far));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
