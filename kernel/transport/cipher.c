// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * ChaCha20-Poly1305 under a link's keys. All that a link encrypts takes its nonce from one counter,
 * in weft_cipher_take(), and whatever is sent again is encrypted again.
 */
#include <crypto/chacha20poly1305.h>

#include "cipher.h"

#define OVERLAP	(10 * USEC_PER_SEC)	/* for what is still on its way under the old keys */

static_assert(WEFT_TAG == CHACHA20POLY1305_AUTHTAG_SIZE);

/* Returns NULL if the link does not hold that epoch's keys. */
struct weft_epoch *weft_cipher_find(struct weft_cipher *cipher, u8 number)
{
	struct weft_epoch *epoch = &cipher->slot[number & 1];

	return epoch->live && epoch->number == number ? epoch : NULL;
}

/* Makes way for a new epoch, whose keys the caller fills in. */
struct weft_epoch *weft_cipher_replace(struct weft_cipher *cipher, u8 number, int forks)
{
	struct weft_epoch *epoch = &cipher->slot[number & 1];

	*epoch = (struct weft_epoch){ .forks = forks, .number = number, .live = true };
	cipher->forget = 0;
	return epoch;
}

/* The same, with the keys of an exchange that is complete */
void weft_cipher_learn(struct weft_cipher *cipher, u8 number, const struct weft_noise *noise,
		       bool initiator)
{
	struct weft_epoch *epoch = weft_cipher_replace(cipher, number, noise->forks);

	weft_noise_split(noise, initiator, &epoch->keys);
}

void weft_cipher_switch(struct weft_cipher *cipher, u8 number, u64 now)
{
	cipher->epoch = number;
	cipher->nonce = 0;
	cipher->bytes = 0;
	cipher->born = now;
}

/* The handshake's keys. With @loop the link has called itself, and hears its own packets. */
void weft_cipher_start(struct weft_cipher *cipher, const struct weft_noise *noise, bool called,
		       bool loop)
{
	struct weft_noise_keys *keys = &cipher->slot[0].keys;

	spin_lock_bh(cipher->lock);
	weft_cipher_learn(cipher, 0, noise, called);
	if (loop)
		memcpy(keys->rx, keys->tx, sizeof(keys->rx));
	weft_cipher_switch(cipher, 0, weft_now());
	spin_unlock_bh(cipher->lock);
}

/* The peer has shown that it holds the keys of epoch @number. */
void weft_cipher_confirm(struct weft_cipher *cipher, u8 number)
{
	u64 now = weft_now();

	if (cipher->state == WEFT_CIPHER_ANSWERED && number == (u8)(cipher->epoch + 1))
		weft_cipher_switch(cipher, number, now);
	else if (cipher->state != WEFT_CIPHER_SWITCHED || number != cipher->epoch)
		return;
	cipher->state = WEFT_CIPHER_SETTLED;
	cipher->forget = now + OVERLAP;
	weft_stat(cipher->stats, WEFT_STAT_REKEYS);
	weft_timer_arm(cipher->timer, now);
}

/* Whether another copy of this machine may have the key, and may have used its next nonces */
bool weft_cipher_is_forked(const struct weft_cipher *cipher)
{
	return cipher->slot[cipher->epoch & 1].forks != atomic_read(&weft_forks);
}

bool weft_cipher_is_worn(const struct weft_cipher *cipher)
{
	return cipher->bytes >= WEFT_EPOCH_BYTES || cipher->nonce >= WEFT_EPOCH_NONCES ||
	       weft_cipher_is_forked(cipher);
}

/*
 * Gives @envelope an epoch and a nonce for @len bytes, and copies out the @key, which the caller
 * wipes. Returns false if the link has to wait for new keys.
 */
bool weft_cipher_take(struct weft_cipher *cipher, struct weft_envelope *envelope, u32 len, u8 *key)
{
	bool usable;

	spin_lock_bh(cipher->lock);
	usable = cipher->nonce < WEFT_EPOCH_NONCES_MAX && !weft_cipher_is_forked(cipher);
	if (usable) {
		memcpy(key, cipher->slot[cipher->epoch & 1].keys.tx, WEFT_NOISE_KEY);
		envelope->epoch = cipher->epoch;
		envelope->nonce = cpu_to_be64(cipher->nonce++);
		cipher->bytes += len;
	}
	if (cipher->state == WEFT_CIPHER_SETTLED && weft_cipher_is_worn(cipher))
		weft_timer_arm(cipher->timer, weft_now());
	spin_unlock_bh(cipher->lock);
	return usable;
}

/*
 * These two work in place, on a @packet of @size bytes that starts with a struct weft_envelope
 * and ends with the tag. Its first @clear bytes are only authenticated.
 */

bool weft_encrypt(struct weft_cipher *cipher, void *packet, u32 clear, u32 size)
{
	struct weft_envelope *envelope = packet;
	u32 len = size - clear - WEFT_TAG;
	u8 key[WEFT_NOISE_KEY];

	if (!weft_cipher_take(cipher, envelope, len, key))
		return false;
	chacha20poly1305_encrypt(packet + clear, packet + clear, len, packet, clear,
				 be64_to_cpu(envelope->nonce), key);
	memzero_explicit(key, sizeof(key));
	return true;
}

/* The bytes are read twice, so nobody else may be able to write them. A failure is counted. */
bool weft_decrypt(struct weft_cipher *cipher, void *packet, u32 clear, u32 size)
{
	const struct weft_envelope *envelope = packet;
	const struct weft_epoch *epoch;
	u8 key[WEFT_NOISE_KEY];
	bool good, awaited;

	spin_lock_bh(cipher->lock);
	epoch = weft_cipher_find(cipher, envelope->epoch);
	if (epoch)
		memcpy(key, epoch->keys.rx, sizeof(key));
	awaited = cipher->state != WEFT_CIPHER_SETTLED;
	spin_unlock_bh(cipher->lock);

	good = epoch && chacha20poly1305_decrypt(packet + clear, packet + clear, size - clear,
						 packet, clear, be64_to_cpu(envelope->nonce), key);
	memzero_explicit(key, sizeof(key));
	if (!good) {
		weft_stat(cipher->stats, epoch ? WEFT_STAT_DROP_KEY : WEFT_STAT_DROP_STALE);
	} else if (awaited) {
		spin_lock_bh(cipher->lock);
		weft_cipher_confirm(cipher, envelope->epoch);
		spin_unlock_bh(cipher->lock);
	}
	return good;
}
