// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Makes a namespace a node at first use, and undoes that when the namespace goes. */
#include <linux/slab.h>
#include <linux/user_namespace.h>
#include <net/net_namespace.h>
#include <net/netns/generic.h>

#include "../transport/setup.h"
#include "ask.h"
#include "dgram.h"
#include "job.h"
#include "netns.h"
#include "wire.h"

static unsigned int net_id __read_mostly;
static DEFINE_MUTEX(nodes_mutex);
static LIST_HEAD(nodes);	/* the machine's comes first */

static void take_record(struct weft_link *link, const struct weft_record *record)
{
	switch (record->type) {
	case WEFT_REC_OFFER:
	case WEFT_REC_ANSWER:
	case WEFT_REC_WITHDRAW:
		weft_dgram_input(weft_node_of(link->chan.transport), link, record);
		break;
	case WEFT_REC_CONNECT:
	case WEFT_REC_ACCEPT:
	case WEFT_REC_CLOSE:
	case WEFT_REC_ENCRYPT:
		weft_wire_input(link, record);
		break;
	case WEFT_REC_QUESTION:
	case WEFT_REC_REPORT:
		weft_ask_input(link, record);
		break;
	}
}

static struct weft_node *node_create(struct net *net)
{
	gfp_t gfp = net->user_ns == &init_user_ns ? GFP_KERNEL : WEFT_GFP_USER;
	struct weft_node *node = kzalloc(sizeof(*node), gfp);
	int err;

	if (!node)
		return ERR_PTR(-ENOMEM);

	node->machine = list_first_entry_or_null(&nodes, struct weft_node, list);
	node->linger = WEFT_DEATH_DEFAULT;
	INIT_LIST_HEAD(&node->jobs);
	INIT_LIST_HEAD(&node->cdms);
	INIT_LIST_HEAD(&node->lingering);
	INIT_LIST_HEAD(&node->questions);
	node->transport.take_record = take_record;
	err = weft_transport_start(&node->transport, net, gfp);
	if (err) {
		kfree_sensitive(node);
		return ERR_PTR(err);
	}
	list_add_tail(&node->list, &nodes);
	return node;
}

/* The node lasts as long as the caller holds @net. */
struct weft_node *weft_node_get(struct net *net)
{
	struct weft_node **slot = net_generic(net, net_id), *node;

	mutex_lock(&nodes_mutex);
	node = *slot ?: node_create(net);
	if (!IS_ERR(node))
		*slot = node;
	mutex_unlock(&nodes_mutex);
	return node;
}

/* @visit may sleep. */
void weft_nodes_each(void (*visit)(struct weft_node *node, u32 ptag), u32 ptag)
{
	struct weft_node *node;

	mutex_lock(&nodes_mutex);
	list_for_each_entry(node, &nodes, list)
		visit(node, ptag);
	mutex_unlock(&nodes_mutex);
}

/* No file is open any more, so only links and lingering VCs are left. */
static void __net_exit node_destroy(struct net *net)
{
	struct weft_node *node = *(struct weft_node **)net_generic(net, net_id);

	if (!node)
		return;

	mutex_lock(&nodes_mutex);
	list_del(&node->list);
	mutex_unlock(&nodes_mutex);
	weft_transport_stop(&node->transport);
	weft_jobs_release(node);
	kfree_sensitive(node);
}

static struct pernet_operations node_ops = {
	.exit = node_destroy,
	.id = &net_id,
	.size = sizeof(struct weft_node *),
};

int __init weft_nodes_init(void)
{
	/* As a device, to exit while the namespace's interfaces and routes still stand. */
	int err = register_pernet_device(&node_ops);

	if (err)
		return err;
	err = PTR_ERR_OR_ZERO(weft_node_get(&init_net));
	if (err)
		unregister_pernet_device(&node_ops);
	return err;
}

void weft_nodes_exit(void)
{
	unregister_pernet_device(&node_ops);
}
