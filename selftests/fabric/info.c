// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What the provider offers, on which interface, and how it declines. */
/* For one kernel only: other tests make the same calls of the module. */
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "support/fabric.h"

static struct fi_info *ask(uint32_t version, const char *node, struct fi_info *hints)
{
	struct fi_info *info;

	return fi_getinfo(version, node, node ? "9" : NULL, 0, hints, &info) ? NULL : info;
}

static const char *source_of(const struct fi_info *info)
{
	return info ? inet_ntoa(((struct sockaddr_in *)info->src_addr)->sin_addr) : "none";
}

TEST(no_hints_give_every_type_unwrapped_and_with_no_mode)
{
	unsigned int types = 0;

	test_node_enter(&net.node[0]);
	/* MPICH first asks for version 0. */
	for (struct fi_info *info = ask(0, NULL, NULL); info; info = info->next) {
		ASSERT_STREQ("weft", info->fabric_attr->prov_name);
		ASSERT_EQ(0, info->mode);
		ASSERT_EQ(0, info->domain_attr->mr_mode);
		ASSERT_EQ(0, (info->tx_attr->caps | info->rx_attr->caps) & ~info->caps);
		ASSERT_TRUE(types || info->ep_attr->type == FI_EP_RDM);
		types |= 1 << info->ep_attr->type;
	}
	ASSERT_EQ(1 << FI_EP_RDM | 1 << FI_EP_MSG | 1 << FI_EP_DGRAM,
		  types & ~(1 << FI_EP_SOCK_STREAM));
}

TEST(hints_narrow_the_answer)
{
	struct fi_info *hints = hints_for(FI_EP_RDM, FI_TAGGED | FI_SEND), *info;

	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->av_type = FI_AV_MAP;
	hints->domain_attr->mr_mode = FI_MR_ALLOCATED;
	hints->tx_attr->op_flags = FI_COMPLETION;
	hints->rx_attr = NULL;
	info = ask(FI_VERSION(1, 5), NULL, hints);
	ASSERT_NE(NULL, info);
	ASSERT_EQ(FI_TAGGED | FI_SEND | FI_LOCAL_COMM | FI_REMOTE_COMM, info->caps);
	ASSERT_EQ(FI_THREAD_DOMAIN, info->domain_attr->threading);
	ASSERT_EQ(FI_AV_MAP, info->domain_attr->av_type);
	ASSERT_EQ(0, info->domain_attr->mr_mode);
	ASSERT_EQ(FI_COMPLETION, info->tx_attr->op_flags);
	ASSERT_TRUE(info->ep_attr->mem_tag_format >> 63);
}

static int mr_mode_with(const char *name, const char *value, int offered)
{
	struct fi_info *hints = hints_for(FI_EP_RDM, FI_RMA), *info;

	hints->domain_attr->mr_mode = offered;
	setenv(name, value, 1);
	info = ask(FI_VERSION(1, 5), NULL, hints);
	unsetenv(name);
	return info ? info->domain_attr->mr_mode : -1;
}

TEST(allocated_regions_are_asked_for_only_if_offered_and_rdma_is_chosen_and_there)
{
	const int offered = FI_MR_ALLOCATED | FI_MR_VIRT_ADDR;

	ASSERT_EQ(0, unshare(CLONE_NEWNS));
	ASSERT_EQ(0, mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	ASSERT_EQ(0, test_node_run(NULL, "cd $(mktemp -d); cp -a /dev/weft .; mount -B . /dev"));
	ASSERT_EQ(0, mr_mode_with("WEFT_RDMA", "rxe0", offered));

	ASSERT_EQ(0, mkdir("/dev/infiniband", 0755));
	ASSERT_EQ(FI_MR_ALLOCATED, mr_mode_with("WEFT_RDMA", "rxe0", offered));
	ASSERT_EQ(FI_MR_ALLOCATED, mr_mode_with("WEFT_PATH", "verbs", offered));
	ASSERT_EQ(0, mr_mode_with("WEFT_RDMA", "rxe0", FI_MR_VIRT_ADDR));
	ASSERT_EQ(0, mr_mode_with("WEFT_RDMA", "off", offered));
	ASSERT_EQ(0, mr_mode_with("WEFT_RDMA", "", offered));
}

TEST(every_answer_has_the_domain_capabilities_asked_for)
{
	struct fi_info *hints = hints_for(FI_EP_RDM, FI_MSG);

	test_node_enter(&net.node[0]);
	hints->domain_attr->caps = FI_REMOTE_COMM;
	ASSERT_NE(NULL, ask(API, NULL, hints));
	for (struct fi_info *info = ask(API, NULL, hints); info; info = info->next)
		ASSERT_TRUE(info->domain_attr->caps & FI_REMOTE_COMM);
}

#define REFUSES(field, value) do {				\
	struct fi_info *hints = hints_for(FI_EP_RDM, FI_MSG);	\
								\
	hints->field = value;					\
	EXPECT_EQ(NULL, ask(API, NULL, hints));			\
} while (0)

