// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Socket addresses, whose port is the endpoint's id, and the cards that start with one. */
#include <linux/futex.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fabric/addr.h"
#include "fabric/card.h"

#define PAGE_MIN	4096

size_t wf_addr_len(const void *addr)
{
	sa_family_t family;

	memcpy(&family, addr, sizeof(family));
	if (family == AF_INET)
		return sizeof(struct sockaddr_in);
	return family == AF_INET6 ? sizeof(struct sockaddr_in6) : 0;
}

/* Callers pack addresses into byte arrays, and round their lengths up. */
int wf_addr_parse(const void *addr, size_t len, struct weft_name *name)
{
	size_t need;

	if (!addr || len < sizeof(struct sockaddr_in))
		return -FI_EINVAL;
	need = wf_addr_len(addr);
	if (!need || len < need)
		return -FI_EINVAL;
	return weft_name_from_sockaddr(addr, need, name);
}

/* A futex is the one way to ask that every sandbox allows. */
static bool is_readable(const uint8_t *page)
{
	return !syscall(SYS_futex, page, FUTEX_WAIT_PRIVATE, -1, &(struct timespec){}, NULL, 0) ||
	       errno != EFAULT;
}

/*
 * Copies the card that may lie @offset bytes after @known. A program may have kept only its
 * socket address, at the very end of its memory.
 */
static bool peek(uint8_t card[WF_CARD_SIZE], const uint8_t *known, size_t offset)
{
	size_t left = PAGE_MIN - (uintptr_t)known % PAGE_MIN;

	if (offset + WF_CARD_SIZE > left && !is_readable(known + left))
		return false;
	memcpy(card, known + offset, WF_CARD_SIZE);
	return true;
}

static bool is_card(const uint8_t bytes[WF_CARD_SIZE])
{
	return wf_addr_len(bytes) && wf_card_is_marked(bytes) && wf_card_is_whole(bytes);
}

int wf_addr_take(struct wf_addr *addr, const void *from, size_t len, bool cards)
{
	struct weft_contact contact;
	struct weft_name name;
	int err = wf_addr_parse(from, len, &name);

	if (err)
		return err;
	if (!cards || len < WF_CARD_SIZE || !wf_card_is_marked(from) ||
	    !peek(addr->bytes, from, 0) || !is_card(addr->bytes))
		return wf_addr_from_name(addr, &name);
	addr->len = WF_CARD_SIZE;
	return wf_card_read(addr->bytes, &contact) ? 0 : -FI_EINVAL;
}

bool wf_addr_are_cards(const void *array, size_t count)
{
	uint8_t card[WF_CARD_SIZE];

	if (wf_addr_len(array) && !wf_card_is_marked(array))
		return false;
	/* One that is damaged is known by its neighbour. */
	for (size_t i = 0; i < min_size(count, 2); i++)
		if (peek(card, array, i * WF_CARD_SIZE) && is_card(card))
			return true;
	return false;
}

int wf_addr_from_name(struct wf_addr *addr, const struct weft_name *name)
{
	int len = weft_name_to_sockaddr(name, (struct sockaddr *)addr->bytes, sizeof(addr->bytes));

	addr->len = len < 0 ? 0 : len;
	return len < 0 ? len : 0;
}

int wf_addr_from_contact(struct wf_addr *addr, const struct weft_contact *contact)
{
	struct weft_name first = wl_name(contact->ips[0], contact->id);
	int err = wf_addr_from_name(addr, &first);

	if (err)
		return err;
	wf_card_write(addr->bytes, contact);
	addr->len = WF_CARD_SIZE;
	return 0;
}

int wf_addr_give(const struct wf_addr *addr, void *to, size_t *len)
{
	size_t room = to ? *len : 0;
	struct wf_addr given = *addr;
	struct weft_name name;

	if (room < addr->len && !wf_addr_parse(addr->bytes, room, &name))
		wf_addr_from_name(&given, &name);
	if (room)
		memcpy(to, given.bytes, min_size(room, given.len));
	*len = given.len;
	return room < given.len ? -FI_ETOOSMALL : 0;
}

int wf_addr_copy_out(const struct weft_name *name, void *to, size_t *len)
{
	struct wf_addr addr;

	return wf_addr_from_name(&addr, name) ?: wf_addr_give(&addr, to, len);
}

int wf_addr_give_own(struct weft_domain *domain, const struct weft_name *name, bool cards,
		     void *to, size_t *len)
{
	struct weft_contact contact;
	struct wf_addr addr;

	if (!cards)
		return wf_addr_copy_out(name, to, len);
	return weft_domain_contact(domain, name, &contact) ?:
	       wf_addr_from_contact(&addr, &contact) ?: wf_addr_give(&addr, to, len);
}

int wf_addr_peer(struct weft_ep *ep, const struct wf_addr *addr, uint32_t offset,
		 struct weft_peer **peer)
{
	struct weft_contact contact;
	struct weft_name name;

	if (addr->len == WF_CARD_SIZE && wf_card_read(addr->bytes, &contact)) {
		contact.id += offset;
		return weft_peer_get_contact(ep, &contact, peer);
	}
	if (wf_addr_parse(addr->bytes, addr->len, &name))
		return -EINVAL;
	name.id += offset;
	return weft_peer_get(ep, &name, peer);
}

int wf_addr_store(const struct weft_name *name, void **addr, size_t *len)
{
	size_t room = sizeof(struct sockaddr_in6);
	void *copy = malloc(room);
	int err = copy ? wf_addr_copy_out(name, copy, &room) : -FI_ENOMEM;

	if (err) {
		free(copy);
		return err;
	}
	free(*addr);
	*addr = copy;
	*len = room;
	return 0;
}

static int look_up(const char *node, const char *service, int family, uint64_t flags,
		   struct weft_name *name)
{
	struct addrinfo hints = { .ai_family = family, .ai_socktype = SOCK_STREAM }, *list;
	int err = -FI_ENODATA;
	struct weft_name found;

	if (flags & FI_NUMERICHOST)
		hints.ai_flags |= AI_NUMERICHOST;
	if (!node)
		hints.ai_flags |= AI_PASSIVE;
	if (getaddrinfo(node, service ?: "0", &hints, &list))
		return err;
	for (struct addrinfo *at = list; at; at = at->ai_next) {
		if (weft_name_from_sockaddr(at->ai_addr, at->ai_addrlen, &found))
			continue;
		if (err || (wl_ip_is_v4(found.ip) && !wl_ip_is_v4(name->ip)))
			*name = found;
		err = 0;
	}
	freeaddrinfo(list);
	return err;
}

/* getaddrinfo() would take a larger number modulo 65536. */
static bool port_fits(const char *service)
{
	char *end;

	return strtoul(service, &end, 10) <= UINT16_MAX || *end;
}

int wf_addr_resolve(const char *node, const char *service, int family, uint64_t flags,
		    struct weft_name *name)
{
	char host[INET6_ADDRSTRLEN], port[8];

	if (node && (sscanf(node, "fi_sockaddr_in://%45[^:]:%7[0-9]", host, port) == 2 ||
		     sscanf(node, "fi_sockaddr_in6://[%45[^]]]:%7[0-9]", host, port) == 2)) {
		node = host;
		service = port;
	}
	if (service && !port_fits(service))
		return -FI_ENODATA;
	return look_up(node, service, family, flags, name);
}
