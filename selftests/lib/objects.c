// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Opening and closing the library's objects, also when memory is short. */
/* For stock kernels only: other tests make the same calls of the module. */
#include <fcntl.h>
#include <signal.h>

#include "support/pair.h"

PAIR_FIXTURE(objects);
ON_LOCAL(objects);

TEST_F(objects, one_that_is_in_use_refuses_to_close_and_goes_on_working)
{
	struct weft_ep_attr attr = { .flags = WEFT_EP_DISABLED | WEFT_EP_IN_BLOCK };
	struct weft_domain *domain;
	struct weft_counter *counter;
	struct weft_cq *cq;
	struct weft_ep *ep;
	struct weft_mr *mr;
	uint32_t base = 0;

	ASSERT_EQ(-EBUSY, weft_domain_close(self->a.domain));
	ASSERT_EQ(-EBUSY, weft_cq_close(self->a.cq));
	ASSERT_TRUE(converse(&self->a, &self->b));

	ASSERT_EQ(0, weft_domain_open(NULL, &domain));
	ASSERT_EQ(0, weft_counter_open(domain, &counter));
	ASSERT_EQ(-EBUSY, weft_domain_close(domain));
	ASSERT_EQ(0, weft_cq_open(domain, 0, &cq));
	ASSERT_EQ(0, weft_ids_alloc(domain, &base, 2));
	attr.name.id = base + 1;
	ASSERT_EQ(0, weft_ep_open(domain, &attr, &ep));
	ASSERT_EQ(0, weft_ep_bind_counter(ep, WEFT_EV_SEND, counter));
	ASSERT_EQ(0, weft_ep_bind_cq(ep, NULL, cq));
	ASSERT_EQ(-EBUSY, weft_counter_close(counter));
	ASSERT_EQ(-EBUSY, weft_cq_close(cq));
	ASSERT_EQ(-EBUSY, weft_ids_free(domain, base));
	ASSERT_EQ(0, weft_ep_close(ep));
	ASSERT_EQ(0, weft_counter_close(counter));
	ASSERT_EQ(0, weft_ids_free(domain, base));

	ASSERT_EQ(0, weft_mr_regv(domain, &(struct weft_mr_attr){
		.iov = &(struct iovec){ &base, 4 }, .iov_count = 1, .access = REMOTE_RW,
		.flags = WEFT_REG_ASYNC, .cq = cq,
	}, &mr));
	ASSERT_EQ(-EBUSY, weft_cq_close(cq));
	ASSERT_EQ(-EBUSY, weft_domain_close(domain));
	ASSERT_EQ(0, weft_mr_close(mr));
	ASSERT_EQ(0, weft_cq_close(cq));
	ASSERT_EQ(0, weft_domain_close(domain));
}

TEST_F(objects, a_failed_open_changes_no_argument)
{
	struct weft_domain_attr absent = { .flags = WEFT_DOMAIN_JOB, .job = 999 };
	struct weft_ep_attr taken = { .name = self->b.name, .cq = self->a.cq }, copy = taken;
	struct weft_domain *domain = (void *)self;
	struct weft_raw *raw = (void *)self;
	struct weft_ep *ep = (void *)self;
	uint32_t base = self->b.name.id;

	ASSERT_EQ(-ENOENT, weft_domain_open(&absent, &domain));
	ASSERT_EQ(-ENOENT, weft_raw_open(&absent, &raw));
	ASSERT_EQ(-EADDRINUSE, weft_ep_open(self->a.domain, &taken, &ep));
	ASSERT_EQ(-EADDRINUSE, weft_ids_alloc(self->a.domain, &base, 1));
	ASSERT_EQ(0, memcmp(&taken, &copy, sizeof(copy)));
	ASSERT_EQ(self->b.name.id, base);
	ASSERT_TRUE(domain == (void *)self && raw == (void *)self && ep == (void *)self);
}

