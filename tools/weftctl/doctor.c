// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Each check ends in one finding. Those that depend on a failed one are left out. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "weftctl.h"

#define MEMLOCK_WANTED	(64 << 20)
#define LOOKS		10
#define LOOK_PAUSE_US	100000
#define REFUSED_ONE_IN	100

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

	/* With no interface the job cannot be joined, and check_iface() says why. */
	if (!device_try_open(dev, &problem) ||
	    (weft_ifaces(NULL, 0) > 0 && !pinger_init(pinger, dev, args, &problem))) {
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
	struct weft_iface first;
	struct problem problem;

	if (find_iface(dev, &first, &problem))
		report_ok("iface", "programs prefer %s", first.name);
	else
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
			      "too little for RDMA hardware, though the other paths need none");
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

static void check_encryption(const struct device *dev)
{
	unsigned int job_count, vc_count, jobs_on = 0, wired = 0, vcs_on = 0;
	struct weft_job_info *jobs = device_list(dev, WEFT_LIST_JOBS, sizeof(*jobs), &job_count);
	struct weft_vc_info *vcs = device_list(dev, WEFT_LIST_VCS, sizeof(*vcs), &vc_count);

	for (unsigned int i = 0; i < job_count; i++)
		jobs_on += !!(jobs[i].spec.flags & WEFT_JOB_ENCRYPT);
	for (unsigned int i = 0; i < vc_count; i++) {
		wired += vcs[i].path == WEFT_PATH_WIRE;
		vcs_on += !!(vcs[i].flags & WEFT_VC_ENCRYPTED);
	}
	if (dev->info.flags & WEFT_NODE_ENCRYPTS)
		report_ok("encrypt", "all traffic with other nodes is encrypted");
	else if (jobs_on || vcs_on)
		report_ok("encrypt", "%u of %u jobs ask for it, and %u of %u connections have it",
			  jobs_on, job_count, vcs_on, wired);
	else
		report_ok("encrypt", "off: data goes in clear, unless a peer asks for encryption");
	free(vcs);
	free(jobs);
}

/* A new rail or flow does not work until its first answer. */
static bool persists(const struct device *dev, const struct host *host, link_test test,
		     struct problem *problem)
{
	for (int look = 0; look < LOOKS; look++) {
		if (!find_link(dev, host, test, problem))
			return false;
		usleep(LOOK_PAUSE_US);
	}
	return true;
}

static void check_rails(const struct device *dev, const struct host *host)
{
	struct problem problem;

	if (persists(dev, host, has_no_rail, &problem))
		report("rails", FAULT, &problem);
	else if (persists(dev, host, has_dead_rail, &problem))
		report("rails", WARNING, &problem);
	else
		report_ok("rails", "no running job has lost a rail");
}

static void check_flows(const struct device *dev, const struct host *host)
{
	struct problem problem;

	if (persists(dev, host, has_dead_flows, &problem))
		report("flows", WARNING, &problem);
	else
		report_ok("flows", "no running job has met a source port that fails");
}

static void check_tcp(const struct device *dev, const struct host *host)
{
	struct problem problem;

	if (find_link(dev, host, has_no_tcp, &problem))
		report("tcp", WARNING, &problem);
	else
		report_ok("tcp", "no running job has had to send its large transfers by UDP");
}

/* A few refusals are how a full queue slows a sender. */
static void check_queue(const struct device *dev)
{
	uint64_t refused = dev->info.stat[WEFT_STAT_DROP_QUEUE];
	uint64_t all = refused + dev->info.stat[WEFT_STAT_TX_PACKETS];
	struct problem problem;

	problem_cause(&problem, "queue-drops", "this node's qdisc or firewall has refused %" PRIu64
		      " of %" PRIu64 " packets since weft started here", refused, all);
	if (refused * REFUSED_ONE_IN <= all) {
		report_ok("queue", "%s", problem.cause);
		return;
	}
	problem_remedy(&problem, "if 'tc -s qdisc' shows drops, lengthen that queue or %s",
		       "use fq_codel; otherwise let weft's UDP through the output rules");
	report("queue", WARNING, &problem);
}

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

static void check_mtu(const struct device *dev, const struct host *host, uint64_t node)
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
}

static int doctor(const struct args *args)
{
	struct pinger pinger = {};
	struct pong pong = {};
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
		check_encryption(&dev);
		check_iface(&dev);
		check_rails(&dev, args->count ? &host : NULL);
		check_flows(&dev, args->count ? &host : NULL);
		check_tcp(&dev, args->count ? &host : NULL);
		check_queue(&dev);
	}
	check_memlock();
	if (usable && pinger.raw && args->count && check_peer(&pinger, &host, &pong))
		check_mtu(&dev, &host, pong.node);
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
