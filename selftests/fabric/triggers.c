// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Triggered operations, and the aliases that give an endpoint other default flags. */
/* For one kernel only: other tests make the same calls of the module. */
#include "support/fabric.h"

#include <rdma/fi_trigger.h>

#define REMOTE	(FI_REMOTE_READ | FI_REMOTE_WRITE)
#define KEY	7

PARTY_FIXTURE(trigger);

static struct fi_triggered_context at(struct fid_cntr *counter, size_t threshold)
{
	return (struct fi_triggered_context){
		.event_type = FI_TRIGGER_THRESHOLD,
		.trigger.threshold = { counter, threshold },
	};
}

static struct fid_cntr *own_counter(struct party *party)
{
	struct fid_cntr *counter;

	must(fi_cntr_open(party->domain, &(struct fi_cntr_attr){}, &counter, NULL));
	return counter;
}

static struct fid_ep *alias_of(struct party *party, uint64_t flags)
{
	struct fid_ep *alias = NULL;

	must(fi_ep_alias(party->ep, &alias, flags));
	return alias;
}

static long send_at(struct party *party, void *buf, size_t len, void *when, uint64_t flags)
{
	struct iovec iov = { buf, len };
	struct fi_msg msg = { &iov, NULL, 1, party->peer, when, 0 };

	return fi_sendmsg(party->ep, &msg, FI_TRIGGER | flags);
}

TEST_F(trigger, sends_start_in_the_order_of_their_thresholds_with_the_bytes_of_that_moment)
{
	static const size_t thresholds[] = { 3, 1, 2, 1 }, order[] = { 1, 3, 2, 0 };
	struct fi_triggered_context when[4];
	struct fid_cntr *counter;
	size_t out[4] = {}, in;

	OPEN_BOTH();
	counter = own_counter(&self->a);
	for (int i = 0; i < 4; i++) {
		when[i] = at(counter, thresholds[i]);
		must(send_at(&self->a, &out[i], sizeof(in), &when[i], 0));
		out[i] = i;
	}
	must(fi_recv(self->b.ep, &in, sizeof(in), NULL, FI_ADDR_UNSPEC, NULL));
	ASSERT_TRUE(quiet(&self->a) && quiet(&self->b));
	must(fi_cntr_add(counter, 3));
	for (int i = 0; i < 4; i++) {
		ASSERT_EQ(0, next(&self->b).err);
		ASSERT_EQ(order[i], in);
		ASSERT_EQ(&when[order[i]], next(&self->a).op_context);
		must(fi_recv(self->b.ep, &in, sizeof(in), NULL, FI_ADDR_UNSPEC, NULL));
	}
	CLOSE(counter);
}

TEST_F(trigger, an_injected_one_has_the_bytes_of_its_call_and_a_reached_one_starts_at_once)
{
	struct fi_triggered_context when;
	struct fid_cntr *counter;
	char out[4 * KIB] = "old", in[4];

	OPEN_BOTH();
	counter = own_counter(&self->a);
	when = at(counter, 1);
	ASSERT_EQ(-FI_EMSGSIZE, send_at(&self->a, out, sizeof(out), &when, FI_INJECT));
	for (int i = 0; i < 2; i++) {
		strcpy(out, "old");
		must(send_at(&self->a, out, 4, &when, FI_INJECT));
		strcpy(out, "new");
		if (!i)
			must(fi_cntr_set(counter, 1));
		must(fi_recv(self->b.ep, in, 4, NULL, FI_ADDR_UNSPEC, NULL));
		ASSERT_EQ(0, next(&self->b).err);
		ASSERT_STREQ("old", in);
		ASSERT_EQ(FI_SEND | FI_MSG, next(&self->a).flags);
	}
	CLOSE(counter);
}

