// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* weftctl status --json, which scripts depend on: fields may be added, but none may go. */
#include <stdio.h>
#include <string.h>

#include "weftctl.h"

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
	out_prefixed(prefix, "puts", traffic->puts);
	out_prefixed(prefix, "put_bytes", traffic->put_bytes);
	out_prefixed(prefix, "gets", traffic->gets);
	out_prefixed(prefix, "get_bytes", traffic->get_bytes);
}

static void out_stats(const struct weft_node_info *info, bool drops)
{
	for (int i = 0; i < WEFT_STATS; i++)
		if (stat_is_drop(i) == drops)
			out_number(stat_names[i], info->stat[i]);
}

static void show_stats(const struct weft_node_info *info)
{
	out_record("counters");
	out_stats(info, false);
	out_record_end();

	out_record("drops");
	out_stats(info, true);
	/* Nothing is dropped for its port, but scripts may ask. */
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
		out_record(path_name(i + 1));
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
	for (int i = 0; i < WEFT_PATHS; i++)
		out_traffic(path_name(i + 1), &cdm->traffic[i]);
	out_record_end();
}

static void show_vc(const struct weft_vc_info *vc, uint32_t pid)
{
	const char *waits[WAITS];
	unsigned int wait_count = wait_names(waits, vc->waits);

	out_record("vc");
	out_number("cdm", vc->cdm);
	out_number("pid", pid);
	out_number("ptag", vc->ptag);
	out_number("id", vc->id);
	out_address("peer", vc->peer.ip);
	out_number("peer_id", vc->peer.id);
	out_number("link", vc->link);
	out_string("path", path_name(vc->path));
	out_string("state", vc_state_name(vc->state));
	out_string("encrypted", vc->flags & WEFT_VC_ENCRYPTED ? "yes" : "no");
	out_words("waits", waits, wait_count);
	out_number("unacked_bytes", vc->unacked_bytes);
	out_number("unacked_ms", vc->unacked_ms);
	out_string("error", error_name(vc->error));
	out_record_end();
}

static void show_cdms_and_vcs(const struct snapshot *s)
{
	out_list("cdms");
	for_each(cdm, &s->cdms)
		show_cdm(cdm);
	out_list_end();

	out_list("vcs");
	for_each(vc, &s->vcs) {
		const struct weft_cdm_info *owner = snapshot_cdm(s, vc->cdm);

		show_vc(vc, owner ? owner->pid : 0);
	}
	out_list_end();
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

static void show_peers(const struct snapshot *s)
{
	out_list("peers");
	for_each(link, &s->links) {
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
}

static void show_rails(const struct snapshot *s)
{
	char iface[IF_NAMESIZE];

	out_list("rails");
	for_each(rail, &s->rails) {
		format_iface(iface, rail->ifindex);
		out_record("rail");
		out_address("address", rail->remote);
		out_address("from", rail->local);
		out_hex("node", rail->node);
		out_number("link", rail->link);
		out_string("state", rail_state_name(rail->state));
		out_string("iface", iface);
		out_number("megabits", rail->megabits);
		out_number("senders", rail->senders);
		out_number("tx_bytes", rail->tx_bytes);
		out_number("retransmits", rail->retransmits);
		out_figures(&rail->figures);
		out_record_end();
	}
	out_list_end();
}

void status_as_json(const struct snapshot *s)
{
	show_node(&s->info);
	show_jobs(s->jobs.at, s->jobs.count);
	show_cdms_and_vcs(s);
	show_peers(s);
	show_rails(s);
}
