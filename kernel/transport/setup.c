// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Starting, tuning and stopping the transport of one namespace. */
#include <linux/random.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>
#include <linux/wait_bit.h>
#include <net/net_namespace.h>

#include "input.h"
#include "link.h"
#include "port.h"
#include "rekey.h"
#include "setup.h"

/* A user who owns a namespace can be any number of peers in it, and so pays for its links. */
static int find_owner(struct weft_transport *t, const struct net *net)
{
	kuid_t owner = weft_accountable(net->user_ns, GLOBAL_ROOT_UID);
	struct weft_account *account;

	t->unprivileged = !uid_eq(owner, GLOBAL_ROOT_UID);
	t->nested = net->user_ns != &init_user_ns;
	if (!t->nested)
		return 0;
	account = weft_account_of(owner);
	if (!account)
		return -ENOMEM;
	weft_payer_init(&t->payer, account, current->mm);
	weft_account_put(account);
	return 0;
}

static void release(struct weft_transport *t)
{
	weft_payer_release(&t->payer);
	free_percpu(t->stats);
	kfree(t->tcp);
}

/* @t is zeroed, but for take_record. */
int weft_transport_start(struct weft_transport *t, struct net *net, gfp_t gfp)
{
	int err;

	t->closed = true;
	t->rekey = weft_rekey_run;
	t->id = get_random_u64() ?: 1;
	t->death = WEFT_DEATH_DEFAULT;
	get_random_bytes(&t->secret, sizeof(t->secret));
	spin_lock_init(&t->lock);
	t->stats = alloc_percpu_gfp(struct weft_stats, gfp);
	t->udp = (struct weft_udp){ .ops = &weft_input_ops, .net = net, .stats = t->stats };

	err = t->stats ? find_owner(t, net) ?: weft_udp_open(&t->udp) : -ENOMEM;
	if (!err) {
		err = weft_port_open(t, gfp);
		if (err)
			weft_udp_close(&t->udp);
	}
	if (err) {
		release(t);
		return err;
	}

	spin_lock_bh(&t->lock);
	t->closed = false;
	spin_unlock_bh(&t->lock);
	return 0;
}

/* Ends every link, and waits until the links' callers and channels have gone. */
void weft_transport_stop(struct weft_transport *t)
{
	spin_lock_bh(&t->lock);
	t->closed = true;
	weft_links_end(t);
	spin_unlock_bh(&t->lock);

	weft_port_close(t);
	wait_var_event(&t->links_unfreed, !atomic_read(&t->links_unfreed));
	weft_udp_close(&t->udp);
	release(t);
}

/* Under the control lock: the death timeout or the keys have changed. */
void weft_transport_review(struct weft_transport *t)
{
	struct rb_node *at;

	for (at = rb_first(&t->links); at; at = rb_next(at)) {
		struct weft_link *link = rb_entry(at, struct weft_link, tree);

		weft_link_excuse(link);
		weft_link_poke(link);
	}
}
