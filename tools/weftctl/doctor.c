// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Each check ends in one finding. Those that depend on a failed one are left out. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weft.h>

#include "weftctl.h"

#define MEMLOCK_WANTED	(64 << 20)
#define FLOW_LOOKS	10
#define FLOW_PAUSE_US	100000

enum verdict { OK, UNKNOWN, WARNING, FAULT };

static unsigned int faults;

static void report(const char *check, enum verdict verdict, const struct problem *finding)
{
	static const char *const names[] = { "ok", "unknown", "warning", "fault" };

	faults += verdict == FAULT;
	if (json) {
		out_record("check");
		out_string("check", check);
		out_string("verdict", names[verdict]);
		out_string("problem", finding->name);
		out_string("cause", finding->cause);
		out_string("remedy", finding->remedy);
		out_record_end();
		return;
	}
	printf("%-8s%-9s%s\n", names[verdict], check, finding->cause);
	if (finding->remedy[0])
		printf("%17sremedy: %s\n", "", finding->remedy);
	fflush(stdout);
}

static printf_like(2, 3) void report_ok(const char *check, const char *format, ...)
{
	struct problem finding = { .name = "" };
	va_list args;

	va_start(args, format);
	vsnprintf(finding.cause, sizeof(finding.cause), format, args);
	va_end(args);
	report(check, OK, &finding);
}

static bool check_module(struct device *dev, struct pinger *pinger, const struct args *args)
{
	struct problem problem;

	if (!device_try_open(dev, &problem) || !pinger_init(pinger, dev, args, &problem)) {
		report("module", FAULT, &problem);
		return false;
	}
	report_ok("module", "ABI version %u, wire version %u, UDP port %u", dev->info.abi,
		  dev->info.wire_version, dev->info.port);
	return true;
}

/* Root can open the device whatever its mode, but should hear that users cannot. */
static void check_device(const struct device *dev)
{
	struct problem problem;
	struct stat st = {};

	if (!fstat(dev->fd, &st) && (st.st_mode & 0006) == 0006) {
		report_ok("device", "every user may open %s", WEFT_DEVICE);
		return;
	}
	problem_cause(&problem, "permissions", "%s has mode %o, which shuts some users out",
		      WEFT_DEVICE, st.st_mode & 0777);
	problem_remedy(&problem, "unless that is meant, run 'chmod 666 %s' and check the udev rule",
		       WEFT_DEVICE);
	report("device", WARNING, &problem);
}

static void check_iface(const struct device *dev)
{
	const char *chosen = getenv("WEFT_IFACE");
	bool own = chosen && *chosen;
	struct weft_iface first;
	struct problem problem;

	if (weft_ifaces(&first, 1) > 0) {
		report_ok("iface", "programs prefer %s", first.name);
		return;
	}
	chosen = own ? chosen : dev->info.tunables.iface;
	problem_cause(&problem, "iface", "no interface that is up has an address%s%s",
		      *chosen ? " and matches " : "", chosen);
	problem_remedy(&problem, "see 'ip address', and correct %s",
		       own ? "WEFT_IFACE" : "it or 'weftctl set iface='");
	report("iface", FAULT, &problem);
}

static void check_memlock(void)
{
	struct rlimit limit = {};
	struct problem problem;

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur == RLIM_INFINITY) {
		report_ok("memlock", "unlimited");
	} else if (limit.rlim_cur >= MEMLOCK_WANTED) {
		report_ok("memlock", "%" PRIu64 " MiB", (uint64_t)limit.rlim_cur >> 20);
	} else {
		problem_cause(&problem, "memlock", "the memlock limit is %" PRIu64 " KiB: %s",
			      (uint64_t)limit.rlim_cur >> 10,
			      "messages work, but one-sided operations can register no more");
		problem_remedy(&problem, "raise 'ulimit -l': memlock in %s, or %s",
			       "/etc/security/limits.conf", "LimitMEMLOCK= for the batch daemon");
		report("memlock", WARNING, &problem);
	}
}

static void check_key(const struct device *dev)
{
	char first[FINGERPRINT_TEXT], second[FINGERPRINT_TEXT];
	struct problem problem;

	format_fingerprint(first, &dev->info, 0);
	format_fingerprint(second, &dev->info, 1);
	if (dev->info.keys == 1) {
		report_ok("key", "one cluster key, with the fingerprint %s", first);
	} else if (dev->info.keys) {
		report_ok("key", "two cluster keys, with the fingerprints %s and %s", first,
			  second);
	} else {
		explain_no_key(&problem, &dev->info);
		report("key", WARNING, &problem);
	}
}

/*
 * Finds the link with the most dead flows, of those to @host unless that is NULL. The module
 * tests flows only while a link has users.
 */
