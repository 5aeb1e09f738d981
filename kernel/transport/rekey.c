// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * New keys for a link that is up; cipher.h has the states.
 *
 *	REKEY (Noise message)		->
 *					<-	REKEYED (Noise message)
 *	anything, under the new keys	->
 *
 * This is the handshake's exchange again, with a pre-shared key from the epoch before. It uses
 * none of that epoch's nonces, so it also works when those have run out or cannot be trusted. Each
 * message is made once and then repeated. When two REKEYs cross, that of the higher token stands.
 *
 * Only the holder of the control lock starts or answers an exchange. Meanwhile the packets of
 * other CPUs can move the state on, but only to SETTLED.
 */
#include <crypto/algapi.h>
#include <linux/random.h>

#include "keys.h"
#include "output.h"
#include "rekey.h"

#define PROLOGUE	offsetof(struct weft_rekey, noise)
#define SIGNED		offsetof(struct weft_rekey, mac)
#define TRIES_MAX	12

/* The caller wipes @keys. Returns false if the link does not hold that epoch's. */
static bool copy_keys(struct weft_link *link, u8 number, struct weft_noise_keys *keys)
{
	const struct weft_epoch *epoch;

	spin_lock(&link->lock);
	epoch = weft_cipher_find(&link->cipher, number);
	if (epoch)
		*keys = epoch->keys;
	spin_unlock(&link->lock);
	return epoch;
}

static void sign(const struct weft_rekey *packet, const struct weft_noise_keys *keys, u8 *mac)
{
	u8 digest[WEFT_NOISE_KEY];

	weft_noise_hmac(digest, keys->mac, (const u8 *)packet, SIGNED);
	memcpy(mac, digest, sizeof(packet->mac));
}

/* Starts link->rekey.said, which is to end the epoch @number. */
static struct weft_rekey *compose(struct weft_link *link, u8 type, u8 number)
{
	link->rekey.said = (struct weft_rekey){
		.envelope.type = type,
		.envelope.epoch = number,
		.envelope.token = cpu_to_be64(link->session.peer_token),
		.echo = cpu_to_be64(link->session.token),
	};
	link->rekey.key_changes = weft_key_changes(link->chan.transport);
	link->rekey.tries = 0;
	link->rekey.due = 0;
	return &link->rekey.said;
}

/* It goes by @flow, unless @ports are given. */
static void say(struct weft_link *link, struct weft_rail *rail, u8 flow,
		const struct weft_ports *ports)
{
	weft_rail_send(link, rail, flow, ports,
		       weft_skb_of(&link->rekey.said, sizeof(link->rekey.said)));
}

static void set_state(struct weft_link *link, enum weft_cipher_state state)
{
	spin_lock(&link->lock);
	link->cipher.state = state;
	spin_unlock(&link->lock);
}

/* Asking */

/* A link with itself has nobody to agree with. */
static void replace_alone(struct weft_link *link, u8 number)
{
	struct weft_epoch *epoch;

	link->rekey.key_changes = weft_key_changes(link->chan.transport);
	spin_lock(&link->lock);
	epoch = weft_cipher_replace(&link->cipher, number, atomic_read(&weft_forks));
	get_random_bytes(&epoch->keys, sizeof(epoch->keys));
	memcpy(epoch->keys.rx, epoch->keys.tx, sizeof(epoch->keys.rx));
	link->cipher.state = WEFT_CIPHER_ANSWERED;
	weft_cipher_confirm(&link->cipher, number);
	spin_unlock(&link->lock);
}

static void ask(struct weft_link *link, u8 number)
{
	struct weft_rekey *packet = compose(link, WEFT_PKT_REKEY, number);
	struct weft_noise_keys keys;

	copy_keys(link, number, &keys);
	weft_noise_init(&link->noise, keys.psk, packet, PROLOGUE);
	if (weft_noise_write(&link->noise, packet->noise, NULL, 0))
		set_state(link, WEFT_CIPHER_ASKED);
	sign(packet, &keys, packet->mac);
	memzero_explicit(&keys, sizeof(keys));
}

