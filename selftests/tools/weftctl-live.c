// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What weftctl says about live CDMs, and about peers that only a program can play. */
#include <fnmatch.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/prctl.h>

#include "support/side.h"
#include "support/two_lans.h"
#include "support/wire_peer.h"

FIXTURE(weftctl) {
	struct raw_cdm a, b;
	struct raw_vc near, far;
	char output[32768];
};

FIXTURE_SETUP(weftctl)
{
	raw_open_ends(&self->a, &self->b, &(struct raw_route)RAW_IPV4);
	raw_join(&self->near, &self->a, &self->far, &self->b);
}

FIXTURE_TEARDOWN_PARENT(weftctl)
{
	EXPECT_TRUE(raw_all_idle(_metadata));
}

/* Returns the command's exit status. */
static int run(FIXTURE_DATA(weftctl) * self, const struct test_node *node, const char *command)
{
	FILE *from;

	test_node_enter(node);
	from = popen(command, "re");
	if (!from)
		test_die("start %s", command);
	self->output[fread(self->output, 1, sizeof(self->output) - 1, from)] = '\0';
	return WEXITSTATUS(pclose(from));
}

/* Leaves one blank between the columns of the output, and none before them. */
static void squeeze(char *output)
{
	char *to = output;

	for (const char *c = output; *c; c++)
		if (*c != ' ' || (to > output && to[-1] != ' ' && to[-1] != '\n'))
			*to++ = *c;
	*to = '\0';
}

static bool fits(const char *output)
{
	for (const char *line = output; *line; line += strcspn(line, "\n") + 1) {
		if (strcspn(line, "\n") > 100) {
			fprintf(stderr, "# a line is too long in:\n%s", output);
			return false;
		}
	}
	return true;
}

/* Whether the command succeeds, and its tables fit 100 columns */
static bool tabulates(FIXTURE_DATA(weftctl) * self, const struct test_node *node,
		      const char *command)
{
	bool good = !run(self, node, command) && fits(self->output);

	squeeze(self->output);
	return good;
}

/* Whether a filter of jq's holds for the JSON of "weftctl status @options" */
static bool holds(const struct test_node *node, const char *options, const char *filter)
{
	return !test_node_run(node, "s=$(weftctl status --json %s); %s '%s' >/dev/null || %s",
			      options, "echo \"$s\" | jq -e", filter, "! echo \"# $s\"");
}

/* Whether a line of the output matches a shell pattern */
__attribute__((format(printf, 2, 3)))
static bool shows(const FIXTURE_DATA(weftctl) * self, const char *format, ...)
{
	char pattern[256], copy[sizeof(self->output)], *rest = copy;
	va_list args;

	va_start(args, format);
	vsnprintf(pattern, sizeof(pattern), format, args);
	va_end(args);
	memcpy(copy, self->output, sizeof(copy));
	while (rest) {
		if (!fnmatch(pattern, strsep(&rest, "\n"), FNM_NOESCAPE))
			return true;
	}
	fprintf(stderr, "# no line matches '%s' in:\n%s", pattern, self->output);
	return false;
}

TEST_F(weftctl, status_shows_each_paths_traffic_and_keeps_it_after_the_cdm_has_gone)
{
	struct weft_traffic *traffic = self->a.dev.ctl->traffic;

	traffic[WEFT_PATH_LOCAL - 1] = (struct weft_traffic){ 1, 2, 3, 4, 0, 0, 0, 0 };
	traffic[WEFT_PATH_WIRE - 1] = (struct weft_traffic){
		5, 6, 7, 8, 2500000, 6 * GIB, 9, 1536
	};
	ASSERT_TRUE(raw_eventually(!raw_link(&net.node[0], self->b.dev.node).best.dead_flows));
	ASSERT_TRUE(tabulates(self, &net.node[0], "weftctl status"));
	EXPECT_TRUE(shows(self, "wire 5 6B 7 8B 2.5M 6GiB 9 1.5KiB"));
	EXPECT_TRUE(shows(self, "0 root off 2/*"));
	EXPECT_TRUE(shows(self, "%d weftctl-live root 0 %u 1 8B 12B 6GiB 1.5KiB 0 *", getpid(),
			  self->a.addr.id));
	EXPECT_TRUE(shows(self, "* 10.88.0.2 0x%016lx 1 1 * no", self->b.dev.node));
	EXPECT_TRUE(shows(self, "* 10.88.0.2 eth0 active *s *iB 1500 [1-9]*/0/*"));
	EXPECT_TRUE(holds(&net.node[0], "", ".wire.put_bytes == 6442450944 and .wire.gets == 9"));
	EXPECT_TRUE(holds(&net.node[0], "",
			  "any(.cdms[]; .local_rx_bytes == 4 and .wire_tx_messages == 5)"));

	raw_close(&self->a);
	ASSERT_TRUE(tabulates(self, &net.node[0], "weftctl status"));
	EXPECT_TRUE(shows(self, "local 1 2B 3 4B 0 0 0 0"));
}

