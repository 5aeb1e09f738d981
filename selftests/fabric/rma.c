// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The provider's memory regions, reads, writes and atomics. */
/* For one kernel only: other tests make the same calls of the module. */
#include <sys/mman.h>

#include "support/fabric.h"

#define REMOTE		(FI_REMOTE_READ | FI_REMOTE_WRITE)
#define KEY		(1ULL << 63 | 5)

PARTY_FIXTURE(rma);

static struct fid_mr *expose(struct party *party, void *buf, size_t len, uint64_t access)
{
	struct fid_mr *mr;

	must(fi_mr_reg(party->domain, buf, len, access, 0, KEY, 0, &mr, buf));
	return mr;
}

TEST_F(rma, offsets_and_the_callers_keys_need_no_mode)
{
	char *out = patterned(LARGE, 1), *target = calloc(1, LARGE + 3), *in = malloc(LARGE);
	struct fid_mr *mr, *twin;

	OPEN_BOTH(.counted = true, .mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY);
	mr = expose(&self->b, target, LARGE + 3, REMOTE);
	ASSERT_EQ(KEY, fi_mr_key(mr));
	ASSERT_EQ(-FI_ENOKEY, fi_mr_reg(self->b.domain, in, 1, REMOTE, 0, KEY, 0, &twin, NULL));
	must(fi_write(self->a.ep, out, LARGE, NULL, self->a.peer, 3, KEY, out));
	must(fi_read(self->a.ep, in, LARGE, NULL, self->a.peer, 3, KEY, in));
	ASSERT_EQ(FI_RMA | FI_WRITE, next(&self->a).flags);
	ASSERT_TRUE(test_matches(target + 3, LARGE, 1));
	ASSERT_EQ(FI_RMA | FI_READ, next(&self->a).flags);
	ASSERT_TRUE(test_matches(in, LARGE, 1));
	must(patiently(fi_inject_write(self->a.ep, "abc", 3, self->a.peer, 0, KEY)));
	ASSERT_EQ(0, fi_cntr_wait(self->a.accessed, 3, PATIENCE_MS));
	ASSERT_EQ(0, fi_cntr_wait(self->b.served, 3, PATIENCE_MS));
	ASSERT_TRUE(quiet(&self->a) && quiet(&self->b));
	CLOSE(mr);
	free(out);
	free(target);
	free(in);
}

