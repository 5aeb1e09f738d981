// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "weftctl.h"

static void format_user(char *name, uint32_t uid)
{
	const struct passwd *user = getpwuid(uid);

	if (user)
		snprintf(name, LOGIN_NAME_MAX, "%s", user->pw_name);
	else
		snprintf(name, LOGIN_NAME_MAX, "%u", uid);
}

void out_user(const char *name, uint32_t uid)
{
	char text[LOGIN_NAME_MAX];

	format_user(text, uid);
	out_string(name, text);
}

static void show_job(const struct weft_job_info *job)
{
	char names[WEFT_JOB_USERS_MAX][LOGIN_NAME_MAX];
	const char *users[WEFT_JOB_USERS_MAX], *cgroups[WEFT_JOB_CGROUPS_MAX];
	unsigned int count;

	for (count = 0; count < job->spec.user_count && count < WEFT_JOB_USERS_MAX; count++) {
		format_user(names[count], job->spec.users[count]);
		users[count] = names[count];
	}
	out_record("job");
	out_number("ptag", job->spec.ptag);
	out_hex("cookie", job->spec.cookie);
	out_words("users", users, count);
	out_string("encrypt", job->spec.flags & WEFT_JOB_ENCRYPT ? "on" : "off");
	for (int i = 0; i < WEFT_QUOTAS; i++)
		out_quota(quota_names[i], job->used[i], job->spec.limit[i]);
	for (count = 0; count < job->spec.cgroup_count && count < WEFT_JOB_CGROUPS_MAX; count++)
		cgroups[count] = cgroup_path(job->spec.cgroups[count]);
	if (count || json)
		out_words("cgroups", cgroups, count);
	out_record_end();
}

void show_jobs(const struct weft_job_info *jobs, unsigned int count)
{
	out_list("jobs");
	for (unsigned int i = 0; i < count; i++)
		show_job(&jobs[i]);
	out_list_end();
}

static int job_list(const struct args *args)
{
	struct weft_job_info *jobs;
	unsigned int count;
	struct device dev;

	device_open(&dev);
	jobs = device_list(&dev, WEFT_LIST_JOBS, sizeof(*jobs), &count);
	show_jobs(jobs, count);
	free(jobs);
	return EXIT_SUCCESS;
}

static uint32_t parse_ptag(const char *text)
{
	return parse_number("PTAG", text, 1, UINT32_MAX);
}

static void parse_users(struct weft_job_spec *spec, const char *text)
{
	char *copy = must_have(strdup(text)), *rest = NULL;

	for (char *name = strtok_r(copy, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest)) {
		if (spec->user_count == WEFT_JOB_USERS_MAX)
			die(EXIT_USAGE, "--user: a job has at most %d users", WEFT_JOB_USERS_MAX);
		spec->users[spec->user_count++] = parse_user(name);
	}
	free(copy);
}

static void parse_members(struct weft_job_spec *spec, const struct args *args)
{
	parse_users(spec, args->users ?: "");
	if (!spec->user_count && !args->cgroups.count)
		die(EXIT_USAGE, "a job needs at least one --user or --cgroup");
	if (args->cgroups.count > WEFT_JOB_CGROUPS_MAX)
		die(EXIT_USAGE, "--cgroup: a job has at most %d; name one that is above several",
		    WEFT_JOB_CGROUPS_MAX);
	for_each(path, &args->cgroups)
		spec->cgroups[spec->cgroup_count++] = cgroup_open(*path);
}

static int job_add(const struct args *args)
{
	struct weft_job_spec spec = { .ptag = parse_ptag(args->word[0]) };
	struct settings quotas;
	struct device dev;
	int error;

	spec.flags = args->encrypt ? WEFT_JOB_ENCRYPT : 0;
	parse_members(&spec, args);
	if (args->cookie)
		spec.cookie = parse_number("--cookie", args->cookie, 0, UINT64_MAX);
	settings_of_words(&quotas, args->word + 1, args->count - 1);
	for (const struct setting *quota = quotas.at; quota < quotas.at + quotas.count; quota++) {
		if (!parse_quota(spec.limit, quota->name, quota->value))
			die(EXIT_USAGE, "unknown quota '%s'; try 'weftctl job add --help'",
			    quota->name);
	}
	settings_free(&quotas);

	device_open(&dev);
	error = device_change(&dev, WEFT_IOC_JOB_ADD, &spec);
	if (error == EEXIST)
		die(EXIT_FAILURE, "job %u exists with another cookie; delete it first", spec.ptag);
	if (error == EBUSY)
		die(EXIT_FAILURE, "another job has that cgroup; see 'weftctl job list'");
	if (error == EOPNOTSUPP)
		die(EXIT_FAILURE, "--cgroup works only in the machine's own network namespace");
	if (error == EINVAL && spec.cgroup_count)
		die(EXIT_FAILURE, "--cgroup: the root cgroup would keep every process to this job");
	if (error == ENOSPC)
		die(EXIT_FAILURE, "this node has %d jobs, which is the most", WEFT_JOBS_MAX);
	if (error)
		die(EXIT_FAILURE, "cannot add job %u: %s", spec.ptag, strerror(error));
	return EXIT_SUCCESS;
}

static int job_del(const struct args *args)
{
	struct weft_job_name name = { .ptag = parse_ptag(args->word[0]) };
	struct device dev;
	int error;

	device_open(&dev);
	error = device_change(&dev, WEFT_IOC_JOB_DEL, &name);
	if (error == ENOENT)
		die(EXIT_FAILURE, "there is no job %u", name.ptag);
	if (error)
		die(EXIT_FAILURE, "cannot delete job %u: %s", name.ptag, strerror(error));
	return EXIT_SUCCESS;
}

const struct command job_list_command = {
	.name = "job list",
	.run = job_list,
	.help =
	"Show the jobs, with use/limit for each quota. Those with ptag 0 are users'\n"
	"default jobs. Only root sees cookies and other users' jobs.\n",
};

const struct command job_add_command = {
	.name = "job add",
	.options = "ugCe",
	.min_words = 1,
	.max_words = INT_MAX,
	.run = job_add,
	.synopsis = "PTAG [--user USER[,USER]...] [--cgroup PATH]... [--cookie NUMBER]\n"
		    "                       [--encrypt] [QUOTA=LIMIT]...",
	.help =
	"Create a job, or replace all its settings. Its users' programs join it by setting\n"
	"WEFT_JOB=PTAG. Programs in its cgroups join it unasked, and can join no other.\n"
	"Its PTAG and cookie (0 by default) must be the same on all nodes.\n"
	"With --encrypt, all that the job sends to other machines is encrypted.\n"
	"A limit is written 4096, 4k or 4KiB; 'weftctl set' shows the defaults.\n"
	"\n"
	"  cdms     attached processes      dgrams   datagrams posted\n"
	"  ids      endpoints               parked   datagrams that wait for a post\n"
	"  cqes     completion entries      bytes    of queues and data in transit\n"
	"  mrs      memory regions          pinned   all bytes that are pinned\n"
	"  vcs      connections             windows  bytes pinned while messages move\n",
};

const struct command job_del_command = {
	.name = "job del",
	.min_words = 1,
	.max_words = 1,
	.run = job_del,
	.synopsis = "PTAG",
	.help = "Remove a job. Processes that are still in it lose their endpoints at once.\n",
};
