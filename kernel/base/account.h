/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_ACCOUNT_H
#define _WEFT_ACCOUNT_H

#include <linux/atomic.h>
#include <linux/memcontrol.h>
#include <linux/refcount.h>
#include <linux/uidgid.h>

#include "uapi/weft_admin.h"

/* The use and the limits of one administrator's job, or of all a user's default jobs. */
struct weft_account {
	refcount_t ref;
	kuid_t uid;		/* invalid unless it is a user's */
	struct list_head users;
	u64 limit[WEFT_QUOTAS];	/* 0: the users' limit */
	atomic64_t used[WEFT_QUOTAS];
	atomic64_t queued;	/* the part of WEFT_QUOTA_BYTES that is in send buffers */
	unsigned long refused[WEFT_QUOTAS];	/* when a charge last failed, in jiffies, or 0 */
};

struct weft_pool;

/* Who pays for something, even if it is allocated in softirq. Holds account and cgroup. */
struct weft_payer {
	struct weft_account *account;
	struct mem_cgroup *memcg;
	struct weft_pool *pool;	/* or NULL. It is not held, and a copy has none. */
	u32 overdraft;		/* allowed beyond WEFT_QUOTA_BYTES just now; a copy has none */
};

#define WEFT_GFP_ATOMIC	(GFP_ATOMIC | __GFP_ACCOUNT | __GFP_NOWARN)
/* It fails, rather than have a process killed. */
#define WEFT_GFP_USER	(GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)

void weft_account_init(void);
struct weft_account *weft_account_create(void);
kuid_t weft_accountable(const struct user_namespace *ns, kuid_t uid);
struct weft_account *weft_account_of(kuid_t uid);
void weft_account_put(struct weft_account *account);
u64 weft_account_limit(const struct weft_account *account, unsigned int quota);
bool weft_charge(struct weft_account *account, unsigned int quota, u64 amount);
void weft_user_limits_get(u64 *limit);
void weft_user_limits_set(const u64 *limit);

void weft_payer_init(struct weft_payer *payer, struct weft_account *account, struct mm_struct *mm);
void weft_payer_copy(struct weft_payer *payer, const struct weft_payer *from);
void weft_payer_release(struct weft_payer *payer);
bool weft_payer_charge(const struct weft_payer *payer, size_t size);
u64 weft_payer_room(const struct weft_payer *payer);
void *weft_payer_alloc(const struct weft_payer *payer, size_t size, gfp_t gfp);
void weft_payer_free(const struct weft_payer *payer, void *object, size_t size);

static inline struct weft_account *weft_account_get(struct weft_account *account)
{
	refcount_inc(&account->ref);
	return account;
}

/* What has no payer is not billed to whichever task happens to be running. */
static inline gfp_t weft_payer_gfp(const struct weft_payer *payer, gfp_t gfp)
{
	return payer->memcg ? gfp : gfp & ~__GFP_ACCOUNT;
}

static inline void weft_payer_count_queued(const struct weft_payer *payer, s64 change)
{
	if (payer->account)
		atomic64_add(change, &payer->account->queued);
}

/* The module's own traffic has no account. */
static inline void weft_uncharge(struct weft_account *account, unsigned int quota, u64 amount)
{
	if (account)
		atomic64_sub(amount, &account->used[quota]);
}

#endif /* _WEFT_ACCOUNT_H */
