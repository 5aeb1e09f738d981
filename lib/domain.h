/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A domain and what is opened in it. One lock covers all of it. Public calls take
 * the lock, and functions named wl_* expect it held.
 */
#ifndef LIB_DOMAIN_H
#define LIB_DOMAIN_H

#include <pthread.h>

#include "device.h"

#define SQ_SIZE		(128U << 10)
#define RX_SIZE		(512U << 10)
#define CQ_ENTRIES	4096U
#define HOT_MAX		8	/* mailboxes that are polled directly */

/* Polls that find nothing before weft_relax() yields */
#define PATIENCE_MIN	4U
#define PATIENCE_FIRST	1024U
#define PATIENCE_MAX	32768U

/* Work that no event from the module will announce */
#define CHORE_CONNS	(1U << 0)
#define CHORE_CM	(1U << 1)
#define CHORE_MRS	(1U << 2)
#define CHORE_JAM	(1U << 3)	/* the receive ring has an entry that must wait */
#define CHORE_NOW	(1U << 4)	/* some of it can be done at once; else it is a retry */

enum kick {
	KICK_NONE,
	KICK_IDLE,	/* at the next poll that finds nothing */
	KICK_SOON,	/* at the end of the next poll */
};

/* A thread in a wait, or a descriptor that has been through a trywait */
struct sleeper {
	struct link link;
	const void *object;	/* whose changes wake it */
	int event_fd;
	bool armed;		/* in the domain's list */
	bool fired;		/* @event_fd is readable */
	bool timed;		/* it will wake by itself for chores */
};

/* The descriptor of a domain, a queue or a counter. It is made on first use. */
struct waitable {
	struct sleeper sleeper;
	int epoll_fd;
	int timer_fd;		/* for retries; -1 until there is one */
	bool ticking;
	bool made;
};

struct ticket {
	struct op *op;
	uint32_t generation;
	uint32_t next_free;
};

struct weft_domain {
	struct device device;
	struct weft_bell *bell;
	bool locked;
	bool polling;
	bool worked;		/* this poll has done something */
	uint8_t kick;		/* enum kick */
	uint32_t callbacks;	/* in progress, outside a poll or in one */
	uint32_t chores;
	uint32_t polls;		/* the progress thread reads it without the lock */
	uint32_t idle;		/* this and the next five are weft_relax()'s, which takes no lock */
	uint32_t patience;
	uint32_t yields;
	uint32_t switches;	/* its thread's count, when it last asked */
	uint32_t awaited;	/* the wire VC on which bulk data is expected, */
	uint32_t awaits;	/* and how often that may yet be waited for in vain */
	uint32_t turns;		/* polls that may have found room on a path */
	uint32_t burst;		/* sends since the last poll that needed a kick */
	uint32_t hot_count;
	struct mailbox *hot[HOT_MAX];
	struct list sleepers;
	struct nic *nic;	/* NULL if there is no RDMA device */

	/* The module's queues, and this side's indices */
	uint8_t *sq;
	const uint8_t *rx;
	const struct weft_cqe *cq;
	uint64_t rx_head;	/* wide, so that positions can be compared at any distance */
	uint32_t rx_taken;	/* bytes of the entry at @rx_head */
	uint32_t sq_head;
	uint32_t sq_tail;
	uint32_t cq_head;
	uint32_t remote_seen;
	uint32_t corked;	/* the VC for which the send queue last got an empty entry, */
	uint32_t corked_at;	/* and where that ends */

	struct conn **conns;	/* by the index of their handles */
	uint32_t conn_slots;
	struct list busy;	/* connections that need service */
	struct ticket *tickets;
	uint32_t ticket_slots;
	uint32_t free_ticket;	/* @ticket_slots if there is none */
	uint32_t pieces;	/* of one-sided operations, in flight */
	size_t window_bytes;

	size_t held;
	size_t held_soft;
	size_t held_hard;
	bool throttling;	/* some sender may be */
	bool exposed;		/* the program has let peers write */
	bool dead;

	enum weft_path path;
	uint8_t ip[16];		/* for endpoints that choose none, unless @ip_error */
	int ip_error;
	unsigned int objects;	/* that keep it from closing */
	struct hash eps;
	struct hash mrs;
	struct list cqs;
	struct list blocks;
	struct list pending_mrs;
	struct cm *cm;
	struct weft_ep *counting[WEFT_CTL_COUNTERS];	/* a slot is in one of these, or free */
	struct weft_counter *region_counters[WEFT_CTL_COUNTERS];

	pthread_mutex_t mutex;
	void *owner;		/* the thread that has @mutex */
	unsigned int lock_depth;
	struct waitable waitable;
	struct list spare_sleepers;
	struct sleeper thread_sleeper;
	pthread_t thread;
	bool threaded;
	bool stopping;
};

struct weft_cq {
	struct weft_domain *domain;
	struct weft_completion *entries;
	uint32_t mask;
	uint32_t head;
	uint32_t tail;
	uint32_t taken;		/* entries and reservations */
	uint32_t room;		/* what @taken may reach before the queue must grow */
	uint32_t limit;
	uint32_t reads;		/* that found it filled */
	uint32_t spare;		/* reservations that are the caller's */
	unsigned int users;
	unsigned int waiters;
	unsigned int signals;
	bool signalled;		/* with nobody waiting */
	struct link link;
	struct waitable waitable;
};

struct weft_counter {
	struct weft_domain *domain;
	uint64_t value;
	uint64_t errors;
	bool changed;		/* since the last read or trywait */
	unsigned int users;
	unsigned int regions;	/* those of the users; while there are any, it has @slot */
	uint32_t slot;
	__u64 writes_seen;
	struct waitable waitable;
};

