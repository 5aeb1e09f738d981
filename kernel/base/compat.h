/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What differs between the kernels that weft runs on. Kbuild probes the features. */
#ifndef _WEFT_COMPAT_H
#define _WEFT_COMPAT_H

#include <linux/bvec.h>
#include <linux/highmem.h>
#include <linux/hrtimer.h>
#include <linux/mm.h>
#include <linux/pagemap.h>
#include <linux/random.h>
#include <linux/rbtree.h>
#include <linux/sched/mm.h>
#include <linux/workqueue.h>
#include <net/sock.h>
#include <net/udp.h>

/* The compiler */

#ifndef __flatten
#define __flatten __attribute__((__flatten__))
#endif

#if !defined(__uninitialized) && __has_attribute(__uninitialized__)
#define __uninitialized __attribute__((__uninitialized__))
#elif !defined(__uninitialized)
#define __uninitialized
#endif

/* Memory */

#ifndef HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}
#endif

#ifndef HAVE_MAY_SPLIT
#define may_split split
#endif

#ifdef HAVE_MREMAP_FLAGS
#define WEFT_MREMAP_ARGS struct vm_area_struct *vma, unsigned long flags
#else
#define WEFT_MREMAP_ARGS struct vm_area_struct *vma
#endif

/* weft maps a page only where it may not sleep anyway. */
#ifndef HAVE_KMAP_LOCAL
#define kmap_local_page kmap_atomic
#define kunmap_local kunmap_atomic
#endif

#ifndef HAVE_FOLL_NOFAULT
#define FOLL_NOFAULT BIT(31)
#endif

/* Where the kernel lacks FOLL_NOFAULT, that finds only the caller's own pages. */
static inline long weft_get_user_pages(struct mm_struct *mm, unsigned long start,
				       unsigned long count, unsigned int flags,
				       struct page **pages, int *locked)
{
#ifndef HAVE_FOLL_NOFAULT
	if (flags & FOLL_NOFAULT) {
		long got = 0, i;

		if (mm == current->mm)
			got = get_user_pages_fast_only(start, count, flags & FOLL_WRITE, pages);
		/* Unlike get_user_pages_remote(), that leaves a clean page clean. */
		for (i = 0; i < got && flags & FOLL_WRITE; i++)
			if (!PageDirty(pages[i]))
				set_page_dirty_lock(pages[i]);
		return got;
	}
#endif
#ifdef HAVE_GUP_VMAS
	return get_user_pages_remote(mm, start, count, flags, pages, NULL, locked);
#else
	return get_user_pages_remote(mm, start, count, flags, pages, locked);
#endif
}

/* These return nonzero if any of the bytes is out of reach. */
#ifndef HAVE_FAULT_IN
#define fault_in_readable fault_in_pages_readable
#define fault_in_writeable fault_in_pages_writeable

static inline size_t fault_in_safe_writeable(const char __user *bytes, size_t len)
{
	unsigned long at = (unsigned long)bytes, end = at + len;
	struct page *page;

	if (!access_ok(bytes, len))
		return len;
	for (; at < end; at = PAGE_ALIGN(at + 1)) {
		if (get_user_pages_fast(at, 1, FOLL_WRITE, &page) != 1)
			return end - at;
		put_page(page);
	}
	return 0;
}
#endif

/* Such a kernel marks a charged page in its count of mappings, and so cannot map it. */
#ifdef HAVE_PG_KMEMCG
#define weft_gfp_mappable(gfp) ((gfp) & ~__GFP_ACCOUNT)
#else
#define weft_gfp_mappable(gfp) (gfp)
#endif

/* Without this export, no cgroup is charged for what is allocated while softirqs are off. */
#if defined(CONFIG_MEMCG) && !defined(HAVE_INT_ACTIVE_MEMCG)
static inline struct mem_cgroup *weft_set_task_memcg(struct mem_cgroup *memcg)
{
	if (!in_interrupt())
		swap(current->active_memcg, memcg);
	return memcg;
}