static bool find_dead_flows(const struct device *dev, const struct host *host,
			    struct weft_link_info *worst)
{
	unsigned int count;
	struct weft_link_info *links = device_list(dev, WEFT_LIST_LINKS, sizeof(*links), &count);

	*worst = (struct weft_link_info){};
	for (const struct weft_link_info *link = links; link < links + count; link++) {
		if (link->users && link->best.dead_flows > worst->best.dead_flows &&
		    (!host || !memcmp(link->remote, host->ip, sizeof(host->ip))))
			*worst = *link;
	}
	free(links);
	return worst->best.dead_flows;
}

static void explain_flows(struct problem *problem, const struct weft_link_info *link,
			  unsigned int port)
{
	char peer[INET6_ADDRSTRLEN];

	format_address(peer, link->remote);
	if (link->best.flows || !link->best.reverse_flows) {
		problem_cause(problem, "dead-flows", "%u of %u source ports get no answer from %s",
			      link->best.dead_flows, link->best.dead_flows + link->best.flows, peer);
		problem_remedy(problem, link->best.flows ?
			       "the others are in use; look for a bad link in a bond or in ECMP" :
			       "see whether that node is up, and the network to it");
	} else if (link->flags & WEFT_LINK_TRANSLATED) {
		problem_cause(problem, "reverse-only", "a node behind NAT at %s %s", peer,
			      "is reached only by answering it, so it must always call first");
		problem_remedy(problem, "if others must call it, give it a routed address");
	} else {
		problem_cause(problem, "reverse-only", "%s %s", peer,
			      "is reached only by answering it, so it must always call first");
		problem_remedy(problem, "if others must call it, let UDP to port %u through %s",
			       port, "its firewall");
	}
}

static void check_flows(const struct device *dev, const struct host *host)
{
	struct weft_link_info link;
	struct problem problem;

	/* A new flow counts as dead until its first answer. */
	for (int look = 0; look < FLOW_LOOKS; look++) {
		if (!find_dead_flows(dev, host, &link)) {
			report_ok("flows", "no running job has met a source port that fails");
			return;
		}
		usleep(FLOW_PAUSE_US);
	}
	explain_flows(&problem, &link, dev->info.port);
	report("flows", WARNING, &problem);
}

static bool check_peer(const struct pinger *pinger, const struct host *host)
{
	struct problem problem;
	struct pong pong = {};

	if (!ping(pinger, host, &pong, &problem)) {
		report("peer", FAULT, &problem);
		return false;
	}
	report_ok("peer", "%s answered in %" PRIu64 " us%s", host->text, pong.time_us,
		  pong.node == pinger->dev->info.node ? ", and is this node" : "");
	return true;
}

/* The handshake has told the module the other end's MTU, which it never exceeds. */
static unsigned int agreed_mtu(const struct device *dev, const struct host *host)
{
	unsigned int count, mtu = UINT_MAX;
	struct weft_link_info *links = device_list(dev, WEFT_LIST_LINKS, sizeof(*links), &count);

	for (unsigned int i = 0; i < count; i++) {
		if (!memcmp(links[i].remote, host->ip, sizeof(host->ip)) && links[i].best.route_mtu)
			mtu = links[i].best.route_mtu;
	}
	free(links);
	return mtu;
}

static void check_mtu(const struct device *dev, const struct host *host)
{
	struct problem problem;
	struct path_mtu mtu;
	int err = measure_mtu(host, agreed_mtu(dev, host), &mtu);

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
}

static int doctor(const struct args *args)
{
	struct pinger pinger;
	struct device dev;
	struct host host;
	bool usable;

	if (args->count)
		parse_host(&host, args->word[0], args->family);

	out_list("checks");
	usable = check_module(&dev, &pinger, args);
	if (usable) {
		check_device(&dev);
		check_key(&dev);
		check_iface(&dev);
		check_flows(&dev, args->count ? &host : NULL);
	}
	check_memlock();
	if (usable && args->count && check_peer(&pinger, &host))
		check_mtu(&dev, &host);
	out_list_end();
	return faults ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command doctor_command = {
	.name = "doctor",
	.options = "t46",
	.max_words = 1,
	.run = doctor,
	.synopsis = "[HOST] [--timeout TIME] [-4|-6]",
	.help =
	"Check this node, and the way to HOST, and name the cause and the remedy of what\n"
	"is wrong. Run it as the user who has the trouble, in the same container or batch\n"
	"job. The exit status is 1 if there is a fault; warnings leave it 0.\n"
	"\n"
	"  -t, --timeout TIME  how long to wait for HOST; default: 3s\n"
	"  -4, -6              use only HOST's IPv4 or IPv6 address\n",
};
