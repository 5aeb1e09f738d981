// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The cluster key: SipHash-2-4 over a packet, in its last eight bytes. With no key they are 0. */
#include "auth.h"
#include "format.h"

void weft_auth_set_keys(struct weft_node *node, const struct weft_keys *keys)
{
	__le64 words[2];
	unsigned int i;

	write_seqlock_bh(&node->key_lock);
	node->key_count = keys->count;
	memzero_explicit(node->key, sizeof(node->key));
	for (i = 0; i < keys->count; i++) {
		memcpy(words, keys->key[i], sizeof(words));
		node->key[i] = (siphash_key_t){ { le64_to_cpu(words[0]), le64_to_cpu(words[1]) } };
	}
	write_sequnlock_bh(&node->key_lock);
	memzero_explicit(words, sizeof(words));
}

/* @size includes the hash, here and below. */
void weft_auth_sign(struct weft_node *node, void *packet, u32 size)
{
	u32 len = size - WEFT_MAC_SIZE;
	unsigned int seq;
	__be64 mac;

	do {
		seq = read_seqbegin(&node->key_lock);
		mac = cpu_to_be64(node->key_count ? siphash(packet, len, &node->key[0]) : 0);
	} while (read_seqretry(&node->key_lock, seq));
	memcpy(packet + len, &mac, sizeof(mac));
}

/* @skb is linear, and has room for the hash. */
void weft_auth_sign_packet(struct weft_node *node, struct sk_buff *skb)
{
	skb_put(skb, WEFT_MAC_SIZE);
	weft_auth_sign(node, skb->data, skb->len);
}

bool weft_auth_check(struct weft_node *node, const void *packet, u32 size)
{
	u32 len = size - WEFT_MAC_SIZE;
	unsigned int seq, i;
	__be64 mac;
	bool good;

	memcpy(&mac, packet + len, sizeof(mac));
	do {
		seq = read_seqbegin(&node->key_lock);
		good = !node->key_count;
		for (i = 0; i < ARRAY_SIZE(node->key) && i < node->key_count; i++)
			good |= siphash(packet, len, &node->key[i]) == be64_to_cpu(mac);
	} while (read_seqretry(&node->key_lock, seq));
	return good;
}
