/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Noise_NNpsk0_25519_ChaChaPoly_BLAKE2s on OpenSSL. This follows the
 * specification step by step and shares nothing with the module, so each checks the other.
 */
#ifndef SELFTESTS_NOISE_H
#define SELFTESTS_NOISE_H

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <string.h>
#include <sys/random.h>

#include "support.h"

#define NOISE_SIZE	32
#define NOISE_TAG	16

struct noise {
	uint8_t h[NOISE_SIZE], ck[NOISE_SIZE], k[NOISE_SIZE];
	uint8_t e[NOISE_SIZE], re[NOISE_SIZE];
	int messages;
	/* After the second message */
	uint8_t tx[NOISE_SIZE], rx[NOISE_SIZE], psk[NOISE_SIZE], mac[NOISE_SIZE];
};

static inline void noise_must(bool done)
{
	if (!done)
		test_die("OpenSSL has failed");
}

static inline void noise_hash(uint8_t *digest, const void *data, size_t len)
{
	noise_must(EVP_Digest(data, len, digest, NULL, EVP_blake2s256(), NULL));
}

static inline void noise_mix_hash(struct noise *n, const void *data, size_t len)
{
	uint8_t text[NOISE_SIZE + 128];

	noise_must(len <= sizeof(text) - NOISE_SIZE);
	memcpy(text, n->h, NOISE_SIZE);
	memcpy(text + NOISE_SIZE, data, len);
	noise_hash(n->h, text, NOISE_SIZE + len);
}

static inline void noise_hmac(uint8_t *digest, const uint8_t *key, const uint8_t *data, size_t len)
{
	noise_must(HMAC(EVP_blake2s256(), key, NOISE_SIZE, data, len, digest, NULL));
}

/* @outputs ends in NULL. */
static inline void noise_hkdf(const uint8_t *ck, const uint8_t *input, size_t len,
			      uint8_t *const *outputs)
{
	uint8_t key[NOISE_SIZE], text[NOISE_SIZE + 1] = { 1 };

	noise_hmac(key, ck, input, len);
	for (int i = 0; outputs[i]; i++) {
		noise_hmac(outputs[i], key, text, i ? sizeof(text) : 1);
		memcpy(text, outputs[i], NOISE_SIZE);
		text[NOISE_SIZE] = i + 2;
	}
}

static inline void noise_mix_key(struct noise *n, const uint8_t *input)
{
	noise_hkdf(n->ck, input, NOISE_SIZE, (uint8_t *[]){ n->ck, n->k, NULL });
}

/* With no @remote, yields the public key of @secret. */
static inline void noise_curve(uint8_t *result, const uint8_t *secret, const uint8_t *remote)
{
	static const uint8_t base[NOISE_SIZE] = { 9 };
	size_t len = NOISE_SIZE;
	EVP_PKEY *own = EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, secret, len);
	EVP_PKEY *other = EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, remote ?: base, len);
	EVP_PKEY_CTX *ctx = EVP_PKEY_CTX_new(own, NULL);

	noise_must(ctx && EVP_PKEY_derive_init(ctx) > 0 &&
		   EVP_PKEY_derive_set_peer(ctx, other) > 0 &&
		   EVP_PKEY_derive(ctx, result, &len) > 0);
	EVP_PKEY_CTX_free(ctx);
	EVP_PKEY_free(other);
	EVP_PKEY_free(own);
}

