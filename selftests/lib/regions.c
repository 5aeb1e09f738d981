// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Memory regions: making them, what they refuse, and closing them. */
#include <sys/mman.h>

#include "support/rdma.h"

#define PAGE	(4 * KIB)

PAIR_FIXTURE(registration);
ON_LOCAL(registration);

/* What the only job on the first node uses of @quota */
static uint64_t used(unsigned int quota)
{
	struct weft_job_info job;
	int fd = test_node_open(&net.node[0]);

	if (raw_list(fd, WEFT_LIST_JOBS, &job, sizeof(job), 1) != 1)
		test_die("no job");
	close(fd);
	return job.used[quota];
}

static int register_later(const struct side *side, void *buf, size_t len, void *context,
			  struct weft_mr **mr)
{
	return weft_mr_regv(side->domain, &(struct weft_mr_attr){
		.iov = &(struct iovec){ buf, len }, .iov_count = 1, .access = REMOTE_RW,
		.flags = WEFT_REG_ASYNC, .cq = side->cq, .context = context,
	}, mr);
}

TEST_F(registration, one_call_makes_one_region_and_a_failure_none)
{
	struct weft_mr *mr = NULL;
	struct region region;

	ASSERT_EQ(-EINVAL, weft_mr_reg(self->b.domain, self, SIZE_MAX, REMOTE_RW, &mr));
	ASSERT_EQ(NULL, mr);
	ASSERT_EQ(0, used(WEFT_QUOTA_MRS));
	region = region_open(&self->b, 100, REMOTE_RW);
	ASSERT_EQ(1, used(WEFT_QUOTA_MRS));
	ASSERT_TRUE(quiet(&self->b));
	region_close(&region);
	ASSERT_EQ(0, used(WEFT_QUOTA_MRS));
}

TEST_F(registration, an_asynchronous_one_gives_exactly_one_event)
{
	char *buf = raw_pages(PAGE, false);
	struct weft_completion event;
	struct weft_mr *mr;
	uint64_t key;

	ASSERT_EQ(0, register_later(&self->b, buf, PAGE, &key, &mr));
	ASSERT_EQ(-EINPROGRESS, weft_mr_get_key(mr, &key));
	event = next(&self->b);
	ASSERT_EQ(WEFT_EV_MR, event.event);
	ASSERT_EQ(0, event.status);
	ASSERT_EQ(mr, event.buf);
	ASSERT_EQ(&key, event.context);
	ASSERT_TRUE(quiet(&self->b));
	ASSERT_EQ(1, used(WEFT_QUOTA_MRS));

	ASSERT_EQ(0, weft_mr_get_key(mr, &key));
	ASSERT_EQ(0, outcome(&self->a, weft_put(self->a.peer, "put", 4, 0, key, NULL)));
	ASSERT_STREQ("put", buf);
	ASSERT_EQ(0, weft_mr_close(mr));
}

TEST_F(registration, an_asynchronous_failure_comes_with_its_context)
{
	struct weft_completion event;
	struct weft_mr *mr;
	uint64_t key = 5;

	ASSERT_EQ(0, register_later(&self->b, self, SIZE_MAX, &key, &mr));
	ASSERT_EQ(1, weft_cq_wait(self->b.cq, &event, 1, test_ms(RAW_PATIENCE_MS)));
	ASSERT_EQ(-EINVAL, event.status);
	ASSERT_EQ(mr, event.buf);
	ASSERT_EQ(&key, event.context);
	ASSERT_EQ(-EINVAL, weft_mr_get_key(mr, &key));
	ASSERT_EQ(5, key);
	ASSERT_TRUE(quiet(&self->b));
	ASSERT_EQ(0, weft_mr_close(mr));
}