/* A link whose keys may not be used cannot test its flows, so each further try takes other ways. */
static void repeat_question(struct weft_link *link)
{
	unsigned int tries = link->rekey.tries;
	struct weft_rail *rail;
	u8 own, flow;

	spin_lock(&link->lock);
	rail = link->rail[tries % link->rail_count];
	if (!rail->vouches || !weft_chan_may_use(&link->chan, rail))
		rail = link->chan.rail;
	own = (link->chan.flow + tries / link->rail_count) % WEFT_FLOW_PORTS;
	flow = weft_flows_pick(&rail->flows, own);
	spin_unlock(&link->lock);
	say(link, rail, flow, NULL);
	if (tries && flow != own)
		say(link, rail, own, NULL);
}

/*
 * Draws an ACK, so that each end sees the other use the new keys. Until then the peer may be
 * unable to ask for a test of this end's flows, so its silence counts as asking.
 */
static void announce(struct weft_link *link, u64 now)
{
	if (link->rekey.tries) {
		spin_lock(&link->lock);
		link->asked = now;
		weft_rails_doubt(link, true, now);
		spin_unlock(&link->lock);
	}
	spin_lock(&link->chan.lock);
	link->chan.arq.ping = true;
	weft_chan_pump(&link->chan, now);
	spin_unlock(&link->chan.lock);
}

/* The end with the lower token waits a little longer, so that REKEYs seldom cross. */
static u64 old_age(const struct weft_link *link)
{
	return link->cipher.born + WEFT_EPOCH_AGE -
	       (link->session.token > link->session.peer_token ? WEFT_EPOCH_AGE / 16 : 0);
}

/* Under link->lock */
static bool is_due(struct weft_link *link, u64 now)
{
	if (link->cipher.state != WEFT_CIPHER_SWITCHED &&
	    (link->cipher.state != WEFT_CIPHER_SETTLED || now < link->rekey.due))
		return false;
	return now >= old_age(link) || weft_cipher_is_worn(&link->cipher) ||
	       link->rekey.key_changes != weft_key_changes(link->chan.transport);
}

/* From the timer of a link that is up */
void weft_rekey_run(struct weft_link *link, u64 now)
{
	struct weft_cipher *cipher = &link->cipher;
	enum weft_cipher_state state;
	bool due, again;
	u8 number;

	spin_lock(&link->lock);
	number = cipher->epoch;
	if (cipher->forget && now >= cipher->forget) {
		memzero_explicit(&cipher->slot[~number & 1], sizeof(cipher->slot[0]));
		cipher->forget = 0;
	}
	due = is_due(link, now);
	spin_unlock(&link->lock);

	if (due && link->session.peer_token == link->session.token)
		replace_alone(link, number + 1);
	else if (due)
		ask(link, number);

	spin_lock(&link->lock);
	state = cipher->state;
	again = state == WEFT_CIPHER_ASKED || state == WEFT_CIPHER_SWITCHED;
	due = again && now >= link->rekey.due;
	if (due)
		link->rekey.due = now + weft_cc_rto(&link->chan.rail->cc,
						    min_t(u32, link->rekey.tries, TRIES_MAX));
	if (now < link->rekey.due)
		weft_timer_arm(&link->timer, link->rekey.due);
	else if (state == WEFT_CIPHER_SETTLED)
		weft_timer_arm(&link->timer, old_age(link));
	weft_timer_arm(&link->timer, cipher->forget);
	spin_unlock(&link->lock);

	if (due && state == WEFT_CIPHER_ASKED)
		repeat_question(link);
	else if (due)
		announce(link, now);
	link->rekey.tries += due;
}

