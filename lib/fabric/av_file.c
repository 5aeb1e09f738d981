// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The file in which processes share a named address vector. It is POSIX shared memory that only
 * its user can open, and is written by system calls, so that a full file system is just an error.
 *
 * Every process that has it open holds a read lock on its byte PRESENT. Whoever can get a write
 * lock there is alone: on opening it drops what a crash has left, and on closing it removes the
 * file. The lock on the byte TABLE covers both steps, and all records.
 */
#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fabric/av_file.h"
#include "fabric/provider.h"

#define BATCH	64

enum { PRESENT, TABLE };

struct header {
	uint64_t changes;
	uint64_t rewritten;	/* @changes, when a record below @count last changed */
	uint64_t count;		/* of records that have ever been used */
};

/* This much is mapped. The records follow. */
struct head {
	struct header header;
	fi_addr_t addrs[WF_AV_FILE_MAX];
};

struct wf_av_file {
	int fd;
	const struct head *head;
	struct header seen;
	char path[64 + 3 * FI_NAME_MAX];
};

static int set_lock(const struct wf_av_file *file, off_t byte, short type, bool wait)
{
	struct flock lock = { .l_type = type, .l_start = byte, .l_len = 1 };

	while (fcntl(file->fd, wait ? F_OFD_SETLKW : F_OFD_SETLK, &lock))
		if (errno != EINTR)
			return -errno;
	return 0;
}

int wf_av_file_lock(struct wf_av_file *file)
{
	return set_lock(file, TABLE, F_WRLCK, true);
}

void wf_av_file_unlock(struct wf_av_file *file)
{
	set_lock(file, TABLE, F_UNLCK, false);
}

static bool is_alone(const struct wf_av_file *file)
{
	return !set_lock(file, PRESENT, F_WRLCK, false);
}

static int store(const struct wf_av_file *file, const void *from, size_t len, size_t offset)
{
	ssize_t stored = pwrite(file->fd, from, len, (off_t)offset);

	return stored < 0 ? -errno : (size_t)stored == len ? 0 : -FI_ENOSPC;
}

static size_t record_offset(fi_addr_t addr)
{
	return sizeof(struct head) + addr * sizeof(struct wf_av_record);
}

/* Records */

bool wf_av_file_has_news(const struct wf_av_file *file)
{
	return load_relaxed(&file->head->header.changes) != file->seen.changes;
}

int wf_av_file_read(struct wf_av_file *file,
		    int (*take)(void *arg, fi_addr_t addr, const struct wf_av_record *record),
		    void *arg)
{
	struct header now = file->head->header;
	fi_addr_t first = now.rewritten == file->seen.rewritten ? file->seen.count : 0;
	int err = now.count > WF_AV_FILE_MAX ? -FI_EIO : 0;

	for (; !err && first < now.count; first += BATCH) {
		struct wf_av_record records[BATCH] = {};

		if (pread(file->fd, records, sizeof(records), (off_t)record_offset(first)) < 0)
			return -errno;
		for (size_t i = 0; !err && i < min_size(BATCH, now.count - first); i++)
			err = take(arg, first + i, &records[i]);
	}
	if (!err)
		file->seen = now;
	return err;
}

/* The header goes first, so that no change is missed if this process dies. */
int wf_av_file_write(struct wf_av_file *file, fi_addr_t addr, const struct wf_addr *given,
		     uint32_t *serial)
{
	struct wf_av_record record = {};
	struct header now = file->seen;
	int err;

	if (addr >= WF_AV_FILE_MAX)
		return -FI_ENOSPC;
	now.changes++;
	if (addr < now.count)
		now.rewritten = now.changes;
	else
		now.count = addr + 1;
	if (given) {
		record.addr = *given;
		record.serial = (uint32_t)now.changes ?: 1;
	}
	err = store(file, &now, sizeof(now), 0);
	if (err)
		return err;
	file->seen = now;
	*serial = record.serial;
	return store(file, &addr, sizeof(addr), offsetof(struct head, addrs[addr])) ?:
	       store(file, &record, sizeof(record), record_offset(addr));
}

