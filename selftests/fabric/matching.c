// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Which receive the provider gives a message to, and what finding it costs. */
/* For one kernel only: other tests make the same calls of the module. */
#include <time.h>

#include "support/fabric.h"

#define ANY		FI_ADDR_UNSPEC
#define MODEL_STEPS	1500

PARTY_FIXTURE(matching);

static struct fi_cq_err_entry probe(struct party *party, uint64_t tag, uint64_t flags,
				    struct iovec *iov, void *context)
{
	struct fi_msg_tagged msg = {
		.msg_iov = iov,
		.iov_count = !!iov,
		.addr = flags & FI_PEEK ? party->peer : 0,
		.tag = tag,
		.context = context,
	};

	must(fi_trecvmsg(party->ep, &msg, flags));
	return next(party);
}

TEST_F(matching, peek_claim_and_discard)
{
	char *out = patterned(LARGE, 1), *in = malloc(LARGE);
	struct iovec iov = { in, LARGE };
	struct fi_context claims[2];
	struct fi_cq_err_entry got;

	OPEN_BOTH();
	ASSERT_EQ(FI_ENOMSG, probe(&self->b, 1, FI_PEEK, NULL, NULL).err);
	for (uint64_t tag = 1; tag <= 3; tag++)
		must(fi_tsenddata(self->a.ep, out, LARGE, NULL, 10 * tag, self->a.peer, tag, NULL));
	ASSERT_TRUE(test_eventually(!probe(&self->b, 3, FI_PEEK, NULL, NULL).err ||
				    (settle(), false), PATIENCE_MS));
	got = probe(&self->b, 2, FI_PEEK | FI_CLAIM, NULL, &claims[0]);
	ASSERT_EQ(LARGE, got.len);
	ASSERT_EQ(20, got.data);
	ASSERT_EQ(FI_RECV | FI_TAGGED | FI_REMOTE_CQ_DATA, got.flags);
	ASSERT_EQ(FI_ENOMSG, probe(&self->b, 2, FI_PEEK, NULL, NULL).err);
	ASSERT_EQ(0, probe(&self->b, 3, FI_PEEK | FI_CLAIM, NULL, &claims[1]).err);
	ASSERT_EQ(0, probe(&self->b, 1, FI_PEEK | FI_DISCARD, NULL, NULL).err);
	ASSERT_EQ(3, probe(&self->b, 0, FI_CLAIM | FI_DISCARD, NULL, &claims[1]).tag);
	ASSERT_EQ(2, probe(&self->b, 0, FI_CLAIM, &iov, &claims[0]).tag);
	ASSERT_TRUE(test_matches(in, LARGE, 1));
	ASSERT_EQ(-FI_EINVAL, fi_trecvmsg(self->b.ep, &(struct fi_msg_tagged){ .context = claims },
					  FI_CLAIM));
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(0, next(&self->a).err);
	free(out);
	free(in);
}

TEST_F(matching, a_sender_is_known_once_inserted_even_by_another_address)
{
	struct sockaddr_in6 other = { .sin6_family = AF_INET6 };
	fi_addr_t addr, source;
	char in[8];

	party_open(&self->a, (struct party_attr){ .node = variant->node });
	party_open(&self->b, (struct party_attr){});
	self->a.peer = insert(&self->a, name_of(&self->b.ep->fid));
	must(patiently(fi_tinject(self->a.ep, "early", 6, self->a.peer, 1)));
	settle();
	other.sin6_port = name_of(&self->a.ep->fid).sin6_port;
	memcpy(&other.sin6_addr, net.node[variant->node].addr6, 16);
	addr = insert(&self->b, other);
	must(fi_trecv(self->b.ep, in, 8, NULL, addr, 1, 0, in));
	ASSERT_EQ(6, next_from(&self->b, &source).len);
	ASSERT_EQ(addr, source);
}

/* A receive, or a message, in a model that searches lists from the oldest */
struct item {
	uint64_t tag, ignore;
	int source;		/* -1 for any */
	int mate;		/* -1 while it waits */
	int got;
};

struct model {
	struct item receives[MODEL_STEPS], messages[MODEL_STEPS];
	int receive_count, message_count;
};

static bool try_pair(struct model *model, int r, int m)
{
	struct item *recv = &model->receives[r], *msg = &model->messages[m];

	if (recv->mate != -1 || msg->mate != -1 || ((recv->tag ^ msg->tag) & ~recv->ignore) ||
	    (recv->source >= 0 && recv->source != msg->source))
		return false;
	recv->mate = m;
	msg->mate = r;
	return true;
}

