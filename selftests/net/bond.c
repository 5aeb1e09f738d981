// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 *	node[0]  bond0 10.89.0.1 ==+-- member0 --+== 10.89.0.2 bond0  node[1]
 *				   +-- member1 --+
 *
 * For stock kernels only: the debug kernel has no bonding driver.
 */
#include "support/raw_harness.h"

#define VCS	20	/* their 16 ports all hash alike once in 32,768 runs */
#define BYTES	20000

static void make_bond(int index)
{
	if (test_node_run(&net.node[index], "ip -batch - <<END\n"
			  "link add bond0 type bond mode balance-xor xmit_hash_policy layer3+4\n"
			  "link set member0 master bond0\n"
			  "link set member1 master bond0\n"
			  "address add 10.89.0.%d/24 dev bond0\n"
			  "link set bond0 up\n"
			  "END", index + 1))
		test_die("make a bond");
}

static void make_members(void)
{
	for (int i = 0; i < 2; i++)
		if (test_node_run(&net.node[0], "ip link add member%d index %d type veth \\\n"
				  "peer name member%d index %d netns /proc/%d/fd/%d",
				  i, 60 + i, i, 70 + i, getpid(), net.node[1].fd))
			test_die("make a bond's member");
}

/* By node 0 */
static unsigned long bytes_sent(int member)
{
	unsigned long bytes = 0;
	char line[256], name[16];
	FILE *file;

	test_node_enter(&net.node[0]);
	file = fopen("/proc/thread-self/net/dev", "re");
	if (!file)
		test_die("read the interfaces' counters");
	snprintf(name, sizeof(name), "member%d:", member);
	while (fgets(line, sizeof(line), file)) {
		char *at = strstr(line, name);

		if (at)
			at += strlen(name);
		for (int column = 0; at && column < 9; column++)
			bytes = strtoul(at, &at, 10);
	}
	fclose(file);
	return bytes;
}

TEST(both_members_carry_the_vcs_of_one_pair_of_nodes)
{
	const uint8_t ip[2][16] = {
		{ [10] = 0xff, 0xff, 10, 89, 0, 1 },
		{ [10] = 0xff, 0xff, 10, 89, 0, 2 },
	};
	struct raw_cdm cdm[2];

	ASSERT_EQ(0, test_node_run(NULL, "modprobe bonding max_bonds=0"));
	make_members();
	for (int i = 0; i < 2; i++) {
		make_bond(i);
		raw_must(raw_attach_job(&cdm[i], &net.node[i], WEFT_PTAG_DEFAULT), "attach");
	}

	raw_take_id(&cdm[1], ip[1], WEFT_ID_AUTO);
	for (int i = 0; i < VCS; i++) {
		struct raw_vc out, in;

		raw_take_id(&cdm[0], ip[0], WEFT_ID_AUTO);
		raw_join(&out, &cdm[0], &in, &cdm[1]);
		/* Until its own flow has been answered, a VC borrows another's. */
		ASSERT_TRUE(raw_eventually(!raw_link(net.node, cdm[1].dev.node).best.dead_flows));
		ASSERT_EQ(BYTES, raw_write(&out, BYTES));
		ASSERT_TRUE(raw_read_until(&in, BYTES));
	}
	printf("# %lu and %lu bytes\n", bytes_sent(0), bytes_sent(1));
	EXPECT_GE(bytes_sent(0), BYTES);
	EXPECT_GE(bytes_sent(1), BYTES);
}

int main(int argc, char **argv)
{
	return raw_main(argc, argv, 2);
}