/* Only another copy of this machine can have drawn an answer that does not open. */
static void take_answer(struct weft_link *link, const struct weft_rekey *packet)
{
	bool good = weft_noise_read(&link->noise, packet->noise, NULL, 0);
	u8 number = packet->envelope.epoch + 1;

	if (!good)
		weft_stat(link->chan.transport->stats, WEFT_STAT_DROP_KEY);
	spin_lock(&link->lock);
	link->cipher.state = good ? WEFT_CIPHER_SWITCHED : WEFT_CIPHER_SETTLED;
	if (good) {
		weft_cipher_learn(&link->cipher, number, &link->noise, true);
		weft_cipher_switch(&link->cipher, number, weft_now());
	}
	weft_timer_arm(&link->timer, weft_now());
	spin_unlock(&link->lock);
	memzero_explicit(&link->noise, sizeof(link->noise));
	link->rekey.tries = 0;
	link->rekey.due = good ? 0 : weft_now() + WEFT_BACKOFF_MAX;
}

/* Answering */

static bool answer(struct weft_link *link, const struct weft_rekey *question,
		   const struct weft_noise_keys *keys)
{
	u8 number = question->envelope.epoch, message[WEFT_NOISE_OVERHEAD];
	struct weft_rekey *packet;
	struct weft_noise noise;
	bool good;

	weft_noise_init(&noise, keys->psk, question, PROLOGUE);
	good = weft_noise_read(&noise, question->noise, NULL, 0) &&
	       weft_noise_write(&noise, message, NULL, 0);
	if (good) {
		packet = compose(link, WEFT_PKT_REKEYED, number);
		memcpy(packet->noise, message, sizeof(message));
		sign(packet, keys, packet->mac);
		memzero_explicit(&link->noise, sizeof(link->noise));

		spin_lock(&link->lock);
		weft_cipher_learn(&link->cipher, number + 1, &noise, false);
		link->cipher.state = WEFT_CIPHER_ANSWERED;
		spin_unlock(&link->lock);
	}
	memzero_explicit(&noise, sizeof(noise));
	return good;
}

/* The peer has made @packet with @keys. Returns false if it comes too late. */
static bool take(struct weft_link *link, struct weft_rail *rail, const struct weft_rekey *packet,
		 const struct weft_noise_keys *keys, const struct weft_ports *ports)
{
	enum weft_cipher_state state;
	bool present;
	u8 flow;

	spin_lock(&link->lock);
	weft_cipher_confirm(&link->cipher, packet->envelope.epoch);
	present = packet->envelope.epoch == link->cipher.epoch;
	state = link->cipher.state;
	spin_unlock(&link->lock);
	if (!present)
		return false;

	if (packet->envelope.type == WEFT_PKT_REKEYED) {
		if (state == WEFT_CIPHER_ASKED)
			take_answer(link, packet);
		return state == WEFT_CIPHER_ASKED;
	}
	if (state == WEFT_CIPHER_ASKED && link->session.token > link->session.peer_token)
		return false;
	if (state != WEFT_CIPHER_ANSWERED && !answer(link, packet, keys))
		return false;

	/* As a PONG does, and for the same firewalls */
	flow = (link->chan.flow + link->rekey.tries++) % WEFT_FLOW_PORTS;
	say(link, rail, flow, ports);
	if (link->rekey.tries > 1)
		say(link, rail, flow, NULL);
	return true;
}

/* The keyed hash spares a forged packet any work on the curve. */
void weft_rekey_input(struct weft_link *link, const struct weft_rekey *packet,
		      const struct weft_origin *from)
{
	struct weft_rail *rail = weft_link_rail(link, from);
	struct weft_transport *t = link->chan.transport;
	struct weft_noise_keys keys;
	u8 mac[sizeof(packet->mac)];
	bool known;

	if (!rail)
		return;
	known = copy_keys(link, packet->envelope.epoch, &keys);
	if (known)
		sign(packet, &keys, mac);
	if (!known || crypto_memneq(mac, packet->mac, sizeof(mac))) {
		weft_stat(t->stats, WEFT_STAT_DROP_KEY);
	} else {
		spin_lock(&t->lock);
		if (link->dead || !take(link, rail, packet, &keys, &from->ports))
			weft_stat(t->stats, WEFT_STAT_DROP_STALE);
		spin_unlock(&t->lock);
	}
	memzero_explicit(&keys, sizeof(keys));
}
