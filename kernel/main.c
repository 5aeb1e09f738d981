// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * weft, a software NIC. Documentation/architecture.rst is the map. A message leaves
 * through nic/sq.c, transport/output.c and net/udp.c, and arrives through net/udp.c,
 * transport/input.c and nic/rx.c.
 */
#include <linux/module.h>
#include <net/sock.h>

#include "device.h"
#include "net/skb.h"
#include "nic/fault.h"
#include "nic/netns.h"
#include "nic/poller.h"
#include "nic/vc.h"
#include "transport/keys.h"
#include "transport/port.h"

#define CREATE_TRACE_POINTS
#include "base/trace.h"

static int __init weft_init(void)
{
	int err;

	if (!weft_port || weft_port >= PROT_SOCK) {
		pr_err("weft: the port must be from 1 to %d\n", PROT_SOCK - 1);
		return -EINVAL;
	}

	weft_account_init();
	err = weft_keys_init();
	if (err)
		return err;
	err = weft_chans_init();
	if (err)
		goto keys;
	err = weft_vcs_init();
	if (err)
		goto chans;
	err = weft_faults_init();
	if (err)
		goto vcs;
	err = weft_poller_init();
	if (err)
		goto faults;
	err = weft_ports_init();
	if (err)
		goto poller;
	err = weft_nodes_init();
	if (err)
		goto ports;
	err = weft_device_init();
	if (err)
		goto node;
	return 0;

node:
	weft_nodes_exit();
	rcu_barrier();
	weft_timers_exit();
ports:
	weft_ports_exit();
poller:
	weft_poller_exit();
faults:
	weft_faults_exit();
vcs:
	weft_vcs_exit();
chans:
	weft_chans_exit();
keys:
	weft_keys_exit();
	return err;
}

static void __exit weft_exit(void)
{
	weft_device_exit();
	weft_faults_exit();
	weft_nodes_exit();
	weft_ports_exit();
	weft_poller_exit();
	rcu_barrier();
	weft_timers_exit();
	weft_skbs_exit();
	weft_vcs_exit();
	weft_chans_exit();
	weft_keys_exit();
}

module_init(weft_init);
module_exit(weft_exit);

MODULE_DESCRIPTION("A software NIC for clusters");
MODULE_LICENSE("Dual BSD/GPL");
