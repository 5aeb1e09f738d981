// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Socket addresses, whose port is the endpoint's id. */
#include <netdb.h>
#include <stdio.h>

#include "fabric/addr.h"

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

int wf_addr_copy_out(const struct weft_name *name, void *addr, size_t *len)
{
	struct sockaddr_in6 whole;
	int need = weft_name_to_sockaddr(name, (struct sockaddr *)&whole, sizeof(whole));
	size_t room = *len;

	if (need < 0)
		return need;
	if (addr)
		memcpy(addr, &whole, min_size(room, need));
	*len = need;
	return !addr || room < (size_t)need ? -FI_ETOOSMALL : 0;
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
