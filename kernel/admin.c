// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A node's counters and settings. */
#include "admin.h"
#include "cdm.h"
#include "wire/auth.h"
#include "wire/link.h"
#include "wire/socket.h"

/* @info is zeroed. */
int weft_admin_info(struct weft_node *node, struct weft_node_info *info)
{
	struct weft_cdm *cdm;
	unsigned int i;
	int cpu;

	info->abi = WEFT_ABI_VERSION;
	info->wire_version = WEFT_WIRE_VERSION;
	info->port = weft_port;
	info->node = node->id;
	info->keys = READ_ONCE(node->key_count);
	for_each_possible_cpu(cpu)
		for (i = 0; i < WEFT_STATS; i++)
			info->stat[i] += READ_ONCE(per_cpu_ptr(node->stats, cpu)->n[i]);
	weft_user_limits_get(info->tunables.user_limit);

	spin_lock_bh(&node->lock);
	info->links = node->link_count;
	weft_traffic_add(info->traffic, node->retired);
	list_for_each_entry(cdm, &node->cdms, list)
		weft_traffic_add(info->traffic, cdm->ctl->traffic);
	info->tunables.death_ms = div_u64(node->death, USEC_PER_MSEC);
	info->tunables.linger_ms = div_u64(node->linger, USEC_PER_MSEC);
	memcpy(info->tunables.iface, node->iface, sizeof(node->iface));
	spin_unlock_bh(&node->lock);
	return 0;
}

static bool timeout_valid(u32 ms)
{
	return ms >= WEFT_TIMEOUT_MIN_MS && ms <= WEFT_TIMEOUT_MAX_MS;
}

static bool tunables_valid(const struct weft_tunables *tunables)
{
	unsigned int i;

	for (i = 0; i < WEFT_QUOTA_SLOTS; i++) {
		u64 limit = tunables->user_limit[i];

		if (i < WEFT_QUOTAS ? !limit || limit > S64_MAX : limit)
			return false;
	}
	return timeout_valid(tunables->death_ms) && timeout_valid(tunables->linger_ms) &&
	       memchr(tunables->iface, 0, sizeof(tunables->iface));
}

int weft_admin_tune(struct weft_node *node, const struct weft_tunables *tunables)
{
	struct rb_node *at;

	if (!tunables_valid(tunables))
		return -EINVAL;

	spin_lock_bh(&node->lock);
	weft_user_limits_set(tunables->user_limit);
	WRITE_ONCE(node->death, (u64)tunables->death_ms * USEC_PER_MSEC);
	WRITE_ONCE(node->linger, (u64)tunables->linger_ms * USEC_PER_MSEC);
	strscpy_pad(node->iface, tunables->iface, sizeof(node->iface));
	for (at = rb_first(&node->links); at; at = rb_next(at)) {
		struct weft_link *link = rb_entry(at, struct weft_link, tree);

		weft_link_excuse(link);
		weft_link_poke(link);
	}
	spin_unlock_bh(&node->lock);
	return 0;
}

int weft_admin_keys(struct weft_node *node, struct weft_keys *keys)
{
	int err = keys->count > ARRAY_SIZE(keys->key) || keys->reserved ? -EINVAL : 0;

	if (!err)
		weft_auth_set_keys(node, keys);
	memzero_explicit(keys, sizeof(*keys));
	return err;
}
