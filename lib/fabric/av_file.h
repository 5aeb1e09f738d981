/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The file in which processes share a named address vector. */
#ifndef LIB_FABRIC_AV_FILE_H
#define LIB_FABRIC_AV_FILE_H

#include "fabric/objects.h"

#define WF_AV_FILE_MAX	WEFT_PEERS_MAX	/* records */

/* Another process has written it, and it may hold anything. */
struct wf_av_record {
	struct wf_addr addr;
	uint8_t reserved[3];
	uint32_t serial;	/* 0 if free; an address that is inserted again gets another */
};

/* Opens, or unless @read_only makes, the vector @name of this user, node and job. */
int wf_av_file_open(struct weft_domain *domain, const char *name, bool read_only,
		    struct wf_av_file **file);
void wf_av_file_close(struct wf_av_file *file);
/* An array that has each address that has been inserted at its own index */
void *wf_av_file_addrs(const struct wf_av_file *file);
/* Shows @take each record that may have changed since the last success. It waits for nobody. */
int wf_av_file_read(struct wf_av_file *file,
		    int (*take)(void *arg, fi_addr_t addr, const struct wf_av_record *record),
		    void *arg);

/* The lock keeps other writers out. */
int wf_av_file_lock(struct wf_av_file *file);
void wf_av_file_unlock(struct wf_av_file *file);
/* Under the lock, after a read. Stores @given and gives its serial, or frees the record. */
int wf_av_file_write(struct wf_av_file *file, fi_addr_t addr, const struct wf_addr *given,
		     uint32_t *serial);

#endif /* LIB_FABRIC_AV_FILE_H */
