// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Which addresses the library gives to the module and to peers, with filters and in VRFs. */
/* For one kernel only: other tests make the same calls of the module. */
#include <arpa/inet.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "support/pair.h"

#define A	(&net.node[0])
#define B	(&net.node[1])

static struct weft_locals taken;
static const char *meanwhile;	/* for ip(8), between the listing and the next LOCALS */

/* The library's calls come here, on their way to the module. */
int ioctl(int fd, unsigned long command, ...)
{
	va_list args;
	void *arg;
	int ret;

	va_start(args, command);
	arg = va_arg(args, void *);
	va_end(args);
	if (command == WEFT_IOC_LOCALS && meanwhile) {
		test_node_ip(NULL, "%s", meanwhile);
		meanwhile = NULL;
	}
	ret = (int)syscall(SYS_ioctl, fd, command, arg);
	if (command == WEFT_IOC_LOCALS && !ret)
		taken = *(struct weft_locals *)arg;
	return ret;
}

static char text[1024];

static void add_ip(const uint8_t ip[16])
{
	bool v4 = wl_ip_is_v4(ip);
	char *end = text + strlen(text);

	if (end != text)
		*end++ = ' ';
	inet_ntop(v4 ? AF_INET : AF_INET6, v4 ? ip + 12 : ip, end, INET6_ADDRSTRLEN);
}

/* What the module was last given */
static const char *locals(void)
{
	snprintf(text, sizeof(text), "%s", taken.flags & WEFT_LOCALS_ONLY ? "only" : "");
	for (uint32_t i = 0; i < taken.count; i++)
		add_ip(taken.at[i].ip);
	return text;
}

static const char *locals_with(const char *filter)
{
	struct weft_domain *domain;

	setenv("WEFT_IFACE", filter, 1);
	taken = (struct weft_locals){};
	must(weft_domain_open(NULL, &domain));
	must(weft_domain_close(domain));
	return locals();
}

static const char *advertised(void)
{
	struct weft_contact contact;
	struct side side;

	side_open(&side, NULL, &(struct side_attr){});
	must(weft_domain_contact(side.domain, &side.name, &contact));
	side_close(&side);
	text[0] = '\0';
	for (uint32_t i = 0; i < contact.count; i++)
		add_ip(contact.ips[i]);
	return text;
}

static void make_nodes(void)
{
	test_net_create(&net, 2);
	test_node_enter(A);
}

static void add_every_kind(void)
{
	test_node_plug(A, 1, 1, "10.89.0.1");
	test_node_ip(A, "address add 10.88.1.1/24 dev eth0\n"
		     "address add 239.1.1.1/32 dev eth0 autojoin\n"
		     "address add 10.77.0.1/32 dev lo\n"
		     "link add docker0 index 2 up type bridge\n"
		     "address add 172.17.0.1/16 dev docker0");
}

TEST(each_interface_gives_one_address_of_each_family_and_bridges_come_last)
{
	make_nodes();
	add_every_kind();
	ASSERT_STREQ("10.88.0.1 10.89.0.1 fd88::1 10.77.0.1", locals_with(""));
	ASSERT_STREQ("10.88.0.1 10.89.0.1 10.77.0.1 fd88::1 10.88.1.1 172.17.0.1", advertised());

	test_node_ip(A, "link set eth0 down\nlink set eth1 down\naddress del 10.77.0.1/32 dev lo");
	ASSERT_STREQ("172.17.0.1", locals_with(""));
	test_node_ip(A, "link del docker0");
	ASSERT_STREQ("127.0.0.1 ::1", locals_with(""));
}

TEST(a_filter_gives_all_that_it_matches_and_forbids_the_rest)
{
	struct weft_raw *raw;

	make_nodes();
	add_every_kind();
	ASSERT_STREQ("only 10.88.0.1 10.88.1.1 fd88::1", locals_with("eth0"));
	ASSERT_STREQ("only 10.88.0.1 10.88.1.1 10.89.0.1", locals_with("10.88.0.0/15"));
	ASSERT_STREQ("only 10.77.0.1", locals_with("lo"));
	run_in(A, "weftctl set iface=eth1 >/dev/null");
	ASSERT_STREQ("only 172.17.0.1", locals_with("docker0"));
	ASSERT_STREQ("only 10.89.0.1", locals_with(""));
	ASSERT_STREQ("10.89.0.1", advertised());

	taken = (struct weft_locals){};
	must(weft_raw_open(NULL, &raw));
	ASSERT_STREQ("only 10.89.0.1", locals());
}

