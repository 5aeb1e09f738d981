/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A link's session keys, and what is encrypted under them. Each key exchange begins an epoch.
 * The first is the handshake's; rekey.c makes the others:
 *
 *		   REKEY out		    REKEYED in		    a packet of the new epoch
 *	SETTLED ------------> ASKED -----------------> SWITCHED ------------------------> SETTLED
 *	       \   REKEY in									^
 *		`-----------> ANSWERED ---------------------------------------------------------'
 *
 * A node encrypts under one epoch. It can also open the one before or, once it has ANSWERED, the
 * one after.
 */
#ifndef _WEFT_CIPHER_H
#define _WEFT_CIPHER_H

#include "../base/stats.h"
#include "../base/timer.h"
#include "noise.h"

/* New keys are due after any of these. */
#define WEFT_EPOCH_AGE		(600 * USEC_PER_SEC)
#define WEFT_EPOCH_BYTES	BIT_ULL(36)
#define WEFT_EPOCH_NONCES	BIT_ULL(28)
/* A key stops at this. So a count in struct weft_envelope cannot lap one that still opens. */
#define WEFT_EPOCH_NONCES_MAX	BIT_ULL(29)

enum weft_cipher_state {
	WEFT_CIPHER_SETTLED,
	WEFT_CIPHER_ASKED,
	WEFT_CIPHER_ANSWERED,
	WEFT_CIPHER_SWITCHED,
};

struct weft_epoch {
	struct weft_noise_keys keys;
	int forks;		/* as in the struct weft_noise that made them */
	u8 number;
	bool live;
};

struct weft_cipher {
	/* The link's own, and constant */
	spinlock_t *lock;	/* guards the rest */
	struct weft_timer *timer;	/* is made to fire when rekey.c has work */
	struct weft_stats __percpu *stats;

	struct weft_epoch slot[2];	/* by the lowest bit of the number */
	enum weft_cipher_state state;
	u8 epoch;		/* that encrypts, */
	u64 nonce;		/* its next, */
	u64 bytes;		/* what it has encrypted, */
	u64 born;		/* and since when */
	u64 forget;		/* when the epoch before it is wiped, or 0 */
};

/* These need the lock, */
struct weft_epoch *weft_cipher_find(struct weft_cipher *cipher, u8 number);
struct weft_epoch *weft_cipher_replace(struct weft_cipher *cipher, u8 number, int forks);
void weft_cipher_learn(struct weft_cipher *cipher, u8 number, const struct weft_noise *noise,
		       bool initiator);
void weft_cipher_switch(struct weft_cipher *cipher, u8 number, u64 now);
void weft_cipher_confirm(struct weft_cipher *cipher, u8 number);
bool weft_cipher_is_forked(const struct weft_cipher *cipher);
bool weft_cipher_is_worn(const struct weft_cipher *cipher);

/* and these take it. */
void weft_cipher_start(struct weft_cipher *cipher, const struct weft_noise *noise, bool called,
		       bool loop);
bool weft_cipher_take(struct weft_cipher *cipher, struct weft_envelope *envelope, u32 len, u8 *key);
bool weft_encrypt(struct weft_cipher *cipher, void *packet, u32 clear, u32 size);
bool weft_decrypt(struct weft_cipher *cipher, void *packet, u32 clear, u32 size);

#endif /* _WEFT_CIPHER_H */