TEST_F(trigger, a_chain_of_a_receive_a_write_an_atomic_and_a_read_runs_by_itself)
{
	uint64_t word = 0, number = 40, two = 2, before = 0, after = 0, target = 0;
	struct fi_triggered_context when[4];
	struct fid_ep *tx, *rx;
	struct fid_mr *mr;

	OPEN_BOTH(.counted = true, .caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_TRIGGER);
	must(fi_mr_reg(self->b.domain, &target, 8, REMOTE, 0, KEY, 0, &mr, NULL));
	tx = alias_of(&self->a, FI_TRANSMIT | FI_TRIGGER);
	rx = alias_of(&self->a, FI_RECV | FI_TRIGGER);
	when[0] = at(self->a.sent, 1);
	when[1] = at(self->a.received, 1);
	when[2] = at(self->a.accessed, 1);
	when[3] = at(self->a.accessed, 2);
	must(fi_read(tx, &after, 8, NULL, self->a.peer, 0, KEY, &when[3]));
	must(fi_fetch_atomic(tx, &two, 1, NULL, &before, NULL, self->a.peer, 0, KEY, FI_UINT64,
			     FI_SUM, &when[2]));
	must(fi_write(tx, &word, 8, NULL, self->a.peer, 0, KEY, &when[1]));
	must(fi_trecv(rx, &word, 8, NULL, FI_ADDR_UNSPEC, 5, 0, &when[0]));
	must(patiently(fi_tinject(self->b.ep, &number, 8, self->b.peer, 5)));
	ASSERT_TRUE(quiet(&self->a));

	/* The receiving alias sends as its endpoint does. */
	must(patiently(fi_inject(rx, "", 0, self->a.peer)));
	for (int i = 0; i < 4; i++)
		ASSERT_EQ(&when[i], next(&self->a).op_context);
	ASSERT_TRUE(before == 40 && after == 42 && target == 42);
	ASSERT_EQ(-FI_EBUSY, fi_close(&self->a.ep->fid));
	CLOSE(tx);
	CLOSE(rx);
	CLOSE(mr);
}

TEST_F(trigger, one_that_is_cancelled_or_cannot_start_ends_in_an_error_and_a_close_drops_the_rest)
{
	struct fi_triggered_context when[3], strange = { .event_type = FI_TRIGGER_XPU };
	struct fi_cq_err_entry entry;
	struct fid_cntr *counter;

	OPEN_BOTH(.counted = true);
	counter = own_counter(&self->a);
	for (int i = 0; i < 3; i++) {
		when[i] = at(counter, i + 1);
		must(send_at(&self->a, "x", 1, &when[i], i == 2 ? FI_INJECT : 0));
	}
	ASSERT_EQ(-FI_EINVAL, send_at(&self->a, "x", 1, NULL, 0));
	ASSERT_EQ(-FI_ENOSYS, send_at(&self->a, "x", 1, &strange, 0));
	strange = at(self->b.sent, 0);
	ASSERT_EQ(-FI_EDOMAIN, send_at(&self->a, "x", 1, &strange, 0));

	must(fi_cancel(&self->a.ep->fid, &when[0]));
	entry = next(&self->a);
	ASSERT_TRUE(entry.err == FI_ECANCELED && entry.op_context == &when[0]);
	must(fi_av_remove(self->a.av, &self->a.peer, 1, 0));
	/* Another peer takes its address. */
	ASSERT_EQ(self->a.peer, insert(&self->a, name_of(&self->a.ep->fid)));
	must(fi_cntr_add(counter, 2));
	entry = next(&self->a);
	ASSERT_TRUE(entry.err == FI_EINVAL && entry.op_context == &when[1]);
	ASSERT_EQ(2, fi_cntr_readerr(self->a.sent));
	ASSERT_EQ(-FI_EBUSY, fi_close(&counter->fid));
	CLOSE(self->a.ep);
	CLOSE(counter);
	ASSERT_TRUE(quiet(&self->a));
}

TEST_F(trigger, an_alias_has_default_flags_of_its_own)
{
	uint64_t flags = FI_TRANSMIT;
	struct fid_ep *loud, *wrong;

	OPEN_BOTH(.bind_flags = FI_SELECTIVE_COMPLETION);
	loud = alias_of(&self->a, FI_TRANSMIT | FI_COMPLETION);
	ASSERT_EQ(-FI_EINVAL, fi_ep_alias(self->a.ep, &wrong, FI_TRANSMIT | FI_RECV));
	ASSERT_EQ(-FI_EBADFLAGS, fi_ep_alias(self->a.ep, &wrong, FI_TRANSMIT | FI_MULTI_RECV));
	must(fi_control(&loud->fid, FI_GETOPSFLAG, &flags));
	ASSERT_EQ(FI_COMPLETION, flags);
	ASSERT_EQ(name_of(&self->a.ep->fid).sin6_port, name_of(&loud->fid).sin6_port);

	must(fi_send(self->a.ep, "x", 1, NULL, self->a.peer, NULL));
	must(fi_send(loud, "x", 1, NULL, self->a.peer, loud));
	ASSERT_EQ(loud, next(&self->a).op_context);
	flags = FI_TRANSMIT;
	must(fi_control(&loud->fid, FI_SETOPSFLAG, &flags));
	must(fi_send(loud, "x", 1, NULL, self->a.peer, loud));
	ASSERT_TRUE(quiet(&self->a));
	CLOSE(loud);
}

int main(int argc, char **argv)
{
	return fabric_main(argc, argv);
}
