/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Two nodes that two networks join, for a test to change as it likes:
 *
 *	here  eth0 10.88.0.1 --- bridge 0 --- 10.88.0.2 eth0  there
 *	      eth1 10.88.1.1 --- bridge 1 --- 10.88.1.2 eth1
 */
#ifndef SELFTESTS_TWO_LANS_H
#define SELFTESTS_TWO_LANS_H

#include "raw_harness.h"

#define BOTH_HERE	"10.88.0.1 10.88.1.1"
#define BOTH_THERE	"10.88.0.2 10.88.1.2"

struct two_lans {
	struct test_net net;
	const struct test_node *here, *there;
	struct raw_cdm a, b;
	struct raw_bundle vcs;
};

static inline void two_lans_create(struct two_lans *lans)
{
	test_net_create(&lans->net, 2);
	lans->here = &lans->net.node[0];
	lans->there = &lans->net.node[1];
	test_node_plug(lans->here, 1, 1, "10.88.1.1");
	test_node_plug(lans->there, 1, 1, "10.88.1.2");
}

/* Opens a CDM on each node's addresses, and connects to the first of @there's. */
static inline void two_lans_join(struct two_lans *lans, unsigned int vcs, const char *here,
				 const char *there)
{
	raw_open_on(&lans->a, lans->here, 0, here);
	raw_open_on(&lans->b, lans->there, 0, there);
	raw_bundle_join(&lans->vcs, vcs, &lans->a, &lans->b);
}

static inline void two_lans_netem(const struct two_lans *lans, int nic,
				  const struct test_netem *netem)
{
	test_nic_netem(lans->here, nic, netem);
	test_nic_netem(lans->there, nic, netem);
}

static inline bool two_lans_show(const struct two_lans *lans)
{
	for (int i = 0; i < 2; i++)
		test_node_run(&lans->net.node[i], "weftctl status | sed 's/^/# %d: /'", i);
	return false;
}

/* Shows both nodes' rails, if @condition does not come true. */
#define two_lans_soon(lans, condition)	(raw_eventually(condition) || two_lans_show(lans))

/* Whether each node comes to send by @iface */
static inline bool two_lans_use(struct two_lans *lans, const char *iface)
{
	return two_lans_soon(lans, raw_bundle_uses(&lans->vcs, lans->here, iface)) &&
	       two_lans_soon(lans, raw_bundle_uses(&lans->vcs, lans->there, iface));
}

/* Whether each node comes to do without it */
static inline bool two_lans_avoid(struct two_lans *lans, const char *iface)
{
	return two_lans_soon(lans, !raw_bundle_uses(&lans->vcs, lans->here, iface)) &&
	       two_lans_soon(lans, !raw_bundle_uses(&lans->vcs, lans->there, iface));
}

/* Whether, with traffic, @node's rail by @iface comes to be in @state */
static inline bool two_lans_rail_is(struct two_lans *lans, const struct test_node *node,
				    const char *iface, uint32_t state)
{
	return two_lans_soon(lans, raw_bundle_carries(&lans->vcs) &&
			     raw_rail(node, iface).state == state);
}

#endif /* SELFTESTS_TWO_LANS_H */
