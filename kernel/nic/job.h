/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_JOB_H
#define _WEFT_JOB_H

#include "node.h"

struct weft_cgroups {
	unsigned int count;
	struct cgroup *at[WEFT_JOB_CGROUPS_MAX];
};

/* Who asks to use a job */
struct weft_member {
	kuid_t uid;
	u32 kept_to;		/* the ptag of the one job that it may use, or 0; */
	u64 cookie;		/* that job's */
};

/* A protection domain on one node. All of it is under the control lock. */
struct weft_job {
	struct list_head list;	/* empty once it is deleted */
	unsigned int holds;	/* one for each CDM, and one for its administrator */
	u32 ptag;
	bool inherited;		/* it stands for the machine's job, for as long as it has CDMs */
	bool encrypt;
	u64 cookie;
	struct weft_account *account;
	struct rb_root ids;
	u32 next_id;		/* where the search for an automatic id starts */
	unsigned int user_count;
	kuid_t users[WEFT_JOB_USERS_MAX];
	struct weft_cgroups cgroups;
};

struct weft_job *weft_job_create(u32 ptag, u64 cookie, struct weft_account *account);
struct weft_job *weft_job_enter(struct weft_node *node, u32 ptag, const struct weft_member *who);
void weft_cgroups_put(struct weft_cgroups *set);
void weft_jobs_release(struct weft_node *node);

/* These need the control lock. */
struct weft_job *weft_job_find(struct weft_node *node, u32 ptag, u64 cookie);
struct weft_job *weft_job_find_ptag(struct weft_node *node, u32 ptag);
int weft_job_check(struct weft_node *node, u32 ptag, const struct weft_member *who, u64 *cookie);
bool weft_job_exists(struct weft_node *node, u32 ptag, u64 cookie);
bool weft_job_admits(const struct weft_job *job, const struct weft_member *who);
bool weft_job_encrypts(const struct weft_node *node, const struct weft_job *job);
void weft_job_leave(struct weft_job *job);

#endif /* _WEFT_JOB_H */
