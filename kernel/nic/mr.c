// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Memory regions: a CDM's table of keys, and the checks on every access by a peer. */
#include <linux/random.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "atomic.h"
#include "mr.h"

#define FLAGS	(WEFT_MR_READ | WEFT_MR_WRITE | WEFT_MR_LOCAL_WRITE | WEFT_MR_KEY | WEFT_MR_WINDOW)

struct mr {
	struct rb_node tree;
	u64 key;
	u64 base;
	u32 flags;
	struct weft_pin *pin;
};

static struct mr *mr_of(const struct rb_node *node)
{
	return rb_entry_safe(node, struct mr, tree);
}

static int cmp_key(const void *key, const struct rb_node *node)
{
	u64 a = *(const u64 *)key, b = mr_of(node)->key;

	return a < b ? -1 : a > b;
}

static int cmp_mr(struct rb_node *a, const struct rb_node *b)
{
	return cmp_key(&mr_of(a)->key, b);
}

/* What a one-sided operation must look like, whether a process or a peer asks for it */
int weft_rma_check(const struct weft_rma *rma)
{
	int size;

	if (rma->op < WEFT_RMA_PUT || rma->op > WEFT_RMA_FETCH || rma->reserved ||
	    (rma->flags & ~WEFT_RMA_FLAGS) ||
	    ((rma->flags & WEFT_RMA_NOTIFY) && rma->op != WEFT_RMA_PUT) ||
	    rma->offset > rma->span || rma->len > rma->span - rma->offset)
		return -EINVAL;

	if (!weft_rma_is_atomic(rma)) {
		if (rma->atomic || rma->type)
			return -EINVAL;
		return rma->len > WEFT_RMA_MAX ? -EMSGSIZE : 0;
	}

	size = weft_atomic_size(rma->atomic, rma->type, rma->op == WEFT_RMA_FETCH);
	if (size < 0)
		return size;
	if (rma->len > WEFT_OPERANDS_MAX)
		return -EMSGSIZE;
	return rma->len % size ? -EINVAL : 0;
}

/* The bytes that go to the target with a request */
u32 weft_rma_payload(const struct weft_rma *rma)
{
	if (rma->op == WEFT_RMA_PUT)
		return rma->len;
	if (rma->op == WEFT_RMA_GET || rma->atomic == WEFT_ATOMIC_READ)
		return 0;
	return rma->atomic >= WEFT_ATOMIC_CSWAP ? 2 * rma->len : rma->len;
}

static u32 rights_needed(const struct weft_rma *rma)
{
	if (rma->op == WEFT_RMA_GET ||
	    (rma->op == WEFT_RMA_FETCH && rma->atomic == WEFT_ATOMIC_READ))
		return WEFT_MR_READ;
	return rma->op == WEFT_RMA_FETCH ? WEFT_MR_READ | WEFT_MR_WRITE : WEFT_MR_WRITE;
}

/* Returns the memory that a well-formed piece may touch, and where it starts, or an ERR_PTR. */
const struct weft_pin *weft_mr_find(struct weft_cdm *cdm, const struct weft_rma *rma, u64 *offset)
{
	const struct mr *mr = mr_of(rb_find(&rma->key, &cdm->mrs->tree, cmp_key));
	u64 start;

	if (!mr)
		return ERR_PTR(-ENOKEY);
	if (rights_needed(rma) & ~mr->flags)
		return ERR_PTR(-EACCES);

	start = rma->addr - mr->base;
	if (rma->addr < mr->base || start > mr->pin->len || rma->span > mr->pin->len - start)
		return ERR_PTR(-ERANGE);
	*offset = start + rma->offset;
	return mr->pin;
}

static bool aligned(const struct weft_pin *pin, u64 offset, u32 len, u32 size)
{
	while (len) {
		u32 n = len;
		void *at = weft_pin_map(pin, offset, &n);
		bool good = IS_ALIGNED((unsigned long)at | n, size);

		kunmap_local(at);
		if (!good)
			return false;
		offset += n;
		len -= n;
	}
	return true;
}

/* @operands are followed by the values to compare, and are replaced by the old values. */
int weft_mr_atomic(const struct weft_pin *pin, u64 offset, const struct weft_rma *rma,
		   void *operands)
{
	u32 size = weft_atomic_size(rma->atomic, rma->type, true), at;

	if (!aligned(pin, offset, rma->len, size))
		return -EINVAL;

	for (at = 0; at < rma->len; at += size) {
		void *target = weft_pin_map(pin, offset + at, &size);
		u64 operand = 0, compare = 0, old;

		if (rma->atomic != WEFT_ATOMIC_READ)
			memcpy(&operand, operands + at, min_t(u32, size, sizeof(operand)));
		if (rma->atomic >= WEFT_ATOMIC_CSWAP)
			memcpy(&compare, operands + rma->len + at,
			       min_t(u32, size, sizeof(compare)));
		old = weft_atomic_apply(target, rma->atomic, rma->type, operand, compare);
		memcpy(operands + at, &old, min_t(u32, size, sizeof(old)));
		kunmap_local(target);
	}
	return 0;
}

