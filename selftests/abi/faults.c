// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Fails the kernel's allocations one at a time, through every call and all that
 * follows it. An operation must then work or say why not, and leave nothing
 * behind. The guest looks for leaks when it stops.
 *
 * fail-nth reaches whatever one thread does within a call, user copies too.
 * Softirqs are beyond it, so a second sweep counts all atomic slab allocations.
 *
 * For the debug kernel only.
 */
#include <fcntl.h>
#include <sched.h>

#include "support/hardship.h"

#define FAIL_PAGES	"/sys/kernel/debug/fail_page_alloc/"
#define BYTES		9000
#define KEY		1
#define JOB		7

/* The two ways of injecting */

static struct {
	bool in_call;
	int fail_nth;	/* the file */
	long nth;
	bool hit;
} fault;

static void call_begin(void)
{
	char text[24];

	if (fault.in_call &&
	    write(fault.fail_nth, text, snprintf(text, sizeof(text), "%ld", fault.nth)) < 0)
		test_die("arm fail-nth");
}

/* Reading the count is a user copy, and may be what fails. */
static void call_end(void)
{
	char left = 0;

	if (!fault.in_call)
		return;
	fault.hit = pread(fault.fail_nth, &left, 1, 0) == 1 && left == '0';
	while (write(fault.fail_nth, "0", 1) != 1)
		;
}

#define injected(call) ({	\
	int64_t result_;	\
				\
	call_begin();		\
	result_ = (call);	\
	call_end();		\
	result_;		\
})

/*
 * The kernel fails an allocation when a count, which cannot be reset, reaches a
 * multiple of the interval. It stops counting there, at the old interval.
 */
static void atomic_begin(void)
{
	test_write_number(FAILSLAB "interval",
			  test_read_number(FAILSLAB "interval", "") + fault.nth);
	test_write_number(FAILSLAB "times", 1);
}

/* If the failure is still to come, spends it on a connect that does not matter. */
static void atomic_end(void)
{
	struct raw_cdm cdm;
	struct raw_vc vc;

	fault.hit = !test_read_number(FAILSLAB "times", "");
	if (fault.hit)
		return;
	raw_open_at(&cdm, 0, false, WEFT_ID_AUTO);
	while (test_read_number(FAILSLAB "times", ""))
		if (!raw_connect(&vc, &cdm, &cdm.addr, WEFT_PATH_LOCAL))
			raw_vc_close(&vc);
	raw_close(&cdm);
}

static struct {
	struct raw_cdm a, b;
	struct raw_vc near, far;
	uint8_t *region, *buffer;
	uint64_t serial;
	int to;		/* the node of @b */
} scene;

/* What an attempt starts from. A scene is made afresh, so its VC has yet to allocate anything. */

static void opened(void)
{
	uint64_t key = KEY;

	raw_open_ends(&scene.a, &scene.b, &(struct raw_route){ 0, scene.to, false });
	raw_must(raw_register(&scene.b, scene.region, BYTES, RW | WEFT_MR_KEY, &key), "register");
}

static void joined(void)
{
	opened();
	raw_join(&scene.near, &scene.a, &scene.far, &scene.b);
}

static void in_a_new_namespace(void)
{
	if (unshare(CLONE_NEWNET))
		test_die("make a network namespace");
}

/* Operations. Each returns 0 only if it had its whole effect. */

static int result_of(int returned)
{
	return returned < 0 ? -errno : returned;
}

static int open_device(void)
{
	int fd = injected(result_of(open(WEFT_DEVICE, O_RDWR | O_CLOEXEC)));

	/* The socket layer's words for it. The last is for want of a reuseport group. */
	if (fd == -ENFILE || fd == -ENOBUFS || fd == -EADDRINUSE)
		return -ENOMEM;
	return fd < 0 ? fd : close(fd);
}

static int attach(void)
{
	struct weft_attach shape = raw_shape;
	int fd = test_node_open(&net.node[0]);
	int err = injected(raw_ioctl(fd, WEFT_IOC_ATTACH, &shape));

	if (!err)
		munmap(wl_pointer(shape.map), shape.map_size);
	close(fd);
	return err;
}

