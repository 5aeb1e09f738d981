// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Fuzzes the packet parser and the state machines behind it. The input is a
 * script for a simulated pair of hosts in mid-transfer. Its packets are raw
 * bytes, or altered copies of real ones, which have the tokens that let them in.
 */
#include "sim/engine/sim.h"

#define SAMPLES		34
#define STEPS_MAX	64
#define EVENTS_A_STEP	256

struct script {
	const u8 *at;
	size_t left;
};

/* The latest packet of each kind, each way */
static struct sk_buff *samples[SAMPLES];
static u32 drop_mask;

static u32 take(struct script *script, unsigned int bytes)
{
	u32 value = 0;

	for (; bytes && script->left; bytes--, script->left--)
		value = value << 8 | *script->at++;
	return value;
}

static unsigned int kind(const struct sk_buff *skb)
{
	u8 type = skb->data[0];

	if (WEFT_PKT_IS_GREETING(type))
		return type - WEFT_PKT_HELLO;
	if (type == WEFT_PKT_ENCRYPTED && sim_is_for_link(skb))
		return 6 + (skb->data[sizeof(struct weft_envelope)] == WEFT_PKT_ACK);
	return type < WEFT_PKT_ACK ? 8 : 9 + type - WEFT_PKT_ACK;
}

static bool sample(struct sk_buff *skb)
{
	struct sk_buff **slot = &samples[2 * kind(skb) + (sim_host_at(skb->ip.saddr) - sim.hosts)];
	bool drop = drop_mask & 1;

	kfree_skb(*slot);
	*slot = sim_skb(skb, skb->data, skb->len);
	drop_mask >>= 1;
	return !drop;
}

/* Sequences and numbers are big-endian words, and most interesting close to where they are. */
static void alter(struct script *script, struct sk_buff *skb)
{
	u32 how = take(script, 1), offset = take(script, 1), at = offset & ~3U, step;
	__be32 word;

	if (how & 1 && offset < skb->len) {
		skb->data[offset] = take(script, 1);
	} else if (at + sizeof(word) <= skb->len) {
		step = (take(script, 2) - 0x8000) << how / 2 % 18;
		skb_copy_bits(skb, at, &word, sizeof(word));
		word = cpu_to_be32(be32_to_cpu(word) + step);
		skb_store_bits(skb, at, &word, sizeof(word));
	}
}

static void append_bytes(struct script *script, struct sk_buff *skb)
{
	u32 len = take(script, 1);

	len = min(len, script->left);
	sim_skb_append(skb, script->at, len);
	script->at += len;
	script->left -= len;
}

static void append_sack(struct script *script, struct sk_buff *skb, const struct sk_buff *like)
{
	const struct weft_header *header = (void *)like->data;
	struct weft_sack sack = { .lane = take(script, 1) % (WEFT_LANES + 1) };
	u32 start = be32_to_cpu(header->ack[sack.lane % WEFT_LANES]) + take(script, 2);

	sack.start = cpu_to_be32(start);
	sack.end = cpu_to_be32(start + take(script, 2));
	sim_skb_append(skb, &sack, sizeof(sack));
}

/* Makes an aggregate, whose second segment continues the first. */
static void repeat(struct sk_buff *skb)
{
	struct sk_buff *next = sim_skb(skb, skb->data, skb->len);
	struct weft_header *header = (void *)next->data;

	if (skb->len >= sizeof(*header))
		header->seq = cpu_to_be32(be32_to_cpu(header->seq) + skb->len - sizeof(*header));
	skb->gso_size = skb->len;
	sim_skb_append(skb, next->data, next->len);
	kfree_skb(next);
}

/* As a peer that holds the link's keys could. The simulator's cipher leaves the bytes readable. */
static void sign(struct sk_buff *skb)
{
	struct weft_link *link = sim_link(sim_host_at(skb->ip.saddr), sim_host_at(skb->ip.daddr));
	struct weft_envelope *envelope = (void *)skb->data;
	struct weft_rekey *rekey = (void *)skb->data;
	u32 clear = sizeof(*envelope);
	u8 digest[WEFT_NOISE_KEY];

	if (!link || link->session.phase != WEFT_PHASE_UP || skb->len < WEFT_OVERHEAD)
		return;
	sim.current = sim_host_at(skb->ip.saddr);
	if (envelope->type >= WEFT_PKT_REKEY && skb->len >= sizeof(*rekey)) {
		weft_noise_hmac(digest, link->cipher.slot[envelope->epoch & 1].keys.mac, skb->data,
				offsetof(struct weft_rekey, mac));
		memcpy(rekey->mac, digest, sizeof(rekey->mac));
		return;
	}
	if ((envelope->type == WEFT_PKT_PING || envelope->type == WEFT_PKT_PONG) &&
	    skb->len >= sizeof(struct weft_ping))
		clear = WEFT_PING_CLEAR;
	envelope->count = cpu_to_be32(be32_to_cpu(envelope->count) + 1 + link->cipher.nonce % 8);
	weft_encrypt(&link->cipher, skb->data, clear, skb->len);
}

