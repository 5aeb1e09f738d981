// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* /dev/weft, and why it may not open. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "weftctl.h"

void problem_cause(struct problem *problem, const char *name, const char *format, ...)
{
	va_list args;

	problem->name = name;
	problem->remedy[0] = '\0';
	va_start(args, format);
	vsnprintf(problem->cause, sizeof(problem->cause), format, args);
	va_end(args);
}

void problem_remedy(struct problem *problem, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(problem->remedy, sizeof(problem->remedy), format, args);
	va_end(args);
}

void die_of(const struct problem *problem)
{
	die(EXIT_FAILURE, "%s%s%s", problem->cause, problem->remedy[0] ? ": " : "",
	    problem->remedy);
}

void explain_device(struct problem *problem, int error)
{
	bool absent = error == ENOENT || error == ENODEV || error == ENXIO;

	if (absent && access("/sys/module/weft", F_OK)) {
		problem_cause(problem, "no-module", "the weft module is not loaded");
		problem_remedy(problem, "run 'modprobe weft' as root; %s",
			       "under Secure Boot the module must be signed");
	} else if (absent) {
		problem_cause(problem, "no-device", "the module is loaded, but %s is missing here",
			      WEFT_DEVICE);
		problem_remedy(problem, "pass the host's %s into this container", WEFT_DEVICE);
	} else if (error == EACCES || error == EPERM) {
		problem_cause(problem, "permissions", "user %u may not open %s", geteuid(),
			      WEFT_DEVICE);
		problem_remedy(problem, "run 'chmod 666 %s' as root, %s", WEFT_DEVICE,
			       "and check the udev rule and any device cgroup");
	} else if (error == EADDRINUSE) {
		problem_cause(problem, "port-in-use", "another program has weft's UDP port");
		problem_remedy(problem, "find it with 'ss -ulpn' and stop it, %s",
			       "or load weft with another port= on all nodes");
	} else {
		problem_cause(problem, "error", "cannot use %s: %s", WEFT_DEVICE, strerror(error));
	}
}

static bool read_info(struct device *dev, struct problem *problem)
{
	if (ioctl(dev->fd, WEFT_IOC_NODE_INFO, &dev->info)) {
		if (errno != ENOTTY && errno != E2BIG) {
			explain_device(problem, errno);
			return false;
		}
		dev->info.abi = 0;
	}
	if (dev->info.abi == WEFT_ABI_VERSION)
		return true;
	problem_cause(problem, "version", "the module has ABI version %u, and these tools need %u",
		      dev->info.abi, WEFT_ABI_VERSION);
	problem_remedy(problem, "install the module that came with them, %s",
		       "then run 'rmmod weft; modprobe weft'");
	return false;
}

bool device_try_open(struct device *dev, struct problem *problem)
{
	memset(dev, 0, sizeof(*dev));
	dev->fd = open(WEFT_DEVICE, O_RDWR | O_CLOEXEC);
	if (dev->fd >= 0)
		return read_info(dev, problem);
	explain_device(problem, errno);
	return false;
}

void device_open(struct device *dev)
{
	struct problem problem;

	if (!device_try_open(dev, &problem))
		die_of(&problem);
}

void device_refresh(struct device *dev)
{
	struct problem problem;

	if (!read_info(dev, &problem))
		die_of(&problem);
}

int device_change(const struct device *dev, unsigned long command, const void *arg)
{
	if (!ioctl(dev->fd, command, arg))
		return 0;
	if (errno == EPERM)
		die(EXIT_FAILURE, "this needs root (CAP_NET_ADMIN, outside any user namespace)");
	return errno;
}

void *device_list(const struct device *dev, uint32_t kind, uint32_t size, unsigned int *count)
{
	struct weft_list list = { .kind = kind, .entry_size = size };
	char *entries = NULL;

	do {
		entries = must_have(reallocarray(entries, list.skip + WEFT_LIST_MAX, size));
		list.entries = (uintptr_t)(entries + (size_t)list.skip * size);
		list.count = WEFT_LIST_MAX;
		if (ioctl(dev->fd, WEFT_IOC_LIST, &list))
			die(EXIT_FAILURE, "cannot list the node's objects: %s", strerror(errno));
		list.skip += list.count;
	} while (list.count == WEFT_LIST_MAX);
	*count = list.skip;
	return entries;
}
