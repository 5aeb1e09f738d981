/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What kernel/transport/ needs from Linux and from kernel/base/, for one CPU. The build
 * puts this before each of its files, and makes every header that the host does not
 * have an empty one.
 */
#ifndef SIM_MOCK_H
#define SIM_MOCK_H

#include <asm/byteorder.h>
#include <errno.h>
#include <linux/compiler.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/minmax.h>
#include <linux/udp.h>
#include <stdint.h>
#include <string.h>

#include "containers.h"
#include "uapi/weft_admin.h"

/* This file stands in for these. */
#define _WEFT_ACCOUNT_H
#define _WEFT_COMPAT_H
#define _WEFT_TIMER_H
#define _WEFT_TRACE_H

/* Prints the message and how to repeat the run, and aborts. */
void sim_fail(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

#define sim_check(condition) \
	((condition) ? (void)0 : sim_fail("%s:%d: %s", __FILE__, __LINE__, #condition))

/* The language */

#define __releases(lock)
#define __init
#define __user
#define __percpu
#define __rcu
#define this_cpu_add(x, amount)	((x) += (amount))
#define __flatten
#define __uninitialized
#define noinline
#define ____cacheline_aligned_in_smp
#define data_race(x)		(x)	/* there is one thread */
#define static_assert(x)	_Static_assert(x, #x)
#define __aligned(n)		__attribute__((__aligned__(n)))
#define BIT(n)			(1UL << (n))
#define BIT_ULL(n)		(1ULL << (n))
#define READ_ONCE(x)		(x)
#define WRITE_ONCE(x, value)	((x) = (value))
#ifndef ARRAY_SIZE
#define ARRAY_SIZE(array)	(sizeof(array) / sizeof((array)[0]))
#endif
#define DIV_ROUND_UP(n, d)	(((n) + (d) - 1) / (d))
#define ALIGN(n, unit)		(DIV_ROUND_UP(n, unit) * (unit))
#define min3(a, b, c)		min(min(a, b), c)
#define ilog2(n)		(31 - __builtin_clz(n))
#define roundup_pow_of_two(n)	(1U << (32 - __builtin_clz((n) - 1)))
#define offsetofend(type, member) (offsetof(type, member) + sizeof(((type *)0)->member))
#define struct_size(p, member, n) (sizeof(*(p)) + (n) * sizeof((p)->member[0]))
#define ERR_PTR(error)		((void *)(long)(error))
#define PTR_ERR(ptr)		((long)(ptr))
#define IS_ERR(ptr)		((unsigned long)(ptr) >= -4095UL)
#define U32_MAX			UINT32_MAX
#define SZ_4K			4096
#define SZ_32K			32768
#define SZ_2M			2097152

/* Locks only notice being taken twice. Nothing waits for a grace period. */

typedef int spinlock_t, refcount_t, atomic_t;
typedef struct {
	u64 key[2];
} siphash_key_t;

struct rcu_head {
};

struct delayed_work {
};

struct mutex {
};

#define spin_lock_init(lock)	(*(lock) = 0)
#define spin_lock(lock)		sim_check(!(*(lock))++)
#define spin_unlock(lock)	sim_check(!--*(lock))
#define spin_lock_bh		spin_lock
#define spin_unlock_bh		spin_unlock
#define DEFINE_SPINLOCK(name)	spinlock_t name
#define rcu_read_lock()		((void)0)
#define rcu_read_unlock()	((void)0)
#define wake_up_var(var)	((void)0)
#define refcount_set(ref, n)	(*(ref) = (n))
#define refcount_inc(ref)	sim_check((*(ref))++)
#define refcount_inc_not_zero(ref)	(*(ref) && ++*(ref))
#define refcount_dec_and_test(ref)	(!--*(ref))
#define atomic_read(counter)		(*(counter))
#define atomic_inc(counter)		(++*(counter))
#define atomic_dec_and_test(counter)	(!--*(counter))

/* Time and chance */

#define USEC_PER_MSEC		1000L
#define USEC_PER_SEC		1000000L
#define jiffies			(weft_now() / USEC_PER_MSEC)
#define jiffies_to_msecs(n)	(n)
#define get_random_u32()	((u32)get_random_u64())

/* Something that is to happen on a host */
struct sim_event {
	void (*fire)(struct sim_event *event);
	struct sim_host *host;
	unsigned int slot;	/* in the queue, or 0 */
};

struct weft_timer {
	struct sim_event event;
	void (*handler)(struct weft_timer *timer, u64 now);
	u64 due;
};

u64 weft_now(void);
void weft_timer_init(struct weft_timer *timer, void (*handler)(struct weft_timer *, u64));
void weft_timer_arm(struct weft_timer *timer, u64 due);
void weft_timer_end(struct weft_timer *timer);
void weft_timer_destroy(struct weft_timer *timer);
u64 get_random_u64(void);

/* Cryptography that is cheap, and as good as the real thing against chance: crypto.c */

#define BLAKE2S_BLOCK_SIZE		64
#define CHACHA20POLY1305_AUTHTAG_SIZE	16
#define memzero_explicit(at, len)	memset(at, 0, len)
#define crypto_memneq			memcmp
#define get_random_bytes		get_random_bytes_wait
#define NOTIFY_OK			1

struct notifier_block {
	int (*notifier_call)(struct notifier_block *notifier, unsigned long action, void *data);
};

#define register_random_vmfork_notifier(notifier)	((void)(notifier), 0)
#define unregister_random_vmfork_notifier(notifier)	((void)0)

struct blake2s_state {
	u64 hash;
};

u64 siphash(const void *data, size_t len, const siphash_key_t *key);
int get_random_bytes_wait(void *to, size_t len);
void blake2s_init(struct blake2s_state *state, size_t size);
void blake2s_update(struct blake2s_state *state, const void *data, size_t len);
void blake2s_final(struct blake2s_state *state, u8 *digest);
void curve25519_generate_secret(u8 *secret);
bool curve25519_generate_public(u8 *public, const u8 *secret);
bool curve25519(u8 *shared, const u8 *secret, const u8 *public);
void chacha20poly1305_encrypt(u8 *to, const u8 *from, size_t len, const u8 *ad, size_t ad_len,
			      u64 nonce, const u8 *key);
bool chacha20poly1305_decrypt(u8 *to, const u8 *from, size_t len, const u8 *ad, size_t ad_len,
			      u64 nonce, const u8 *key);

/* Memory. Nobody pays, but every allocation is counted and may fail. */

typedef unsigned int gfp_t;

struct weft_payer {
	void *account;
	struct mem_cgroup *memcg;
	struct weft_pool *pool;
};

struct iov_iter {
	const u8 *at;
};

struct page {
	refcount_t ref;
	u8 bytes[];
};

enum { GFP_ATOMIC, __GFP_NOWARN = 0 };
enum { WEFT_GFP_ATOMIC, __GFP_COMP, __GFP_NORETRY, __GFP_ZERO = 4 };

#define PAGE_SIZE		4096U
#define get_order(size) \
	__builtin_ctz(roundup_pow_of_two(max_t(u32, size, PAGE_SIZE)) / PAGE_SIZE)
#define page_address(page)	((void *)(page)->bytes)
#define get_page(page)		refcount_inc(&(page)->ref)
#define kzalloc(size, gfp)	kmalloc(size, __GFP_ZERO)
#define kfree_sensitive		kfree
#define call_rcu(head, func)	((func)(head))
#define access_ok(from, n)			true
#define iov_iter_init(iter, way, iov, count, n)	((iter)->at = (iov)->iov_base)
#define _copy_from_iter(to, n, iter)		(memcpy(to, (iter)->at, n), (iter)->at += (n), (n))
#define set_active_memcg(memcg)			({ memcg; })
#define weft_payer_charge(payer, size)		true
#define weft_payer_count_queued(payer, change)	((void)0)
#define weft_uncharge(account, quota, amount)	((void)0)
#define weft_payer_copy(payer, from)		((void)0)
#define weft_payer_gfp(payer, gfp)		(gfp)
#define weft_payer_release(payer)		((void)0)
#define weft_payer_alloc(payer, size, gfp) \
	((void)(payer), kmalloc(size, gfp) ?: ERR_PTR(-ENOMEM))
#define weft_payer_free(payer, object, size)	kfree(object)

u64 weft_payer_room(const struct weft_payer *payer);
void *kmalloc(size_t size, gfp_t gfp);
void kfree(void *object);
struct page *alloc_pages(gfp_t gfp, unsigned int order);
void put_page(struct page *page);

/* Packets go over IPv4. They are linear, though some deny it. */

/* No host is the initial namespace. */
struct net {
};

#define net_eq(a, b)		false

struct dst_entry {
	struct sim_host *from;
};

struct sk_buff {
	u8 *data;
	u32 len;
	u32 room;
	u32 gso_size;
	u32 nr_frags;
	struct iphdr ip;
	struct udphdr udp;
	struct sim_event event;
};

#define MAX_SKB_FRAGS		17
#ifndef ntohs
#define ntohs			be16toh
#endif
#define le64_to_cpu		le64toh
#define ip_hdr(skb)		(&(skb)->ip)
#define ipv6_hdr(skb)		((struct ipv6hdr *)NULL)
#define udp_hdr(skb)		(&(skb)->udp)
#define skb_shinfo(skb)		(skb)
#define skb_is_gso(skb)		((skb)->gso_size)
#define skb_is_nonlinear(skb)	((skb)->len % 2)
#define skb_headlen(skb)	min((skb)->len, 2000U)
#define skb_dst_set(skb, dst)	sim_check(dst)
#define skb_dst_copy(to, from)	((void)0)
#define consume_skb		kfree_skb
#define skb_dst_set_noref	skb_dst_set
#define ipv6_addr_v4mapped(addr)	true
#define ipv6_addr_equal(a, b)	(!memcmp(a, b, sizeof(struct in6_addr)))
#define ipv6_get_dsfield(ip)	0
#define INET_ECN_ECT_0		2
#define INET_ECN_CE		3
#define INET_ECN_is_ce(tos)	(((tos) & INET_ECN_CE) == INET_ECN_CE)
#define dst_clone(dst)		(dst)

void ipv6_addr_set_v4mapped(__be32 v4, struct in6_addr *addr);
int skb_copy_bits(const struct sk_buff *skb, u32 offset, void *to, u32 len);
void skb_store_bits(struct sk_buff *skb, u32 offset, const void *from, u32 len);
void skb_add_rx_frag(struct sk_buff *skb, u32 i, struct page *page, u32 offset, u32 len, u32 size);
void kfree_skb(struct sk_buff *skb);

/* Tracepoints */

#define trace_weft_accept(...)		((void)0)
#define trace_weft_transmit(...)	((void)0)
#define trace_weft_retransmit(...)	((void)0)
#define trace_weft_receive(...)		((void)0)
#define trace_weft_deliver(...)		((void)0)

#endif /* SIM_MOCK_H */