TEST_F(registration, no_event_names_a_region_that_has_been_closed)
{
	void *buf = raw_pages(MIB, false);
	struct weft_mr *closed, *kept;

	for (int automatic = 0; automatic < 2; automatic++) {
		REOPEN_B(.domain.flags = automatic ? WEFT_DOMAIN_AUTO : 0);
		/* Its event is still to come, or else waits in the queue. */
		for (int i = 0; i < 10; i++) {
			ASSERT_EQ(0, register_later(&self->b, buf, MIB, NULL, &closed));
			ASSERT_EQ(0, register_later(&self->b, buf, PAGE, buf, &kept));
			if (i % 2)
				ASSERT_EQ(0, weft_cq_wait(self->b.cq, NULL, 0, -1));
			ASSERT_EQ(0, weft_mr_close(closed));
			ASSERT_EQ(buf, next(&self->b).context);
			ASSERT_EQ(0, weft_mr_close(kept));
		}
		ASSERT_TRUE(quiet(&self->b));
		ASSERT_EQ(0, used(WEFT_QUOTA_MRS));
	}
}

PAIR_FIXTURE(region);
ON_EVERY_PATH(region);
ON_VERBS(region);

TEST_F(region, a_vector_is_one_range_from_its_base_under_the_chosen_key)
{
	uint8_t *first = blank(10), *second = blank(5000), *out = patterned(5010, 1);
	struct iovec iov[] = { { first, 10 }, { second, 5000 } };
	struct weft_mr_attr attr = {
		.iov = iov, .iov_count = 2, .access = REMOTE_RW, .flags = WEFT_REG_KEY,
		.base = 1ULL << 40, .key = 77,
	};
	struct weft_mr *mr, *again;
	uint64_t key;

	ASSERT_EQ(0, weft_mr_regv(self->b.domain, &attr, &mr));
	ASSERT_EQ(-EEXIST, weft_mr_regv(self->b.domain, &attr, &again));
	ASSERT_EQ(0, weft_mr_get_key(mr, &key));
	ASSERT_EQ(77, key);
	ASSERT_EQ(-ERANGE,
		  outcome(&self->a, weft_put(self->a.peer, out, 1, attr.base - 1, 77, NULL)));
	ASSERT_EQ(0, outcome(&self->a, weft_put(self->a.peer, out, 5010, attr.base, 77, NULL)));
	ASSERT_TRUE(test_matches(first, 10, 1));
	ASSERT_TRUE(test_matches_at(second, 5000, 1, 10));
	ASSERT_EQ(0, weft_mr_close(mr));
	free(first);
	free(second);
	free(out);
}

TEST_F(region, a_byte_that_is_not_mapped_is_an_error_and_ends_nothing)
{
	char *page = raw_pages(PAGE, false), in[100];
	uint64_t key, addr = mirrored((uintptr_t)page);
	struct side *a = &self->a;
	struct weft_mr *mr;

	test_fill(page, PAGE, 1);
	ASSERT_EQ(0, mprotect(page, PAGE, PROT_READ));
	ASSERT_EQ(0, weft_mr_reg(self->b.domain, NULL, SIZE_MAX, REMOTE_RW, &mr));
	ASSERT_EQ(0, weft_mr_get_key(mr, &key));
	key = mirrored(key);
	ASSERT_EQ(-EFAULT, outcome(a, weft_get(a->peer, in, sizeof(in), RAW_UNMAPPED, key, NULL)));
	ASSERT_EQ(-EFAULT, outcome(a, weft_put(a->peer, "put", 4, addr, key, NULL)));
	ASSERT_EQ(0, outcome(a, weft_get(a->peer, in, sizeof(in), addr, key, NULL)));
	ASSERT_TRUE(test_matches(in, sizeof(in), 1));
	ASSERT_TRUE(converse(a, &self->b));
	ASSERT_EQ(0, weft_mr_close(mr));
}

/* The error that both a put and a get give, or 0 if they differ or the get wrote anything */
static int refusal(const struct side *side, size_t len, uint64_t addr, uint64_t put_key,
		   uint64_t get_key)
{
	void *out = patterned(len, 1), *in = blank(len);
	int error = outcome(side, weft_put(side->peer, out, len, addr, put_key, NULL));

	if (outcome(side, weft_get(side->peer, in, len, addr, get_key, NULL)) != error ||
	    !is_blank(in, len))
		error = 0;
	free(out);
	free(in);
	return error;
}

