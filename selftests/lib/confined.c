// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Processes with no privilege, no ptrace, no memlock allowance, or a container each. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "support/remote.h"
#include "support/scatter.h"

#define USER		1000
#define OTHER_USER	1001

static void confine(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	};

	if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){}) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		  &(struct sock_fprog){ ARRAY_SIZE(code), code }))
		test_die("confine");
	test_become(USER);
}

/* Its tests open their own sides, in children, because there is no way back. */
FIXTURE(confined) {
	int log;
};

FIXTURE_VARIANT(confined) {
	struct route route;
};

ON_EVERY_PATH(confined);

FIXTURE_SETUP(confined)
{
	self->log = must(memfd_create("log", 0));
}

FIXTURE_TEARDOWN(confined)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

static const char *logged(int log)
{
	static char text[1024];

	text[must(pread(log, text, sizeof(text) - 1, 0))] = '\0';
	return text;
}

static void open_confined(struct side *side, const struct route *route, bool far, int log)
{
	test_node_enter(route_node(route, far));
	must(dup2(log, STDERR_FILENO));
	confine();
	side_open(side, NULL, &(struct side_attr){
		.domain.path = route->path, .ep.name = route_name(route, far, 100 + far),
	});
}

static size_t longest(const struct route *route)
{
	if (test_soak())
		return GIB;
	return test_on_debug_kernel() || route->path != WEFT_VIA_LOCAL ? 9 * MIB : 64 * MIB;
}

static void exchange_confined(const struct route *route, bool far, int log, uint32_t *listening)
{
	const size_t lens[] = { 1, 4 * KIB, 64 * KIB, MIB };
	struct mirage buffer = mirage_open(longest(route));
	struct weft_name other = route_name(route, !far, 100 + !far);
	struct weft_completion entry;
	struct side side;

	open_confined(&side, route, far, log);
	side.peer = peer_named(&side, &other);
	if (!far) {
		mirage_fill(&buffer, 1);
		/* A connect that was refused would be logged. */
		if (!raw_eventually(load_acquire(listening)))
			test_die("the receiver did not start");
		must(outcome(&side, weft_send(side.peer, NULL, 0, NULL)));
	} else {
		store_release(listening, 1);
		must(outcome(&side, weft_recv(side.ep, NULL, 0, NULL)));
	}
	for (size_t i = 0; i <= ARRAY_SIZE(lens); i++) {
		size_t len = i < ARRAY_SIZE(lens) ? lens[i] : buffer.len;

		must(far ? weft_recv(side.ep, buffer.bytes, len, NULL) :
			   weft_send(side.peer, buffer.bytes, len, NULL));
		must(weft_cq_wait(side.cq, &entry, 1, -1));
		must(entry.status);
		if (len == buffer.len ? !mirage_matches(&buffer, 1) :
					!test_matches(buffer.bytes, len, 1))
			_exit(1);
	}
	_exit(0);
}

TEST_F_TIMEOUT(confined, messages_need_no_privilege_ptrace_or_memlock, TEST_SOAK_LIMIT)
{
	uint32_t *listening = raw_pages(sizeof(*listening), true);
	pid_t ends[2];

	for (int far = 1; far >= 0; far--) {
		ends[far] = test_fork();
		if (!ends[far])
			exchange_confined(&variant->route, far, self->log, listening);
	}
	EXPECT_EQ(0, test_wait(ends[0]));
	EXPECT_EQ(0, test_wait(ends[1]));
	EXPECT_STREQ("", logged(self->log));
}

TEST_F(confined, one_sided_operations_need_no_memlock)
{
	pid_t child = test_fork();

	if (!child) {
		size_t len = 4 * MIB;
		void *out = patterned(len, 1), *in = blank(len);
		struct region region;
		struct side a, b;

		test_node_enter(route_node(&variant->route, true));
		confine();
		side_open(&a, NULL, &(struct side_attr){ .domain.path = variant->route.path });
		side_open(&b, NULL, &(struct side_attr){ .domain.path = variant->route.path });
		sides_meet(&a, &b);
		region = region_open(&b, len, REMOTE_RW);
		must(outcome(&a, weft_put(a.peer, out, len, 0, region.key, NULL)));
		must(outcome(&a, weft_get(a.peer, in, len, 0, region.key, NULL)));
		_exit(!test_matches(region.bytes, len, 1) || !test_matches(in, len, 1));
	}
	ASSERT_EQ(0, test_wait(child));
}

/* Returns as process 1 and root of new pid, user, IPC and mount namespaces. */
static void enter_container(uid_t user)
{
	pid_t init;

	test_become(user);
	if (unshare(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWNS))
		test_die("unshare");
	test_write("/proc/self/uid_map", "0 %u 1", user);
	init = test_fork();
	if (init)
		_exit(test_wait(init));
}

static void enter_own_container(void)
{
	enter_container(USER);
}

/* Returns 0 if @user, in a container, is echoed over the local path; else an errno. */
static int call_from_container(uid_t user, const struct weft_name *name)
{
	pid_t child = test_fork();
	struct side side;

	if (child)
		return test_wait(child);
	enter_container(user);
	side_open(&side, NULL, &(struct side_attr){});
	side.peer = peer_named(&side, name);
	must(weft_peer_connect(side.peer));
	soon(peer_info(side.peer).state != WEFT_PEER_CONNECTING);
	if (peer_info(side.peer).error)
		_exit(-peer_info(side.peer).error);
	_exit(peer_info(side.peer).path != WEFT_VIA_LOCAL || !echoes(&side, side.peer, 100) ||
	      !echoes(&side, side.peer, MIB));
}

TEST(containers_of_one_user_take_the_local_path_and_refuse_another_user)
{
	struct remote *remote = remote_start(&(struct route){}, enter_own_container);

	test_node_enter(&net.node[0]);
	EXPECT_EQ(0, call_from_container(USER, &remote->name));
	EXPECT_EQ(ECONNREFUSED, call_from_container(OTHER_USER, &remote->name));
	remote_kill(remote);
	EXPECT_TRUE(raw_all_idle(_metadata));
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
