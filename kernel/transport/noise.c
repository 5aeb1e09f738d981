// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The key exchange. The names in the comments are the specification's. */
#include <crypto/blake2s.h>
#include <crypto/chacha20poly1305.h>
#include <crypto/curve25519.h>
#include <linux/string.h>

#include "../base/compat.h"
#include "noise.h"

#define SIZE		WEFT_NOISE_KEY
#define PROTOCOL	"Noise_NNpsk0_25519_ChaChaPoly_BLAKE2s"

atomic_t weft_forks;

/* HASH(first || second). @digest may be either. */
void weft_noise_hash(u8 *digest, const void *first, size_t first_len, const void *second,
		     size_t second_len)
{
	struct blake2s_state state;

	blake2s_init(&state, SIZE);
	blake2s_update(&state, first, first_len);
	blake2s_update(&state, second, second_len);
	blake2s_final(&state, digest);
}

/* The kernel's library has BLAKE2s, but no HMAC over it. */
void weft_noise_hmac(u8 *digest, const u8 *key, const u8 *data, size_t len)
{
	u8 block[BLAKE2S_BLOCK_SIZE];
	size_t i;

	for (i = 0; i < sizeof(block); i++)
		block[i] = (i < SIZE ? key[i] : 0) ^ 0x36;
	weft_noise_hash(digest, block, sizeof(block), data, len);
	for (i = 0; i < sizeof(block); i++)
		block[i] ^= 0x36 ^ 0x5c;
	weft_noise_hash(digest, block, sizeof(block), digest, SIZE);
	memzero_explicit(block, sizeof(block));
}

static void hkdf(u8 (*out)[SIZE], u8 count, const u8 *chain, const u8 *input, size_t len)
{
	u8 key[SIZE], text[SIZE + 1], i;

	weft_noise_hmac(key, chain, input, len);
	for (i = 0; i < count; i++) {
		size_t before = i ? SIZE : 0;

		text[before] = i + 1;
		weft_noise_hmac(out[i], key, text, before + 1);
		memcpy(text, out[i], SIZE);
	}
	memzero_explicit(key, sizeof(key));
	memzero_explicit(text, sizeof(text));
}

static void mix_hash(struct weft_noise *noise, const void *data, size_t len)
{
	weft_noise_hash(noise->hash, noise->hash, SIZE, data, len);
}

/* MixKey(). @input may be @key. */
static void mix_key(struct weft_noise *noise, const u8 *input, u8 *key)
{
	u8 out[2][SIZE];

	hkdf(out, ARRAY_SIZE(out), noise->chain, input, SIZE);
	memcpy(noise->chain, out[0], SIZE);
	memcpy(key, out[1], SIZE);
	memzero_explicit(out, sizeof(out));
}

/* Initialize(), and the token "psk". The cipher key that this yields is replaced before use. */
void weft_noise_init(struct weft_noise *noise, const u8 *psk, const void *prologue, size_t len)
{
	u8 out[2][SIZE];

	weft_noise_hash(noise->hash, PROTOCOL, sizeof(PROTOCOL) - 1, NULL, 0);
	hkdf(out, ARRAY_SIZE(out), noise->hash, psk, SIZE);
	memcpy(noise->chain, out[0], SIZE);
	mix_hash(noise, prologue, len);
	mix_hash(noise, out[1], SIZE);
	memzero_explicit(out, sizeof(out));
	noise->forks = atomic_read(&weft_forks);
	curve25519_generate_secret(noise->secret);
	noise->begun = false;
}

/* The token "e", and "ee" in the second message. Yields the @key for that message's payload. */
static bool mix_ephemeral(struct weft_noise *noise, const u8 *public, u8 *key)
{
	mix_hash(noise, public, SIZE);
	mix_key(noise, public, key);
	if (noise->begun) {
		if (!curve25519(key, noise->secret, noise->remote))
			return false;
		mix_key(noise, key, key);
	}
	noise->begun = true;
	return true;
}

bool weft_noise_write(struct weft_noise *noise, u8 *message, const void *payload, size_t len)
{
	u8 key[SIZE];
	bool good = curve25519_generate_public(message, noise->secret) &&
		    mix_ephemeral(noise, message, key);

	if (good) {
		chacha20poly1305_encrypt(message + SIZE, payload, len, noise->hash, SIZE, 0, key);
		mix_hash(noise, message + SIZE, len + CHACHA20POLY1305_AUTHTAG_SIZE);
	}
	memzero_explicit(key, sizeof(key));
	return good;
}

/* A first message is checked with no work on the curve, so a stranger's costs little. */
bool weft_noise_read(struct weft_noise *noise, const u8 *message, void *payload, size_t len)
{
	size_t sealed = len + CHACHA20POLY1305_AUTHTAG_SIZE;
	u8 key[SIZE];
	bool good;

	memcpy(noise->remote, message, SIZE);
	good = mix_ephemeral(noise, message, key) &&
	       chacha20poly1305_decrypt(payload, message + SIZE, sealed, noise->hash, SIZE, 0, key);
	mix_hash(noise, message + SIZE, sealed);
	memzero_explicit(key, sizeof(key));
	return good;
}

void weft_noise_split(const struct weft_noise *noise, bool initiator, struct weft_noise_keys *keys)
{
	u8 out[4][SIZE];

	hkdf(out, ARRAY_SIZE(out), noise->chain, NULL, 0);
	memcpy(keys->tx, out[!initiator], SIZE);
	memcpy(keys->rx, out[initiator], SIZE);
	memcpy(keys->psk, out[2], SIZE);
	memcpy(keys->mac, out[3], SIZE);
	memzero_explicit(out, sizeof(out));
}