TEST_F(weftctl, one_sided_operations_count_where_they_start)
{
	static uint64_t here[MIB / 8], there[MIB / 8];
	struct weft_mr_attr region = {
		.iov = &(struct iovec){ there, MIB }, .iov_count = 1,
		.access = REMOTE_RW, .flags = WEFT_REG_KEY, .key = 1,
	};
	struct side a, b;
	struct test_net own;
	struct weft_mr *mr;

	test_net_create(&own, 2);
	side_open(&a, &own.node[0], &(struct side_attr){});
	side_open(&b, &own.node[1], &(struct side_attr){});
	sides_meet(&a, &b);
	ASSERT_EQ(0, weft_mr_regv(b.domain, &region, &mr));
	ASSERT_EQ(0, outcome(&a, weft_put(a.peer, here, MIB, 0, 1, NULL)));
	ASSERT_EQ(0, outcome(&a, weft_put(a.peer, here, 64, 0, 1, NULL)));
	ASSERT_EQ(0, outcome(&a, weft_get(a.peer, here, 100, 0, 1, NULL)));
	ASSERT_EQ(0, outcome(&a, weft_atomic(a.peer, WEFT_AMO_SUM, WEFT_UINT64, here, NULL,
					     here + 1, 0, 1, NULL)));
	EXPECT_TRUE(holds(&own.node[0], "",
			  ".wire | [.puts, .put_bytes, .gets, .get_bytes]==[2,1048640,2,108]"));
	ASSERT_EQ(0, weft_mr_close(mr));
	side_close(&a);
	side_close(&b);
}

TEST_F(weftctl, status_shows_who_waits_for_whom_in_a_hung_job)
{
	ASSERT_EQ(WEFT_SEND_MAX, raw_write(&self->near, WEFT_SEND_MAX));
	ASSERT_TRUE(raw_eventually(raw_waits(&net.node[0]) & WEFT_WAIT_PEER));
	test_sleep_ms(10);
	ASSERT_TRUE(tabulates(self, &net.node[0], "weftctl status"));
	EXPECT_TRUE(shows(self, "%d %u 10.88.0.2 %u wire open no *peer* [1-9]*KiB [1-9]*s",
			  getpid(), self->a.addr.id, self->b.addr.id));
	ASSERT_TRUE(tabulates(self, &net.node[1], "weftctl status"));
	EXPECT_TRUE(shows(self, "* wire open no reader *"));
	EXPECT_TRUE(shows(self, "* weftctl-live root * 6[0-4]KiB"));
}

TEST_F(weftctl, status_shows_a_local_sender_that_waits_for_room)
{
	static const char bytes[WEFT_INJECT_MAX];
	struct side sender, idler;

	side_open(&sender, &net.node[0], &(struct side_attr){});
	side_open(&idler, &net.node[0], &(struct side_attr){});
	sides_meet(&sender, &idler);
	ASSERT_TRUE(converse(&sender, &idler));
	ASSERT_EQ(0, raw_waits(&net.node[0]) & (WEFT_WAIT_PEER | WEFT_WAIT_READER));
	while (!weft_inject(sender.peer, bytes, sizeof(bytes)))
		;
	ASSERT_TRUE(tabulates(self, &net.node[0], "weftctl status"));
	EXPECT_TRUE(shows(self, "%d %u * local open no peer *", getpid(), sender.name.id));
	EXPECT_TRUE(shows(self, "%d %u * local open no reader *", getpid(), idler.name.id));
	side_close(&sender);
	side_close(&idler);
}

