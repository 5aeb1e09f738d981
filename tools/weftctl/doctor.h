/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef WEFTCTL_DOCTOR_H
#define WEFTCTL_DOCTOR_H

#include "weftctl.h"

/* finding.c */

enum verdict { OK, UNKNOWN, WARNING, FAULT, VERDICTS };

struct findings {
	const struct host *host;	/* that is being checked, or NULL for this node */
	bool brief;		/* there are several, so text leaves out the checks that pass */
	unsigned int count[VERDICTS];
};

extern struct findings findings;

void print_finding(const char *check, enum verdict verdict, const struct problem *finding);
void report(const char *check, enum verdict verdict, const struct problem *finding);
printf_like(2, 3) void report_ok(const char *check, const char *format, ...);

/* doctor_hosts.c */

void check_hosts(const struct pinger *pinger, const struct hosts *hosts);

#endif /* WEFTCTL_DOCTOR_H */
