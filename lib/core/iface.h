/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which of this node's addresses a CDM uses, and gives to its peers. */
#ifndef LIB_CORE_IFACE_H
#define LIB_CORE_IFACE_H

#include "core/device.h"

/* The addresses to give to peers, the most useful first */
struct own_ips {
	int error;		/* why there are none */
	uint32_t count;
	uint8_t ips[WEFT_CONTACT_IPS][16];
};

/*
 * Gives the module the addresses of weft_ifaces(). If there are none though a filter or a VRF
 * limits the choice, @device is kept to loopback.
 */
int wl_ifaces_use(const struct device *device, struct own_ips *own);

#endif /* LIB_CORE_IFACE_H */