static int take_ids(void)
{
	int64_t base = injected(raw_id_alloc(&scene.a, WEFT_ID_AUTO, 2));

	return base < 0 ? base : wl_ids_free(&scene.a.dev, base, 2);
}

static int enable_id(void)
{
	int64_t id = raw_must(raw_id_alloc(&scene.a, WEFT_ID_AUTO, 1), "take an id");

	return injected(raw_id_enable(&scene.a, id, 0));
}

static int register_region(void)
{
	uint64_t key;
	int err = injected(raw_register(&scene.a, scene.buffer, BYTES, RW, &key));

	return err ?: wl_dereg(&scene.a.dev, key);
}

static int close_region(void)
{
	uint64_t key;

	raw_must(raw_register(&scene.a, scene.buffer, BYTES, RW, &key), "register");
	return injected(wl_dereg(&scene.a.dev, key));
}

static int administer(void)
{
	struct weft_job_spec spec = { .ptag = JOB, .user_count = 1 };
	struct weft_list list = { WEFT_LIST_CDMS, 64, 0, 2, (uintptr_t)scene.buffer };
	struct weft_node_info info;
	int fd = scene.a.dev.fd;

	return injected(raw_ioctl(fd, WEFT_IOC_NODE_INFO, &info) ?:
			raw_ioctl(fd, WEFT_IOC_NODE_SET, &info.tunables) ?:
			raw_ioctl(fd, WEFT_IOC_KEY_SET, &(struct weft_keys){}) ?:
			raw_ioctl(fd, WEFT_IOC_LIST, &list) ?:
			raw_ioctl(fd, WEFT_IOC_JOB_ADD, &spec) ?:
			raw_ioctl(fd, WEFT_IOC_JOB_DEL, &(struct weft_job_name){ .ptag = JOB }));
}

static int post_and_cancel(void)
{
	struct weft_dgram_test result;

	return injected(raw_post(&scene.a, 1, NULL, 8) ?: raw_cancel(&scene.a, 1) ?:
			raw_test(&scene.a, 1, 0, 0, &result));
}

/* The arrival is parked, unless the wildcard is quicker. */
static int exchange_with(const struct weft_addr *peer)
{
	struct weft_dgram_test result;
	int err = injected(raw_post(&scene.a, 1, peer, 8)) ?: raw_post(&scene.b, 2, NULL, 16);

	if (err)
		return err;
	result = raw_collect(&scene.a, 1);
	if (result.error)
		return -(int)result.error;
	if (!test_matches(result.data, 16, 2) || !raw_met(&scene.b, 2, &scene.a.addr, 1, 8))
		test_die("an exchange went wrong");
	return 0;
}

static int exchange(void)
{
	return exchange_with(&scene.b.addr);
}

/* Node 1 has all of 10.99.0.0/16, and each address needs a link of its own. */
static int handshake(void)
{
	uint16_t host = ++scene.serial;
	const uint8_t ip[16] = { [10] = 0xff, 0xff, 10, 99, host >> 8, host };
	struct weft_addr peer = raw_addr(ip, scene.b.addr.id);

	return exchange_with(&peer);
}

static int dial(void)
{
	int err = injected(raw_connect(&scene.near, &scene.a, &scene.b.addr, WEFT_PATH_ANY)) ?:
		  raw_connected(&scene.near);

	if (!err)
		raw_accept(&scene.far, &scene.b);
	return err;
}

/* A failure of the link is an error that the peer hears too. */
static int hang_up(void)
{
	return injected(raw_vc_close(&scene.near)) ?: raw_await_close(&scene.far);
}

static int map_mailbox(void)
{
	struct weft_vc_handle wake = { .vc = scene.near.handle };
	int err = injected(raw_vc_map(&scene.near) ?:
			   raw_ioctl(scene.a.dev.fd, WEFT_IOC_VC_WAKE, &wake));

	if (!err && !raw_carries(&scene.near, &scene.far))
		test_die("the mailbox is not shared");
	return err;
}

static int await_delivery(void)
{
	struct weft_sqe signal = { scene.near.handle, WEFT_SQE_SEND, .flags = WEFT_SEND_SIGNAL };
	int err;

	raw_sq_push(&scene.a, &signal, NULL);
	raw_doorbell(&scene.a);
	err = raw_await_cqe(&scene.a).status;
	if (!err && !raw_read_until(&scene.far, scene.near.sent))
		test_die("the stream is corrupt");
	return err;
}