TEST_F(objects, the_environment_chooses_the_job_the_path_and_the_interface)
{
	struct weft_domain_info info;
	struct weft_domain *domain;
	struct weft_iface ifaces[8];

	ASSERT_EQ(0, raw_job_add(&net.node[0], 7, 0, 0, 0));
	setenv("WEFT_JOB", "seven", 1);
	ASSERT_EQ(-EINVAL, weft_domain_open(NULL, &domain));
	setenv("WEFT_JOB", "7", 1);
	setenv("WEFT_PATH", "scenic", 1);
	ASSERT_EQ(-EINVAL, weft_domain_open(NULL, &domain));
	setenv("WEFT_PATH", "wire", 1);
	side_close(&self->a);
	side_open(&self->a, NULL, &(struct side_attr){});
	ASSERT_EQ(0, weft_domain_query(self->a.domain, &info));
	ASSERT_EQ(7, info.job);
	ASSERT_EQ(0, memcmp(self->a.name.ip, net.node[0].addr4, 16));
	self->a.peer = peer_named(&self->a, &self->a.name);
	ASSERT_TRUE(carries(&self->a, &self->a, 100));
	ASSERT_EQ(WEFT_VIA_WIRE, peer_info(self->a.peer).path);
	ASSERT_EQ(-ECONNREFUSED,
		  outcome(&self->a, weft_send(peer_named(&self->a, &self->b.name), "", 1, NULL)));

	ASSERT_EQ(4, weft_ifaces(ifaces, ARRAY_SIZE(ifaces)));
	ASSERT_STREQ("eth0", ifaces[1].name);
	ASSERT_STREQ("lo", ifaces[2].name);
	setenv("WEFT_IFACE", "fd88::/64", 1);
	ASSERT_EQ(1, weft_ifaces(ifaces, 1));
	ASSERT_EQ(0, memcmp(ifaces[0].addr.ip, net.node[0].addr6, 16));
	ASSERT_EQ(64, ifaces[0].prefix_len);
	setenv("WEFT_IFACE", "eth9", 1);
	ASSERT_EQ(-ENODEV, weft_ifaces(ifaces, 1));
}

TEST_F(objects, an_address_on_the_loopback_device_comes_before_127_0_0_1)
{
	static const uint8_t routed[16] = { [10] = 0xff, 0xff, 10, 77, 0, 1 };
	struct weft_iface best;
	struct test_net own;
	struct side side;

	test_net_create(&own, 1);
	test_node_enter(&own.node[0]);
	ASSERT_EQ(0, test_node_run(NULL, "ip address add 10.77.0.1/32 dev lo"));
	ASSERT_EQ(5, weft_ifaces(&best, 1));
	ASSERT_STREQ("eth0", best.name);

	ASSERT_EQ(0, test_node_run(NULL, "ip address flush eth0"));
	side_open(&side, NULL, &(struct side_attr){});
	ASSERT_EQ(0, memcmp(side.name.ip, routed, sizeof(routed)));
	side_close(&side);
	setenv("WEFT_IFACE", "lo", 1);
	ASSERT_EQ(3, weft_ifaces(&best, 1));
	ASSERT_EQ(0, memcmp(best.addr.ip, routed, sizeof(routed)));
	test_net_destroy(&own);
}

TEST_F(objects, each_id_of_a_block_is_an_endpoint_of_its_own)
{
	struct side members[3];
	uint32_t base = 0;
	struct weft_ep *ep;

	ASSERT_EQ(0, weft_ids_alloc(self->b.domain, &base, ARRAY_SIZE(members)));
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		struct weft_ep_attr attr = { .flags = WEFT_EP_IN_BLOCK, .name.id = base + i };

		members[i] = self->b;
		side_open_ep(&members[i], attr);
		ASSERT_EQ(-EADDRINUSE, weft_ep_open(self->b.domain, &attr, &ep));
	}
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		sides_meet(&self->a, &members[i]);
		ASSERT_TRUE(converse(&self->a, &members[i]));
		side_close_ep(&members[i]);
		ASSERT_TRUE(reaches(self->a.peer, WEFT_PEER_DISCONNECTED));
		ASSERT_EQ(-ECONNREFUSED, outcome(&self->a, weft_send(self->a.peer, "", 1, NULL)));
	}
	ASSERT_EQ(0, weft_ids_free(self->b.domain, base));
}

#define DESCRIPTORS	64

TEST_F(objects, every_descriptor_closes_on_exec)
{
	bool inherited[DESCRIPTORS];
	struct weft_counter *counter;
	struct weft_raw *raw;
	int opened = 0;

	side_close(&self->a);
	for (int fd = 0; fd < DESCRIPTORS; fd++)
		inherited[fd] = fcntl(fd, F_GETFD) >= 0;
	REOPEN_A(.domain.flags = WEFT_DOMAIN_AUTO);
	ASSERT_EQ(0, weft_counter_open(self->a.domain, &counter));
	ASSERT_EQ(0, weft_raw_open(NULL, &raw));
	ASSERT_LE(0, weft_domain_fd(self->a.domain));
	ASSERT_LE(0, weft_cq_fd(self->a.cq));
	ASSERT_LE(0, weft_counter_fd(counter));
	ASSERT_EQ(-ETIMEDOUT, weft_cq_wait(self->a.cq, NULL, 0, 10));
	for (int fd = 0; fd < DESCRIPTORS; fd++) {
		int flags = fcntl(fd, F_GETFD);

		if (inherited[fd] || flags < 0)
			continue;
		ASSERT_EQ(FD_CLOEXEC, flags);
		opened++;
	}
	ASSERT_LE(5, opened);
	ASSERT_EQ(0, weft_counter_close(counter));
	ASSERT_EQ(0, weft_raw_close(raw));
}

