// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Between the paths of cgroups and what the module knows them by. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>

#include "weftctl.h"

#define ROOT		"/sys/fs/cgroup"
#define OPEN_FOLDERS	16

struct cgroup {
	uint64_t id;
	char *path;
};

static list_of(struct cgroup, known);

/* @path may start at the hierarchy's root, as in /proc/PID/cgroup. */
int cgroup_open(const char *path)
{
	bool whole = !strncmp(path, ROOT, strlen(ROOT));
	struct statfs fs;
	char *folder;
	int fd;

	if (asprintf(&folder, "%s%s%s", whole ? "" : ROOT, *path == '/' ? "" : "/", path) < 0)
		must_have(NULL);
	fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		die(EXIT_FAILURE, "--cgroup: %s: %s", folder, strerror(errno));
	if (fstatfs(fd, &fs) || fs.f_type != CGROUP2_SUPER_MAGIC)
		die(EXIT_FAILURE, "--cgroup: %s is not in the hierarchy of cgroup v2", folder);
	free(folder);
	return fd;
}

static void remember(uint64_t id, const char *path)
{
	*append(&known) = (struct cgroup){ id, must_have(strdup(path)) };
}

/* A cgroup's id is its folder's inode number. */
static int visit(const char *path, const struct stat *status, int type, struct FTW *place)
{
	struct statfs fs;

	if (type == FTW_D && !statfs(path, &fs) && fs.f_type == CGROUP2_SUPER_MAGIC)
		remember(status->st_ino, path + strlen(ROOT));
	return 0;
}

/* Its id, if it has been removed or cannot be seen from here */
const char *cgroup_path(uint64_t id)
{
	if (!known.count)
		nftw(ROOT, visit, OPEN_FOLDERS, FTW_PHYS);
	for_each(cgroup, &known)
		if (cgroup->id == id)
			return cgroup->path;
	remember(id, word_of("%" PRIu64, id).s);
	return known.at[known.count - 1].path;
}
