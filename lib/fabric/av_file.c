// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The file in which processes share a named address vector. It is POSIX shared memory that only
 * its user can open. A system call writes a record, so that a full file system is just an error,
 * and then the mapped header announces it.
 *
 * Every process that has it open holds a read lock on its byte PRESENT. Whoever can get a write
 * lock there is alone, and may remove the file: its last user on closing, or else any opener. The
 * lock on the byte TABLE covers joining and removing, and all writes.
 */
#include <ctype.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fabric/av_file.h"
#include "fabric/provider.h"

#define FOLDER	"/dev/shm"
#define PREFIX	"/weft-av1-%u-"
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
	struct wf_link link;	/* in open_files */
	int fd;
	struct head *head;
	struct header seen;
	char path[64 + 3 * FI_NAME_MAX];
};

static struct wf_link open_files = { &open_files, &open_files };
static pthread_mutex_t open_files_lock = PTHREAD_MUTEX_INITIALIZER;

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

int wf_av_file_read(struct wf_av_file *file,
		    int (*take)(void *arg, fi_addr_t addr, const struct wf_av_record *record),
		    void *arg)
{
	const struct header *header = &file->head->header;
	/* The three acquires pair with the releases in wf_av_file_write(), in reverse order. */
	struct header now = { .changes = load_acquire(&header->changes) };
	fi_addr_t first;
	int err;

	if (now.changes == file->seen.changes)
		return 0;
	now.rewritten = load_acquire(&header->rewritten);
	now.count = load_acquire(&header->count);
	first = now.rewritten == file->seen.rewritten ? file->seen.count : 0;
	err = now.count > WF_AV_FILE_MAX ? -FI_EIO : 0;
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
	err = store(file, &addr, sizeof(addr), offsetof(struct head, addrs[addr])) ?:
	      store(file, &record, sizeof(record), record_offset(addr));
	if (err)
		return err;
	/* These pair with the acquires in wf_av_file_read(), which then finds the record. */
	store_release(&file->head->header.count, now.count);
	store_release(&file->head->header.rewritten, now.rewritten);
	store_release(&file->head->header.changes, now.changes);
	file->seen = now;
	*serial = record.serial;
	return 0;
}

void *wf_av_file_addrs(const struct wf_av_file *file)
{
	return file->head->addrs;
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
	at += sprintf(at, PREFIX "%" PRIx64 "-%u-", geteuid(), info.node, info.job);
	for (const unsigned char *c = (const unsigned char *)name; *c; c++)
		at += sprintf(at, isascii(*c) && (isalnum(*c) || *c == '_') ? "%c" : "%%%02x", *c);
	return 0;
}

static int status_of(const struct wf_av_file *file, struct statx *status)
{
	return statx(file->fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, status);
}

/* Another user may have taken the name, and would hold the lock for ever. */
static int open_own(struct wf_av_file *file, int flags)
{
	struct statx status;

	file->fd = shm_open(file->path, O_RDWR | flags, 0600);
	if (file->fd < 0)
		return -errno;
	if (!status_of(file, &status) && status.stx_uid == geteuid() && !(status.stx_mode & 0077))
		return 0;
	close(file->fd);
	return -FI_EACCES;
}

/* Under the lock. If it has been removed already, its name may be another's by now. */
static void remove_if_alone(const struct wf_av_file *file)
{
	struct statx status;

	if (is_alone(file) && !status_of(file, &status) && status.stx_nlink)
		shm_unlink(file->path);
}

/* Those of this user's programs that have ended without closing them */
static void remove_abandoned(void)
{
	struct wf_av_file file;
	glob_t found;

	snprintf(file.path, sizeof(file.path), FOLDER PREFIX "*", geteuid());
	if (glob(file.path, GLOB_NOSORT, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		snprintf(file.path, sizeof(file.path), "%s", found.gl_pathv[i] + strlen(FOLDER));
		if (open_own(&file, 0))
			continue;
		if (!set_lock(&file, TABLE, F_WRLCK, false))
			remove_if_alone(&file);
		close(file.fd);
	}
	globfree(&found);
}

/* Under the lock. EAGAIN: it has been removed meanwhile. */
static int join(struct wf_av_file *file, bool read_only)
{
	static const struct header empty;
	struct statx status;
	int err = 0;

	if (status_of(file, &status))
		return -errno;
	if (!status.stx_nlink)
		return -EAGAIN;
	if (!is_alone(file))
		err = status.stx_size < sizeof(struct head) ? -FI_EIO : 0;
	else if (read_only)
		err = -FI_ENOENT;
	else if (ftruncate(file->fd, 0) || ftruncate(file->fd, sizeof(struct head)))
		err = -errno;
	else
		err = store(file, &empty, sizeof(empty), 0);
	if (err)
		return err;

	file->head = mmap(NULL, sizeof(*file->head), PROT_READ | PROT_WRITE, MAP_SHARED,
			  file->fd, 0);
	if (file->head == MAP_FAILED)
		return -errno;
	madvise(file->head, sizeof(*file->head), MADV_DONTFORK);
	err = set_lock(file, PRESENT, F_RDLCK, false);
	if (err)
		munmap(file->head, sizeof(*file->head));
	return err;
}

static int open_once(struct wf_av_file *file, bool read_only)
{
	int err = open_own(file, read_only ? 0 : O_CREAT);

	if (err)
		return err;
	err = wf_av_file_lock(file) ?: join(file, read_only);
	if (err) {
		remove_if_alone(file);
		close(file->fd);
	} else {
		wf_av_file_unlock(file);
	}
	return err;
}

/* A forked child would share the locks, and so keep them after its parent had died. */

static void hold_files(void)
{
	pthread_mutex_lock(&open_files_lock);
}

static void free_files(void)
{
	pthread_mutex_unlock(&open_files_lock);
}

static void drop_files(void)
{
	wf_list_for_each(link, &open_files)
		close(container_of(link, struct wf_av_file, link)->fd);
	wf_list_init(&open_files);
	free_files();
}

static void watch_forks(void)
{
	pthread_atfork(hold_files, free_files, drop_files);
}

int wf_av_file_open(struct weft_domain *domain, const char *name, bool read_only,
		    struct wf_av_file **out)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct wf_av_file *file = calloc(1, sizeof(*file));
	int err = file ? choose_path(file, domain, name) : -FI_ENOMEM;

	if (err) {
		free(file);
		return err;
	}
	pthread_once(&once, watch_forks);
	hold_files();
	remove_abandoned();
	do {
		err = open_once(file, read_only);
	} while (err == -EAGAIN);
	if (!err)
		wf_list_append(&open_files, &file->link);
	free_files();

	if (err && err != -FI_ENOENT)
		wf_warn(AV, "cannot use " FOLDER "%s: %s\n", file->path, strerror(-err));
	if (err)
		free(file);
	else
		*out = file;
	return err;
}

void wf_av_file_close(struct wf_av_file *file)
{
	hold_files();
	wf_list_remove(&file->link);
	if (!wf_av_file_lock(file))
		remove_if_alone(file);
	munmap(file->head, sizeof(*file->head));
	close(file->fd);
	free_files();
	free(file);
}