static int send_queued(void)
{
	raw_write_queued(&scene.near, 100);
	raw_write_queued(&scene.near, WEFT_SQE_MAX);
	return injected(sq_kick(&scene.a.dev, 0)) ?: await_delivery();
}

static int send_bulk(void)
{
	int err;

	test_fill_at(scene.buffer, BYTES, RAW_STREAM_SEED, scene.near.sent);
	err = injected(raw_send(&scene.near, scene.buffer, BYTES, WEFT_SEND_SIGNAL, 0));
	if (err)
		return err;
	scene.near.sent += BYTES;
	return raw_await_cqe(&scene.a).status ?: await_delivery();
}

static int one_sided(struct weft_rma rma)
{
	int err;

	rma.vc = scene.near.handle;
	rma.key = KEY;
	rma.span = rma.len;
	rma.source = (uintptr_t)scene.buffer;
	rma.result = (uintptr_t)scene.buffer;
	test_fill(scene.buffer, BYTES, ++scene.serial);
	test_fill(scene.region, BYTES, -scene.serial);
	err = injected(raw_ioctl(scene.a.dev.fd, WEFT_IOC_RMA, &rma));
	if (!err && scene.near.path == WEFT_PATH_WIRE)
		err = raw_await_cqe(&scene.a).status;
	if (err)
		return err;

	if ((rma.op != WEFT_RMA_GET && !test_matches(scene.region, rma.len, scene.serial)) ||
	    (rma.op != WEFT_RMA_PUT && !test_matches(scene.buffer, rma.len, -scene.serial)))
		test_die("operation %u moved the wrong bytes", rma.op);
	return 0;
}

static int put(void)
{
	return one_sided((struct weft_rma){ .op = WEFT_RMA_PUT, .len = BYTES });
}

static int get(void)
{
	return one_sided((struct weft_rma){ .op = WEFT_RMA_GET, .len = BYTES });
}

/* Done twice, it would fetch its own operands. */
static int swap(void)
{
	return one_sided((struct weft_rma){ .op = WEFT_RMA_FETCH, .atomic = WEFT_ATOMIC_WRITE,
					    .len = 64 });
}

struct operation {
	const char *name;
	void (*prepare)(void);
	int (*run)(void);
};

/* ECONNRESET and ECONNABORTED are what the other end of a failed link or VC hears. */
static bool excusable(int err)
{
	return err == -ENOMEM || err == -ECONNRESET || err == -ECONNABORTED ||
	       (fault.in_call && err == -EFAULT);
}

static int attempt(const struct operation *op, long nth)
{
	int err;

	if (op->prepare)
		op->prepare();
	fault.nth = nth;
	if (!fault.in_call)
		atomic_begin();
	err = op->run();
	if (!fault.in_call)
		atomic_end();
	if (op->prepare == opened || op->prepare == joined) {
		raw_close(&scene.a);
		raw_close(&scene.b);
	}
	return err;
}

/*
 * Another CPU can count one allocation more before the counting stops. An interval that is longer
 * by one has then been passed, and the failure is spent at its double.
 */
static int attempt_in_step(const struct operation *op, long nth)
{
	int err = attempt(op, nth);

	if (err || fault.hit || fault.in_call || nth > 1)
		return err;
	test_write_number(FAILSLAB "interval", 2 * test_read_number(FAILSLAB "interval", ""));
	return attempt(op, nth);
}

static void sweep(struct __test_metadata *_metadata, const struct operation *op)
{
	long nth, errors = 0;

	for (nth = 1; ; nth++) {
		int err = attempt_in_step(op, nth);

		ASSERT_TRUE(!err || (fault.hit && excusable(err)))
			TH_LOG("%s, fault %ld: %s", op->name, nth, strerror(-err));
		if (!fault.hit)
			break;
		errors += !!err;
	}
	printf("# %s: %ld faults, %ld errors\n", op->name, nth - 1, errors);
	EXPECT_GT(nth, 1);
}

