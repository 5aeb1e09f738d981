// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "weftctl.h"

#define COUNT(array)	(sizeof(array) / sizeof((array)[0]))

static const char *const path_names[] = { "any", "local", "wire", "verbs" };
static const char *const state_names[] = { "connecting", "open", "draining", "lingering", "ended" };
static const char *const wait_names[] = { "ack", "window", "peer", "reader", "response" };
static const char *const rail_names[] = { "untried", "down", "standby", "active" };

static const char *const stat_names[WEFT_STATS] = {
	[WEFT_STAT_TX_PACKETS] = "tx_packets",
	[WEFT_STAT_TX_BYTES] = "tx_bytes",
	[WEFT_STAT_RX_PACKETS] = "rx_packets",
	[WEFT_STAT_RX_BYTES] = "rx_bytes",
	[WEFT_STAT_RETRANSMITS] = "retransmits",
	[WEFT_STAT_TIMEOUTS] = "timeouts",
	[WEFT_STAT_NOT_READY] = "not_ready",
	[WEFT_STAT_KICKS] = "kicks",
	[WEFT_STAT_POLLED] = "polled",
	[WEFT_STAT_DGRAMS] = "dgrams",
	[WEFT_STAT_PUTS] = "puts",
	[WEFT_STAT_GETS] = "gets",
	[WEFT_STAT_ATOMICS] = "atomics",
	[WEFT_STAT_ATTENDED] = "attended",
	[WEFT_STAT_UNQUEUED] = "unqueued",
	[WEFT_STAT_DROP_MALFORMED] = "malformed",
	[WEFT_STAT_DROP_CHECKSUM] = "checksum",
	[WEFT_STAT_DROP_KEY] = "key",
	[WEFT_STAT_DROP_TOKEN] = "token",
	[WEFT_STAT_DROP_STALE] = "stale",
	[WEFT_STAT_DROP_MEMORY] = "memory",
	[WEFT_STAT_DROP_ROUTE] = "route",
	[WEFT_STAT_DROP_RATE] = "rate",
	[WEFT_STAT_DROP_QUEUE] = "queue",
	[WEFT_STAT_DROP_GAPS] = "gaps",
	[WEFT_STAT_DROP_TICKET] = "ticket",
	[WEFT_STAT_CONGESTED] = "congested",
	[WEFT_STAT_FAULTS] = "faults",
	[WEFT_STAT_BULK_TX_BYTES] = "bulk_tx_bytes",
	[WEFT_STAT_BULK_RX_BYTES] = "bulk_rx_bytes",
	[WEFT_STAT_BULK_UDP_BYTES] = "bulk_udp_bytes",
	[WEFT_STAT_BULK_RESETS] = "bulk_resets",
	[WEFT_STAT_REKEYS] = "rekeys",
};

/* A newer module may have values that this program has no name for. */
static const char *name_of(const char *const *names, size_t count, unsigned int value)
{
	return value < count ? names[value] : "unknown";
}

static void out_prefixed(const char *prefix, const char *name, uint64_t value)
{
	char full[32];

	snprintf(full, sizeof(full), "%s%s%s", prefix, *prefix ? "_" : "", name);
	out_number(full, value);
}

static void out_traffic(const char *prefix, const struct weft_traffic *traffic)
{
	out_prefixed(prefix, "tx_messages", traffic->tx_messages);
	out_prefixed(prefix, "tx_bytes", traffic->tx_bytes);
	out_prefixed(prefix, "rx_messages", traffic->rx_messages);
	out_prefixed(prefix, "rx_bytes", traffic->rx_bytes);
}

static void out_stats(const struct weft_node_info *info, int first, int last)
{
	for (int i = first; i <= last; i++)
		out_number(stat_names[i], info->stat[i]);
}

