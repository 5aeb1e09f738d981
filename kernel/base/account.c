// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Quotas, and the charging of memory to the cgroup that caused it. */
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/user_namespace.h>

#include "account.h"
#include "compat.h"

static DEFINE_SPINLOCK(users_lock);
static LIST_HEAD(users);
static u64 user_limit[WEFT_QUOTAS];

void weft_account_init(void)
{
	u64 ram = (u64)totalram_pages() << PAGE_SHIFT;

	user_limit[WEFT_QUOTA_CDMS] = SZ_4K;
	user_limit[WEFT_QUOTA_IDS] = SZ_128K;
	user_limit[WEFT_QUOTA_CQES] = SZ_16M;
	user_limit[WEFT_QUOTA_MRS] = SZ_256K;
	user_limit[WEFT_QUOTA_VCS] = min_t(u64, SZ_4M, ram / SZ_8K);
	user_limit[WEFT_QUOTA_DGRAMS] = SZ_64K;
	user_limit[WEFT_QUOTA_PARKED] = SZ_16K;
	user_limit[WEFT_QUOTA_BYTES] = ram / 2;
	user_limit[WEFT_QUOTA_PINNED] = ram / 4 * 3;
	user_limit[WEFT_QUOTA_WINDOWS] = ram / 8;
}

void weft_user_limits_get(u64 *limit)
{
	unsigned int i;

	for (i = 0; i < WEFT_QUOTAS; i++)
		limit[i] = READ_ONCE(user_limit[i]);
}

void weft_user_limits_set(const u64 *limit)
{
	unsigned int i;

	for (i = 0; i < WEFT_QUOTAS; i++)
		WRITE_ONCE(user_limit[i], limit[i]);
}

struct weft_account *weft_account_create(void)
{
	struct weft_account *account = kzalloc(sizeof(*account), WEFT_GFP_USER);

	if (!account)
		return NULL;
	refcount_set(&account->ref, 1);
	account->uid = INVALID_UID;
	INIT_LIST_HEAD(&account->users);
	return account;
}

/* Whoever made @ns, or else @uid. Subordinate ids are thus no way to more quota. */
kuid_t weft_accountable(const struct user_namespace *ns, kuid_t uid)
{
	for (; ns != &init_user_ns; ns = ns->parent)
		if (!uid_eq(ns->owner, GLOBAL_ROOT_UID))
			uid = ns->owner;
	return uid;
}

/* One for all namespaces, since a user can make those at will. */
struct weft_account *weft_account_of(kuid_t uid)
{
	struct weft_account *account, *fresh = weft_account_create();

	if (!fresh)
		return NULL;

	spin_lock_bh(&users_lock);
	list_for_each_entry(account, &users, users) {
		if (uid_eq(account->uid, uid) && refcount_inc_not_zero(&account->ref)) {
			spin_unlock_bh(&users_lock);
			kfree(fresh);
			return account;
		}
	}
	fresh->uid = uid;
	list_add(&fresh->users, &users);
	spin_unlock_bh(&users_lock);
	return fresh;
}

void weft_account_put(struct weft_account *account)
{
	unsigned int i;

	if (!account || !refcount_dec_and_test(&account->ref))
		return;

	spin_lock_bh(&users_lock);
	list_del(&account->users);
	spin_unlock_bh(&users_lock);
	for (i = 0; i < WEFT_QUOTAS; i++)
		WARN_ONCE(atomic64_read(&account->used[i]), "weft: quota %u is out by %lld\n", i,
			  atomic64_read(&account->used[i]));
	kfree(account);
}

u64 weft_account_limit(const struct weft_account *account, unsigned int quota)
{
	return READ_ONCE(account->limit[quota]) ?: READ_ONCE(user_limit[quota]);
}

static bool charge(struct weft_account *account, unsigned int quota, u64 amount, u64 overdraft)
{
	u64 limit;
	s64 used;

	if (!account)
		return true;

	limit = weft_account_limit(account, quota) + overdraft;
	used = atomic64_read(&account->used[quota]);
	do {
		if (used + amount > limit) {
			WRITE_ONCE(account->refused[quota], jiffies ?: 1);
			return false;
		}
	} while (!atomic64_try_cmpxchg(&account->used[quota], &used, used + amount));
	return true;
}

bool weft_charge(struct weft_account *account, unsigned int quota, u64 amount)
{
	return charge(account, quota, amount, 0);
}

void weft_payer_init(struct weft_payer *payer, struct weft_account *account, struct mm_struct *mm)
{
	payer->account = account ? weft_account_get(account) : NULL;
	payer->memcg = mm ? get_mem_cgroup_from_mm(mm) : NULL;
	payer->pool = NULL;
	payer->overdraft = 0;
}

void weft_payer_copy(struct weft_payer *payer, const struct weft_payer *from)
{
	*payer = (struct weft_payer){ .account = from->account, .memcg = from->memcg };
	if (payer->account)
		weft_account_get(payer->account);
#ifdef CONFIG_MEMCG
	if (payer->memcg)
		css_get(&payer->memcg->css);
#endif
}

void weft_payer_release(struct weft_payer *payer)
{
	weft_account_put(payer->account);
	mem_cgroup_put(payer->memcg);
}

bool weft_payer_charge(const struct weft_payer *payer, size_t size)
{
	return charge(payer->account, WEFT_QUOTA_BYTES, size, READ_ONCE(payer->overdraft));
}

#define QUEUED_FREELY	SZ_2M

static u64 left(u64 limit, u64 used)
{
	return limit > used ? limit - used : 0;
}

/*
 * The bytes that it may yet take, by its quota and by its cgroup's limits. An atomic
 * allocation is charged even beyond those, and the process's next fault would pay for it.
 * A cgroup that seems full may be full of page cache, so its first bytes are not held back.
 */
u64 weft_payer_room(const struct weft_payer *payer)
{
	const struct weft_account *account = payer->account;
	u64 room = account ? left(weft_account_limit(account, WEFT_QUOTA_BYTES),
				  atomic64_read(&account->used[WEFT_QUOTA_BYTES])) : U64_MAX;
#ifdef CONFIG_MEMCG
	struct page_counter *level = payer->memcg ? &payer->memcg->memory : NULL;

	if (account && atomic64_read(&account->queued) < QUEUED_FREELY)
		return room;
	for (; level; level = level->parent) {
		unsigned long limit = min(READ_ONCE(level->max), READ_ONCE(level->high));

		if (limit < PAGE_COUNTER_MAX)
			room = min(room, left(limit, page_counter_read(level)) << PAGE_SHIFT);
	}
#endif
	return room;
}

/* Counts against WEFT_QUOTA_BYTES. Returns an ERR_PTR. */
void *weft_payer_alloc(const struct weft_payer *payer, size_t size, gfp_t gfp)
{
	struct mem_cgroup *old;
	void *object;

	if (!weft_payer_charge(payer, size))
		return ERR_PTR(-EDQUOT);

	old = set_active_memcg(payer->memcg);
	object = kmalloc(size, weft_payer_gfp(payer, gfp));
	set_active_memcg(old);
	if (object)
		return object;
	weft_uncharge(payer->account, WEFT_QUOTA_BYTES, size);
	return ERR_PTR(-ENOMEM);
}

void weft_payer_free(const struct weft_payer *payer, void *object, size_t size)
{
	kfree(object);
	weft_uncharge(payer->account, WEFT_QUOTA_BYTES, size);
}
