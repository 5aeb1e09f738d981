// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What the module's numbers are called, in text, in JSON and in metrics. */
#include <string.h>

#include "weftctl.h"

const char *const stat_names[WEFT_STATS] = {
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

bool stat_is_drop(unsigned int stat)
{
	return stat >= WEFT_STAT_DROP_MALFORMED && stat <= WEFT_STAT_DROP_TICKET;
}

const char *path_name(unsigned int path)
{
	static const char *const names[] = { "any", "local", "wire", "verbs" };

	return name_of(names, COUNT(names), path);
}

const char *vc_state_name(unsigned int state)
{
	static const char *const names[] = {
		"connecting", "open", "draining", "lingering", "ended",
	};

	return name_of(names, COUNT(names), state);
}

const char *rail_state_name(unsigned int state)
{
	static const char *const names[] = { "untried", "down", "standby", "active" };

	return name_of(names, COUNT(names), state);
}

const char *error_name(unsigned int error)
{
	return error ? strerrorname_np(error) ?: "unknown" : "none";
}

unsigned int wait_names(const char *names[WAITS], uint32_t waits)
{
	static const char *const all[WAITS] = { "ack", "window", "peer", "reader", "response" };
	unsigned int count = 0;

	for (unsigned int i = 0; i < WAITS; i++)
		if (waits & 1U << i)
			names[count++] = all[i];
	return count;
}
