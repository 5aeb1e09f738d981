/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What differs between the kernels that weft runs on. Kbuild probes the features. */
#ifndef _WEFT_COMPAT_H
#define _WEFT_COMPAT_H

#include <linux/hrtimer.h>
#include <linux/mm.h>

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

/* The type that kernel_bind() takes its address as. */
#ifndef HAVE_SOCKADDR_UNSIZED
#define sockaddr_unsized sockaddr
#endif

#endif /* _WEFT_COMPAT_H */