TEST(more_addresses_than_fit_are_left_out)
{
	make_nodes();
	run_in(A, "seq -f 'address add 10.9.%%g.1/24 dev eth0' 20 | ip -batch -");
	locals_with("eth0");
	ASSERT_EQ(WEFT_LOCALS_MAX, taken.count);
	ASSERT_STREQ("10.88.0.1 fd88::1 10.9.1.1 10.9.2.1 10.9.3.1 10.9.4.1 10.9.5.1 10.9.6.1",
		     advertised());
}

TEST(a_filter_that_matches_nothing_lets_nothing_leave_the_node)
{
	struct side a, b;
	struct weft_ep *ep;

	make_nodes();
	side_open(&b, B, &(struct side_attr){});
	setenv("WEFT_IFACE", "eth9", 1);
	side_open(&a, A, &(struct side_attr){ .ep.name = name_at(A->addr4, 0) });
	ASSERT_EQ(-ENODEV, weft_ep_open(a.domain, NULL, &ep));
	ASSERT_EQ(-ENETUNREACH, outcome(&a, weft_send(peer_named(&a, &b.name), "", 1, NULL)));
	ASSERT_TRUE(carries_to(&a, peer_named(&a, &a.name), &a, 100));
}

TEST(an_address_that_vanishes_does_not_fail_the_open)
{
	make_nodes();
	test_node_plug(A, 1, 1, "10.89.0.1");
	test_node_plug(A, 2, 1, "10.89.1.1");
	meanwhile = "address flush eth1";
	ASSERT_STREQ("10.88.0.1 10.89.1.1 fd88::1", locals_with(""));
	meanwhile = "link del eth2";
	ASSERT_STREQ("only 127.0.0.1", locals_with("eth2"));
}

/* Each node's eth1 is in the VRF blue. */
static void add_vrfs(void)
{
	for (int i = 0; i < 2; i++) {
		test_node_plug(&net.node[i], 1, 1, NULL);
		test_node_ip(&net.node[i], "link add blue up type vrf table 10\n"
			     "link set eth1 master blue\n"
			     "address add 10.89.0.%d/24 dev eth1", i + 1);
	}
}

TEST(a_process_outside_a_vrf_enters_it_only_by_a_filter)
{
	struct side a, b;

	make_nodes();
	add_vrfs();
	ASSERT_STREQ("10.88.0.1 fd88::1", locals_with(""));
	ASSERT_STREQ("only 10.88.0.1", locals_with("10.0.0.0/8"));
	ASSERT_STREQ("only 10.89.0.1", locals_with("10.89.0.0/16"));
	ASSERT_STREQ("only 10.89.0.1", locals_with("eth1"));
	side_open(&a, A, &(struct side_attr){});
	side_open(&b, B, &(struct side_attr){});
	sides_meet(&a, &b);
	ASSERT_TRUE(converse(&a, &b));
}

TEST(a_process_in_a_vrf_uses_no_other_interface)
{
	make_nodes();
	add_vrfs();
	/* The VRF goes with the cgroup that ip(8) makes. */
	run_in(A, "ip vrf exec blue sh -c 'echo %d >/sys/fs/cgroup%s/cgroup.procs'", getpid(),
	       "$(sed -n s/^0:://p /proc/self/cgroup)");
	ASSERT_STREQ("10.89.0.1", locals_with(""));
	ASSERT_STREQ("10.89.0.1", advertised());
	ASSERT_STREQ("only 10.89.0.1", locals_with("10.0.0.0/8"));
	ASSERT_STREQ("only 127.0.0.1", locals_with("eth0"));
	test_node_ip(A, "address flush eth1");
	ASSERT_STREQ("only 127.0.0.1", locals_with(""));
}

int main(int argc, char **argv)
{
	return test_harness_run(argc, argv);
}