#define OPERATION(prepare, run)	{ #run, prepare, run }

static const struct operation within_a_node[] = {
	OPERATION(NULL, attach),
	OPERATION(opened, take_ids),
	OPERATION(opened, enable_id),
	OPERATION(opened, register_region),
	OPERATION(opened, close_region),
	OPERATION(opened, administer),
	OPERATION(opened, post_and_cancel),
	OPERATION(opened, exchange),
	OPERATION(opened, dial),
	OPERATION(joined, map_mailbox),
	OPERATION(joined, put),
	OPERATION(joined, get),
	OPERATION(joined, swap),
	OPERATION(joined, hang_up),
	OPERATION(in_a_new_namespace, open_device),
};

static const struct operation between_nodes[] = {
	OPERATION(opened, handshake),
	OPERATION(opened, dial),
	OPERATION(joined, send_queued),
	OPERATION(joined, send_bulk),
	OPERATION(joined, put),
	OPERATION(joined, get),
	OPERATION(joined, swap),
	OPERATION(joined, hang_up),
};

static const struct operation between_neighbours[] = {
	OPERATION(opened, dial),
	OPERATION(joined, hang_up),
};

FIXTURE(faults) {
};

FIXTURE_SETUP(faults)
{
	scene.region = raw_pages(BYTES, false);
	scene.buffer = raw_pages(BYTES, false);
	fault.fail_nth = open("/proc/thread-self/fail-nth", O_RDWR | O_CLOEXEC);
	ASSERT_LE(0, fault.fail_nth);
	test_write_number(FAILSLAB "verbose", 0);
	test_write_number(FAIL_PAGES "verbose", 0);
}

FIXTURE_TEARDOWN_PARENT(faults)
{
	test_share_machine(false);
	test_write_number(FAILSLAB "probability", 0);
	test_write_number(FAILSLAB "ignore-gfp-wait", 1);
	EXPECT_TRUE(raw_all_idle(_metadata));
}

static void inject_into_calls(void)
{
	fault.in_call = true;
	test_write_number(FAILSLAB "ignore-gfp-wait", 0);
	test_write_number(FAIL_PAGES "ignore-gfp-wait", 0);
	test_write_number(FAIL_PAGES "ignore-gfp-highmem", 0);
	test_write_number(FAIL_PAGES "min-order", 0);
}

TEST_F(faults, in_each_call_within_a_node)
{
	inject_into_calls();
	for (size_t i = 0; i < ARRAY_SIZE(within_a_node); i++)
		sweep(_metadata, &within_a_node[i]);
}

TEST_F(faults, in_each_call_between_nodes)
{
	inject_into_calls();
	scene.to = 1;
	for (size_t i = 0; i < ARRAY_SIZE(between_nodes); i++)
		sweep(_metadata, &between_nodes[i]);

	/* A neighbour's mailbox gets its pages only now. */
	test_share_machine(true);
	sweep(_metadata, &(struct operation)OPERATION(joined, map_mailbox));
}

TEST_F(faults, in_the_receive_path_and_the_timers)
{
	/* The count starts at 0, and the interval at 1. */
	if (test_read_number(FAILSLAB "interval", "") == 1)
		test_write_number(FAILSLAB "interval", 2);
	test_write_number(FAILSLAB "times", 1);
	test_write_number(FAILSLAB "probability", 100);
	atomic_end();

	scene.to = 1;
	scene.serial = 1 << 15;
	for (size_t i = 0; i < ARRAY_SIZE(between_nodes); i++)
		sweep(_metadata, &between_nodes[i]);
	EXPECT_LT(0, test_node_stat(&net.node[1], WEFT_STAT_DROP_MEMORY));

	test_share_machine(true);
	for (size_t i = 0; i < ARRAY_SIZE(between_neighbours); i++)
		sweep(_metadata, &between_neighbours[i]);
}

int main(int argc, char **argv)
{
	test_net_create(&net, 2);
	if (test_node_run(&net.node[1], "ip route add local 10.99.0.0/16 dev lo") ||
	    test_node_run(&net.node[0], "ip route add 10.99.0.0/16 via %s", net.node[1].ip4))
		test_die("give node 1 more addresses");
	return test_harness_run(argc, argv);
}
