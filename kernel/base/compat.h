/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What differs between the kernels that weft runs on. Kbuild probes the features. */
#ifndef _WEFT_COMPAT_H
#define _WEFT_COMPAT_H

#include <linux/bvec.h>
#include <linux/hrtimer.h>
#include <linux/mm.h>
#include <net/sock.h>

#ifndef HAVE_VM_FLAGS_SET
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}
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

#ifdef HAVE_GUP_VMAS
#define get_user_pages_remote(mm, start, count, flags, pages, locked) \
	get_user_pages_remote(mm, start, count, flags, pages, NULL, locked)
#endif

#ifndef __flatten
#define __flatten __attribute__((__flatten__))
#endif

#if !defined(__uninitialized) && __has_attribute(__uninitialized__)
#define __uninitialized __attribute__((__uninitialized__))
#elif !defined(__uninitialized)
#define __uninitialized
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