static void show_stats(const struct weft_node_info *info)
{
	out_record("counters");
	out_stats(info, WEFT_STAT_TX_PACKETS, WEFT_STAT_UNQUEUED);
	out_stats(info, WEFT_STAT_CONGESTED, WEFT_STATS - 1);
	out_record_end();

	out_record("drops");
	out_stats(info, WEFT_STAT_DROP_MALFORMED, WEFT_STAT_DROP_TICKET);
	/* Nothing is dropped for its port, but scripts may ask. */
	if (json)
		out_number("port", 0);
	out_record_end();
}

static void show_node(const struct weft_node_info *info)
{
	out_record("node");
	out_hex("id", info->node);
	out_number("port", info->port);
	out_number("abi", info->abi);
	out_number("wire_version", info->wire_version);
	out_number("keys", info->keys);
	out_string("encrypt", info->flags & WEFT_NODE_ENCRYPTS ? "on" : "off");
	out_record_end();

	for (int i = 0; i < WEFT_PATHS; i++) {
		out_record(path_names[i + 1]);
		out_traffic("", &info->traffic[i]);
		out_record_end();
	}
	show_stats(info);
}

static void show_cdm(const struct weft_cdm_info *cdm)
{
	char comm[sizeof(cdm->comm) + 1] = "";

	memcpy(comm, cdm->comm, sizeof(cdm->comm));
	out_record("cdm");
	out_number("serial", cdm->serial);
	out_number("ptag", cdm->ptag);
	out_user("user", cdm->uid);
	out_number("pid", cdm->pid);
	out_string("comm", comm);
	out_number("ids", cdm->ids);
	out_number("first_id", cdm->first_id);
	out_number("vcs", cdm->vcs);
	out_number("mrs", cdm->mrs);
	out_number("dgrams", cdm->dgrams);
	out_number("unsent_bytes", cdm->sq_bytes);
	out_number("unread_bytes", cdm->rx_bytes);
	for (int i = 0; i < WEFT_PATHS; i++) {
		if (json || cdm->traffic[i].tx_messages || cdm->traffic[i].rx_messages)
			out_traffic(path_names[i + 1], &cdm->traffic[i]);
	}
	out_record_end();
}

static void show_vc(const struct weft_vc_info *vc, uint32_t pid)
{
	const char *waits[COUNT(wait_names)];
	unsigned int wait_count = 0;

	for (size_t i = 0; i < COUNT(wait_names); i++) {
		if (vc->waits & 1U << i)
			waits[wait_count++] = wait_names[i];
	}
	out_record("vc");
	out_number("cdm", vc->cdm);
	out_number("pid", pid);
	out_number("ptag", vc->ptag);
	out_number("id", vc->id);
	out_address("peer", vc->peer.ip);
	out_number("peer_id", vc->peer.id);
	out_string("path", name_of(path_names, COUNT(path_names), vc->path));
	out_string("state", name_of(state_names, COUNT(state_names), vc->state));
	out_string("encrypted", vc->flags & WEFT_VC_ENCRYPTED ? "yes" : "no");
	out_words("waits", waits, wait_count);
	out_number("unacked_bytes", vc->unacked_bytes);
	out_number("unacked_ms", vc->unacked_ms);
	out_string("error", vc->error ? strerrorname_np(vc->error) ?: "unknown" : "none");
	out_record_end();
}

static int by_serial(const void *a, const void *b)
{
	const struct weft_cdm_info *x = a, *y = b;

	return (x->serial > y->serial) - (x->serial < y->serial);
}

static void show_cdms_and_vcs(const struct device *dev)
{
	unsigned int cdm_count, vc_count;
	struct weft_cdm_info *cdms = device_list(dev, WEFT_LIST_CDMS, sizeof(*cdms), &cdm_count);
	struct weft_vc_info *vcs = device_list(dev, WEFT_LIST_VCS, sizeof(*vcs), &vc_count);

	qsort(cdms, cdm_count, sizeof(*cdms), by_serial);
	out_list("cdms");
	for (unsigned int i = 0; i < cdm_count; i++)
		show_cdm(&cdms[i]);
	out_list_end();

	out_list("vcs");
	for (unsigned int i = 0; i < vc_count; i++) {
		struct weft_cdm_info key = { .serial = vcs[i].cdm }, *owner;

		owner = bsearch(&key, cdms, cdm_count, sizeof(*cdms), by_serial);
		show_vc(&vcs[i], owner ? owner->pid : 0);
	}
	out_list_end();
	free(vcs);
	free(cdms);
}