void *wf_av_file_addrs(const struct wf_av_file *file)
{
	return (void *)file->head->addrs;
}

/* Opening and closing */

static int choose_path(struct wf_av_file *file, struct weft_domain *domain, const char *name)
{
	struct weft_domain_info info = {};
	char *at = file->path;

	if (strlen(name) > FI_NAME_MAX) {
		wf_warn(AV, "an address vector's name may have %d bytes\n", FI_NAME_MAX);
		return -FI_EINVAL;
	}
	weft_domain_query(domain, &info);
	at += sprintf(at, "/weft-av1-%u-%" PRIx64 "-%u-", geteuid(), info.node, info.job);
	for (const unsigned char *c = (const unsigned char *)name; *c; c++)
		at += sprintf(at, isascii(*c) && (isalnum(*c) || *c == '_') ? "%c" : "%%%02x", *c);
	return 0;
}

/* Under the lock. EAGAIN: its last user has removed it meanwhile. */
static int join(struct wf_av_file *file, bool read_only)
{
	static const struct header empty;
	struct stat status;
	int err = 0;

	if (fstat(file->fd, &status))
		return -errno;
	if (!status.st_nlink)
		return -EAGAIN;
	if (!is_alone(file))
		return status.st_size < (off_t)sizeof(struct head) ? -FI_EIO :
		       set_lock(file, PRESENT, F_RDLCK, false);

	if (read_only)
		err = -FI_ENOENT;
	else if (ftruncate(file->fd, 0) || ftruncate(file->fd, sizeof(struct head)))
		err = -errno;
	err = err ?: store(file, &empty, sizeof(empty), 0) ?:
	      set_lock(file, PRESENT, F_RDLCK, false);
	if (err)
		shm_unlink(file->path);
	return err;
}

static int open_once(struct wf_av_file *file, bool read_only)
{
	struct stat status;
	int err;

	file->fd = shm_open(file->path, O_RDWR | (read_only ? 0 : O_CREAT), 0600);
	if (file->fd < 0)
		return -errno;
	/* Another user may have taken the name, and would hold the lock for ever. */
	if (fstat(file->fd, &status) || status.st_uid != geteuid() || (status.st_mode & 0077))
		err = -FI_EACCES;
	else
		err = wf_av_file_lock(file) ?: join(file, read_only);
	wf_av_file_unlock(file);
	if (err)
		close(file->fd);
	return err;
}

int wf_av_file_open(struct weft_domain *domain, const char *name, bool read_only,
		    struct wf_av_file **out)
{
	struct wf_av_file *file = calloc(1, sizeof(*file));
	int err = file ? choose_path(file, domain, name) : -FI_ENOMEM;

	while (!err && (err = open_once(file, read_only)) == -EAGAIN)
		err = 0;
	if (err) {
		if (file && err != -FI_ENOENT && err != -FI_EINVAL)
			wf_warn(AV, "cannot use /dev/shm%s: %s\n", file->path, strerror(-err));
		free(file);
		return err;
	}
	file->head = mmap(NULL, sizeof(*file->head), PROT_READ, MAP_SHARED, file->fd, 0);
	if (file->head == MAP_FAILED) {
		wf_av_file_close(file);
		return -FI_ENOMEM;
	}
	*out = file;
	return 0;
}

/* The locks are dropped by hand, since a forked child may keep the file open. */
void wf_av_file_close(struct wf_av_file *file)
{
	if (!wf_av_file_lock(file) && is_alone(file))
		shm_unlink(file->path);
	set_lock(file, PRESENT, F_UNLCK, false);
	wf_av_file_unlock(file);
	if (file->head != MAP_FAILED)
		munmap((void *)file->head, sizeof(*file->head));
	close(file->fd);
	free(file);
}
