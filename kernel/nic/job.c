// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Jobs: a user's default one, which exists while it is used, and the administrator's. */
#include <linux/cred.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "job.h"

/* Consumes @account, which may be NULL. */
struct weft_job *weft_job_create(u32 ptag, u64 cookie, struct weft_account *account)
{
	struct weft_job *job = account ? kzalloc(sizeof(*job), WEFT_GFP_USER) : NULL;

	if (!job) {
		weft_account_put(account);
		return NULL;
	}
	INIT_LIST_HEAD(&job->list);
	job->holds = 1;
	job->ptag = ptag;
	job->cookie = cookie;
	job->account = account;
	/* So that a restarted program is unlikely to be taken for its former self. */
	job->next_id = WEFT_ID_AUTO_MIN + get_random_u16() % (WEFT_ID_AUTO_MAX - WEFT_ID_AUTO_MIN);
	return job;
}

void weft_job_leave(struct weft_job *job)
{
	if (--job->holds)
		return;
	list_del(&job->list);
	weft_account_put(job->account);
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

bool weft_job_admits(const struct weft_job *job, kuid_t uid)
{
	unsigned int i;

	for (i = 0; i < job->user_count; i++)
		if (uid_eq(job->users[i], uid))
			return true;
	return false;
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

/* Returns the job with a hold, if the caller may use it. */
struct weft_job *weft_job_enter(struct weft_node *node, u32 ptag)
{
	struct weft_job *job;

	if (ptag == WEFT_PTAG_DEFAULT)
		return enter_default(node, current_euid());

	weft_node_lock(node);
	job = weft_job_find_ptag(node, ptag);
	if (!job)
		job = ERR_PTR(-ENOENT);
	else if (!weft_job_admits(job, current_euid()))
		job = ERR_PTR(-EACCES);
	else
		job->holds++;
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
