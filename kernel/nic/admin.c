// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The calls of uapi/weft_admin.h that read and change a node's settings and its added jobs. */
#include <linux/cred.h>

#include "../transport/keys.h"
#include "../transport/setup.h"
#include "admin.h"
#include "close.h"
#include "member.h"
#include "netns.h"
#include "wire.h"

/* A job must not be added again while the CDMs of its former self still run. */
static DEFINE_MUTEX(admin_mutex);

/* @info is zeroed. */
int weft_admin_info(struct weft_node *node, struct weft_node_info *info)
{
	struct weft_cdm *cdm;
	unsigned int i;
	int cpu;

	info->abi = WEFT_ABI_VERSION;
	info->wire_version = WEFT_WIRE_VERSION;
	info->port = weft_port;
	info->node = node->transport.id;
	info->kept_to = weft_member_current(node).kept_to;
	weft_keys_describe(&node->transport, info);
	for_each_possible_cpu(cpu)
		for (i = 0; i < WEFT_STATS; i++)
			info->stat[i] += READ_ONCE(per_cpu_ptr(node->transport.stats, cpu)->n[i]);
	weft_user_limits_get(info->tunables.user_limit);

	weft_node_lock(node);
	info->links = node->transport.link_count;
	weft_traffic_add(info->traffic, node->retired);
	list_for_each_entry(cdm, &node->cdms, list)
		weft_traffic_add(info->traffic, cdm->ctl->traffic);
	info->tunables.death_ms = div_u64(node->transport.death, USEC_PER_MSEC);
	info->tunables.linger_ms = div_u64(node->linger, USEC_PER_MSEC);
	info->tunables.dscp = node->transport.dscp;
	info->tunables.encrypt = node->encrypt;
	info->flags = weft_job_encrypts(node, NULL) ? WEFT_NODE_ENCRYPTS : 0;
	memcpy(info->tunables.iface, node->iface, sizeof(node->iface));
	weft_node_unlock(node);
	return 0;
}

static bool timeout_valid(u32 ms)
{
	return ms >= WEFT_TIMEOUT_MIN_MS && ms <= WEFT_TIMEOUT_MAX_MS;
}

static bool tunables_valid(const struct weft_tunables *tunables)
{
	unsigned int i;

	for (i = 0; i < WEFT_QUOTA_SLOTS; i++) {
		u64 limit = tunables->user_limit[i];

		if (i < WEFT_QUOTAS ? !limit || limit > S64_MAX : limit)
			return false;
	}
	return timeout_valid(tunables->death_ms) && timeout_valid(tunables->linger_ms) &&
	       tunables->user_namespaces <= 1 && tunables->dscp <= WEFT_DSCP_MAX &&
	       tunables->encrypt <= 1 && !tunables->reserved &&
	       memchr(tunables->iface, 0, sizeof(tunables->iface));
}

/* Has the VCs that are to be encrypted by now start on that. The machine's job @ptag may be new. */
static void encrypt_running(struct weft_node *node, u32 ptag)
{
	struct weft_job *heir, *job;

	weft_node_lock(node);
	heir = weft_job_find_ptag(node, ptag);
	if (heir && heir->inherited) {
		weft_machine_lock(node);
		job = weft_job_find_ptag(node->machine, ptag);
		heir->encrypt |= job && job->encrypt;
		weft_machine_unlock(node);
	}
	weft_wires_encrypt(node);
	weft_node_unlock(node);
}

static void spread_encryption(struct weft_node *node, u32 ptag)
{
	if (node->machine)
		encrypt_running(node, ptag);
	else
		weft_nodes_each(encrypt_running, ptag);
}

int weft_admin_tune(struct weft_node *node, const struct weft_tunables *tunables)
{
	bool encrypted;

	if (!tunables_valid(tunables))
		return -EINVAL;

	weft_node_lock(node);
	weft_user_limits_set(tunables->user_limit);
	weft_keys_admit_users(tunables->user_namespaces);
	WRITE_ONCE(node->transport.death, (u64)tunables->death_ms * USEC_PER_MSEC);
	WRITE_ONCE(node->linger, (u64)tunables->linger_ms * USEC_PER_MSEC);
	WRITE_ONCE(node->transport.dscp, tunables->dscp);
	strscpy_pad(node->iface, tunables->iface, sizeof(node->iface));
	encrypted = node->encrypt;
	WRITE_ONCE(node->encrypt, tunables->encrypt);
	weft_transport_review(&node->transport);
	weft_node_unlock(node);
	if (tunables->encrypt && !encrypted)
		spread_encryption(node, WEFT_PTAG_DEFAULT);
	return 0;
}

int weft_admin_keys(struct weft_node *node, struct weft_keys *keys)
{
	int err = keys->count > ARRAY_SIZE(keys->key) || keys->reserved ? -EINVAL : 0;

	if (!err) {
		weft_keys_set(&node->transport, keys);
		weft_node_lock(node);
		weft_transport_review(&node->transport);
		weft_node_unlock(node);
	}
	memzero_explicit(keys, sizeof(*keys));
	return err;
}

