// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A CDM's table of keys, and the checks on every access by a peer. A key names a region, which
 * is only a list of addresses, or a window, which is pinned.
 */
#include <linux/random.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "atomic.h"
#include "mr.h"

#define FLAGS		(WEFT_MR_READ | WEFT_MR_WRITE | WEFT_MR_KEY | WEFT_MR_WINDOW)
#define FAULTS_MAX	4	/* for peers, at once */
#define AHEAD_MAX	SZ_2M	/* of an operation's later pieces, that one fault brings in */

struct weft_mr {
	struct rb_node tree;
	u64 key;
	u64 base;
	u64 len;
	u32 flags;
	u32 counter;
	refcount_t ref;		/* the table's, and one for each move */
	bool closed;
	struct weft_pin *pin;	/* NULL unless it is a window */
	struct weft_iov iov[];
};

static struct weft_mr *mr_of(const struct rb_node *node)
{
	return rb_entry_safe(node, struct weft_mr, tree);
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

/* The same for a move, without its WEFT_RMA_BULK */
int weft_move_check(const struct weft_rma *rma)
{
	struct weft_rma empty = *rma;

	empty.len = 0;
	if (weft_rma_is_atomic(rma) || weft_rma_check(&empty) || !rma->len ||
	    rma->len > rma->span - rma->offset)
		return -EINVAL;
	return rma->len > WEFT_MOVE_MAX ? -EMSGSIZE : 0;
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
	return (weft_rma_fetches(rma) ? WEFT_MR_READ : 0) |
	       (weft_rma_writes(rma) ? WEFT_MR_WRITE : 0);
}

/* Sets @cursor to the start of a well-formed piece, if that is allowed. */
int weft_mr_find(struct weft_cdm *cdm, const struct weft_rma *rma, struct weft_cursor *cursor)
{
	struct weft_mr *mr = mr_of(rb_find(&rma->key, &cdm->mrs->tree, cmp_key));
	u32 rights = rights_needed(rma);
	u64 start;

	if (!mr)
		return -ENOKEY;
	if (rights & ~mr->flags)
		return -EACCES;

	start = rma->addr - mr->base;
	if (rma->addr < mr->base || start > mr->len || rma->span > mr->len - start)
		return -ERANGE;
	cursor->walk = WEFT_SPACE_WALK(&cdm->mrs->space);
	cursor->mr = mr;
	cursor->at = start + rma->offset;
	cursor->ahead = rma->span - rma->offset - rma->len;
	cursor->left = rma->len;
	cursor->write = rights & WEFT_MR_WRITE;
	return 0;
}

/* The addresses from @cursor to the end of the buffer that it is in */
static struct weft_iov addresses(const struct weft_cursor *cursor)
{
	const struct weft_iov *iov;
	u64 at = cursor->at;

	if (!cursor->mr)
		return (struct weft_iov){ .base = at, .len = cursor->left };
	for (iov = cursor->mr->iov; at >= iov->len; iov++)
		at -= iov->len;
	return (struct weft_iov){ .base = iov->base + at, .len = iov->len - at };
}

/*
 * The page of the byte at @cursor, which is at *@offset there, or NULL for a miss. Cuts *len,
 * which is not 0, to what is contiguous.
 */
struct page *weft_cursor_page(struct weft_cursor *cursor, u32 *offset, u32 *len)
{
	struct weft_iov iov;

	if (cursor->mr && cursor->mr->pin)
		return weft_pin_page(cursor->mr->pin, cursor->at, offset, len);
	iov = addresses(cursor);
	*offset = offset_in_page(iov.base);
	*len = min3((u64)*len, iov.len, (u64)(PAGE_SIZE - *offset));
	return weft_space_page(&cursor->walk, iov.base >> PAGE_SHIFT, cursor->write);
}

/* What to fault in, after a miss at @cursor */
struct weft_miss weft_cursor_miss(const struct weft_cursor *cursor)
{
	struct weft_iov iov = addresses(cursor);
	u32 len = min_t(u64, cursor->left, iov.len);

