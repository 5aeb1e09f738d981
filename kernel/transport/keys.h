/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef _WEFT_KEYS_H
#define _WEFT_KEYS_H

#include "transport.h"

int weft_keys_init(void);
void weft_keys_exit(void);
void weft_keys_set(struct weft_transport *t, const struct weft_keys *keys);
u32 weft_key_changes(const struct weft_transport *t);
void weft_keys_admit_users(bool admit);
void weft_keys_describe(const struct weft_transport *t, struct weft_node_info *info);
bool weft_key_get(const struct weft_transport *t, unsigned int n, struct weft_key *key);
bool weft_key_is_held(const struct weft_transport *t, u64 fingerprint);
unsigned int weft_keys_prove(const struct weft_transport *t, const struct weft_reset *reset,
			     __be64 *proofs);

#endif /* _WEFT_KEYS_H */