/* ENCRYPT() or DECRYPT(), in place, with the tag behind the @len bytes. Says if that is right. */
static inline bool noise_cipher(const uint8_t *key, uint64_t n, const void *ad, int ad_len,
				uint8_t *text, int len, bool encrypt)
{
	EVP_CIPHER_CTX *ctx = EVP_CIPHER_CTX_new();
	uint8_t nonce[12] = {}, *tag = text + len;
	int done;
	bool good;

	for (int i = 0; i < 8; i++)
		nonce[4 + i] = n >> 8 * i;
	noise_must(EVP_CipherInit(ctx, EVP_chacha20_poly1305(), key, nonce, encrypt) &&
		   EVP_CipherUpdate(ctx, NULL, &done, ad, ad_len) &&
		   EVP_CipherUpdate(ctx, text, &done, text, len) &&
		   (encrypt || EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_AEAD_SET_TAG, NOISE_TAG, tag)));
	good = EVP_CipherFinal(ctx, text, &done) > 0;
	noise_must(!encrypt || EVP_CIPHER_CTX_ctrl(ctx, EVP_CTRL_AEAD_GET_TAG, NOISE_TAG, tag));
	EVP_CIPHER_CTX_free(ctx);
	return good;
}

/* For either end */
static inline void noise_start_with(struct noise *n, const uint8_t *psk, const void *prologue,
				    size_t len)
{
	static const char name[] = "Noise_NNpsk0_25519_ChaChaPoly_BLAKE2s";
	uint8_t temp[NOISE_SIZE];

	*n = (struct noise){};
	noise_must(getrandom(n->e, NOISE_SIZE, 0) == NOISE_SIZE);
	noise_hash(n->h, name, strlen(name));
	memcpy(n->ck, n->h, NOISE_SIZE);
	noise_mix_hash(n, prologue, len);

	noise_hkdf(n->ck, psk, NOISE_SIZE, (uint8_t *[]){ n->ck, temp, n->k, NULL });
	noise_mix_hash(n, temp, NOISE_SIZE);
}

/* The same, from a cluster key */
static inline void noise_start(struct noise *n, const uint8_t *key, const void *prologue,
			       size_t len)
{
	uint8_t psk[NOISE_SIZE];

	noise_hash(psk, key, WEFT_KEY_SIZE);
	noise_start_with(n, psk, prologue, len);
}

/* The tokens of a message that starts with the key @ephemeral */
static inline void noise_tokens(struct noise *n, const uint8_t *ephemeral)
{
	uint8_t shared[NOISE_SIZE];

	noise_mix_hash(n, ephemeral, NOISE_SIZE);
	noise_mix_key(n, ephemeral);
	if (n->messages++) {
		noise_curve(shared, n->e, n->re);
		noise_mix_key(n, shared);
	}
}

static inline void noise_write(struct noise *n, uint8_t *message, const void *payload, int len)
{
	uint8_t *sealed = message + NOISE_SIZE;

	noise_curve(message, n->e, NULL);
	noise_tokens(n, message);
	memcpy(sealed, payload, len);
	noise_cipher(n->k, 0, n->h, NOISE_SIZE, sealed, len, true);
	noise_mix_hash(n, sealed, len + NOISE_TAG);
	if (n->messages == 2)
		noise_hkdf(n->ck, n->ck, 0, (uint8_t *[]){ n->rx, n->tx, n->psk, n->mac, NULL });
}

static inline bool noise_read(struct noise *n, const uint8_t *message, void *payload, int len)
{
	const uint8_t *sealed = message + NOISE_SIZE;
	uint8_t text[64];

	memcpy(n->re, message, NOISE_SIZE);
	memcpy(text, sealed, len + NOISE_TAG);
	noise_tokens(n, message);
	if (!noise_cipher(n->k, 0, n->h, NOISE_SIZE, text, len, false))
		return false;
	memcpy(payload, text, len);
	noise_mix_hash(n, sealed, len + NOISE_TAG);
	if (n->messages == 2)
		noise_hkdf(n->ck, n->ck, 0, (uint8_t *[]){ n->tx, n->rx, n->psk, n->mac, NULL });
	return true;
}

/* OpenSSL is slow to start under emulation, so do that once, before the tests fork. */
static inline void noise_prepare(void)
{
	uint8_t bytes[NOISE_SIZE + 1 + NOISE_TAG] = {};
	struct noise n;

	noise_start(&n, bytes, "", 0);
	noise_write(&n, bytes, "", 1);
}

#endif /* SELFTESTS_NOISE_H */