TEST(what_weft_lacks_is_refused)
{
	REFUSES(caps, FI_MSG | FI_HMEM);
	REFUSES(caps, FI_MSG | FI_SOURCE_ERR);
	REFUSES(caps, FI_COLLECTIVE);
	REFUSES(addr_format, FI_ADDR_STR);
	REFUSES(tx_attr->msg_order, FI_ORDER_WAS);
	REFUSES(tx_attr->op_flags, FI_COMMIT_COMPLETE);
	REFUSES(tx_attr->inject_size, MIB);
	REFUSES(tx_attr->tclass, fi_tc_dscp_set(64));
	REFUSES(domain_attr->tclass, FI_TC_NETWORK_CTRL + 1);
	REFUSES(rx_attr->comp_order, FI_ORDER_STRICT);
	REFUSES(ep_attr->rx_ctx_cnt, 1025);
	REFUSES(ep_attr->auth_key_size, 3);
	REFUSES(domain_attr->caps, FI_HMEM);
	REFUSES(domain_attr->name, "nonesuch");
}

TEST(what_changes_other_calls_comes_only_if_it_is_asked_for)
{
	struct fi_info *hints = hints_for(FI_EP_RDM, 0), *info = ask(API, NULL, hints);

	ASSERT_EQ(FI_SOURCE, info->caps & (FI_SOURCE | FI_SOURCE_ERR));
	ASSERT_FALSE(info->tx_attr->msg_order & FI_ORDER_SAW);
	hints->caps = FI_MSG | FI_SOURCE | FI_SOURCE_ERR;
	hints->rx_attr->msg_order = FI_ORDER_SAW;
	info = ask(API, NULL, hints);
	ASSERT_TRUE(info->rx_attr->caps & FI_SOURCE_ERR);
	ASSERT_TRUE(info->tx_attr->msg_order & FI_ORDER_SAW);
}

TEST(callers_of_old_versions_get_one_of_the_two_old_modes)
{
	struct fi_info *hints = hints_for(FI_EP_RDM, FI_RMA);

	ASSERT_EQ(FI_MR_SCALABLE, ask(FI_VERSION(1, 0), NULL, hints)->domain_attr->mr_mode);
	ASSERT_EQ(FI_MR_SCALABLE, ask(FI_VERSION(1, 4), NULL, NULL)->domain_attr->mr_mode);
	hints->domain_attr->mr_mode = FI_MR_BASIC;
	ASSERT_EQ(FI_MR_BASIC, ask(FI_VERSION(1, 4), NULL, hints)->domain_attr->mr_mode);
}

TEST(an_answer_describes_its_nic_unless_it_is_only_for_this_node)
{
	struct fi_info *list, *info;

	test_node_enter(&net.node[0]);
	list = ask(API, NULL, hints_for(FI_EP_RDM, FI_MSG));
	for (info = list; info; info = info->next)
		ASSERT_EQ(!strcmp(info->domain_attr->name, "lo"), !info->nic);
	info = fi_dupinfo(list);
	fi_freeinfo(list);
	ASSERT_STREQ("eth0", info->nic->device_attr->name);
	ASSERT_STREQ("veth", info->nic->device_attr->driver);
	ASSERT_EQ(FI_BUS_UNKNOWN, info->nic->bus_attr->bus_type);
	ASSERT_EQ(1500, info->nic->link_attr->mtu);
	ASSERT_EQ(10000000000, info->nic->link_attr->speed);
	ASSERT_EQ(FI_LINK_UP, info->nic->link_attr->state);
	ASSERT_NE(NULL, strstr(fi_tostr(info, FI_TYPE_INFO), info->nic->link_attr->address));
}

TEST(settings_are_listed)
{
	struct fi_param *params;
	int count, ours = 0;

	must(fi_getparams(&params, &count));
	for (int i = 0; i < count; i++)
		ours += !strncmp(params[i].name, "FI_WEFT_", 8);
	ASSERT_EQ(3, ours);
}