static bool spec_valid(const struct weft_job_spec *spec)
{
	unsigned int i;

	if (spec->ptag == WEFT_PTAG_DEFAULT || (!spec->user_count && !spec->cgroup_count) ||
	    spec->user_count > WEFT_JOB_USERS_MAX || spec->cgroup_count > WEFT_JOB_CGROUPS_MAX ||
	    spec->flags & ~WEFT_JOB_ENCRYPT)
		return false;
	for (i = 0; i < spec->user_count; i++)
		if (!uid_valid(make_kuid(&init_user_ns, spec->users[i])))
			return false;
	for (i = 0; i < WEFT_QUOTA_SLOTS; i++)
		if (spec->limit[i] > (i < WEFT_QUOTAS ? S64_MAX : 0))
			return false;
	return true;
}

/* Leaves the cgroups that the job had in @cgroups. */
static void configure(struct weft_job *job, const struct weft_job_spec *spec,
		      struct weft_cgroups *cgroups)
{
	unsigned int i;

	swap(job->cgroups, *cgroups);
	job->encrypt = spec->flags & WEFT_JOB_ENCRYPT;
	job->user_count = spec->user_count;
	for (i = 0; i < spec->user_count; i++)
		job->users[i] = make_kuid(&init_user_ns, spec->users[i]);
	for (i = 0; i < WEFT_QUOTAS; i++)
		WRITE_ONCE(job->account->limit[i], spec->limit[i]);
}

static int add(struct weft_node *node, const struct weft_job_spec *spec,
	       struct weft_cgroups *cgroups)
{
	struct weft_job *job, *fresh;
	int err = 0;

	fresh = weft_job_create(spec->ptag, spec->cookie, weft_account_create());
	if (!fresh)
		return -ENOMEM;

	mutex_lock(&admin_mutex);
	weft_node_lock(node);
	job = weft_job_find_ptag(node, spec->ptag);
	if (job && (job->cookie != spec->cookie || job->inherited)) {
		err = -EEXIST;
	} else if (weft_cgroups_are_taken(node, cgroups, spec->ptag)) {
		err = -EBUSY;
	} else if (job) {
		configure(job, spec, cgroups);
	} else if (node->job_count == WEFT_JOBS_MAX) {
		err = -ENOSPC;
	} else {
		configure(fresh, spec, cgroups);
		fresh->holds++;
		list_add_tail(&fresh->list, &node->jobs);
		node->job_count++;
	}
	weft_job_leave(fresh);
	weft_node_unlock(node);
	if (!err && job && spec->flags & WEFT_JOB_ENCRYPT)
		spread_encryption(node, spec->ptag);
	mutex_unlock(&admin_mutex);
	return err;
}

int weft_admin_add_job(struct weft_node *node, const struct weft_job_spec *spec)
{
	struct weft_cgroups cgroups = {};
	int err;

	if (!spec_valid(spec))
		return -EINVAL;
	if (spec->cgroup_count && node->machine)
		return -EOPNOTSUPP;
	err = weft_cgroups_get(&cgroups, spec) ?: add(node, spec, &cgroups);
	weft_cgroups_put(&cgroups);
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

/* Takes @job out of the node and kills its CDMs, for which it drops the lock. Puts one hold. */
static void end_job(struct weft_node *node, struct weft_job *job)
	__must_hold(&node->transport.lock)
{
	struct weft_cdm *cdm;

	list_del_init(&job->list);
	while ((cdm = any_cdm(node, job))) {
		weft_node_unlock(node);
		weft_cdm_kill(cdm);
		weft_cdm_put(cdm);
		weft_node_lock(node);
	}
	weft_job_leave(job);
}

static void disinherit(struct weft_node *node, u32 ptag)
{
	struct weft_job *job;

	weft_node_lock(node);
	job = weft_job_find_ptag(node, ptag);
	if (job && job->inherited) {
		job->holds++;
		end_job(node, job);
	}
	weft_node_unlock(node);
}

static int delete(struct weft_node *node, u32 ptag)
{
	struct weft_job *job;
	bool own;

	weft_node_lock(node);
	job = weft_job_find_ptag(node, ptag);
	own = job && !job->inherited;
	if (own) {
		node->job_count--;
		end_job(node, job);
	}
	weft_node_unlock(node);

	if (own && !node->machine)
		weft_nodes_each(disinherit, ptag);
	return own ? 0 : -ENOENT;
}

int weft_admin_delete_job(struct weft_node *node, const struct weft_job_name *name)
{
	int err;

	if (name->ptag == WEFT_PTAG_DEFAULT || name->reserved)
		return -EINVAL;
	mutex_lock(&admin_mutex);
	err = delete(node, name->ptag);
	mutex_unlock(&admin_mutex);
	return err;
}
