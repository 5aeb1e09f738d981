// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* doctor's checks of other nodes, where nothing need run but the module. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "doctor.h"

#define RAILS_MAX	16	/* to one node */

/* The rails to a host that work, and that the caller's programs may use */
struct ways {
	unsigned int count;
	struct weft_rail_info rail[RAILS_MAX];
	struct trial trial[RAILS_MAX];
};

static bool check_peer(const struct pinger *pinger, const struct host *host, struct pong *pong)
{
	struct problem problem;

	if (!ping(pinger, host, pong, &problem)) {
		report("peer", FAULT, &problem);
		return false;
	}
	report_ok("peer", "%s answered in %" PRIu64 " us%s", host->text, pong->time_us,
		  pong->node == pinger->dev->info.node ? ", and is this node" : "");
	return true;
}

/* Returns false if large packets are known to vanish. */
static bool check_mtu(const struct device *dev, const struct host *host, uint64_t node)
{
	struct weft_rail_info rail = rail_to(dev, host, node);
	struct problem problem;
	struct path_mtu mtu;
	int err = measure_mtu(host, &rail, &mtu);

	if (err == -ETIMEDOUT) {
		problem_cause(&problem, "no-echo", "%s does not answer ICMP echoes", host->text);
		problem_remedy(&problem, "allow them, or compare mtu and route_mtu in %s",
			       "'weftctl status' during a large transfer");
		report("mtu", UNKNOWN, &problem);
	} else if (err) {
		problem_cause(&problem, "no-echo", "cannot send ICMP echoes: %s", strerror(-err));
		problem_remedy(&problem, "run this as root, or widen net.ipv4.ping_group_range");
		report("mtu", UNKNOWN, &problem);
	} else if (mtu.actual < mtu.claimed) {
		problem_cause(&problem, "mtu-black-hole",
			      "the MTU to %s is %u, but packets over %u bytes vanish silently",
			      host->text, mtu.claimed, mtu.actual);
		problem_remedy(&problem, "raise the MTU of the hop between, or lower the %s %u; %s",
			       "nodes' to", mtu.actual, "until then weft loses time finding it");
		report("mtu", FAULT, &problem);
	} else {
		report_ok("mtu", "packets of %u bytes pass", mtu.actual);
	}
	return err || mtu.actual >= mtu.claimed;
}

/* A module knows users only by their ids, and a default job only while it has processes. */
static void check_default_job(const struct asker *asker, const struct host *host, uint32_t there)
{
	struct problem problem;
	union weft_report here;

	if (there) {
		report_ok("job", "user %u has %u attached there", asker->uid, there);
	} else if (ask(asker, asker->dev->info.node, WEFT_ASK_JOB, 0, &here) ||
		   here.job.cdms <= 1) {
		report_ok("job", "the default job needs only that this user's id is %u there too",
			  asker->uid);
	} else {
		problem_cause(&problem, "user-id", "user %u has processes here, and none on %s",
			      asker->uid, host->text);
		problem_remedy(&problem, "if their peers run there, the user ids differ: %s",
			       "compare 'id -u' on both, or add a job for both ids");
		report("job", UNKNOWN, &problem);
	}
}

static void check_job(const struct asker *asker, const struct host *host, uint64_t node)
{
	union weft_report there = {};
	int error = ask(asker, node, WEFT_ASK_JOB, 0, &there);
	struct problem problem;

	if (error && error != ECONNREFUSED) {
		problem_cause(&problem, "error", "cannot ask %s: %s", host->text, strerror(error));
		report("job", UNKNOWN, &problem);
	} else if (asker->ptag == WEFT_PTAG_DEFAULT) {
		check_default_job(asker, host, there.job.cdms);
	} else if (error) {
		problem_cause(&problem, "peer-job", "job %u is not on %s, %s", asker->ptag,
			      host->text, "or has another cookie there");
		problem_remedy(&problem, "have root run the same 'weftctl job add' there as here");
		report("job", FAULT, &problem);
	} else if (asker->ptag == asker->dev->info.kept_to) {
		report_ok("job", "job %u is there", asker->ptag);
	} else if (!(there.job.flags & WEFT_JOB_ADMITS)) {
		problem_cause(&problem, "user-id", "job %u is on %s; user %u is not in it there",
			      asker->ptag, host->text, asker->uid);
		problem_remedy(&problem, "compare 'id -u' and 'weftctl job list' on both; %s",
			       "the job must admit the id that this user has there");
		report("job", WARNING, &problem);
	} else {
		report_ok("job", "job %u is there, and admits user %u", asker->ptag, asker->uid);
	}
}

/* Returns whether any rail loses packets of that size. */
static bool report_loss(const struct asker *asker, struct ways *ways, bool large)
{
	struct problem problem;
	bool lossy = false;

	measure_loss(asker, ways->trial, ways->count, large);
	for (unsigned int i = 0; i < ways->count; i++) {
		const struct trial *trial = &ways->trial[i];
		struct word iface = iface_word(ways->rail[i].ifindex);

		if (!loss_percent(trial))
			continue;
		problem_cause(&problem, "loss", "the way to %s by %s lost %u%% of %u round trips%s",
			      address_word(ways->rail[i].remote).s, iface.s, loss_percent(trial),
			      trial->sent, large ? " with full-sized packets" : "");
		problem_remedy(&problem, "see 'ip -s link show %s' on both, %s", iface.s,
			       "and the switches' error and drop counters");
		report("loss", WARNING, &problem);
		lossy = true;
	}
	return lossy;
}