TEST_F(weftctl, status_of_many_connections_shows_those_that_wait)
{
	struct raw_vc near, far;

	for (int i = 0; i < 127; i++) {
		raw_take_id(&self->a, self->a.addr.ip, WEFT_ID_AUTO);
		raw_join(&near, &self->a, &far, &self->b);
	}
	ASSERT_EQ(WEFT_SEND_MAX, raw_write(&near, WEFT_SEND_MAX));
	ASSERT_TRUE(raw_eventually(!run(self, &net.node[0], "weftctl status | grep 'no  .*peer'")));
	ASSERT_TRUE(tabulates(self, &net.node[0], "weftctl status"));
	EXPECT_TRUE(shows(self, "* %u 10.88.0.2 * wire open no *peer*", self->a.addr.id));
	EXPECT_TRUE(shows(self, "128 connections: 0 local, 128 wire (0 encrypted), 1 waiting. *"));
	ASSERT_EQ(0, run(self, &net.node[0], "weftctl status --all | grep -c ' wire  open '"));
	EXPECT_STREQ("128\n", self->output);
}

TEST_F(weftctl, status_is_filtered_by_job_process_and_peer)
{
	const struct test_node *node = &net.node[0];
	const char *counts = "[.jobs, .cdms, .vcs, .peers | length]";
	struct raw_cdm other;
	char filter[128], pid[32];

	run_in(node, "weftctl job add 5 --user root");
	raw_open(&other, node, 5);
	sprintf(pid, "--pid %d", getpid());
	sprintf(filter, "%s == [1, 1, 0, 0] and .cdms[0].ptag == 5", counts);
	EXPECT_TRUE(holds(node, "--job 5", filter));
	sprintf(filter, "%s == [1, 1, 1, 1] and .vcs[0].link == .rails[0].link", counts);
	EXPECT_TRUE(holds(node, "--peer 10.88.0.2", filter));
	sprintf(filter, "%s == [2, 2, 1, 1]", counts);
	EXPECT_TRUE(holds(node, pid, filter));
	sprintf(filter, "%s == [0, 0, 0, 0]", counts);
	EXPECT_TRUE(holds(node, "--job 5 --peer 10.88.0.2", filter));
	ASSERT_TRUE(tabulates(self, node, "weftctl status --pid 1"));
	EXPECT_TRUE(shows(self, "Nothing * matches."));
	raw_close(&other);
	run_in(node, "weftctl job del 5");
}

TEST_F(weftctl, status_and_doctor_show_what_is_encrypted)
{
	struct raw_vc near, far;
	struct raw_cdm a, b;
	struct test_net own;

	test_net_create(&own, 2);
	run_in(&own.node[0], "weftctl job add 5 --user root --encrypt");
	run_in(&own.node[1], "weftctl job add 5 --user root");
	raw_open(&a, &own.node[0], 5);
	raw_open(&b, &own.node[1], 5);
	raw_join(&near, &a, &far, &b);
	ASSERT_TRUE(tabulates(self, &own.node[0], "weftctl status"));
	EXPECT_TRUE(shows(self, "0x%016lx * off", a.dev.node));
	EXPECT_TRUE(shows(self, "5 root on *"));
	EXPECT_TRUE(shows(self, "* wire open yes *"));
	EXPECT_TRUE(holds(&own.node[1], "--job 5", ".jobs[0].encrypt == \"off\""));
	EXPECT_TRUE(holds(&own.node[1], "--job 5",
			  ".vcs[0].encrypted == \"yes\" and .peers[0].key_age_ms > 0"));
	ASSERT_EQ(0, run(self, &own.node[0], "weftctl doctor"));
	EXPECT_TRUE(shows(self, "ok *encrypt *1 of 2 jobs ask for it, and 1 of 1 connections *"));

	run_in(&own.node[0], "weftctl set encrypt=on");
	ASSERT_TRUE(tabulates(self, &own.node[0], "weftctl status; weftctl doctor | grep encrypt"));
	EXPECT_TRUE(shows(self, "0x%016lx * on", a.dev.node));
	EXPECT_TRUE(shows(self, "ok encrypt all traffic with other machines is encrypted"));
}