/* If the thread took the signal, it would end the process. */
TEST_F(objects, the_progress_thread_takes_no_signal)
{
	sigset_t set;

	REOPEN_A(.domain.flags = WEFT_DOMAIN_AUTO);
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	ASSERT_EQ(0, pthread_sigmask(SIG_BLOCK, &set, NULL));
	ASSERT_EQ(0, kill(getpid(), SIGUSR1));
	ASSERT_TRUE(converse(&self->a, &self->b));
	ASSERT_EQ(SIGUSR1, sigtimedwait(&set, NULL, &(struct timespec){}));
}

PAIR_FIXTURE(shortage);
ON_EVERY_PATH(shortage);

/* Only one allocation fails, so a second try must work. */
#define twice(call) do {						\
	int tries_ = 0, err_;						\
									\
	do {								\
		err_ = (call);						\
	} while (err_ == -ENOMEM && test_allocation_failed() && !tries_++); \
	raw_must(err_, #call);						\
} while (0)

static int count_message(void *context, const struct weft_cm_message *message)
{
	++*(int *)context;
	return 0;
}

static void open_everything(struct side *side, const struct route *route,
			    struct weft_counter **counter, uint32_t *base)
{
	struct weft_domain_attr attr = { .path = route->path };

	twice(weft_domain_open(&attr, &side->domain));
	side_resume(side);
	twice(weft_cq_open(side->domain, 0, &side->cq));
	twice(weft_counter_open(side->domain, counter));
	twice(weft_ids_alloc(side->domain, base, 1));
	twice(weft_ep_open(side->domain, &(struct weft_ep_attr){
		.flags = WEFT_EP_DISABLED | WEFT_EP_IN_BLOCK, .cq = side->cq,
		.name = route_name(route, false, *base),
	}, &side->ep));
	twice(weft_ep_bind_counter(side->ep, WEFT_EV_REMOTE_WRITE, *counter));
	twice(weft_ep_enable(side->ep));
	must(weft_ep_name(side->ep, &side->name));
}

static void talk_to_the_manager(const struct side *side, const struct side *other)
{
	int heard = 0;

	twice(weft_cm_listen(side->ep, 0, count_message, &heard));
	twice(weft_cm_send(side->ep, &side->name, 0, "", 1, NULL, NULL));
	twice(weft_cm_listen(other->ep, 0, count_message, &heard));
	twice(weft_cm_send(side->ep, &other->name, 0, "", 1, NULL, NULL));
	if (!soon(heard == 2))
		test_die("a control message was lost");
}

/* Two messages that are held, and a put, all queued behind a connect */
static void transfer(struct side *side, const struct side *other, uint8_t *pages)
{
	uint8_t *out = pages, *in = pages + LARGE;
	const size_t lens[] = { 100, LARGE };
	struct weft_mr *mr;
	uint64_t key;

	memset(in, 0, LARGE);
	twice(weft_mr_reg(other->domain, in, 8, REMOTE_RW, &mr));
	must(weft_mr_get_key(mr, &key));
	twice(weft_peer_get(side->ep, &other->name, &side->peer));
	twice(weft_putv(side->peer, OP(out, 8, .flags = WEFT_OP_DATA),
			&(struct weft_span){ 0, 8, key }, 1));
	for (size_t i = 0; i < ARRAY_SIZE(lens); i++)
		twice(weft_send(side->peer, out, lens[i], NULL));
	must(next(other).status);
	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		if (!soon(held_bytes(other)))
			test_die("a message was lost");
		twice(weft_recv(other->ep, in, LARGE, NULL));
		if (next(other).len != lens[i] || memcmp(in, out, lens[i]))
			test_die("a message was damaged");
	}
	for (int i = 0; i < 3; i++)
		must(next(side).status);
	must(weft_mr_close(mr));
}

TEST_F(shortage, each_allocation_can_fail_with_nothing_lost_or_leaked)
{
	uint8_t *pages = raw_pages(2 * LARGE, false);
	unsigned long nth = 0;

	test_fill(pages, LARGE, 1);
	side_close(&self->a);
	test_node_enter(route_node(&variant->route, false));
	do {
		struct weft_counter *counter;
		uint32_t base = 0;

		side_close_ep(&self->b);
		side_open_ep(&self->b, (struct weft_ep_attr){ .name = self->b.name });
		test_fail_allocation(++nth);
		open_everything(&self->a, &variant->route, &counter, &base);
		talk_to_the_manager(&self->a, &self->b);
		transfer(&self->a, &self->b, pages);
		side_close_ep(&self->a);
		ASSERT_EQ(0, weft_counter_close(counter));
		ASSERT_EQ(0, weft_ids_free(self->a.domain, base));
		side_close(&self->a);
	} while (test_allocation_failed());
	test_fail_allocation(0);
	TH_LOG("%lu allocations", nth - 1);
	ASSERT_LT(10, nth);
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
