/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Endpoints' names, and the IP addresses in them. */
#ifndef LIB_BASE_NAME_H
#define LIB_BASE_NAME_H

#include <string.h>

#include "weft.h"

extern const uint8_t wl_ip_loopback[16];

static inline struct weft_name wl_name(const uint8_t ip[16], uint32_t id)
{
	struct weft_name name = { .id = id };

	memcpy(name.ip, ip, sizeof(name.ip));
	return name;
}

/* Adds @ip, unless @contact has it or is full. */
void wl_contact_add(struct weft_contact *contact, const uint8_t ip[16]);

bool wl_ip_is_v4(const uint8_t ip[16]);
bool wl_ip_is_any(const uint8_t ip[16]);
bool wl_ip_is_loopback(const uint8_t ip[16]);
bool wl_ip_is_link_local(const uint8_t ip[16]);
/* Whether a node could be reached at @ip, as the module judges it */
bool wl_ip_is_unicast(const uint8_t ip[16]);
/* Gives the address from which this node would reach @ip. Returns false if there is no route. */
bool wl_route_source(const uint8_t ip[16], uint8_t source[16]);

#endif /* LIB_BASE_NAME_H */
