// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A ping is a datagram to an id that nobody holds: the refusal shows that weft is there. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "weftctl.h"

#define UNUSED_ID	(WEFT_ID_ANY - 1)

uint64_t now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000ULL + now.tv_nsec / 1000;
}

static void explain_job(struct problem *problem, int error, uint32_t ptag, uint32_t kept_to)
{
	if (error == EDQUOT && ptag == WEFT_PTAG_DEFAULT) {
		problem_cause(problem, "quota", "the default job of user %u is at a quota",
			      geteuid());
		problem_remedy(problem, "find it with 'weftctl job list'; raise it with %s",
			       "'weftctl set'");
	} else if (error == EDQUOT) {
		problem_cause(problem, "quota", "job %u is at a quota", ptag);
		problem_remedy(problem, "find it with 'weftctl job list'; raise it with %s",
			       "'weftctl job add'");
	} else if (error == EACCES && kept_to) {
		problem_cause(problem, "job", "job %u (WEFT_JOB) is closed to this process, %s %u",
			      ptag, "whose cgroup keeps it to job", kept_to);
		problem_remedy(problem, "unset WEFT_JOB");
	} else if (error == ENOENT || error == EACCES) {
		problem_cause(problem, "job", "job %u (WEFT_JOB) %s", ptag,
			      error == ENOENT ? "is not on this node" : "is closed to this user");
		problem_remedy(problem, "unset WEFT_JOB, or have root run 'weftctl job add'");
	} else {
		explain_device(problem, error);
	}
}

static const char *own_iface(void)
{
	const char *chosen = getenv("WEFT_IFACE");

	return chosen && *chosen ? chosen : NULL;
}

bool find_iface(const struct device *dev, struct weft_iface *iface, struct problem *problem)
{
	const char *chosen = own_iface() ?: dev->info.tunables.iface;

	if (weft_ifaces(iface, 1) > 0)
		return true;
	problem_cause(problem, "iface", "no interface that is up has an address%s%s",
		      *chosen ? " and matches " : "", chosen);
	problem_remedy(problem, "see 'ip address', and correct %s",
		       own_iface() ? "WEFT_IFACE" : "it or 'weftctl set iface='");
	return false;
}

/* In the job that the caller's programs would join, and on their addresses */
bool pinger_init(struct pinger *pinger, const struct device *dev, const struct args *args,
		 struct problem *problem)
{
	const char *job = getenv("WEFT_JOB");
	struct weft_domain_attr attr = {
		.flags = WEFT_DOMAIN_JOB,
		.job = job && *job ? parse_number("WEFT_JOB", job, 0, UINT32_MAX) : 0,
	};
	int err;

	attr.job = attr.job ?: dev->info.kept_to;
	pinger->dev = dev;
	pinger->ptag = attr.job;
	pinger->id = WEFT_ID_AUTO;
	pinger->timeout_ms = parse_ms("--timeout", args->timeout ?: "3s", 1, WEFT_TIMEOUT_MAX_MS);
	err = weft_raw_open(&attr, &pinger->raw) ?: weft_raw_ids_alloc(pinger->raw, &pinger->id, 1);
	if (err)
		explain_job(problem, -err, attr.job, dev->info.kept_to);
	return !err;
}

static void explain_no_route(struct problem *problem, const char *host,
			     const struct weft_node_info *info)
{
	const char *chosen = own_iface() ?: info->tunables.iface;

	problem_cause(problem, "no-route", "there is no route to %s%s%s", host,
		      *chosen ? " from " : "", chosen);
	if (*chosen)
		problem_remedy(problem, "use the peer's address on that network, or change %s",
			       own_iface() ? "WEFT_IFACE" : "'weftctl set iface='");
	else
		problem_remedy(problem, "check the address, and 'ip route get %s'", host);
}

static void explain_refusal(struct problem *problem, const char *host,
			    const struct weft_node_info *info)
{
	if (!info->keys) {
		explain_no_key(problem, info);
		return;
	}
	problem_cause(problem, "different-keys",
		      "%s has no cluster key in common with this node", host);
	problem_remedy(problem, "compare 'weftctl key show' on both; as root, %s",
		       "copy /etc/weft/key from one to the other and run 'weftctl apply' there");
}