static void model_receive(struct model *model, struct party *to, uint64_t *random)
{
	const uint64_t ignores[] = { 0, 0, 0, 0, 0, 1, 0x10, 0xff00, 0xf0f, 0xfff0 };
	int r = model->receive_count++;
	struct item *recv = &model->receives[r];

	*recv = (struct item){
		.tag = test_below(random, 200),
		.ignore = ignores[test_below(random, ARRAY_SIZE(ignores))],
		.source = (int)test_below(random, 3) - 1,
		.mate = -1,
		.got = -1,
	};
	must(fi_trecv(to->ep, &recv->got, sizeof(int), NULL, recv->source, recv->tag, recv->ignore,
		      recv));
	for (int m = 0; m < model->message_count && !try_pair(model, r, m); m++)
		;
}

/* A plain message behind it shows that it has arrived. */
static void model_send(struct model *model, struct party *senders, struct party *to,
		       uint64_t *random)
{
	int m = model->message_count++;
	struct item *msg = &model->messages[m];
	struct party *from;

	*msg = (struct item){ test_below(random, 200), 0, (int)test_below(random, 2), -1, -1 };
	from = &senders[msg->source];
	must(patiently(fi_tinject(from->ep, &m, sizeof(m), from->peer, msg->tag)));
	must(patiently(fi_inject(from->ep, NULL, 0, from->peer)));
	must(fi_recv(to->ep, NULL, 0, NULL, ANY, NULL));
	while (next(to).op_context)
		;
	for (int r = 0; r < model->receive_count && !try_pair(model, r, m); r++)
		;
}

TEST(random_receives_and_messages_pair_as_in_a_linear_search)
{
	struct model *model = calloc(1, sizeof(*model));
	uint64_t random = test_seed();
	struct party senders[2], to;

	party_open(&to, (struct party_attr){});
	for (int i = 0; i < 2; i++) {
		party_open(&senders[i], (struct party_attr){});
		introduce(&senders[i], &to);
	}
	for (int step = 0; step < MODEL_STEPS; step++) {
		struct item *victim = &model->receives[test_below(&random, step + 1)];

		if (test_below(&random, 10) < (step / 250 % 2 ? 2U : 8U))
			model_receive(model, &to, &random);
		else
			model_send(model, senders, &to, &random);
		if (step % 8 == 0 && victim->mate == -1) {
			must(fi_cancel(&to.ep->fid, victim));
			victim->mate = -2;
		}
	}
	for (int r = 0; r < model->receive_count; r++)
		ASSERT_EQ(model->receives[r].mate < 0 ? -1 : model->receives[r].mate,
			  model->receives[r].got);
	party_close(&to);
	free(model);
}

static uint64_t cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/* The least time that two messages take, one expected and one not, among whatever else waits */
static uint64_t cost(struct party *a, struct party *b, uint64_t ignore)
{
	uint64_t best = UINT64_MAX;

	for (int round = 0; round < 250; round++) {
		uint64_t start = cpu_ns(), took;

		must(fi_trecv(b->ep, NULL, 0, NULL, b->peer, 2, ignore, NULL));
		must(patiently(fi_tinject(a->ep, NULL, 0, a->peer, 1)));
		must(patiently(fi_tinject(a->ep, NULL, 0, a->peer, 2)));
		next(b);
		must(fi_trecv(b->ep, NULL, 0, NULL, b->peer, 1, ignore, NULL));
		next(b);
		took = cpu_ns() - start;
		best = took < best ? took : best;
	}
	return best;
}

TEST(the_cost_of_a_match_does_not_grow_with_what_waits)
{
	/* The second is how Open MPI asks for an exact tag. */
	const uint64_t ignores[] = { 0, 1ULL << 32 };

	for (int i = 0; i < 2; i++) {
		struct party a, b;
		uint64_t alone;

		party_open(&a, (struct party_attr){});
		party_open(&b, (struct party_attr){});
		introduce(&a, &b);
		alone = cost(&a, &b, ignores[i]);
		for (uint64_t tag = 10; tag < 10000; tag += 2) {
			must(fi_trecv(b.ep, NULL, 0, NULL, b.peer, tag, ignores[i], NULL));
			must(patiently(fi_tinject(a.ep, NULL, 0, a.peer, tag + 1)));
		}
		/* A search of the lists would cost some hundred times as much. */
		ASSERT_GT(8 * alone, cost(&a, &b, ignores[i]));
		party_close(&a);
		party_close(&b);
	}
}

int main(int argc, char **argv)
{
	return fabric_main(argc, argv);
}
