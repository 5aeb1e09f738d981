// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Which job a process is kept to by its cgroup. Only the machine's jobs have cgroups, since a
 * process can leave a network namespace.
 */
#include <linux/cgroup.h>
#include <linux/cred.h>

#include "member.h"

/* Takes the control lock of the machine. The innermost cgroup that has a job decides. */
struct weft_member weft_member_current(struct weft_node *node)
{
	struct weft_member member = { .uid = current_euid() };
	struct weft_node *machine = node->machine ?: node;
	struct weft_job *job;
	struct cgroup *own;
	unsigned int i;
	int level = 0;

	weft_node_lock(machine);
	rcu_read_lock();
	own = task_dfl_cgroup(current);
	list_for_each_entry(job, &machine->jobs, list) {
		for (i = 0; i < job->cgroups.count; i++) {
			struct cgroup *cgroup = job->cgroups.at[i];

			if (cgroup->level > level && cgroup_is_descendant(own, cgroup)) {
				level = cgroup->level;
				member.kept_to = job->ptag;
				member.cookie = job->cookie;
			}
		}
	}
	rcu_read_unlock();
	weft_node_unlock(machine);
	return member;
}

/* @set is empty. It must be put even after a failure. */
int weft_cgroups_get(struct weft_cgroups *set, const struct weft_job_spec *spec)
{
	while (set->count < spec->cgroup_count) {
		u64 fd = spec->cgroups[set->count];
		struct cgroup *cgroup = fd > INT_MAX ? ERR_PTR(-EBADF) : cgroup_get_from_fd(fd);

		if (IS_ERR(cgroup))
			return PTR_ERR(cgroup);
		set->at[set->count++] = cgroup;
		if (!cgroup->level)
			return -EINVAL;
	}
	return 0;
}

void weft_cgroups_describe(const struct weft_cgroups *set, struct weft_job_spec *spec)
{
	for (; spec->cgroup_count < set->count; spec->cgroup_count++)
		spec->cgroups[spec->cgroup_count] = cgroup_id(set->at[spec->cgroup_count]);
}

static bool overlap(const struct weft_cgroups *a, const struct weft_cgroups *b)
{
	unsigned int i, j;

	for (i = 0; i < a->count; i++)
		for (j = 0; j < b->count; j++)
			if (a->at[i] == b->at[j])
				return true;
	return false;
}

/* Whether a job other than @ptag has one of them */
bool weft_cgroups_are_taken(struct weft_node *node, const struct weft_cgroups *set, u32 ptag)
{
	struct weft_job *job;

	list_for_each_entry(job, &node->jobs, list)
		if (job->ptag != ptag && overlap(&job->cgroups, set))
			return true;
	return false;
}
