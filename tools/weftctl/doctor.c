// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Each check ends in one finding. Those that depend on a failed one are left out. */
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "doctor.h"

#define MEMLOCK_WANTED	(64 << 20)
#define LOOKS		10
#define LOOK_PAUSE_US	100000
#define REFUSED_ONE_IN	100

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
		report_ok("encrypt", "all traffic with other machines is encrypted");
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

static int doctor(const struct args *args)
{
	struct pinger pinger = {};
	const struct host *only;
	struct hosts hosts;
	struct device dev;
	bool usable;

	parse_hosts(&hosts, args);
	only = hosts.count == 1 ? hosts.at : NULL;

	out_list("checks");
	usable = check_module(&dev, &pinger, args);
	if (usable) {
		check_device(&dev);
		check_key(&dev);
		check_encryption(&dev);
		check_iface(&dev);
		check_rails(&dev, only);
		check_flows(&dev, only);
		check_tcp(&dev, only);
		check_queue(&dev);
	}
	check_memlock();
	if (usable && pinger.raw)
		check_hosts(&pinger, &hosts);
	out_list_end();
	free(hosts.at);
	return findings.count[FAULT] ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command doctor_command = {
	.name = "doctor",
	.options = "t46",
	.max_words = INT_MAX,
	.run = doctor,
	.synopsis = "[HOSTS]... [--timeout TIME] [-4|-6]",
	.help =
	"Check this node, and the way to each host, and name the cause and the remedy of\n"
	"what is wrong. HOSTS is a host, or a list such as 'login,node[01-16]'. Run it as\n"
	"the user who has the trouble, in the same container or batch job. The exit status\n"
	"is 1 if there is a fault; warnings leave it 0.\n"
	"\n"
	"  -t, --timeout TIME  how long to wait for each host; default: 3s\n"
	"  -4, -6              use only hosts' IPv4 or IPv6 addresses\n",
};
