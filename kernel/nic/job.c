// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Jobs: a user's default one, which exists while it is used, and the administrator's. Those of
 * the initial namespace are the machine's. Any other namespace may use them too, with ids of
 * its own and the same quotas, unless it has been given a job with that ptag.
 */
#include <linux/cgroup.h>
#include <linux/cred.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "../base/compat.h"
#include "job.h"

static struct weft_job *job_alloc(u32 ptag)
{
	struct weft_job *job = kzalloc(sizeof(*job), WEFT_GFP_USER);

	if (!job)
		return NULL;
	INIT_LIST_HEAD(&job->list);
	job->holds = 1;
	job->ptag = ptag;
	/* So that a restarted program is unlikely to be taken for its former self. */
	job->next_id = WEFT_ID_AUTO_MIN + get_random_u16() % (WEFT_ID_AUTO_MAX - WEFT_ID_AUTO_MIN);
	return job;
}

/* Consumes @account, which may be NULL. */
struct weft_job *weft_job_create(u32 ptag, u64 cookie, struct weft_account *account)
{
	struct weft_job *job = account ? job_alloc(ptag) : NULL;

	if (!job) {
		weft_account_put(account);
		return NULL;
	}
	job->cookie = cookie;
	job->account = account;
	return job;
}

void weft_cgroups_put(struct weft_cgroups *set)
{
	while (set->count)
		cgroup_put(set->at[--set->count]);
}

void weft_job_leave(struct weft_job *job)
{
	if (--job->holds)
		return;
	list_del(&job->list);
	weft_account_put(job->account);
	weft_cgroups_put(&job->cgroups);
	kfree(job);
}

struct weft_job *weft_job_find(struct weft_node *node, u32 ptag, u64 cookie)
{
	struct weft_job *job;

	list_for_each_entry(job, &node->jobs, list)
		if (job->ptag == ptag && job->cookie == cookie)
			return job;
	return NULL;
}

struct weft_job *weft_job_find_ptag(struct weft_node *node, u32 ptag)
{
	struct weft_job *job;

	list_for_each_entry(job, &node->jobs, list)
		if (job->ptag == ptag)
			return job;
	return NULL;
}

bool weft_job_admits(const struct weft_job *job, const struct weft_member *who)
{
	unsigned int i;

	if (who->kept_to)
		return job->ptag == who->kept_to && job->cookie == who->cookie;
	for (i = 0; i < job->user_count; i++)
		if (uid_eq(job->users[i], who->uid))
			return true;
	return false;
}

static int check(const struct weft_job *job, const struct weft_member *who, u64 *cookie)
{
	if (!job)
		return -ENOENT;
	*cookie = job->cookie;
	return weft_job_admits(job, who) ? 0 : -EACCES;
}

/* Whether @who could enter the added job @ptag. Unless that is ENOENT, it gives the cookie. */
int weft_job_check(struct weft_node *node, u32 ptag, const struct weft_member *who, u64 *cookie)
{
	const struct weft_job *job = weft_job_find_ptag(node, ptag);
	int err;

	if (!node->machine || (job && !job->inherited))
		return check(job, who, cookie);
	weft_machine_lock(node);
	err = check(weft_job_find_ptag(node->machine, ptag), who, cookie);
	weft_machine_unlock(node);
	return err;
}

/* One of the machine's does even while no process of this node is in it. */
bool weft_job_exists(struct weft_node *node, u32 ptag, u64 cookie)
{
	struct weft_member nobody = { .uid = INVALID_UID };
	u64 known;

	if (ptag == WEFT_PTAG_DEFAULT)
		return weft_job_find(node, ptag, cookie);
	return weft_job_check(node, ptag, &nobody, &known) != -ENOENT && known == cookie;
}

/* @job may be NULL, to ask about all the node's. */
bool weft_job_encrypts(const struct weft_node *node, const struct weft_job *job)
{
	return (job && job->encrypt) || node->encrypt ||
	       (node->machine && READ_ONCE(node->machine->encrypt));
}

static struct weft_job *enter_default(struct weft_node *node, kuid_t uid)
{
	u64 cookie = from_kuid(&init_user_ns, uid);
	kuid_t payer = weft_accountable(current_user_ns(), uid);
	struct weft_job *job, *fresh;

	fresh = weft_job_create(WEFT_PTAG_DEFAULT, cookie, weft_account_of(payer));
	if (!fresh)
		return ERR_PTR(-ENOMEM);
	fresh->users[fresh->user_count++] = uid;

	weft_node_lock(node);
	job = weft_job_find(node, WEFT_PTAG_DEFAULT, cookie);
	if (job) {
		job->holds++;
		weft_job_leave(fresh);
	} else {
		job = fresh;
		list_add_tail(&job->list, &node->jobs);
	}
	weft_node_unlock(node);
	return job;
}

static struct weft_job *hold(struct weft_job *job, const struct weft_member *who)
{
	if (!job)
		return ERR_PTR(-ENOENT);
	if (!weft_job_admits(job, who))
		return ERR_PTR(-EACCES);
	job->holds++;
	return job;
}

/* Under both nodes' locks. @heir is the node's job for @ptag, or else a blank in no list. */
static struct weft_job *inherit(struct weft_node *node, u32 ptag, struct weft_job *heir,
				const struct weft_member *who)
{
	const struct weft_job *job = weft_job_find_ptag(node->machine, ptag);

	if (!job)
		return ERR_PTR(-ENOENT);
	if (!weft_job_admits(job, who))
		return ERR_PTR(-EACCES);

	heir->encrypt = job->encrypt;
	heir->user_count = job->user_count;
	memcpy(heir->users, job->users, sizeof(job->users));
	if (!heir->inherited) {
		heir->inherited = true;
		heir->cookie = job->cookie;
		heir->account = weft_account_get(job->account);
		list_add_tail(&heir->list, &node->jobs);
	}
	return hold(heir, who);
}

/* Returns the job with a hold, if @who, which is the caller, may use it. */
struct weft_job *weft_job_enter(struct weft_node *node, u32 ptag, const struct weft_member *who)
{
	struct weft_job *job, *blank;

	ptag = ptag ?: who->kept_to;
	if (ptag == WEFT_PTAG_DEFAULT)
		return enter_default(node, who->uid);
	blank = job_alloc(ptag);
	if (!blank)
		return ERR_PTR(-ENOMEM);

	weft_node_lock(node);
	job = weft_job_find_ptag(node, ptag);
	if (node->machine && (!job || job->inherited)) {
		weft_machine_lock(node);
		job = inherit(node, ptag, job ?: blank, who);
		weft_machine_unlock(node);
	} else {
		job = hold(job, who);
	}
	weft_job_leave(blank);
	weft_node_unlock(node);
	return job;
}

/* The node has stopped, so only the administrator's holds remain, and no lock is needed. */
void weft_jobs_release(struct weft_node *node)
{
	struct weft_job *job, *next;

	list_for_each_entry_safe(job, next, &node->jobs, list)
		weft_job_leave(job);
}