TEST_F(rma, with_no_mode_a_write_meets_the_pages_that_are_there_now)
{
	size_t page = getpagesize();
	char *pages = raw_pages(2 * page, false);
	struct fid_mr *mr;

	OPEN_BOTH();
	ASSERT_EQ(0, munmap(pages + page, page));
	mr = expose(&self->b, pages, 2 * page, REMOTE);
	for (size_t i = 0; i < 3; i++) {
		must(fi_write(self->a.ep, "new", 4, NULL, self->a.peer, 0, KEY, NULL));
		ASSERT_EQ(0, next(&self->a).err);
		ASSERT_STREQ("new", pages);
		ASSERT_EQ(pages, mmap(pages, page, PROT_READ | PROT_WRITE,
				      MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
	}
	ASSERT_EQ(0, mprotect(pages, page, PROT_READ));
	must(fi_write(self->a.ep, "new", 4, NULL, self->a.peer, 0, KEY, NULL));
	ASSERT_EQ(FI_EFAULT, next(&self->a).err);
	CLOSE(mr);
}

TEST_F(rma, a_write_with_data_is_seen_even_by_a_datagram_endpoint)
{
	struct fi_cq_err_entry got;
	char target[16] = {};
	struct fid_mr *mr;

	OPEN_BOTH(.mr_mode = FI_MR_BASIC, .type = FI_EP_DGRAM);
	mr = expose(&self->b, target, sizeof(target), FI_REMOTE_WRITE);
	ASSERT_NE(KEY, fi_mr_key(mr));
	must(fi_writedata(self->a.ep, "data", 5, NULL, ~7ULL, self->a.peer, (uintptr_t)target,
			  fi_mr_key(mr), NULL));
	got = next(&self->b);
	ASSERT_EQ(FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, got.flags);
	ASSERT_EQ(~7ULL, got.data);
	ASSERT_EQ(5, got.len);
	ASSERT_STREQ("data", target);
	CLOSE(mr);
}

TEST_F(rma, a_counter_on_a_region_counts_only_the_writes_to_it)
{
	char *counted = calloc(1, LARGE), *out = patterned(LARGE, 1), other[8];
	struct fi_cntr_attr attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct fid_mr *mr, *other_mr;
	struct fid_cntr *counter;

	OPEN_BOTH();
	mr = expose(&self->b, counted, LARGE, REMOTE);
	must(fi_mr_reg(self->b.domain, other, 8, REMOTE, 0, 1, 0, &other_mr, NULL));
	must(fi_cntr_open(self->b.domain, &attr, &counter, NULL));
	must(fi_mr_bind(mr, &counter->fid, FI_REMOTE_WRITE));
	ASSERT_EQ(-FI_EBUSY, fi_mr_bind(mr, &counter->fid, FI_REMOTE_WRITE));
	must(fi_write(self->a.ep, out, 8, NULL, self->a.peer, 0, 1, NULL));
	must(fi_read(self->a.ep, other, 8, NULL, self->a.peer, 0, KEY, NULL));
	must(fi_write(self->a.ep, out, 8, NULL, self->a.peer, LARGE, KEY, NULL));
	must(fi_write(self->a.ep, out, LARGE, NULL, self->a.peer, 0, KEY, NULL));
	must(fi_atomic(self->a.ep, out, 1, NULL, self->a.peer, 0, KEY, FI_UINT64, FI_SUM, NULL));
	/* OpenSHMEM's locks wait for a swap. */
	for (enum fi_op op = FI_ATOMIC_READ; op <= FI_ATOMIC_WRITE; op++)
		must(fi_fetch_atomic(self->a.ep, out, 1, NULL, other, NULL, self->a.peer, 0, KEY,
				     FI_UINT64, op, NULL));
	for (int i = 0; i < 7; i++)
		next(&self->a);
	ASSERT_EQ(0, fi_cntr_wait(counter, 3, PATIENCE_MS));
	ASSERT_EQ(3, fi_cntr_read(counter));
	ASSERT_EQ(-FI_EBUSY, fi_close(&counter->fid));
	CLOSE(mr);
	CLOSE(other_mr);
	CLOSE(counter);
	free(counted);
	free(out);
}

TEST_F(rma, an_empty_region_has_a_key_and_a_read_only_one_may_ask_for_writes)
{
	static const char constant[] = "const";
	struct fid_mr *empty, *origin, *target;
	char in[6];

	OPEN_BOTH(.mr_mode = FI_MR_BASIC);
	must(fi_mr_reg(self->b.domain, NULL, 0, REMOTE, 0, 0, 0, &empty, NULL));
	must(fi_write(self->a.ep, NULL, 0, NULL, self->a.peer, 0, fi_mr_key(empty), NULL));
	ASSERT_EQ(0, next(&self->a).err);
	must(fi_write(self->a.ep, "", 1, NULL, self->a.peer, 0, fi_mr_key(empty), NULL));
	ASSERT_EQ(FI_EACCES, next(&self->a).err);

	origin = expose(&self->a, (void *)constant, 6, REMOTE);
	target = expose(&self->b, in, 6, REMOTE);
	must(fi_write(self->a.ep, constant, 6, fi_mr_desc(origin), self->a.peer, (uintptr_t)in,
		      fi_mr_key(target), NULL));
	ASSERT_EQ(0, next(&self->a).err);
	ASSERT_STREQ("const", in);
	CLOSE(empty);
	CLOSE(origin);
	CLOSE(target);
}

/* Without the order, the message passes a write of this size between nodes. */
TEST_F(rma, under_send_after_write_a_message_finds_the_bytes_there)
{
	char *target = calloc(1, 4 * MIB);
	struct fid_mr *mr;

	OPEN_BOTH(.msg_order = FI_ORDER_SAW);
	mr = expose(&self->b, target, 4 * MIB, REMOTE);
	for (size_t len = 1; len <= 4 * MIB; len *= 4) {
		char *out = patterned(len, len);

		must(fi_recv(self->b.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
		must(fi_write(self->a.ep, out, len, NULL, self->a.peer, 0, KEY, NULL));
		must(patiently(fi_inject(self->a.ep, NULL, 0, self->a.peer)));
		ASSERT_EQ(0, next(&self->b).err);
		ASSERT_EQ(out[len - 1], target[len - 1]);
		ASSERT_TRUE(test_matches(target, len, len));
		ASSERT_EQ(0, next(&self->a).err);
		free(out);
	}
	CLOSE(mr);
	free(target);
}

TEST_F(rma, refusals_come_as_errors)
{
	char target[16], in[16];
	struct fid_mr *mr;

	OPEN_BOTH();
	mr = expose(&self->b, target, sizeof(target), FI_REMOTE_READ);
	must(fi_write(self->a.ep, "x", 1, NULL, self->a.peer, 0, KEY, NULL));
	ASSERT_EQ(FI_EACCES, next(&self->a).err);
	must(fi_read(self->a.ep, in, 16, NULL, self->a.peer, 1, KEY, NULL));
	ASSERT_EQ(ERANGE, next(&self->a).prov_errno);
	CLOSE(mr);
	must(fi_read(self->a.ep, in, 16, NULL, self->a.peer, 0, KEY, NULL));
	ASSERT_EQ(FI_EKEYREJECTED, next(&self->a).err);
	ASSERT_TRUE(carries(&self->a, &self->b, 8));
}

TEST_F(rma, atomics_add_fetch_and_swap)
{
	uint64_t words[2] = { 10, 20 }, add[2] = { 1, 2 }, old[2], eleven = 11;
	struct fid_ep *ep;
	struct fid_mr *mr;

	OPEN_BOTH();
	ep = self->a.ep;
	mr = expose(&self->b, words, sizeof(words), REMOTE);
	must(fi_atomic(ep, add, 2, NULL, self->a.peer, 0, KEY, FI_UINT64, FI_SUM, NULL));
	ASSERT_EQ(FI_ATOMIC | FI_WRITE, next(&self->a).flags);
	must(fi_compare_atomic(ep, add, 1, NULL, &eleven, NULL, old, NULL, self->a.peer, 0, KEY,
			       FI_UINT64, FI_CSWAP, NULL));
	ASSERT_EQ(FI_ATOMIC | FI_READ, next(&self->a).flags);
	ASSERT_EQ(11, old[0]);
	must(fi_inject_atomic(ep, add, 1, self->a.peer, 8, KEY, FI_UINT64, FI_SUM));
	must(fi_fetch_atomic(ep, NULL, 2, NULL, old, NULL, self->a.peer, 0, KEY, FI_UINT64,
			     FI_ATOMIC_READ, NULL));
	ASSERT_EQ(0, next(&self->a).err);
	ASSERT_EQ(1, old[0]);
	ASSERT_EQ(23, old[1]);
	ASSERT_GT(0, fi_atomic(ep, add, 1ULL << 61, NULL, self->a.peer, 0, KEY, FI_UINT64, FI_SUM,
			       NULL));
	CLOSE(mr);
}

TEST(only_the_atomics_that_exist_are_valid)
{
	struct fi_atomic_attr attr;
	struct party a;
	size_t count;

	party_open(&a, (struct party_attr){});
	ASSERT_EQ(0, fi_atomicvalid(a.ep, FI_DOUBLE, FI_SUM, &count));
	ASSERT_EQ(128, count);
	ASSERT_EQ(0, fi_atomicvalid(a.ep, FI_INT16, FI_SUM, &count));
	ASSERT_EQ(512, count);
	ASSERT_EQ(0, fi_compare_atomicvalid(a.ep, FI_UINT8, FI_CSWAP, &count));
	ASSERT_EQ(1024, count);
	ASSERT_EQ(-FI_EOPNOTSUPP, fi_atomicvalid(a.ep, FI_FLOAT_COMPLEX, FI_SUM, &count));
	ASSERT_EQ(-FI_EOPNOTSUPP, fi_atomicvalid(a.ep, FI_FLOAT, FI_BOR, &count));
	ASSERT_EQ(-FI_EOPNOTSUPP, fi_atomicvalid(a.ep, FI_INT32, FI_ATOMIC_READ, &count));
	ASSERT_EQ(-FI_EOPNOTSUPP, fi_fetch_atomicvalid(a.ep, FI_INT32, FI_CSWAP, &count));
	ASSERT_EQ(-FI_EOPNOTSUPP, fi_compare_atomicvalid(a.ep, FI_INT32, FI_SUM, &count));
	ASSERT_EQ(-FI_EOPNOTSUPP, fi_compare_atomicvalid(a.ep, FI_INT32, FI_MSWAP + 1, &count));
	ASSERT_EQ(0, fi_query_atomic(a.domain, FI_INT32, FI_MSWAP, &attr, FI_COMPARE_ATOMIC));
	ASSERT_EQ(4, attr.size);
}

TEST(registration_reports_to_a_bound_event_queue)
{
	const enum fi_threading models[] = { FI_THREAD_DOMAIN, FI_THREAD_SAFE };
	char *buf = calloc(1, LARGE);

	for (int i = 0; i < 2; i++) {
		struct fi_eq_entry entry;
		struct fid_mr *mr;
		struct party a;
		uint32_t event;

		party_prepare(&a, (struct party_attr){ .threading = models[i] });
		must(fi_domain_bind(a.domain, &a.eq->fid, FI_REG_MR));
		mr = expose(&a, buf, LARGE, REMOTE);
		must(fi_eq_sread(a.eq, &event, &entry, sizeof(entry), PATIENCE_MS, 0));
		ASSERT_EQ(FI_MR_COMPLETE, event);
		ASSERT_EQ(&mr->fid, entry.fid);
		ASSERT_EQ(buf, entry.context);
		ASSERT_EQ(KEY, fi_mr_key(mr));
		CLOSE(mr);
		party_close(&a);
	}
	free(buf);
}

int main(int argc, char **argv)
{
	return fabric_main(argc, argv);
}