TEST_F(weftctl, metrics_have_series_only_for_the_busiest_jobs)
{
	struct weft_job_spec spec = { .user_count = 1 };
	struct test_net own;
	struct raw_cdm busy;

	test_net_create(&own, 1);
	for (spec.ptag = 1; spec.ptag <= 200; spec.ptag++)
		ASSERT_EQ(0, raw_admin(&own.node[0], WEFT_IOC_JOB_ADD, &spec));
	raw_open(&busy, &own.node[0], 150);
	ASSERT_EQ(0, run(self, &own.node[0], "weftctl metrics | grep -E '_used.*cdms|^weft_jobs'"));
	EXPECT_TRUE(shows(self, "weft_jobs 200"));
	EXPECT_TRUE(shows(self, "weft_job_quota_used{ptag=\"150\",*} 1"));
	ASSERT_EQ(0, run(self, &own.node[0], "weftctl metrics | grep -c '_used.*cdms'"));
	EXPECT_STREQ("32\n", self->output);
}

TEST_F(weftctl, a_process_name_cannot_forge_output)
{
	ASSERT_EQ(0, prctl(PR_SET_NAME, "a b\n\"\033\xff\xff\xff\xff\xff\xff\xff\xff\xff"));
	raw_open_at(&self->a, 0, false, WEFT_ID_AUTO);
	ASSERT_TRUE(tabulates(self, &net.node[0], "weftctl status"));
	EXPECT_TRUE(shows(self, "%d a\\x20b\\x0a\\x22\\x1b\\xff*\\xff root *", getpid()));
	EXPECT_EQ(0, run(self, &net.node[0],
			 "weftctl status --json | jq -e '.cdms | length == 2'"));
}

/* Run it from the top of the tree. */
TEST_F(weftctl, every_column_and_field_is_in_the_man_page)
{
	run(self, &net.node[0],
	    "words() { tr -cs 'A-Za-z_/' '\\n' | grep . | sort -u; }\n"
	    "shown=$({ weftctl status | grep -E '^[A-Z_/ ]+$'\n"
	    "  weftctl status --json | jq '[.. | objects | keys[]]' |\n"
	    "  sed -E 's/(local|wire|verbs)_(tx|rx|put|get)/\\2/'; } | words)\n"
	    "echo \"$shown\" | grep -vxF \"$(words <Documentation/man/weftctl.8)\"\n"
	    "[ $(echo \"$shown\" | wc -l) -gt 100 ] && echo checked");
	EXPECT_STREQ("checked\n", self->output);
}

TEST_F(weftctl, status_has_every_json_field_of_the_first_release)
{
	static const char *const records[][2] = {
		{ "node", "id port abi wire_version keys" },
		{ "local, .wire, .verbs", "tx_messages tx_bytes rx_messages rx_bytes" },
		{ "counters", "tx_packets tx_bytes rx_packets rx_bytes retransmits timeouts" },
		{ "counters", "not_ready kicks polled dgrams puts gets atomics attended unqueued" },
		{ "drops", "malformed checksum port key token stale memory route rate" },
		{ "jobs[0]", "ptag cookie users cdms ids cqes mrs vcs dgrams parked bytes" },
		{ "jobs[0]", "pinned windows" },
		{ "cdms[0]", "serial ptag user pid comm ids first_id vcs mrs dgrams unsent_bytes" },
		{ "cdms[0]", "unread_bytes local_tx_messages wire_rx_bytes verbs_tx_bytes" },
		{ "vcs[0]", "cdm pid ptag id peer peer_id path state waits unacked_bytes" },
		{ "vcs[0]", "unacked_ms error" },
		{ "peers[0]", "address from node users rtt_us retransmits cwnd silent_ms mtu" },
		{ "peers[0]", "route_mtu" },
	};
	char command[2048] = "weftctl status --json | jq -c '[]", *end = strchr(command, '\0');

	for (size_t i = 0; i < ARRAY_SIZE(records); i++)
		end += sprintf(end, " + [(.%s) | (\"%s\" / \" \" - keys)[]]", records[i][0],
			       records[i][1]);
	sprintf(end, "'");
	ASSERT_EQ(0, run(self, &net.node[0], command));
	EXPECT_STREQ("[]\n", self->output);
}

static void join_by_unequal_lans(struct two_lans *lans)
{
	two_lans_create(lans);
	test_nic_mtu(lans->here, 1, 9000, 9000);
	test_nic_mtu(lans->there, 1, 9000, 9000);
	two_lans_join(lans, 1, BOTH_HERE, BOTH_THERE);
}