static void explain_ping(struct problem *problem, int error, const char *host,
			 const struct weft_node_info *info)
{
	unsigned int port = info->port;

	switch (error) {
	case ETIMEDOUT:
		problem_cause(problem, "blocked", "no answer from %s on UDP port %u", host, port);
		problem_remedy(problem, "if it is up, let UDP to port %u through %s", port,
			       "the firewalls of both nodes");
		break;
	case ENOPROTOOPT:
		problem_cause(problem, "no-peer-module",
			      "weft is not listening on UDP port %u of %s", port, host);
		problem_remedy(problem, "run 'weftctl doctor' there: it %s, and %s. %s",
			       "shows a missing module or another port",
			       "starts weft in a network namespace that has not used it yet",
			       "If all is well there, a firewall rejects the port");
		break;
	case EPROTONOSUPPORT:
		problem_cause(problem, "peer-version",
			      "%s has no wire protocol version in common with this node", host);
		problem_remedy(problem, "load the same release of weft on both");
		break;
	case EKEYREJECTED:
		explain_refusal(problem, host, info);
		break;
	case ENETUNREACH:
		explain_no_route(problem, host, info);
		break;
	default:
		problem_cause(problem, "error", "cannot reach %s: %s", host, strerror(error));
	}
}

static int exchange(const struct pinger *pinger, const struct host *host, uint64_t *node)
{
	struct weft_name peer = { .id = UNUSED_ID };
	struct weft_exchange answer;
	int err;

	memcpy(peer.ip, host->ip, sizeof(peer.ip));
	err = weft_raw_post(pinger->raw, 0, pinger->id, &peer, NULL, 0);
	if (err)
		return err;
	while ((err = weft_raw_wait(pinger->raw, NULL, pinger->timeout_ms, &answer))) {
		if (err == -ETIMEDOUT)
			weft_raw_cancel(pinger->raw, 0);
		else if (err != -EINTR)
			return err;
	}
	*node = answer.node;
	if (answer.status == -ECANCELED)
		return -ETIMEDOUT;
	return answer.status == -ECONNREFUSED ? 0 : answer.status;
}

bool ping(const struct pinger *pinger, const struct host *host, struct pong *pong,
	  struct problem *problem)
{
	uint64_t start = now_us();
	int error = exchange(pinger, host, &pong->node);

	pong->time_us = now_us() - start;
	if (error)
		explain_ping(problem, -error, host->text, &pinger->dev->info);
	return !error;
}

/* @problem is NULL if there was an answer. */
static void show_ping(const struct host *host, const struct pong *pong,
		      const struct problem *problem)
{
	if (json) {
		out_record("ping");
		out_string("address", host->text);
		if (problem) {
			out_string("problem", problem->name);
			out_string("cause", problem->cause);
			out_string("remedy", problem->remedy);
		} else {
			out_hex("node", pong->node);
			out_number("time_us", pong->time_us);
		}
		out_record_end();
	} else if (problem) {
		puts(problem->cause);
	} else {
		printf("answer from %s: node=0x%016" PRIx64 " time_us=%" PRIu64 "\n", host->text,
		       pong->node, pong->time_us);
	}
	fflush(stdout);
}

static int ping_repeatedly(const struct args *args)
{
	uint32_t count = parse_number("--count", args->repeat ?: "3", 1, UINT32_MAX), answered = 0;
	uint32_t pause = parse_ms("--interval", args->interval ?: "200ms", 0, WEFT_TIMEOUT_MAX_MS);
	struct problem problem = {};
	struct weft_iface iface;
	struct pinger pinger;
	struct device dev;
	struct host host;

	parse_host(&host, args->word[0], args->family);
	device_open(&dev);
	if (!find_iface(&dev, &iface, &problem) || !pinger_init(&pinger, &dev, args, &problem))
		die_of(&problem);

	out_list("pings");
	for (uint32_t i = 0; i < count; i++) {
		struct pong pong = {};
		bool ok;

		if (i)
			usleep(pause * 1000);
		ok = ping(&pinger, &host, &pong, &problem);
		show_ping(&host, &pong, ok ? NULL : &problem);
		answered += ok;
	}
	out_list_end();

	if (json) {
		out_number("sent", count);
		out_number("answered", answered);
	} else {
		printf("%u of %u answered%s%s\n", answered, count, problem.remedy[0] ? ": " : "",
		       problem.remedy);
	}
	return answered == count ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command ping_command = {
	.name = "ping",
	.options = "cit46",
	.min_words = 1,
	.max_words = 1,
	.run = ping_repeatedly,
	.synopsis = "HOST [--count N] [--interval TIME] [--timeout TIME] [-4|-6]",
	.help =
	"Ask weft on HOST, a name or an address, for an answer. Nothing need run there\n"
	"but the module. Like a program, it keeps to WEFT_IFACE or the node's iface.\n"
	"The exit status is 0 if every ping was answered.\n"
	"\n"
	"  -c, --count N        default: 3\n"
	"  -i, --interval TIME  between pings; default: 200ms\n"
	"  -t, --timeout TIME   for each ping; default: 3s\n"
	"  -4, -6               use only HOST's IPv4 or IPv6 address\n",
};