static void out_figures(const struct weft_rail_figures *figures)
{
	out_number("rtt_us", figures->rtt_us);
	out_number("cwnd", figures->cwnd);
	out_number("mtu", figures->mtu);
	out_number("route_mtu", figures->route_mtu);
	out_number("flows", figures->flows);
	out_number("dead_flows", figures->dead_flows);
	out_number("reverse_flows", figures->reverse_flows);
}

static void show_peers(const struct device *dev)
{
	unsigned int count;
	struct weft_link_info *links = device_list(dev, WEFT_LIST_LINKS, sizeof(*links), &count);

	out_list("peers");
	for (const struct weft_link_info *link = links; link < links + count; link++) {
		out_record("peer");
		out_address("address", link->remote);
		out_address("from", link->local);
		out_hex("node", link->node);
		out_number("link", link->serial);
		out_number("users", link->users);
		out_number("rails", link->rails);
		out_number("retransmits", link->retransmits);
		out_number("silent_ms", link->silent_ms);
		out_number("key_age_ms", link->key_age_ms);
		out_figures(&link->best);
		out_string("nat", link->flags & WEFT_LINK_TRANSLATED ? "yes" : "no");
		out_record_end();
	}
	out_list_end();
	free(links);
}

static void show_rails(const struct device *dev)
{
	unsigned int count;
	struct weft_rail_info *rails = device_list(dev, WEFT_LIST_RAILS, sizeof(*rails), &count);
	char iface[IF_NAMESIZE];

	out_list("rails");
	for (const struct weft_rail_info *rail = rails; rail < rails + count; rail++) {
		format_iface(iface, rail->ifindex);
		out_record("rail");
		out_address("address", rail->remote);
		out_address("from", rail->local);
		out_hex("node", rail->node);
		out_number("link", rail->link);
		out_string("state", name_of(rail_names, COUNT(rail_names), rail->state));
		out_string("iface", iface);
		out_number("megabits", rail->megabits);
		out_number("senders", rail->senders);
		out_number("tx_bytes", rail->tx_bytes);
		out_number("retransmits", rail->retransmits);
		out_figures(&rail->figures);
		out_record_end();
	}
	out_list_end();
	free(rails);
}

static int status(const struct args *args)
{
	struct device dev;

	device_open(&dev);
	show_node(&dev.info);
	show_jobs(&dev);
	show_cdms_and_vcs(&dev);
	show_peers(&dev);
	show_rails(&dev);
	return EXIT_SUCCESS;
}

const struct command status_command = {
	.name = "status",
	.run = status,
	.help =
	"Show this node, one record a line. Only root sees other users' jobs.\n"
	"\n"
	"  node                its identity, port, versions and number of cluster keys\n"
	"  local, wire, verbs  the messages and bytes that each path has carried\n"
	"  counters, drops     packets and operations; dropped packets, by cause\n"
	"  job                 each job, with use/limit for each quota\n"
	"  cdm                 each attached process\n"
	"  vc                  each connection: its path, what it waits for, and the\n"
	"                      age of its oldest unacknowledged data\n"
	"  peer                each link to another node: how long it has been silent,\n"
	"                      the figures of its best rail, and whether NAT is between\n"
	"  rail                each pair of addresses that a link tries: its state,\n"
	"                      interface, speed, bytes, round-trip time, window and MTU,\n"
	"                      the source ports that get an answer (flows) and that do\n"
	"                      not (dead_flows), and the peer's that this node answers\n"
	"                      instead (reverse_flows)\n",
};