static void check_loss(const struct asker *asker, struct ways *ways, bool large_too)
{
	unsigned int measured = 0;
	struct problem problem;

	if (report_loss(asker, ways, false) || (large_too && report_loss(asker, ways, true)))
		return;
	for (unsigned int i = 0; i < ways->count; i++)
		measured += !!ways->trial[i].sent;
	if (measured) {
		report_ok("loss", "%s packets come back, on %u rail%s",
			  large_too ? "small and full-sized" : "small", measured,
			  measured > 1 ? "s" : "");
		return;
	}
	problem_cause(&problem, "error", "no rail works that could be probed");
	report("loss", UNKNOWN, &problem);
}

/* Returns 0 or a negative errno. */
static int dial(int fd, const struct weft_rail_info *rail, uint16_t port, uint32_t timeout_ms)
{
	struct pollfd writable = { .fd = fd, .events = POLLOUT };
	socklen_t len = sizeof(int);
	struct sockaddr_storage to;
	int error;

	make_sockaddr(&to, rail->remote, port);
	if (follow_rail(fd, rail) ||
	    (connect(fd, (struct sockaddr *)&to, sizeof(to)) && errno != EINPROGRESS))
		return -errno;
	if (poll(&writable, 1, timeout_ms) < 1)
		return -ETIMEDOUT;
	return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &len) ? -errno : -error;
}

static void explain_bulk(const struct asker *asker, const struct weft_rail_info *rail)
{
	int fd = socket(is_ipv4(rail->remote) ? AF_INET : AF_INET6,
			SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	unsigned int port = asker->dev->info.port;
	int error = fd < 0 ? -errno : dial(fd, rail, port, asker->timeout_ms);
	struct problem problem;

	if (fd >= 0)
		close(fd);
	problem_cause(&problem, "no-tcp", "TCP port %u of %s: %s; %s", port,
		      address_word(rail->remote).s,
		      error ? strerror(-error) : "it connects, but data does not pass",
		      "large transfers will go by UDP, which is slower");
	problem_remedy(&problem, "let TCP to port %u through, %s", port,
		       error ? "and see that node's kernel log" :
			       "with packets as large as the MTU, and past no proxy");
	report("bulk", WARNING, &problem);
}

static void check_bulk(const struct asker *asker, struct ways *ways)
{
	unsigned int passed = 0;
	struct problem problem;

	for (unsigned int i = 0; i < ways->count; i++) {
		enum bulk_outcome outcome = try_bulk(asker, &ways->trial[i]);

		if (outcome == BULK_LOST) {
			explain_bulk(asker, &ways->rail[i]);
			return;
		}
		passed += outcome == BULK_BACK;
	}
	if (passed && passed == ways->count) {
		report_ok("bulk", "128 KiB go there and back as in a put and a get, on %u rail%s",
			  passed, passed > 1 ? "s" : "");
	} else if (ways->count) {
		problem_cause(&problem, "not-tried", "TCP was tried on %u of %u rails", passed,
			      ways->count);
		problem_remedy(&problem, "if that host is behind NAT, run this there; %s",
			       "a tunnel and a user's own namespace have only UDP");
		report("bulk", UNKNOWN, &problem);
	}
}

static void check_host(const struct pinger *pinger, const struct host *host, struct pong *pong)
{
	const struct device *dev = pinger->dev;
	struct asker asker = { dev, pinger->ptag, geteuid(), pinger->timeout_ms };
	struct ways ways = {};
	bool large_pass;

	if (!check_peer(pinger, host, pong))
		return;
	large_pass = check_mtu(dev, host, pong->node);
	if (pong->node == dev->info.node)
		return;
	check_job(&asker, host, pong->node);
	ways.count = rails_to(dev, host, pong->node, ways.rail, ways.trial, RAILS_MAX);
	check_loss(&asker, &ways, large_pass);
	check_bulk(&asker, &ways);
}

static unsigned int troubles(void)
{
	return findings.count[UNKNOWN] + findings.count[WARNING] + findings.count[FAULT];
}

void check_hosts(const struct pinger *pinger, const struct hosts *hosts)
{
	unsigned int passed = 0;
	struct problem summary;

	findings.brief = hosts->count > 1 && !json;
	for_each(host, hosts) {
		unsigned int before = troubles();
		struct pong pong = {};

		findings.host = host;
		check_host(pinger, host, &pong);
		passed += troubles() == before;
		problem_cause(&summary, "", "answered in %s, and passes every check",
			      us_word(pong.time_us).s);
		if (findings.brief && troubles() == before)
			print_finding("host", OK, &summary);
	}
	findings.host = NULL;
	if (findings.brief)
		printf("%u of %u hosts pass every check.\n", passed, hosts->count);
}
