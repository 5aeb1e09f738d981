// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Jobs: a user's default one, which exists while it is used, and the administrator's. */
#include <linux/cred.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "cdm.h"
#include "job.h"

/* A job must not be added again while the CDMs of its former self still run. */
static DEFINE_MUTEX(admin_mutex);

/* Consumes @account, which may be NULL. */
static struct weft_job *job_create(u32 ptag, u64 cookie, struct weft_account *account)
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

static struct weft_job *find_ptag(struct weft_node *node, u32 ptag)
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
	struct weft_job *fresh = job_create(WEFT_PTAG_DEFAULT, cookie, weft_account_of(payer));
	struct weft_job *job;

	if (!fresh)
		return ERR_PTR(-ENOMEM);
	fresh->users[fresh->user_count++] = uid;

	spin_lock_bh(&node->lock);
	job = weft_job_find(node, WEFT_PTAG_DEFAULT, cookie);
	if (job) {
		job->holds++;
		weft_job_leave(fresh);
	} else {
		job = fresh;
		list_add_tail(&job->list, &node->jobs);
	}
	spin_unlock_bh(&node->lock);
	return job;
}

/* Returns the job with a hold, if the caller may use it. */
struct weft_job *weft_job_enter(struct weft_node *node, u32 ptag)
{
	struct weft_job *job;

	if (ptag == WEFT_PTAG_DEFAULT)
		return enter_default(node, current_euid());

	spin_lock_bh(&node->lock);
	job = find_ptag(node, ptag);
	if (!job)
		job = ERR_PTR(-ENOENT);
	else if (!weft_job_admits(job, current_euid()))
		job = ERR_PTR(-EACCES);
	else
		job->holds++;
	spin_unlock_bh(&node->lock);
	return job;
}

static bool spec_valid(const struct weft_job_spec *spec)
{
	unsigned int i;

	if (spec->ptag == WEFT_PTAG_DEFAULT || !spec->user_count ||
	    spec->user_count > WEFT_JOB_USERS_MAX)
		return false;
	for (i = 0; i < spec->user_count; i++)
		if (!uid_valid(make_kuid(&init_user_ns, spec->users[i])))
			return false;
	for (i = 0; i < WEFT_QUOTA_SLOTS; i++)
		if (spec->limit[i] > (i < WEFT_QUOTAS ? S64_MAX : 0))
			return false;
	return true;
}

static void configure(struct weft_job *job, const struct weft_job_spec *spec)
{
	unsigned int i;

	job->user_count = spec->user_count;
	for (i = 0; i < spec->user_count; i++)
		job->users[i] = make_kuid(&init_user_ns, spec->users[i]);
	for (i = 0; i < WEFT_QUOTAS; i++)
		WRITE_ONCE(job->account->limit[i], spec->limit[i]);
}

int weft_job_add(struct weft_node *node, const struct weft_job_spec *spec)
{
	struct weft_job *job, *fresh;
	int err = 0;

	if (!spec_valid(spec))
		return -EINVAL;
	fresh = job_create(spec->ptag, spec->cookie, weft_account_create());
	if (!fresh)
		return -ENOMEM;

	mutex_lock(&admin_mutex);
	spin_lock_bh(&node->lock);
	job = find_ptag(node, spec->ptag);
	if (job && job->cookie != spec->cookie) {
		err = -EEXIST;
	} else if (job) {
		configure(job, spec);
	} else if (node->job_count == WEFT_JOBS_MAX) {
		err = -ENOSPC;
	} else {
		configure(fresh, spec);
		fresh->holds++;
		list_add_tail(&fresh->list, &node->jobs);
		node->job_count++;
	}
	weft_job_leave(fresh);
	spin_unlock_bh(&node->lock);
	mutex_unlock(&admin_mutex);
	return err;
}

static struct weft_cdm *any_cdm(struct weft_node *node, const struct weft_job *job)
{
	struct weft_cdm *cdm;

	list_for_each_entry(cdm, &node->cdms, list)
		if (cdm->job == job)
			return weft_cdm_get(cdm);
	return NULL;
}

static int delete(struct weft_node *node, u32 ptag)
{
	struct weft_job *job;
	struct weft_cdm *cdm;

	spin_lock_bh(&node->lock);
	job = find_ptag(node, ptag);
	if (!job) {
		spin_unlock_bh(&node->lock);
		return -ENOENT;
	}
	list_del_init(&job->list);
	node->job_count--;

	while ((cdm = any_cdm(node, job))) {
		spin_unlock_bh(&node->lock);
		weft_cdm_kill(cdm);
		weft_cdm_put(cdm);
		spin_lock_bh(&node->lock);
	}
	weft_job_leave(job);
	spin_unlock_bh(&node->lock);
	return 0;
}

int weft_job_delete(struct weft_node *node, const struct weft_job_name *name)
{
	int err;

	if (name->ptag == WEFT_PTAG_DEFAULT || name->reserved)
		return -EINVAL;
	mutex_lock(&admin_mutex);
	err = delete(node, name->ptag);
	mutex_unlock(&admin_mutex);
	return err;
}

/* The node has no CDM left, so only the administrator's holds remain. */
void weft_jobs_release(struct weft_node *node)
{
	struct weft_job *job, *next;

	list_for_each_entry_safe(job, next, &node->jobs, list)
		weft_job_leave(job);
}