struct weft_ep {
	struct weft_domain *domain;
	struct weft_cq *send_cq;
	struct weft_cq *recv_cq;
	struct weft_counter *counters[WEFT_EP_COUNTERS];
	struct weft_hooks hooks;
	void *context;
	struct list posted;	/* receives; while there are any, nothing is held */
	struct list held;
	uint32_t sends;
	uint32_t send_depth;
	uint32_t recvs;
	uint32_t recv_depth;
	bool enabled;
	bool closing;
	bool forgetful;		/* a peer has one name, and goes with its last connection */
	void (*on_put)(struct weft_peer *peer, const struct weft_rx_write *write);
	struct weft_name name;
	uint64_t enabled_at;	/* earlier entries of the receive ring are a former holder's */
	uint32_t slot;		/* in weft_ctl.remote, or WEFT_COUNTER_NONE */
	struct weft_remote_count remote_seen;
	struct id_block *block;
	struct cm_user *cm;
	struct hash by_name;	/* every peer */
	struct hash by_node;	/* those that have been reached, but for aliases */
	struct hash_node node;
};

static wl_inline void wl_lock(struct weft_domain *domain)
{
	if (likely(!domain->locked))
		return;
	/* Most calls come from the provider or a callback, which has it already. */
	if (load_relaxed(&domain->owner) != __builtin_thread_pointer()) {
		pthread_mutex_lock(&domain->mutex);
		store_relaxed(&domain->owner, __builtin_thread_pointer());
	}
	domain->lock_depth++;
}

static wl_inline void wl_unlock(struct weft_domain *domain)
{
	if (unlikely(domain->locked) && !--domain->lock_depth) {
		store_relaxed(&domain->owner, NULL);
		pthread_mutex_unlock(&domain->mutex);
	}
}

/* Unlocks, and passes @result on. */
static wl_inline int wl_leave(struct weft_domain *domain, int result)
{
	wl_unlock(domain);
	return result;
}

static wl_inline bool wl_in_callback(const struct weft_domain *domain)
{
	return domain->polling || domain->callbacks;
}

/* progress.c */

/* Returns whether there was work. It does none in a callback. */
bool wl_poll(struct weft_domain *domain);
void wl_chore(struct weft_domain *domain, uint32_t chores);

/* For what the end of any poll does. Those who sleep would otherwise make none. */
static inline void wl_poll_soon(struct weft_domain *domain)
{
	if (domain->sleepers.first && !domain->polling)
		wl_chore(domain, CHORE_CONNS);
}

/* wait.c */

void wl_wake(struct weft_domain *domain, const void *object);
void wl_wake_for_chores(struct weft_domain *domain);
/* Polls and sleeps until @check, which changes to @object affect, is not -EAGAIN. */
int wl_wait(struct weft_domain *domain, const void *object, int (*check)(void *arg), void *arg,
	    int timeout_ms);
int wl_waitable_fd(struct weft_domain *domain, struct waitable *waitable);
int wl_waitable_arm(struct weft_domain *domain, struct waitable *waitable, const void *object);
void wl_waitable_destroy(struct weft_domain *domain, struct waitable *waitable);
int wl_thread_start(struct weft_domain *domain);
/* Without the lock */
void wl_waits_destroy(struct weft_domain *domain);

static wl_inline void wl_changed(struct weft_domain *domain, const void *object)
{
	if (unlikely(domain->sleepers.first))
		wl_wake(domain, object);
}

/* cq.c. A NULL queue takes any reservation. */

int wl_cq_grow(struct weft_cq *cq);
void wl_cqs_forget_ep(struct weft_ep *ep);
void wl_cq_forget_mr(struct weft_cq *cq, const struct weft_mr *mr);

static wl_inline int wl_cq_reserve(struct weft_cq *cq)
{
	if (!cq)
		return 0;
	if (unlikely(cq->taken == cq->room)) {
		int err = wl_cq_grow(cq);

		if (err)
			return err;
	}
	cq->taken++;
	return 0;
}

static wl_inline void wl_cq_unreserve(struct weft_cq *cq)
{
	if (cq)
		cq->taken--;
}

static wl_inline void wl_cq_push(struct weft_cq *cq, const struct weft_completion *entry)
{
	cq->entries[cq->tail++ & cq->mask] = *entry;
	wl_changed(cq->domain, cq);
}

/* counter.c */

void wl_count_remote(struct weft_domain *domain);
int wl_counting_start(struct weft_ep *ep);
void wl_counting_stop(struct weft_ep *ep);
int wl_counter_add_region(struct weft_counter *counter);
void wl_counter_remove_region(struct weft_counter *counter);

static wl_inline void wl_count(struct weft_counter *counter, uint64_t value, uint64_t errors)
{
	counter->value += value;
	counter->errors += errors;
	counter->changed = true;
	wl_changed(counter->domain, counter);
}

/* ep.c */

uint32_t wl_ep_code(const struct hash_node *node);
struct weft_ep *wl_ep_find(struct weft_domain *domain, uint32_t id);

/* ids.c */

int wl_ep_take_id(struct weft_ep *ep, bool in_block);
void wl_ep_return_id(struct weft_ep *ep);

/* mr.c */

uint32_t wl_mr_code(const struct hash_node *node);
void wl_mrs_progress(struct weft_domain *domain);
int wl_pin(struct weft_domain *domain, const struct iovec *iov, uint32_t count, uint32_t flags,
	   uint64_t base, uint64_t *key);
void wl_unpin(struct weft_domain *domain, uint64_t key);

/* cm.c */

void wl_cm_progress(struct weft_domain *domain);
/* Call it once @ep's id has been returned. */
void wl_cm_leave(struct weft_ep *ep);

#endif /* LIB_DOMAIN_H */
