// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Stand-ins for the kernel's primitives. Each has 64 bits of strength, against chance alone. The
 * cipher hides nothing, but ends the run if it is given a key and a nonce for the second time.
 */
#include <stdlib.h>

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

/* A hash table of the keys and nonces that have encrypted something */
static struct {
	u64 *slot;
	size_t size;
	size_t count;
} used;

static void enter(u64 hash)
{
	size_t at = hash & (used.size - 1);

	for (; used.slot[at]; at = (at + 1) & (used.size - 1))
		if (used.slot[at] == hash)
			sim_fail("a nonce is used twice");
	used.slot[at] = hash;
}

static void spend(u64 hash)
{
	if (2 * ++used.count > used.size) {
		size_t size = used.size;
		u64 *old = used.slot;

		used.size = size ? 4 * size : 256;
		used.slot = calloc(used.size, sizeof(*used.slot));
		sim_check(used.slot);
		while (size--)
			if (old[size])
				enter(old[size]);
		free(old);
	}
	enter(hash | 1ULL << 63);
}

void sim_forget_nonces(void)
{
	free(used.slot);
	memset(&used, 0, sizeof(used));
}

static u64 key_stream(const u8 *key, u64 nonce)
{
	return sim_mix(absorb(absorb(0, key, SIZE), &nonce, sizeof(nonce)));
}

static void make_tag(u8 *tag, const u8 *text, size_t len, const u8 *ad, size_t ad_len, u64 stream)
{
	squeeze(absorb(absorb(stream, ad, ad_len), text, len), tag, CHACHA20POLY1305_AUTHTAG_SIZE);
}

void chacha20poly1305_encrypt(u8 *to, const u8 *from, size_t len, const u8 *ad, size_t ad_len,
			      u64 nonce, const u8 *key)
{
	spend(key_stream(key, nonce));
	if (len && to != from)
		memcpy(to, from, len);
	make_tag(to + len, to, len, ad, ad_len, key_stream(key, nonce));
}

bool chacha20poly1305_decrypt(u8 *to, const u8 *from, size_t len, const u8 *ad, size_t ad_len,
			      u64 nonce, const u8 *key)
{
	u8 tag[CHACHA20POLY1305_AUTHTAG_SIZE];

	sim_check(len >= sizeof(tag));
	len -= sizeof(tag);
	make_tag(tag, from, len, ad, ad_len, key_stream(key, nonce));
	if (len && to != from)
		memcpy(to, from, len);
	return !memcmp(tag, from + len, sizeof(tag));
}
