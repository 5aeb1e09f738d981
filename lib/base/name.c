// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Names, and their other spellings. */
#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "base/name.h"

static const uint8_t v4_prefix[12] = { [10] = 0xff, [11] = 0xff };
const uint8_t wl_ip_loopback[16] = { [10] = 0xff, 0xff, 127, 0, 0, 1 };

bool wl_ip_is_v4(const uint8_t ip[16])
{
	return !memcmp(ip, v4_prefix, sizeof(v4_prefix));
}

bool wl_ip_is_any(const uint8_t ip[16])
{
	return !memcmp(ip, &in6addr_any, 16) ||
	       (wl_ip_is_v4(ip) && !memcmp(ip + 12, &in6addr_any, 4));
}

bool wl_ip_is_loopback(const uint8_t ip[16])
{
	return wl_ip_is_v4(ip) ? ip[12] == IN_LOOPBACKNET : !memcmp(ip, &in6addr_loopback, 16);
}

bool wl_ip_is_link_local(const uint8_t ip[16])
{
	return ip[0] == 0xfe && (ip[1] & 0xc0) == 0x80;
}

bool wl_ip_is_unicast(const uint8_t ip[16])
{
	uint32_t v4;

	if (!wl_ip_is_v4(ip))
		return ip[0] != 0xff && !wl_ip_is_any(ip) && !wl_ip_is_link_local(ip);
	memcpy(&v4, ip + sizeof(v4_prefix), sizeof(v4));
	v4 = ntohl(v4);
	return v4 != INADDR_ANY && v4 != INADDR_BROADCAST && !IN_MULTICAST(v4);
}

void wl_contact_add(struct weft_contact *contact, const uint8_t ip[16])
{
	for (uint32_t i = 0; i < contact->count; i++)
		if (!memcmp(contact->ips[i], ip, 16))
			return;
	if (contact->count < WEFT_CONTACT_IPS)
		memcpy(contact->ips[contact->count++], ip, 16);
}

int weft_name_from_sockaddr(const struct sockaddr *sa, size_t len, struct weft_name *name)
{
	struct sockaddr_in6 v6;
	struct sockaddr_in v4;

	/* Copied, since it need not be aligned. */
	if (sa && name && len == sizeof(v4)) {
		memcpy(&v4, sa, len);
		if (v4.sin_family != AF_INET)
			return -EINVAL;
		memcpy(name->ip, v4_prefix, sizeof(v4_prefix));
		memcpy(name->ip + sizeof(v4_prefix), &v4.sin_addr, sizeof(v4.sin_addr));
		name->id = ntohs(v4.sin_port);
		return 0;
	}
	if (!sa || !name || len != sizeof(v6))
		return -EINVAL;
	memcpy(&v6, sa, len);
	if (v6.sin6_family != AF_INET6 || wl_ip_is_link_local(v6.sin6_addr.s6_addr))
		return -EINVAL;
	*name = wl_name(v6.sin6_addr.s6_addr, ntohs(v6.sin6_port));
	return 0;
}

int weft_name_to_sockaddr(const struct weft_name *name, struct sockaddr *sa, size_t size)
{
	struct sockaddr_in6 v6 = { .sin6_family = AF_INET6 };
	struct sockaddr_in v4 = { .sin_family = AF_INET };
	size_t len;

	if (!name || !sa)
		return -EINVAL;
	if (name->id > UINT16_MAX)
		return -ERANGE;
	len = wl_ip_is_v4(name->ip) ? sizeof(v4) : sizeof(v6);
	if (size < len)
		return -ENOSPC;

	v4.sin_port = htons(name->id);
	v6.sin6_port = v4.sin_port;
	memcpy(&v4.sin_addr, name->ip + sizeof(v4_prefix), sizeof(v4.sin_addr));
	memcpy(&v6.sin6_addr, name->ip, sizeof(v6.sin6_addr));
	memcpy(sa, len == sizeof(v4) ? (void *)&v4 : (void *)&v6, len);
	return (int)len;
}

char *weft_name_format(const struct weft_name *name, char text[WEFT_NAME_STRLEN])
{
	char ip[INET6_ADDRSTRLEN];

	if (!name || !text)
		return NULL;
	if (wl_ip_is_v4(name->ip))
		snprintf(text, WEFT_NAME_STRLEN, "%s:%u",
			 inet_ntop(AF_INET, name->ip + sizeof(v4_prefix), ip, sizeof(ip)),
			 name->id);
	else
		snprintf(text, WEFT_NAME_STRLEN, "[%s]:%u",
			 inet_ntop(AF_INET6, name->ip, ip, sizeof(ip)), name->id);
	return text;
}

int weft_resolve(const char *host, uint32_t id, struct weft_name *name)
{
	struct addrinfo hints = { .ai_socktype = SOCK_DGRAM }, *list;
	char bare[INET6_ADDRSTRLEN];
	int err = -ENXIO, result;
	size_t len;

	if (!host || !name)
		return -EINVAL;
	len = strlen(host);
	if (len > 2 && len - 2 < sizeof(bare) && host[0] == '[' && host[len - 1] == ']') {
		snprintf(bare, len - 1, "%s", host + 1);
		host = bare;
		hints.ai_family = AF_INET6;
		hints.ai_flags = AI_NUMERICHOST;
	}

	result = getaddrinfo(host, NULL, &hints, &list);
	if (result)
		return result == EAI_MEMORY ? -ENOMEM : -ENXIO;
	for (const struct addrinfo *ai = list; ai && err; ai = ai->ai_next)
		if (!weft_name_from_sockaddr(ai->ai_addr, ai->ai_addrlen, name))
			err = 0;
	freeaddrinfo(list);
	if (!err)
		name->id = id;
	return err;
}

/* Connecting a UDP socket consults the routing table and sends nothing. */
bool wl_route_source(const uint8_t ip[16], uint8_t source[16])
{
	struct weft_name name = wl_name(ip, 1);
	struct sockaddr_in6 addr;
	struct sockaddr *sa = (struct sockaddr *)&addr;
	socklen_t len = weft_name_to_sockaddr(&name, sa, sizeof(addr));
	int fd = socket(sa->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool found;

	if (fd < 0)
		return false;
	found = !connect(fd, sa, len) && !getsockname(fd, sa, &len) &&
		!weft_name_from_sockaddr(sa, len, &name);
	if (found)
		memcpy(source, name.ip, sizeof(name.ip));
	close(fd);
	return found;
}