#define set_active_memcg weft_set_task_memcg
#endif

/* Threads, timers and work */

/* The nearest that a module can come to SCHED_IDLE, which is all that weft asks for */
#ifndef HAVE_SCHED_SETATTR
#define sched_setattr_nocheck(task, attr) ((void)(attr), sched_set_normal(task, MAX_NICE))
#endif

#ifndef HAVE_HRTIMER_SETUP
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#ifndef HAVE_SYSTEM_DFL_WQ
#define system_dfl_wq system_unbound_wq
#endif

#ifndef HAVE_WQ_PERCPU
#define WQ_PERCPU 0
#endif

/* Cryptography */

#ifdef HAVE_BLAKE2S_CTX
#define blake2s_state blake2s_ctx
#endif

#ifndef HAVE_RANDOM_U16
#define get_random_u16() ((u16)get_random_u32())
#endif

/* Such a kernel does not hear that its virtual machine has been cloned. */
#ifndef HAVE_VMFORK_NOTIFIER
static inline int register_random_vmfork_notifier(struct notifier_block *notifier)
{
	return 0;
}

static inline int unregister_random_vmfork_notifier(struct notifier_block *notifier)
{
	return 0;
}
#endif

/* Trees */

#ifndef HAVE_RB_FIND
static inline struct rb_node *rb_find(const void *key, const struct rb_root *root,
				      int (*cmp)(const void *, const struct rb_node *))
{
	struct rb_node *at = root->rb_node;
	int order;

	while (at && (order = cmp(key, at)))
		at = order < 0 ? at->rb_left : at->rb_right;
	return at;
}

static inline struct rb_node *rb_find_add(struct rb_node *node, struct rb_root *root,
					  int (*cmp)(struct rb_node *, const struct rb_node *))
{
	struct rb_node **slot, *above = NULL;
	int order;

	for (slot = &root->rb_node; *slot; slot = order < 0 ? &above->rb_left : &above->rb_right) {
		above = *slot;
		order = cmp(node, above);
		if (!order)
			return above;
	}
	rb_link_node(node, above, slot);
	rb_insert_color(node, root);
	return NULL;
}

static inline void rb_add(struct rb_node *node, struct rb_root *root,
			  bool (*less)(struct rb_node *, const struct rb_node *))
{
	struct rb_node **slot, *above = NULL;

	for (slot = &root->rb_node; *slot;
	     slot = less(node, above) ? &above->rb_left : &above->rb_right)
		above = *slot;
	rb_link_node(node, above, slot);
	rb_insert_color(node, root);
}
#endif

/* Sockets */

#ifdef HAVE_RECV_NOBLOCK
#define skb_recv_udp(sk, flags, err) skb_recv_udp(sk, flags, 0, err)
#endif

/* Sends the @len bytes of @vec by reference. Returns how many, as sendmsg() does. */
static inline int weft_sock_splice(struct socket *sock, const struct bio_vec *vec,
				   unsigned int count, u32 len, int flags)
{
#ifdef HAVE_SENDPAGE
	int total = 0, sent = 0;

	lock_sock(sock->sk);
	for (; count--; vec++) {
		sent = kernel_sendpage_locked(sock->sk, vec->bv_page, vec->bv_offset, vec->bv_len,
					      flags | (count ? MSG_SENDPAGE_NOTLAST : 0));
		total += max(sent, 0);
		if (sent != vec->bv_len)
			break;
	}
	release_sock(sock->sk);
	return total ?: sent;
#else
	struct msghdr msg = { .msg_flags = flags | MSG_SPLICE_PAGES };

	iov_iter_bvec(&msg.msg_iter, ITER_SOURCE, vec, count, len);
	return sock_sendmsg(sock, &msg);
#endif
}

/* The type that kernel_bind() takes its address as. */
#ifndef HAVE_SOCKADDR_UNSIZED
#define sockaddr_unsized sockaddr
#endif

#endif /* _WEFT_COMPAT_H */