/* Each node lists the same bridge before its second real link. */
static void add_networks(void)
{
	test_net_create(&net, 2);
	for (int i = 0; i < 2; i++) {
		if (test_node_run(&net.node[i], "ip -batch - <<EOT\n"
				  "link add docker0 index 2 up type bridge\n"
				  "link add port up master docker0 type veth peer name inner\n"
				  "link set inner up\n"
				  "address add 172.17.0.1/16 dev docker0\n"
				  "link add eth1 index 900 up link eth0 type macvlan\n"
				  "address add 10.99.0.%d/24 dev eth1\nEOT", i + 1))
			test_die("add networks");
	}
}

static bool talks_from(const char *address)
{
	struct party a, b;
	bool talks;

	party_open(&a, (struct party_attr){});
	party_open(&b, (struct party_attr){ .node = 1 });
	introduce(&a, &b);
	talks = !strcmp(source_of(a.info), address) && carries(&a, &b, 8);
	party_close(&a);
	party_close(&b);
	return talks;
}

TEST(a_real_link_is_chosen_over_a_bridge_and_settings_choose_between_links)
{
	add_networks();
	ASSERT_TRUE(talks_from("10.88.0.1"));
	test_node_enter(&net.node[0]);
	ASSERT_STREQ("10.99.0.1", source_of(ask(API, "10.99.0.2", NULL)));

	setenv("WEFT_IFACE", "eth1", 1);
	ASSERT_TRUE(talks_from("10.99.0.1"));
	setenv("WEFT_IFACE", "10.99.0.0/24", 1);
	ASSERT_TRUE(talks_from("10.99.0.1"));
	setenv("WEFT_IFACE", "eth7", 1);
	ASSERT_EQ(NULL, ask(API, NULL, NULL));

	unsetenv("WEFT_IFACE");
	for (int i = 0; i < 2; i++)
		ASSERT_EQ(0, test_node_run(&net.node[i], "weftctl set iface=eth1 >/dev/null"));
	ASSERT_TRUE(talks_from("10.99.0.1"));
	setenv("WEFT_IFACE", "eth0", 1);
	ASSERT_TRUE(talks_from("10.88.0.1"));
}

/* Whether the provider declines, and logs @advice, in a /dev that @mount_dev has changed */
static bool declines(int (*mount_dev)(void), const char *advice)
{
	int log = memfd_create("log", 0), saved = dup(STDERR_FILENO);
	char text[4096] = "";
	bool declined;

	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount_dev())
		test_die("replace the device");
	dup2(log, STDERR_FILENO);
	declined = !ask(API, NULL, NULL);
	dup2(saved, STDERR_FILENO);
	return declined && pread(log, text, sizeof(text) - 1, 0) > 0 && strstr(text, advice);
}

static int hide_device(void)
{
	return mount("none", "/dev", "tmpfs", 0, NULL);
}

/* It knows none of the library's ioctls. */
static int age_device(void)
{
	return mount("/dev/null", "/dev/weft", NULL, MS_BIND, NULL);
}

TEST(without_the_module_it_declines_and_says_why)
{
	ASSERT_TRUE(declines(hide_device, "run 'modprobe weft'"));
}

TEST(with_an_old_module_it_declines_and_says_why)
{
	ASSERT_TRUE(declines(age_device, "not of this provider's version; upgrade"));
}

/* A namespace has no weft until it opens the device. */
TEST(a_peer_without_the_module_is_a_named_error_and_not_a_timeout)
{
	struct fi_cq_err_entry got;
	struct party a;

	test_net_create(&net, 2);
	party_open(&a, (struct party_attr){});
	ASSERT_EQ(1, fi_av_insertsvc(a.av, net.node[1].ip4, "9", &a.peer, 0, NULL));
	must(fi_send(a.ep, "x", 1, NULL, a.peer, NULL));
	got = next(&a);
	ASSERT_EQ(FI_ENOPROTOOPT, got.err);
	ASSERT_NE(NULL, strstr(fi_cq_strerror(a.cq, got.prov_errno, NULL, NULL, 0), "modprobe"));
	ASSERT_EQ(-FI_ENOPROTOOPT, patiently(fi_inject(a.ep, "x", 1, a.peer)));
}

int main(int argc, char **argv)
{
	setenv("FI_LOG_LEVEL", "warn", 1);
	setenv("FI_LOG_PROV", "weft", 1);
	return fabric_main(argc, argv);
}
