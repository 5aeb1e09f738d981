/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Noise_NNpsk0_25519_ChaChaPoly_BLAKE2s, from revision 34 of the Noise Protocol Framework:
 *
 *	-> psk, e
 *	<- e, ee
 */
#ifndef _WEFT_NOISE_H
#define _WEFT_NOISE_H

#include <linux/atomic.h>

#include "format.h"

/* It holds secrets, so wipe it after use. After a failure it is of no further use. */
struct weft_noise {
	u8 hash[WEFT_NOISE_KEY];
	u8 chain[WEFT_NOISE_KEY];
	u8 secret[WEFT_NOISE_KEY];	/* this end's ephemeral key */
	u8 remote[WEFT_NOISE_KEY];	/* the other end's public one */
	int forks;			/* weft_forks, from before @secret was made */
	bool begun;			/* the first message has been written or read */
};

/* What an exchange yields: the two keys of Split(), and the next two outputs of its HKDF */
struct weft_noise_keys {
	u8 tx[WEFT_NOISE_KEY];
	u8 rx[WEFT_NOISE_KEY];
	u8 psk[WEFT_NOISE_KEY];		/* for the next exchange, */
	u8 mac[WEFT_NOISE_KEY];		/* and for the packets that carry it */
};

/* How often this machine has been resumed from a snapshot, which shares all earlier secrets */
extern atomic_t weft_forks;

void weft_noise_init(struct weft_noise *noise, const u8 *psk, const void *prologue, size_t len);
/* A message is WEFT_NOISE_OVERHEAD longer than its payload of @len bytes. */
bool weft_noise_write(struct weft_noise *noise, u8 *message, const void *payload, size_t len);
bool weft_noise_read(struct weft_noise *noise, const u8 *message, void *payload, size_t len);
/* After both messages */
void weft_noise_split(const struct weft_noise *noise, bool initiator, struct weft_noise_keys *keys);
void weft_noise_hmac(u8 *digest, const u8 *key, const u8 *data, size_t len);
void weft_noise_hash(u8 *digest, const void *first, size_t first_len, const void *second,
		     size_t second_len);

#endif /* _WEFT_NOISE_H */
