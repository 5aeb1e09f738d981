// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Writing and reading cards. They come from other nodes, and may hold anything. */
#include <endian.h>

#include "fabric/card.h"

#define MARK_SIZE	4
#define GROUPS		8	/* in an IPv6 address */
#define V4_AT		12	/* in a mapped address */

static const uint8_t mark[MARK_SIZE] = { 0x77, 0x65, 0x66, 1 };	/* "wef", and a version */

/* Where things are in the socket address */
struct head {
	uint8_t size, ip, ip_size, mark, check;
};

/* What follows it */
struct body {
	uint64_t node;
	uint8_t count;
	uint8_t v6;
} __attribute__((packed));

static const struct head *head_of(const uint8_t *card)
{
	static const struct head v4 = {
		.size = sizeof(struct sockaddr_in),
		.ip = offsetof(struct sockaddr_in, sin_addr),
		.ip_size = sizeof(struct in_addr),
		.mark = offsetof(struct sockaddr_in, sin_zero),
		.check = offsetof(struct sockaddr_in, sin_zero) + MARK_SIZE,
	}, v6 = {
		.size = sizeof(struct sockaddr_in6),
		.ip = offsetof(struct sockaddr_in6, sin6_addr),
		.ip_size = sizeof(struct in6_addr),
		.mark = offsetof(struct sockaddr_in6, sin6_flowinfo),
		.check = offsetof(struct sockaddr_in6, sin6_scope_id),
	};
	sa_family_t family;

	memcpy(&family, card, sizeof(family));
	return family == AF_INET ? &v4 : &v6;
}

/* FNV-1a. The port is left out, so that a program can name another id on the same node. */
static uint32_t check_of(const uint8_t *card)
{
	const struct head *head = head_of(card);
	uint32_t hash = 0x811c9dc5;

	for (size_t i = head->ip; i < WF_CARD_SIZE; i++)
		if (i < head->ip + head->ip_size || i >= head->size)
			hash = (hash ^ card[i]) * 0x01000193;
	return htole32(hash);
}

bool wf_card_is_marked(const uint8_t *card)
{
	return !memcmp(card + head_of(card)->mark, mark, MARK_SIZE);
}

bool wf_card_is_whole(const uint8_t card[WF_CARD_SIZE])
{
	uint32_t check = check_of(card);

	return !memcmp(card + head_of(card)->check, &check, sizeof(check));
}

/* Returns the length. */
static size_t pack(uint8_t to[1 + 16], const uint8_t ip[16])
{
	size_t len = 1;

	if (wl_ip_is_v4(ip)) {
		memcpy(to, ip + V4_AT, 4);
		return 4;
	}
	to[0] = 0;
	for (size_t group = 0; group < GROUPS; group++, ip += 2) {
		if (!ip[0] && !ip[1])
			continue;
		to[0] |= 1 << group;
		memcpy(to + len, ip, 2);
		len += 2;
	}
	return len;
}

/* @ip is zeros. Returns the length, or 0 if that is more than @room. */
static size_t unpack(uint8_t ip[16], const uint8_t *from, size_t room, bool v6)
{
	size_t len = 1;

	if (!room || room < (v6 ? 1 + 2 * (size_t)__builtin_popcount(from[0]) : 4))
		return 0;
	if (!v6) {
		memset(ip + V4_AT - 2, 0xff, 2);
		memcpy(ip + V4_AT, from, 4);
		return 4;
	}
	for (size_t group = 0; group < GROUPS; group++, ip += 2) {
		if (!(from[0] & 1 << group))
			continue;
		memcpy(ip, from + len, 2);
		len += 2;
	}
	return len;
}

void wf_card_write(uint8_t card[WF_CARD_SIZE], const struct weft_contact *contact)
{
	struct body body = { .node = htole64(contact->node) };
	const struct head *head = head_of(card);
	size_t at = head->size + sizeof(body);
	uint32_t check;

	for (uint32_t i = 1; i < contact->count; i++) {
		uint8_t packed[1 + 16];
		size_t len = pack(packed, contact->ips[i]);

		if (at + len > WF_CARD_SIZE)
			continue;
		memcpy(card + at, packed, len);
		at += len;
		body.v6 |= !wl_ip_is_v4(contact->ips[i]) << body.count++;
	}
	memset(card + at, 0, WF_CARD_SIZE - at);
	memcpy(card + head->size, &body, sizeof(body));
	memcpy(card + head->mark, mark, MARK_SIZE);
	check = check_of(card);
	memcpy(card + head->check, &check, sizeof(check));
}

bool wf_card_read(const uint8_t card[WF_CARD_SIZE], struct weft_contact *contact)
{
	const struct head *head = head_of(card);
	size_t at = head->size + sizeof(struct body);
	struct weft_name first;
	struct body body;

	memcpy(&body, card + head->size, sizeof(body));
	if (!body.node || body.count >= WEFT_CONTACT_IPS ||
	    weft_name_from_sockaddr((const struct sockaddr *)card, head->size, &first) ||
	    !wl_ip_is_unicast(first.ip))
		return false;
	*contact = (struct weft_contact){ .node = le64toh(body.node), .id = first.id };
	memcpy(contact->ips[contact->count++], first.ip, sizeof(first.ip));
	for (unsigned int i = 0; i < body.count; i++) {
		uint8_t *ip = contact->ips[contact->count++];
		size_t len = unpack(ip, card + at, WF_CARD_SIZE - at, body.v6 & 1 << i);

		if (!len || !wl_ip_is_unicast(ip))
			return false;
		at += len;
	}
	return true;
}
