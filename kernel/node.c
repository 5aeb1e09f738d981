// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Makes a namespace a node at first use, and undoes that when the namespace goes. */
#include <linux/random.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>
#include <linux/wait_bit.h>
#include <net/netns/generic.h>

#include "job.h"
#include "node.h"
#include "wire/link.h"
#include "wire/socket.h"

#define DEATH_DEFAULT	(30 * USEC_PER_SEC)
#define LINGER_DEFAULT	(60 * USEC_PER_SEC)

static unsigned int net_id __read_mostly;
static DEFINE_MUTEX(create_mutex);

static void node_free(struct weft_node *node)
{
	weft_payer_release(&node->payer);
	free_percpu(node->stats);
	kfree_sensitive(node);
}

/* Whoever owns a namespace can be any number of peers in it. */
static int find_payer(struct weft_node *node)
{
	struct weft_account *account;

	if (node->net->user_ns == &init_user_ns)
		return 0;
	account = weft_account_of(weft_accountable(node->net->user_ns, GLOBAL_ROOT_UID));
	if (!account)
		return -ENOMEM;
	weft_payer_init(&node->payer, account, current->mm);
	weft_account_put(account);
	return 0;
}

static struct weft_node *node_create(struct net *net)
{
	bool users = net->user_ns != &init_user_ns;
	gfp_t gfp = users ? WEFT_GFP_USER : GFP_KERNEL;
	struct weft_node *node = kzalloc(sizeof(*node), gfp);
	int err;

	if (!node)
		return ERR_PTR(-ENOMEM);

	node->net = net;
	node->closed = true;
	node->id = get_random_u64() ?: 1;
	node->death = DEATH_DEFAULT;
	node->linger = LINGER_DEFAULT;
	get_random_bytes(&node->secret, sizeof(node->secret));
	seqlock_init(&node->key_lock);
	spin_lock_init(&node->lock);
	INIT_LIST_HEAD(&node->jobs);
	INIT_LIST_HEAD(&node->cdms);
	INIT_LIST_HEAD(&node->lingering);

	node->stats = alloc_percpu_gfp(struct weft_stats, gfp);
	err = node->stats ? find_payer(node) ?: weft_sockets_open(node) : -ENOMEM;
	if (err) {
		node_free(node);
		return ERR_PTR(err);
	}

	spin_lock_bh(&node->lock);
	node->closed = false;
	spin_unlock_bh(&node->lock);
	return node;
}

/* The node lasts as long as the caller holds @net. */
struct weft_node *weft_node_of(struct net *net)
{
	struct weft_node **slot = net_generic(net, net_id), *node;

	mutex_lock(&create_mutex);
	node = *slot ?: node_create(net);
	if (!IS_ERR(node))
		*slot = node;
	mutex_unlock(&create_mutex);
	return node;
}

/* No file is open any more, so only links and lingering VCs are left. */
static void __net_exit node_destroy(struct net *net)
{
	struct weft_node *node = *(struct weft_node **)net_generic(net, net_id);

	if (!node)
		return;

	spin_lock_bh(&node->lock);
	node->closed = true;
	weft_links_end(node);
	weft_jobs_release(node);
	spin_unlock_bh(&node->lock);

	wait_var_event(&node->links_unfreed, !atomic_read(&node->links_unfreed));
	weft_sockets_close(node);
	node_free(node);
}

static struct pernet_operations node_ops = {
	.exit = node_destroy,
	.id = &net_id,
	.size = sizeof(struct weft_node *),
};

int __init weft_node_init(void)
{
	/* As a device, to exit while the namespace's interfaces and routes still stand. */
	int err = register_pernet_device(&node_ops);

	if (err)
		return err;
	err = PTR_ERR_OR_ZERO(weft_node_of(&init_net));
	if (err)
		unregister_pernet_device(&node_ops);
	return err;
}

void weft_node_exit(void)
{
	unregister_pernet_device(&node_ops);
}
