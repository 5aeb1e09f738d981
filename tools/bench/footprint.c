// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * What peers cost when nothing is happening. Memory is what the module and the
 * process are charged for in CGROUP, which this process joins.
 *
 *	footprint serve COUNT CGROUP	prints bytes for each peer, once COUNT have called
 *	footprint call COUNT HOST	is those peers, until the server has gone
 *	footprint mesh COUNT CGROUP	prints bytes for each of COUNT endpoints on this node,
 *					when each has sent a message to every other
 *	footprint idle COUNT HOST	calls with progress left to a thread, and prints the
 *					percentage of the CPUs' time that is used afterwards
 *					beyond what was before
 */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

#define SERVER_ID	4000
#define IDLE_SECONDS	30	/* the kernel gives its idle time in steps of 10 ms */

struct side {
	struct weft_domain *domain;
	struct weft_cq *cq;
	struct weft_ep *ep;
};

static int must(int result)
{
	if (result < 0)
		errx(1, "%s", strerror(-result));
	return result;
}

static FILE *open_in(const char *folder, const char *name, const char *mode)
{
	char path[256];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	file = fopen(path, mode);
	if (!file)
		err(1, "%s", path);
	return file;
}

static void join(const char *cgroup)
{
	FILE *file = open_in(cgroup, "cgroup.procs", "w");

	if (fputs("0", file) < 0 || fclose(file))
		err(1, "%s", cgroup);
}

static double charged(const char *cgroup)
{
	double sum = 0;
	char line[128];
	FILE *file;

	/* The kernel brings these figures up to date every two seconds. */
	sleep(3);
	file = open_in(cgroup, "memory.stat", "r");
	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, "anon ", 5) || !strncmp(line, "kernel ", 7))
			sum += strtod(strchr(line, ' '), NULL);
	fclose(file);
	return sum;
}

static void side_add_ep(struct side *side, uint32_t id)
{
	struct weft_ep_attr attr = { .name.id = id, .cq = side->cq };

	must(weft_ep_open(side->domain, &attr, &side->ep));
}

static struct side side_open(uint32_t flags, uint32_t id)
{
	struct side side;

	must(weft_domain_open(&(struct weft_domain_attr){ .flags = flags }, &side.domain));
	must(weft_cq_open(side.domain, 0, &side.cq));
	side_add_ep(&side, id);
	return side;
}

static int finish(const struct side *side)
{
	struct weft_completion done;

	must(weft_cq_wait(side->cq, &done, 1, -1));
	return done.status;
}

static struct weft_peer *greet(const struct side *side, const struct weft_name *name)
{
	struct weft_peer *peer;

	must(weft_peer_get(side->ep, name, &peer));
	must(weft_send(peer, "hello", 5, NULL));
	return peer;
}

static void hear(const struct side *side)
{
	char text[5];

	must(weft_recv(side->ep, text, sizeof(text), NULL));
	must(finish(side));
}

/* The first call is not counted, since it brings what all of a node's peers share. */
static void serve(int count, const char *cgroup)
{
	struct side side;
	double before;

	join(cgroup);
	side = side_open(0, SERVER_ID);
	hear(&side);
	before = charged(cgroup);
	side_add_ep(&side, SERVER_ID + 1);
	for (int i = 0; i < count; i++)
		hear(&side);
	printf("%.0f\n", (charged(cgroup) - before) / count);
}

static struct weft_peer *call_until_heard(const struct side *side, const char *host, uint32_t id)
{
	struct weft_name name;
	struct weft_peer *peer;

	must(weft_resolve(host, id, &name));
	while (peer = greet(side, &name), finish(side))
		usleep(200000);
	return peer;
}

static void call(int count, const char *host)
{
	struct side side = side_open(0, 0);
	struct weft_peer *first = call_until_heard(&side, host, SERVER_ID);
	struct weft_peer_info info;

	for (int i = 0; i < count; i++) {
		side_add_ep(&side, 0);
		call_until_heard(&side, host, SERVER_ID + 1);
	}
	while (!weft_peer_query(first, &info) && info.state == WEFT_PEER_CONNECTED)
		weft_cq_wait(side.cq, NULL, 0, 200);
}

static void mesh(int count, const char *cgroup)
{
	struct side *sides = calloc(count, sizeof(*sides));
	struct weft_name name;
	double before;

	if (!sides)
		must(-ENOMEM);
	join(cgroup);
	before = charged(cgroup);
	for (int i = 0; i < count; i++)
		sides[i] = side_open(0, 0);
	for (int i = 0; i < count * count; i++) {
		if (i / count == i % count)
			continue;
		must(weft_ep_name(sides[i % count].ep, &name));
		greet(&sides[i / count], &name);
		must(finish(&sides[i / count]));
		hear(&sides[i % count]);
	}
	printf("%.0f\n", (charged(cgroup) - before) / count);
	free(sides);
}

/* Seconds that the CPUs together have not been idle for */
static double busy(void)
{
	FILE *file = open_in("/proc", "uptime", "r");
	char line[64] = "", *idle;
	double up;

	if (!fgets(line, sizeof(line), file))
		errx(1, "cannot read the uptime");
	fclose(file);
	up = strtod(line, &idle);
	return up * (double)sysconf(_SC_NPROCESSORS_ONLN) - strtod(idle, NULL);
}

static double load(void)
{
	double before;

	sleep(1);
	before = busy();
	sleep(IDLE_SECONDS);
	return (busy() - before) / IDLE_SECONDS / (double)sysconf(_SC_NPROCESSORS_ONLN) * 100;
}

static void idle(int count, const char *host)
{
	double before = load();
	struct side side = side_open(WEFT_DOMAIN_AUTO, 0);

	for (int i = 0; i < count; i++) {
		side_add_ep(&side, 0);
		call_until_heard(&side, host, SERVER_ID);
	}
	printf("%.3f\n", load() - before);
}

int main(int argc, char **argv)
{
	int count = argc == 4 ? (int)strtol(argv[2], NULL, 10) : 0;

	if (count > 0 && !strcmp(argv[1], "serve"))
		serve(count, argv[3]);
	else if (count > 0 && !strcmp(argv[1], "call"))
		call(count, argv[3]);
	else if (count > 0 && !strcmp(argv[1], "mesh"))
		mesh(count, argv[3]);
	else if (count > 0 && !strcmp(argv[1], "idle"))
		idle(count, argv[3]);
	else
		errx(2, "usage: footprint serve|call|mesh|idle COUNT CGROUP|HOST");
	return 0;
}
