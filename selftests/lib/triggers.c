// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Triggers: when they start, in what order, and how they are cancelled. */
/* For one kernel only: other tests make the same calls of the module. */
#include "support/pair.h"

#define MANY	500

#define AT(value, callback)	{ .threshold = (value), .start = (callback) }

struct noted {
	struct weft_trigger trigger;
	struct weft_counter *counter;
	struct weft_peer *peer;
	uint64_t armed_as;
	uint64_t started_as;	/* from 1 */
	int refusals;
};

static uint64_t starts;

static struct noted *noted_of(struct weft_trigger *trigger)
{
	return container_of(trigger, struct noted, trigger);
}

static int note(struct weft_trigger *trigger)
{
	if (noted_of(trigger)->refusals-- > 0)
		return -EAGAIN;
	noted_of(trigger)->started_as = ++starts;
	return 0;
}

static struct weft_counter *counter_in(const struct side *side)
{
	struct weft_counter *counter;

	must(weft_counter_open(side->domain, &counter));
	return counter;
}

PAIR_FIXTURE(trigger);
ON_LOCAL(trigger);

static bool are_in_order(const struct noted *one, const struct noted *other)
{
	if (one->trigger.threshold != other->trigger.threshold)
		return one->trigger.threshold < other->trigger.threshold;
	return one->armed_as < other->armed_as;
}

TEST_F(trigger, random_ones_start_by_threshold_and_then_by_age_unless_cancelled)
{
	struct weft_counter *counter = counter_in(&self->a);
	static struct noted all[MANY];
	uint64_t seed = 20;

	for (int i = 0; i < MANY; i++) {
		all[i] = (struct noted){ .trigger = AT(1 + test_below(&seed, 60), note) };
		all[i].armed_as = i;
		ASSERT_EQ(0, weft_trigger_arm(counter, &all[i].trigger));
	}
	for (int i = 0; i < MANY; i += 3)
		ASSERT_EQ(0, weft_trigger_cancel(counter, &all[i].trigger));
	for (uint64_t value = 0, step; value < 60; value += step) {
		step = 1 + test_below(&seed, 9);
		ASSERT_EQ(0, weft_counter_add(counter, step, 0));
		weft_progress(self->a.domain);
		for (int i = 0; i < MANY; i++)
			ASSERT_EQ(i % 3 && all[i].trigger.threshold <= value + step,
				  !!all[i].started_as);
	}
	for (int i = 0; i < MANY; i++) {
		for (int j = 0; j < MANY; j++)
			if (all[i].started_as && all[i].started_as < all[j].started_as)
				ASSERT_TRUE(are_in_order(&all[i], &all[j]));
		ASSERT_EQ(-ENOENT, weft_trigger_cancel(counter, &all[i].trigger));
	}
	ASSERT_EQ(0, weft_counter_close(counter));
}

TEST_F(trigger, a_threshold_that_was_reached_stays_so_and_errors_reach_none)
{
	struct weft_counter *counter = counter_in(&self->a);
	struct noted low = { .trigger = AT(2, note) }, high = { .trigger = AT(3, note) };
	struct noted due = { .trigger = AT(1, note) };

	ASSERT_EQ(0, weft_trigger_arm(counter, &low.trigger));
	ASSERT_EQ(0, weft_trigger_arm(counter, &high.trigger));
	ASSERT_EQ(0, weft_trigger_arm(counter, &due.trigger));
	ASSERT_EQ(0, weft_counter_add(counter, 2, 5));
	ASSERT_EQ(0, weft_counter_set(counter, &(uint64_t){ 0 }, NULL));
	ASSERT_EQ(0, weft_trigger_cancel(counter, &due.trigger));
	weft_progress(self->a.domain);
	ASSERT_TRUE(low.started_as && !high.started_as && !due.started_as);

	ASSERT_EQ(-EBUSY, weft_trigger_arm(counter, &high.trigger));
	ASSERT_EQ(-EINVAL, weft_trigger_arm(counter, &(struct weft_trigger){}));
	ASSERT_EQ(-EBUSY, weft_counter_close(counter));
	ASSERT_EQ(0, weft_trigger_cancel(counter, &high.trigger));
	ASSERT_EQ(0, weft_counter_close(counter));
}

TEST_F(trigger, one_that_must_wait_is_called_again_before_those_behind_it)
{
	struct weft_counter *counter = counter_in(&self->a);
	struct noted first = { .trigger = AT(0, note), .refusals = 3 };
	struct noted second = { .trigger = AT(0, note) };

	ASSERT_EQ(0, weft_trigger_arm(counter, &first.trigger));
	ASSERT_EQ(0, weft_trigger_arm(counter, &second.trigger));
	ASSERT_TRUE(soon(second.started_as));
	ASSERT_EQ(first.started_as + 1, second.started_as);
	ASSERT_EQ(0, weft_counter_close(counter));
}

static int arm_again(struct weft_trigger *trigger)
{
	noted_of(trigger)->started_as++;
	return weft_trigger_arm(noted_of(trigger)->counter, trigger);
}

TEST_F(trigger, one_that_arms_itself_for_ever_stops_nothing_else)
{
	struct noted endless = { .trigger = AT(0, arm_again), .counter = counter_in(&self->a) };

	ASSERT_EQ(0, weft_trigger_arm(endless.counter, &endless.trigger));
	ASSERT_TRUE(converse(&self->a, &self->b));
	ASSERT_LT(1, endless.started_as);
	ASSERT_EQ(0, weft_trigger_cancel(endless.counter, &endless.trigger));
	ASSERT_EQ(0, weft_counter_close(endless.counter));
}

static int answer(struct weft_trigger *trigger)
{
	return weft_inject(noted_of(trigger)->peer, "pong", 5);
}

TEST_F(trigger, a_peers_put_starts_a_send_with_no_call_by_the_program)
{
	struct noted reply = { .trigger = AT(1, answer) };
	struct region region;
	char in[5];

	REOPEN_B(.domain.flags = WEFT_DOMAIN_AUTO);
	region = region_open(&self->b, 1, REMOTE_RW);
	reply.counter = counter_in(&self->b);
	reply.peer = self->b.peer;
	ASSERT_EQ(0, weft_mr_bind_counter(region.mr, reply.counter));
	ASSERT_EQ(0, weft_trigger_arm(reply.counter, &reply.trigger));
	ASSERT_EQ(0, outcome(&self->a, weft_put(self->a.peer, "x", 1, 0, region.key, NULL)));
	ASSERT_EQ(0, outcome(&self->a, weft_recv(self->a.ep, in, sizeof(in), NULL)));
	ASSERT_STREQ("pong", in);
	region_close(&region);
	ASSERT_EQ(0, weft_counter_close(reply.counter));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