static void forge(struct script *script)
{
	u32 which = take(script, 1), how = take(script, 1);
	const struct sk_buff *like = samples[which % SAMPLES];
	struct sk_buff *skb, *exact;

	if (!like)
		return;

	skb = sim_skb(like, like->data, how & 0x01 ? take(script, 2) % like->len : like->len);
	if (how & 0x02)
		append_bytes(script, skb);
	for (u32 i = how & 0x04 ? take(script, 1) % 16 : 0; i; i--)
		append_sack(script, skb, like);
	if (how & 0x08)
		repeat(skb);
	if (how & 0x10)
		skb->gso_size = take(script, 2);
	for (u32 i = how >> 5; i; i--)
		alter(script, skb);
	if (which & 0x80)
		sign(skb);

	/* With no room to spare, so that the sanitizer sees a read beyond the end */
	exact = sim_skb(skb, skb->data, skb->len);
	exact->gso_size = skb->gso_size;
	kfree_skb(skb);
	sim_receive(exact);
}

static void run(u64 duration, unsigned int events)
{
	u64 until = sim.now + duration;

	for (; events; events--) {
		if (!sim_step(until)) {
			sim.now = until;
			break;
		}
	}
}

static void step(struct script *script)
{
	u32 op = take(script, 1);
	struct sim_host *host = &sim.hosts[op >> 7];

	switch (op % 16) {
	case 0 ... 2:
		run(US << take(script, 1) % 27, EVENTS_A_STEP);
		break;
	case 3 ... 4:
		run(SECOND, take(script, 1) % 32);
		break;
	case 5:
		drop_mask = take(script, 4);
		break;
	case 6:
		sim.readers_resume = sim.now + take(script, 1) * 100 * US;
		break;
	case 7:
		host->hop = take(script, 1) * 8;
		break;
	case 8:
		host->dead_ports = take(script, 2);
		break;
	case 9:
		sim_set_keys(host, 1 + take(script, 1) % 3, take(script, 1) % 3);
		break;
	case 10:
		sim_restart(host, USEC_PER_SEC + take(script, 4));
		break;
	case 11:
		host->nic[take(script, 1) % 2].down ^= true;
		break;
	case 12:
		sim_resume_snapshots();
		break;
	default:
		forge(script);
	}
	sim_audit();
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct script script = { data, size };
	u32 options = take(&script, 1);
	struct sim_flow *flow;

	sim_start(1, 2, 1);
	sim.forged = true;
	sim.filter = sample;
	sim.gro = options & 0x01 ? 2 * US : 0;
	sim.faults.no_memory = options & 0x02 ? 0.05 : 0;
	drop_mask = 0;

	flow = sim_flow(0, 1);
	flow->nics[0] = 0x3;
	flow->nics[1] = 0x3;
	flow->by_identity = size % 2;
	flow->encrypt[0] = size / 2 % 2;
	flow->records = 2;
	flow->first_seq = options & 0x04 ? -5000U : 0;
	flow->ring = options & 0x08 ? 3000 : 0;
	flow->read_delay = 50 * US;
	flow->stream[0][WEFT_LANE_MESSAGE] = (struct sim_stream){ 40000, 9000, 10 * US };
	flow->stream[1][WEFT_LANE_RESPONSE] = (struct sim_stream){ 2000, 100, 20 * US };

	run(SECOND, (options >> 4) * 8);
	for (int i = 0; i < STEPS_MAX && script.left; i++)
		step(&script);

	for (int i = 0; i < SAMPLES; i++) {
		kfree_skb(samples[i]);
		samples[i] = NULL;
	}
	sim.filter = NULL;
	sim_stop();
	return 0;
}