	return (struct weft_miss){
		.addr = iov.base,
		.len = len,
		.ahead = min3(iov.len - len, cursor->ahead, (u64)AHEAD_MAX),
		.write = cursor->write,
	};
}

/* Runs @cursor through its piece, which is to be made of aligned words of @size. */
static int check_words(struct weft_cursor *cursor, u32 size)
{
	while (cursor->left) {
		u32 n = cursor->left;
		void *at = weft_cursor_map(cursor, &n);

		if (!at)
			return -EAGAIN;
		kunmap_local(at);
		if (!IS_ALIGNED((unsigned long)at | n, size))
			return -EINVAL;
		weft_cursor_advance(cursor, n);
	}
	return 0;
}

/*
 * Does all of an atomic or none. @operands are followed by the values to compare, and are
 * replaced by the old values. EAGAIN: @cursor has stopped at a miss.
 */
int weft_mr_atomic(struct weft_cursor *cursor, const struct weft_rma *rma, void *operands)
{
	u32 size = weft_atomic_size(rma->atomic, rma->type, true), at;
	struct weft_cursor word = *cursor;
	int err = check_words(cursor, size);

	for (at = 0; !err && at < rma->len; at += size) {
		void *target = weft_cursor_map(&word, &size);
		u64 operand = 0, compare = 0, old;

		if (rma->atomic != WEFT_ATOMIC_READ)
			memcpy(&operand, operands + at, min_t(u32, size, sizeof(operand)));
		if (rma->atomic >= WEFT_ATOMIC_CSWAP)
			memcpy(&compare, operands + rma->len + at,
			       min_t(u32, size, sizeof(compare)));
		old = weft_atomic_apply(target, rma->atomic, rma->type, operand, compare);
		memcpy(operands + at, &old, min_t(u32, size, sizeof(old)));
		kunmap_local(target);
		weft_cursor_advance(&word, size);
	}
	return err;
}

u32 weft_mr_count(struct weft_cdm *cdm, const struct weft_mr *mr, const struct weft_rma *rma)
{
	if (mr->pin)
		return WEFT_COUNTER_NONE;
	weft_stat(cdm->node->transport.stats,
		  rma->op == WEFT_RMA_PUT ? WEFT_STAT_PUTS :
		  rma->op == WEFT_RMA_GET ? WEFT_STAT_GETS : WEFT_STAT_ATOMICS);
	return mr->counter;
}

struct weft_mr *weft_mr_get(struct weft_mr *mr)
{
	refcount_inc(&mr->ref);
	return mr;
}

void weft_mr_put(struct weft_mr *mr)
{
	if (mr && refcount_dec_and_test(&mr->ref))
		kfree(mr);
}

/* The answer holds for as long as the caller is in the space. */
bool weft_mr_is_closed(const struct weft_mr *mr)
{
	return READ_ONCE(mr->closed);
}

/* A window that has been closed, since its reader had finished with it */
bool weft_mr_is_spent(const struct weft_mr *mr)
{
	return (mr->flags & WEFT_MR_WINDOW) && weft_mr_is_closed(mr);
}

static void mr_free(struct weft_cdm *cdm, struct weft_mr *mr)
{
	if (mr && mr->pin)
		weft_unpin(&cdm->mrs->pinner, mr->pin);
	weft_mr_put(mr);
	weft_uncharge(cdm->payer.account, WEFT_QUOTA_MRS, 1);
}

static bool wraps(u64 base, u64 len)
{
	return len && base + (len - 1) < base;
}

static int describe(struct weft_mr *mr, const struct weft_mr_spec *args)
{
	unsigned int i;

	if (copy_from_user(mr->iov, u64_to_user_ptr(args->iov),
			   flex_array_size(mr, iov, args->iov_count)))
		return -EFAULT;
	for (i = 0; i < args->iov_count; i++)
		if (wraps(mr->iov[i].base, mr->iov[i].len) ||
		    check_add_overflow(mr->len, mr->iov[i].len, &mr->len))
			return -EINVAL;
	mr->base = args->base;
	mr->flags = args->flags;
	mr->counter = WEFT_COUNTER_NONE;
	return wraps(mr->base, mr->len) ? -EINVAL : 0;
}

static int pin_window(struct weft_cdm *cdm, struct weft_mr *mr, unsigned int count)
{
	unsigned int quota = 0;
	struct weft_pin *pin = weft_pin(&cdm->mrs->pinner, mr->iov, count,
					mr->flags & WEFT_MR_WRITE, &quota);

	if (IS_ERR(pin))
		return weft_cdm_blame(cdm, quota, PTR_ERR(pin));
	mr->pin = pin;
	return 0;
}

static int insert(struct weft_mrs *mrs, struct weft_mr *mr, struct weft_mr_spec *args)
{
	int err;

	do {
		if (!(args->flags & WEFT_MR_KEY))
			args->key = get_random_u64() | (mr->pin ? WEFT_WINDOW_KEY : 0);
		mr->key = args->key;

		weft_space_lock(&mrs->space);
		if (mrs->closed)
			err = -ESHUTDOWN;
		else
			err = rb_find_add(&mr->tree, &mrs->tree, cmp_mr) ? -EEXIST : 0;
		mrs->count += !err;
		weft_space_unlock(&mrs->space);
	} while (err == -EEXIST && !(args->flags & WEFT_MR_KEY));
	return err;
}

int weft_mr_register(struct weft_cdm *cdm, struct weft_mr_spec *args)
{
	struct weft_mr *mr;
	int err;

	if ((args->flags & ~FLAGS) || !args->iov_count || args->iov_count > WEFT_IOV_MAX)
		return -EINVAL;
	err = weft_cdm_charge(cdm, WEFT_QUOTA_MRS, 1);
	if (err)
		return err;

	weft_mrs_note_cpu(cdm->mrs);
	mr = kzalloc(struct_size(mr, iov, args->iov_count), WEFT_GFP_USER);
	if (mr)
		refcount_set(&mr->ref, 1);
	err = mr ? describe(mr, args) : -ENOMEM;
	if (!err && (args->flags & WEFT_MR_WINDOW))
		err = pin_window(cdm, mr, args->iov_count);
	if (!err)
		err = insert(cdm->mrs, mr, args);
	if (err)
		mr_free(cdm, mr);
	return err;
}

/* The lock waits for whoever is touching the region. *@in_use: moves are to be waited for. */
int weft_mr_close(struct weft_cdm *cdm, u64 key, bool *in_use)
{
	struct weft_mrs *mrs = cdm->mrs;
	struct weft_mr *mr;

	weft_space_lock(&mrs->space);
	mr = mr_of(rb_find(&key, &mrs->tree, cmp_key));
	if (mr) {
		rb_erase(&mr->tree, &mrs->tree);
		WRITE_ONCE(mr->closed, true);
		*in_use = !mr->pin && refcount_read(&mr->ref) > 1;
		mrs->count--;
	}
	weft_space_unlock(&mrs->space);
	if (!mr)
		return -ENOKEY;
	mr_free(cdm, mr);
	return 0;
}

int weft_mr_set_counter(struct weft_cdm *cdm, const struct weft_mr_counter *args)
{
	struct weft_mrs *mrs = cdm->mrs;
	struct weft_mr *mr;

	if (args->reserved ||
	    (args->counter != WEFT_COUNTER_NONE && args->counter >= WEFT_CTL_COUNTERS))
		return -EINVAL;
	weft_space_lock(&mrs->space);
	mr = mr_of(rb_find(&args->key, &mrs->tree, cmp_key));
	if (mr)
		mr->counter = args->counter;
	weft_space_unlock(&mrs->space);
	return mr ? 0 : -ENOKEY;
}

/* For the caller's own address space. cdm->mrs is zeroed. */
int weft_mrs_init(struct weft_cdm *cdm)
{
	struct weft_mrs *mrs = cdm->mrs;
	int err = weft_space_init(&mrs->space, cdm->payer.memcg);

	if (err)
		return err;
	weft_pinner_init(&mrs->pinner, cdm->payer.account);
	weft_mrs_note_cpu(mrs);
	mrs->result_faults = alloc_ordered_workqueue("weft-result", 0);
	if (mrs->result_faults) {
		mrs->faults = alloc_workqueue("weft-fault", WQ_UNBOUND, FAULTS_MAX);
		if (mrs->faults)
			return 0;
		destroy_workqueue(mrs->result_faults);
	}
	weft_space_exit(&mrs->space);
	return -ENOMEM;
}

/* No peer touches anything after this. The caller may hold its mmap lock. */
void weft_mrs_close(struct weft_cdm *cdm)
{
	struct weft_mrs *mrs = cdm->mrs;
	struct weft_mr *mr, *next;
	struct rb_root all;

	weft_space_lock(&mrs->space);
	all = mrs->tree;
	mrs->tree = RB_ROOT;
	mrs->count = 0;
	mrs->closed = true;
	weft_space_unlock(&mrs->space);

	rbtree_postorder_for_each_entry_safe(mr, next, &all, tree) {
		if (mr->pin)
			weft_unpin_later(&mrs->pinner, mr->pin);
		mr->pin = NULL;
		mr_free(cdm, mr);
		cond_resched();
	}
}

/* Also for a CDM whose weft_mrs_init() has failed, or was never called */
void weft_mrs_exit(struct weft_cdm *cdm)
{
	struct weft_mrs *mrs = cdm->mrs;

	if (!mrs->faults)
		return;
	destroy_workqueue(mrs->faults);
	destroy_workqueue(mrs->result_faults);
	weft_pinner_exit(&mrs->pinner);
	weft_space_exit(&mrs->space);
}
