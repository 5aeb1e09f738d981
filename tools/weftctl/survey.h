/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef WEFTCTL_SURVEY_H
#define WEFTCTL_SURVEY_H

#include "weftctl.h"

#define SITES_MAX	256

/* A node that has the job, or may have. The first is this one. */
struct site {
	uint64_t node;
	uint8_t ip[16];
	bool expected;		/* the job has a connection to it */
	bool has_job;
	int error;		/* why it could not be asked, or 0 */
	struct weft_job_report job;
};

struct process {
	const struct site *site;
	struct weft_process_report is;
};

/* A rail that the job uses */
struct way {
	const struct site *site;
	struct weft_rail_report is;
};

struct survey {
	struct site sites[SITES_MAX];
	unsigned int site_count;
	unsigned int strangers;	/* met by rails that the job does not use */
	bool cut;		/* there was more than it takes */

	list_of(struct process, processes);
	list_of(struct way, ways);
};

/* The nodes that did not answer an @earlier survey are not waited for again. */
struct survey *survey_take(const struct asker *asker, const struct args *args,
			   const struct survey *earlier);
void survey_free(struct survey *s);
/* These return NULL if there is none. */
const struct site *survey_site(const struct survey *s, uint64_t node);
const struct process *survey_process(const struct survey *s, uint64_t node, uint64_t serial);
const struct process *survey_owner(const struct survey *s, const struct asker *asker, uint64_t node,
				   uint32_t id);
const struct way *survey_way(const struct survey *s, uint64_t node, uint64_t number);

#endif /* WEFTCTL_SURVEY_H */
