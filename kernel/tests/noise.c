// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The vector is that of the Cacophony library, whose authors gave it to the public domain. */
#include <kunit/test.h>

#include "../transport/noise.c"

#define TEXT_MAX	80

static const char prologue[] = "4a6f686e2047616c74";
static const char psk[] = "54686973206973206d7920417573747269616e20706572737065637469766521";
static const char hash[] = "b3e9c846d264120a4211e18307da91157a21e92e69b639c50f027f101db3e1a6";
static const char *const secrets[] = {
	"893e28b9dc6ca8d611ab664754b8ceb7bac5117349a4439a6b0569da977c464a",
	"bbdb4cdbd309f1a1f2e1456967fe288cadd6f712d65dc7b7793d5e63da6b375b",
};

/* The two of the handshake, and then the first each way under the keys that it yields */
static const struct {
	const char *payload;
	const char *ephemeral;
	const char *sealed;
} messages[] = {
	{ "4c756477696720766f6e204d69736573",
	  "ca35def5ae56cec33dc2036731ab14896bc4c75dbb07a61f879f8e3afa4c7944",
	  "fda936bec35a8adfdff198386f7d5475880897edaaf7495314c99095a2e4d66a" },
	{ "4d757272617920526f746862617264",
	  "95ebc60d2b1fa672c1f46a8aa265ef51bfe38e7ccb39ec5be34069f144808843",
	  "4cd2a371993ba41ea11448024fca32766b169183c9e691a7a433279da7e729" },
	{ "462e20412e20486179656b", "", "bc44da303ae0beb08075fc4eb4e58235c67c2d1f53a4f2fff0bca7" },
	{ "4361726c204d656e676572", "", "416d1af83e9fa6966ce4e871156b131aa9bd7e9a1d6f8794f4872a" },
};

static size_t decode(struct kunit *test, u8 *to, const char *hex)
{
	KUNIT_ASSERT_EQ(test, hex2bin(to, hex, strlen(hex) / 2), 0);
	return strlen(hex) / 2;
}

static size_t decode_message(struct kunit *test, u8 *to, unsigned int n)
{
	size_t len = decode(test, to, messages[n].ephemeral);

	return len + decode(test, to + len, messages[n].sealed);
}

static void begin(struct kunit *test, struct weft_noise *noise, unsigned int side)
{
	u8 key[SIZE], text[TEXT_MAX];

	decode(test, key, psk);
	weft_noise_init(noise, key, text, decode(test, text, prologue));
	decode(test, noise->secret, secrets[side]);
}

static void the_handshake_matches_the_published_vector(struct kunit *test)
{
	u8 payload[TEXT_MAX], wanted[TEXT_MAX], got[TEXT_MAX];
	struct weft_noise_keys keys;
	struct weft_noise ends[2];

	begin(test, &ends[0], 0);
	begin(test, &ends[1], 1);
	for (unsigned int n = 0; n < ARRAY_SIZE(messages); n++) {
		size_t len = decode(test, payload, messages[n].payload);
		size_t size = decode_message(test, wanted, n);

		if (n < 2) {
			KUNIT_ASSERT_TRUE(test, weft_noise_write(&ends[n], got, payload, len));
		} else {
			weft_noise_split(&ends[n % 2], n % 2 == 0, &keys);
			chacha20poly1305_encrypt(got, payload, len, NULL, 0, 0, keys.tx);
		}
		KUNIT_ASSERT_MEMEQ(test, got, wanted, size);
		if (n < 2) {
			KUNIT_ASSERT_TRUE(test, weft_noise_read(&ends[!n], wanted, got, len));
			KUNIT_ASSERT_MEMEQ(test, got, payload, len);
		}
	}
	decode(test, wanted, hash);
	KUNIT_EXPECT_MEMEQ(test, ends[0].hash, wanted, SIZE);
	KUNIT_EXPECT_MEMEQ(test, ends[1].hash, wanted, SIZE);
}

static void a_first_message_with_any_byte_changed_is_refused(struct kunit *test)
{
	u8 message[TEXT_MAX], payload[TEXT_MAX];
	size_t size = decode_message(test, message, 0);
	struct weft_noise noise;

	for (size_t at = 0; at < size; at++) {
		begin(test, &noise, 1);
		message[at] ^= 0x80;
		KUNIT_EXPECT_FALSE(test, weft_noise_read(&noise, message, payload,
							 size - WEFT_NOISE_OVERHEAD));
		message[at] ^= 0x80;
	}
}

static struct kunit_case noise_tests[] = {
	KUNIT_CASE(the_handshake_matches_the_published_vector),
	KUNIT_CASE(a_first_message_with_any_byte_changed_is_refused),
	{}
};

static struct kunit_suite noise_suite = {
	.name = "weft-noise",
	.test_cases = noise_tests,
};

kunit_test_suite(noise_suite);