u32 weft_mr_count(struct weft_cdm *cdm, const struct weft_pin *pin, const struct weft_rma *rma)
{
	if (pin->flags & WEFT_PIN_WINDOW)
		return WEFT_COUNTER_NONE;
	weft_stat(cdm->node->transport.stats,
		  rma->op == WEFT_RMA_PUT ? WEFT_STAT_PUTS :
		  rma->op == WEFT_RMA_GET ? WEFT_STAT_GETS : WEFT_STAT_ATOMICS);
	return pin->counter;
}

static void mr_free(struct weft_cdm *cdm, struct mr *mr)
{
	if (mr && !IS_ERR_OR_NULL(mr->pin))
		weft_unpin(&cdm->mrs->pinner, mr->pin);
	kfree(mr);
	weft_uncharge(cdm->payer.account, WEFT_QUOTA_MRS, 1);
}

/* With softirqs off a reader passes a waiting writer, so those that can wait are told to. */
static void lock_to_change(struct weft_cdm *cdm)
	__acquires(&cdm->mrs->lock)
{
	atomic_inc(&cdm->mrs->writers);
	write_lock_bh(&cdm->mrs->lock);
	atomic_dec(&cdm->mrs->writers);
}

static int insert(struct weft_cdm *cdm, struct mr *mr, struct weft_mr_pin *args)
{
	int err;

	if (mr->pin->len && args->base + (mr->pin->len - 1) < args->base)
		return -EINVAL;
	mr->base = args->base;
	mr->flags = args->flags;
	mr->pin->counter = WEFT_COUNTER_NONE;

	do {
		if (!(args->flags & WEFT_MR_KEY))
			args->key = get_random_u64();
		mr->key = args->key;

		lock_to_change(cdm);
		if (cdm->mrs->closed)
			err = -ESHUTDOWN;
		else
			err = rb_find_add(&mr->tree, &cdm->mrs->tree, cmp_mr) ? -EEXIST : 0;
		cdm->mrs->count += !err;
		write_unlock_bh(&cdm->mrs->lock);
	} while (err == -EEXIST && !(args->flags & WEFT_MR_KEY));
	return err;
}

int weft_mr_register(struct weft_cdm *cdm, struct weft_mr_pin *args)
{
	bool written = args->flags & (WEFT_MR_WRITE | WEFT_MR_LOCAL_WRITE);
	unsigned int flags = (written ? WEFT_PIN_WRITE : 0) |
			     (args->flags & WEFT_MR_WINDOW ? WEFT_PIN_WINDOW : 0);
	struct weft_iov iov[WEFT_IOV_MAX];
	struct mr *mr;
	int err;

	if ((args->flags & ~FLAGS) || !args->iov_count || args->iov_count > WEFT_IOV_MAX)
		return -EINVAL;
	if (copy_from_user(iov, u64_to_user_ptr(args->iov), args->iov_count * sizeof(iov[0])))
		return -EFAULT;
	err = weft_cdm_charge(cdm, WEFT_QUOTA_MRS, 1);
	if (err)
		return err;

	mr = kzalloc(sizeof(*mr), WEFT_GFP_USER);
	if (mr)
		mr->pin = weft_pin(&cdm->mrs->pinner, iov, args->iov_count, flags);
	err = mr ? PTR_ERR_OR_ZERO(mr->pin) ?: insert(cdm, mr, args) : -ENOMEM;
	if (err)
		mr_free(cdm, mr);
	return weft_cdm_blame(cdm, weft_pin_quota(flags), err);
}

/* The lock waits for whoever is touching the region. */
int weft_mr_close(struct weft_cdm *cdm, const struct weft_mr_key *args)
{
	struct mr *mr;

	lock_to_change(cdm);
	mr = mr_of(rb_find(&args->key, &cdm->mrs->tree, cmp_key));
	if (mr) {
		rb_erase(&mr->tree, &cdm->mrs->tree);
		cdm->mrs->count--;
	}
	write_unlock_bh(&cdm->mrs->lock);
	if (!mr)
		return -ENOKEY;
	mr_free(cdm, mr);
	return 0;
}

int weft_mr_set_counter(struct weft_cdm *cdm, const struct weft_mr_counter *args)
{
	struct mr *mr;

	if (args->reserved ||
	    (args->counter != WEFT_COUNTER_NONE && args->counter >= WEFT_CTL_COUNTERS))
		return -EINVAL;
	lock_to_change(cdm);
	mr = mr_of(rb_find(&args->key, &cdm->mrs->tree, cmp_key));
	if (mr)
		mr->pin->counter = args->counter;
	write_unlock_bh(&cdm->mrs->lock);
	return mr ? 0 : -ENOKEY;
}

/* Nothing is touched after this. Unpinning takes page locks, so it is left to the reaper. */
void weft_mrs_close(struct weft_cdm *cdm)
{
	struct weft_mrs *mrs = cdm->mrs;
	struct mr *mr, *next;
	struct rb_root all;

	lock_to_change(cdm);
	all = mrs->tree;
	mrs->tree = RB_ROOT;
	mrs->count = 0;
	mrs->closed = true;
	write_unlock_bh(&cdm->mrs->lock);

	rbtree_postorder_for_each_entry_safe(mr, next, &all, tree) {
		weft_unpin_later(&mrs->pinner, mr->pin);
		mr->pin = NULL;
		mr_free(cdm, mr);
		cond_resched();
	}
}
