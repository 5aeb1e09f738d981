// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* CDM ids: a job's name space on one node. */
#include <linux/slab.h>

#include "../base/compat.h"
#include "id.h"
#include "job.h"

static struct weft_id *id_of(const struct rb_node *node)
{
	return rb_entry_safe(node, struct weft_id, tree);
}

static bool id_less(struct rb_node *a, const struct rb_node *b)
{
	return id_of(a)->number < id_of(b)->number;
}

/* The lowest id that is taken, from @number on. */
static struct weft_id *ceiling(const struct weft_job *job, u32 number)
{
	struct rb_node *node = job->ids.rb_node, *best = NULL;

	while (node) {
		if (id_of(node)->number >= number) {
			best = node;
			node = node->rb_left;
		} else {
			node = node->rb_right;
		}
	}
	return id_of(best);
}

struct weft_id *weft_id_find(const struct weft_job *job, u32 number)
{
	struct weft_id *id = ceiling(job, number);

	return id && id->number == number && !id->closing && !id->cdm->dead ? id : NULL;
}

struct weft_id *weft_id_own(const struct weft_cdm *cdm, u32 number)
{
	struct weft_id *id = weft_id_find(cdm->job, number);

	return id && id->cdm == cdm ? id : NULL;
}

/* The only way from a record to an id, and so the wall between jobs. */
struct weft_id *weft_id_addressed(struct weft_node *node, const struct weft_record *record)
{
	struct weft_job *job = weft_job_find(node, be32_to_cpu(record->ptag),
					     be64_to_cpu(record->cookie));

	return job ? weft_id_find(job, be32_to_cpu(record->to)) : NULL;
}

/* Starts a record from @id, stamped with its job. */
void weft_id_record(const struct weft_id *id, u8 type, u32 to, struct weft_record *record)
{
	memset(record, 0, sizeof(*record));
	record->type = type;
	record->ptag = cpu_to_be32(id->cdm->job->ptag);
	record->cookie = cpu_to_be64(id->cdm->job->cookie);
	record->from = cpu_to_be32(id->number);
	record->to = cpu_to_be32(to);
}

/* Checks a peer's address as the caller gave it. */
int weft_addr_check(const struct weft_addr *addr, struct in6_addr *ip)
{
	memcpy(ip, addr->ip, sizeof(*ip));
	if (addr->reserved || addr->id == WEFT_ID_AUTO || addr->id == WEFT_ID_ANY)
		return -EINVAL;
	return weft_route_unicast(ip) ? 0 : -EINVAL;
}

/* The first automatic base from @base on with @count free ids, or 0. */
static u32 search(const struct weft_job *job, u32 base, u32 count)
{
	struct weft_id *id = ceiling(job, base);

	for (; base + count - 1 <= WEFT_ID_AUTO_MAX; id = id_of(rb_next(&id->tree))) {
		if (!id || id->number - base >= count)
			return base;
		base = id->number + 1;
	}
	return 0;
}

static int place(struct weft_job *job, struct weft_id_range *range)
{
	struct weft_id *id;
	u32 base;

	if (range->base != WEFT_ID_AUTO) {
		id = ceiling(job, range->base);
		return id && id->number - range->base < range->count ? -EADDRINUSE : 0;
	}

	base = search(job, job->next_id, range->count) ?:
	       search(job, WEFT_ID_AUTO_MIN, range->count);
	if (!base)
		return -ENOSPC;
	range->base = base;
	job->next_id = base + range->count;
	return 0;
}

static bool range_valid(const struct weft_id_range *range)
{
	return range->count && range->count <= WEFT_ID_BLOCK_MAX &&
	       (u64)range->base + range->count <= WEFT_ID_ANY;
}

static int make_ids(struct weft_cdm *cdm, u32 count, struct list_head *ids)
{
	while (count--) {
		struct weft_id *id = kzalloc(sizeof(*id), WEFT_GFP_USER);

		if (!id)
			return -ENOMEM;
		id->cdm = cdm;
		INIT_LIST_HEAD(&id->vcs);
		INIT_LIST_HEAD(&id->posts);
		INIT_LIST_HEAD(&id->wildcards);
		list_add_tail(&id->list, ids);
	}
	return 0;
}

static int insert(struct weft_cdm *cdm, struct weft_id_range *range, struct list_head *ids)
{
	struct weft_id *id;
	int err = weft_cdm_lock(cdm);
	u32 number;

	if (err)
		return err;
	err = place(cdm->job, range);
	if (!err) {
		number = range->base;
		list_for_each_entry(id, ids, list) {
			id->number = number++;
			rb_add(&id->tree, &cdm->job->ids, id_less);
		}
		list_splice_tail_init(ids, &cdm->ids);
		cdm->id_count += range->count;
	}
	weft_cdm_unlock(cdm);
	return err;
}

int weft_id_alloc(struct weft_cdm *cdm, struct weft_id_range *range)
{
	struct weft_id *id, *next;
	LIST_HEAD(ids);
	int err;

	if (!range_valid(range))
		return -EINVAL;
	err = weft_cdm_charge(cdm, WEFT_QUOTA_IDS, range->count);
	if (err)
		return err;

	err = make_ids(cdm, range->count, &ids) ?: insert(cdm, range, &ids);
	if (err) {
		list_for_each_entry_safe(id, next, &ids, list)
			kfree(id);
		weft_uncharge(cdm->payer.account, WEFT_QUOTA_IDS, range->count);
	}
	return err;
}

/* The id has no VCs and no datagrams left. */
void weft_id_destroy(struct weft_id *id)
{
	struct weft_cdm *cdm = id->cdm;

	rb_erase(&id->tree, &cdm->job->ids);
	list_del(&id->list);
	cdm->id_count--;
	weft_uncharge(cdm->payer.account, WEFT_QUOTA_IDS, 1);
	kfree(id);
}

/* Hides all of @range from peers and from other calls, or none of it. */
int weft_id_mark_closing(struct weft_cdm *cdm, const struct weft_id_range *range)
{
	u32 i;

	if (!range_valid(range))
		return -EINVAL;
	for (i = 0; i < range->count; i++)
		if (!weft_id_own(cdm, range->base + i))
			return -ENOENT;
	for (i = 0; i < range->count; i++)
		weft_id_own(cdm, range->base + i)->closing = true;
	return 0;
}

struct weft_id *weft_id_find_closing(const struct weft_cdm *cdm, u32 number)
{
	struct weft_id *id = ceiling(cdm->job, number);

	return id && id->number == number && id->cdm == cdm && id->closing ? id : NULL;
}

int weft_id_enable(struct weft_cdm *cdm, const struct weft_id_enable *args)
{
	struct weft_id *id;
	int err;

	if ((args->dscp && (args->dscp & ~WEFT_DSCP_MAX) != WEFT_DSCP_SET) ||
	    (args->counter != WEFT_COUNTER_NONE && args->counter >= WEFT_CTL_COUNTERS))
		return -EINVAL;
	err = weft_cdm_lock(cdm);
	if (err)
		return err;

	id = weft_id_own(cdm, args->id);
	if (!id) {
		err = -ENOENT;
	} else if (id->enabled) {
		err = -EALREADY;
	} else {
		id->enabled = true;
		id->counter = args->counter;
		id->dscp = args->dscp;
		memcpy(id->card.name, args->name, sizeof(id->card.name));
		id->card.epoch = cpu_to_be32(++cdm->node->serial);
		id->card.credit = cpu_to_be32(args->credit);
		id->card.offset = cpu_to_be32(args->offset);
	}
	weft_cdm_unlock(cdm);
	return err;
}