TEST_F(region, a_bad_key_right_or_range_is_an_error_and_changes_nothing)
{
	const size_t lens[] = { 8, 2 * MIB + 100 };
	struct side *a = &self->a, stranger;

	ASSERT_EQ(0, raw_job_add(route_node(&variant->route, true), 7, 0, 0, 0));
	route_open(&stranger, &variant->route, true,
		   (struct side_attr){ .domain = { .flags = WEFT_DOMAIN_JOB, .job = 7 } });
	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		size_t len = lens[i];
		struct region regions[] = {
			region_open(&self->b, len, REMOTE_RW),
			region_open(&self->b, len, REMOTE_RW),
			region_open(&stranger, len, REMOTE_RW),
			region_open(&self->b, len, WEFT_ACCESS_REMOTE_READ),
			region_open(&self->b, len, WEFT_ACCESS_REMOTE_WRITE),
		};
		uint64_t key = regions[0].key, closed = regions[1].key, foreign = regions[2].key;

		for (size_t n = 0; n < ARRAY_SIZE(regions); n++)
			memset(regions[n].bytes, 0x55, len);
		ASSERT_EQ(0, weft_mr_close(regions[1].mr));
		regions[1].mr = NULL;
		ASSERT_EQ(-ENOKEY, refusal(a, len, 0, key ^ 1, key ^ 1));
		ASSERT_EQ(-ENOKEY, refusal(a, len, 0, closed, closed));
		ASSERT_EQ(-ENOKEY, refusal(a, len, 0, foreign, foreign));
		ASSERT_EQ(-EACCES, refusal(a, len, 0, regions[3].key, regions[4].key));
		ASSERT_EQ(-ERANGE, refusal(a, len, 1, key, key));
		ASSERT_EQ(-ERANGE, refusal(a, len + 1, 0, key, key));
		ASSERT_EQ(-ERANGE, refusal(a, 1, len, key, key));
		for (size_t n = 0; n < ARRAY_SIZE(regions); n++) {
			ASSERT_EQ(0x55, regions[n].bytes[0]);
			ASSERT_EQ(0, memcmp(regions[n].bytes, regions[n].bytes + 1, len - 1));
			region_close(&regions[n]);
		}
	}
	ASSERT_TRUE(converse(a, &self->b));
	side_close(&stranger);
	ASSERT_EQ(0, raw_job_del(route_node(&variant->route, true), 7));
}

/* Puts until the region is gone. */
static void hammer(const struct route *route, const struct weft_name *name, uint64_t key,
		   size_t len)
{
	struct weft_completion entry = {};
	void *out = patterned(len, 1);
	struct side side;

	route_open(&side, route, false, (struct side_attr){});
	side.peer = peer_named(&side, name);
	for (int i = 0; !entry.status; i++) {
		must(weft_put(side.peer, out, len, 0, key, NULL));
		if (i >= 4)
			must(weft_cq_wait(side.cq, &entry, 1, -1));
	}
	_exit(entry.status != -ENOKEY);
}

TEST_F_TIMEOUT(region, nothing_touches_it_once_close_has_returned, TEST_SOAK_LIMIT)
{
	const size_t len = 256 * KIB;

	for (unsigned long round = 0; round < (test_soak() ? 100 : 2); round++) {
		struct region region = region_open(&self->b, len, REMOTE_RW);
		struct weft_name name = mirrored(self->b.name);
		pid_t writer = side_fork();

		if (!writer)
			hammer(&variant->route, &name, region.key, len);
		/* On the verbs path, the first few go by the wire. */
		for (int i = 0; i < 10; i++) {
			memset(region.bytes + len - 8, 0, 8);
			ASSERT_TRUE(soon(!is_blank(region.bytes + len - 8, 8)));
		}
		ASSERT_EQ(0, weft_mr_close(region.mr));
		memset(region.bytes, 0, len);
		ASSERT_EQ(0, side_wait(writer));
		ASSERT_TRUE(is_blank(region.bytes, len));
		free(region.bytes);
	}
}

int main(int argc, char **argv)
{
	return rdma_main(argc, argv, 2);
}
