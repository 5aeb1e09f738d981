// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Stand-ins for the kernel's primitives. Each has 64 bits of strength, against chance alone. */
#include "sim.h"

#define SIZE	WEFT_NOISE_KEY

static u64 absorb(u64 hash, const void *data, size_t len)
{
	for (size_t at = 0; at < len; at += sizeof(hash)) {
		u64 word = 0;

		memcpy(&word, (const u8 *)data + at, min(len - at, sizeof(word)));
		hash = sim_mix(hash + word) + 1;
	}
	return hash + len;
}

static void squeeze(u64 hash, u8 *to, size_t len)
{
	for (size_t at = 0; at < len; at += sizeof(hash)) {
		hash = sim_mix(hash + 1);
		memcpy(to + at, &hash, sizeof(hash));
	}
}

u64 siphash(const void *data, size_t len, const siphash_key_t *key)
{
	return absorb(key->key[0], data, len);
}

int get_random_bytes_wait(void *to, size_t len)
{
	squeeze(get_random_u64(), to, len);
	return 0;
}

void blake2s_init(struct blake2s_state *state, size_t size)
{
	state->hash = size;
}

void blake2s_update(struct blake2s_state *state, const void *data, size_t len)
{
	state->hash = absorb(state->hash, data, len);
}

void blake2s_final(struct blake2s_state *state, u8 *digest)
{
	squeeze(state->hash, digest, SIZE);
}

void curve25519_generate_secret(u8 *secret)
{
	get_random_bytes_wait(secret, SIZE);
}

bool curve25519_generate_public(u8 *public, const u8 *secret)
{
	memcpy(public, secret, SIZE);
	return true;
}

bool curve25519(u8 *shared, const u8 *secret, const u8 *public)
{
	for (size_t i = 0; i < SIZE; i++)
		shared[i] = secret[i] ^ public[i];
	return true;
}

static void make_tag(u8 *tag, const u8 *text, size_t len, const u8 *ad, size_t ad_len,
		     const u8 *key)
{
	squeeze(absorb(absorb(absorb(0, key, SIZE), ad, ad_len), text, len), tag,
		CHACHA20POLY1305_AUTHTAG_SIZE);
}

void chacha20poly1305_encrypt(u8 *to, const u8 *from, size_t len, const u8 *ad, size_t ad_len,
			      u64 nonce, const u8 *key)
{
	memcpy(to, from, len);
	make_tag(to + len, from, len, ad, ad_len, key);
}

bool chacha20poly1305_decrypt(u8 *to, const u8 *from, size_t len, const u8 *ad, size_t ad_len,
			      u64 nonce, const u8 *key)
{
	u8 tag[CHACHA20POLY1305_AUTHTAG_SIZE];

	len -= sizeof(tag);
	make_tag(tag, from, len, ad, ad_len, key);
	memcpy(to, from, len);
	return !memcmp(tag, from + len, sizeof(tag));
}
