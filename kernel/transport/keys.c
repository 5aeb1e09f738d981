// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The keys that let one node into another. Two nodes can make a link if they hold any key
 * in common. A namespace that has been given keys holds only those. Any other holds
 *
 *  - the cluster keys of the initial namespace, unless an unprivileged user made the
 *    namespace and such namespaces are not admitted;
 *  - the machine's key, which is random and never leaves the module.
 */
#include <linux/notifier.h>
#include <linux/random.h>
#include <net/net_namespace.h>

#include "../base/compat.h"
#include "keys.h"
#include "noise.h"

#define FINGERPRINT_LABEL	"weft fingerprint"
#define RESET_LABEL		"weft reset"

static_assert(WEFT_PROOFS > WEFT_KEYS_MAX);

static DEFINE_SPINLOCK(keys_lock);	/* also guards each transport's ring */
static struct weft_keyring cluster;
static u32 cluster_changes;
static struct weft_key machine;
static bool users_admitted;

static void derive(struct weft_key *key, const u8 *bytes, size_t len)
{
	u8 digest[WEFT_NOISE_KEY];
	__le64 words[2];

	weft_noise_hash(digest, RESET_LABEL, sizeof(RESET_LABEL) - 1, bytes, len);
	memcpy(words, digest, sizeof(words));
	key->reset = (siphash_key_t){ { le64_to_cpu(words[0]), le64_to_cpu(words[1]) } };
	memzero_explicit(words, sizeof(words));

	weft_noise_hash(key->psk, bytes, len, NULL, 0);
	weft_noise_hash(digest, FINGERPRINT_LABEL, sizeof(FINGERPRINT_LABEL) - 1, key->psk,
			sizeof(key->psk));
	memcpy(&key->fingerprint, digest, sizeof(key->fingerprint));
}

/* The kernel has reseeded its random number generator by now. */
static int resumed(struct notifier_block *notifier, unsigned long action, void *data)
{
	atomic_inc(&weft_forks);
	return NOTIFY_OK;
}

static struct notifier_block fork_notifier = { .notifier_call = resumed };

/* Waits for the random number generator, on which tokens and ephemeral keys depend too. */
int __init weft_keys_init(void)
{
	int err = get_random_bytes_wait(machine.psk, sizeof(machine.psk));

	derive(&machine, machine.psk, sizeof(machine.psk));
	return err ?: register_random_vmfork_notifier(&fork_notifier);
}

void weft_keys_exit(void)
{
	unregister_random_vmfork_notifier(&fork_notifier);
	memzero_explicit(&cluster, sizeof(cluster));
	memzero_explicit(&machine, sizeof(machine));
}

void weft_keys_set(struct weft_transport *t, const struct weft_keys *keys)
{
	struct weft_keyring *ring = net_eq(t->udp.net, &init_net) ? &cluster : &t->keys;
	u32 *changes = ring == &cluster ? &cluster_changes : &t->key_changes;

	spin_lock_bh(&keys_lock);
	WRITE_ONCE(*changes, *changes + 1);
	memzero_explicit(ring, sizeof(*ring));
	for (; ring->count < keys->count; ring->count++)
		derive(&ring->key[ring->count], keys->key[ring->count], WEFT_KEY_SIZE);
	spin_unlock_bh(&keys_lock);
}

/* A number that differs once the node's keys may have changed */
u32 weft_key_changes(const struct weft_transport *t)
{
	return READ_ONCE(cluster_changes) + READ_ONCE(t->key_changes);
}

void weft_keys_admit_users(bool admit)
{
	spin_lock_bh(&keys_lock);
	users_admitted = admit;
	spin_unlock_bh(&keys_lock);
}

static const struct weft_keyring *ring_of(const struct weft_transport *t)
{
	return t->keys.count || (t->unprivileged && !users_admitted) ? &t->keys : &cluster;
}

static const struct weft_key *nth_key(const struct weft_transport *t, unsigned int n)
{
	const struct weft_keyring *ring = ring_of(t);

	if (n < ring->count)
		return &ring->key[n];
	return n == ring->count && !t->keys.count ? &machine : NULL;
}

void weft_keys_describe(const struct weft_transport *t, struct weft_node_info *info)
{
	const struct weft_keyring *ring;
	unsigned int i;

	spin_lock_bh(&keys_lock);
	ring = ring_of(t);
	info->keys = ring->count;
	for (i = 0; i < ring->count; i++)
		memcpy(info->fingerprint[i], &ring->key[i].fingerprint, WEFT_FINGERPRINT_SIZE);
	if (ring != &cluster)
		info->key_source = ring->count ? WEFT_KEYS_NAMESPACE : WEFT_KEYS_WITHHELD;
	info->tunables.user_namespaces = users_admitted;
	spin_unlock_bh(&keys_lock);
}

/* Copies key @n, in the order in which a caller tries them. Returns false after the last. */
bool weft_key_get(const struct weft_transport *t, unsigned int n, struct weft_key *key)
{
	const struct weft_key *found;

	spin_lock_bh(&keys_lock);
	found = nth_key(t, n);
	if (found)
		*key = *found;
	spin_unlock_bh(&keys_lock);
	return found;
}

bool weft_key_is_held(const struct weft_transport *t, u64 fingerprint)
{
	const struct weft_key *key;
	unsigned int n = 0;

	spin_lock_bh(&keys_lock);
	do
		key = nth_key(t, n++);
	while (key && key->fingerprint != fingerprint);
	spin_unlock_bh(&keys_lock);
	return key;
}

/* Fills in @proofs for @reset, under each key that the node holds. Returns how many. */
unsigned int weft_keys_prove(const struct weft_transport *t, const struct weft_reset *reset,
			     __be64 *proofs)
{
	struct weft_reset text __aligned(8) = *reset;
	const struct weft_key *key;
	unsigned int n;

	spin_lock_bh(&keys_lock);
	for (n = 0; (key = nth_key(t, n)); n++)
		proofs[n] = cpu_to_be64(siphash(&text, offsetof(struct weft_reset, proof),
						&key->reset));
	spin_unlock_bh(&keys_lock);
	return n;
}