TEST_F(weftctl, status_shows_each_rail)
{
	struct two_lans lans;

	join_by_unequal_lans(&lans);
	ASSERT_TRUE(two_lans_use(&lans, "eth1"));
	ASSERT_TRUE(two_lans_rail_is(&lans, lans.here, "eth0", WEFT_RAIL_STANDBY));
	ASSERT_TRUE(tabulates(self, lans.here, "weftctl status"));
	EXPECT_TRUE(shows(self, "* 10.88.0.2 0x%016lx * [2-9] *", lans.b.dev.node));
	EXPECT_TRUE(shows(self, "* 10.88.0.2 eth0 standby * 1500 *"));
	EXPECT_TRUE(shows(self, "* 10.88.1.2 eth1 active 10Gb/s [1-9]*B * [1-9]*s [1-9]*B 9000 %s",
			  "[1-9]*/*/*"));
	EXPECT_TRUE(shows(self, "*congested 0*"));
	EXPECT_TRUE(shows(self, "queue 0 gaps 0 ticket 0"));
	EXPECT_TRUE(holds(lans.here, "", ".rails[1].link == .peers[0].link"));
	EXPECT_TRUE(holds(lans.here, "",
			  ".peers[0].mtu == 9000 and .rails[1].from == \"10.88.1.1\""));
}

TEST_F(weftctl, doctor_names_a_rail_that_is_down_and_a_link_with_none_that_works)
{
	static const struct test_netem silent = { .loss = 100 };
	struct two_lans lans;

	join_by_unequal_lans(&lans);
	ASSERT_TRUE(two_lans_use(&lans, "eth1"));
	ASSERT_EQ(0, run(self, lans.here, "weftctl doctor"));
	EXPECT_TRUE(shows(self, "ok *rails *"));

	two_lans_netem(&lans, 1, &silent);
	ASSERT_TRUE(two_lans_rail_is(&lans, lans.here, "eth1", WEFT_RAIL_DOWN));
	ASSERT_EQ(0, run(self, lans.here, "weftctl doctor -t 1min 10.88.0.2"));
	EXPECT_TRUE(shows(self, "warning rails * from 10.88.1.1 to 10.88.1.2 has stopped *"));
	EXPECT_TRUE(shows(self, "* remedy: check eth1, *"));
	ASSERT_EQ(0, run(self, lans.here, "weftctl doctor 10.88.0.1"));
	EXPECT_TRUE(shows(self, "ok *rails *"));

	two_lans_netem(&lans, 0, &silent);
	raw_bundle_write(&lans.vcs, RAW_BATCH);
	ASSERT_TRUE(two_lans_soon(&lans, raw_rail(lans.here, "eth0").state == WEFT_RAIL_DOWN));
	ASSERT_EQ(1, run(self, lans.here, "weftctl doctor --json"));
	EXPECT_TRUE(shows(self, "*\"no-rail\", \"cause\": \"no rail to 10.88.0.2 works*"));
	two_lans_netem(&lans, 0, NULL);
	ASSERT_TRUE(raw_bundle_read(&lans.vcs));
}

TEST_F(weftctl, doctor_names_a_peer_of_another_version_and_a_port_in_use)
{
	struct weft_greeting greeting;
	struct test_net own;
	int fd;

	wire_port();
	test_net_create(&own, 2);
	test_node_enter(&own.node[1]);
	fd = wire_socket(wire_port());
	if (!test_fork()) {
		greeting = wire_greeting(fd);
		greeting.type = WEFT_PKT_REJECT;
		greeting.reason = WEFT_WHY_VERSION;
		greeting.echo = greeting.token;
		wire_send(fd, &own.node[0], &greeting, sizeof(greeting));
		_exit(0);
	}
	ASSERT_EQ(1, run(self, &own.node[0], "weftctl doctor --timeout 1min 10.88.0.2"));
	EXPECT_TRUE(shows(self,
			  "fault * peer * 10.88.0.2 has no wire protocol version in common *"));
	EXPECT_TRUE(shows(self, "* remedy: load the same release *"));

	ASSERT_EQ(1, run(self, &own.node[1], "weftctl doctor"));
	EXPECT_TRUE(shows(self, "fault * module * another program has weft's UDP port"));
}

int main(int argc, char **argv)
{
	/* The file's name has a suffix on some kernels. */
	prctl(PR_SET_NAME, "weftctl-live");
	return raw_main(argc, argv, 2);
}
