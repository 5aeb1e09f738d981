# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

weft-objects = $(patsubst $(src)/%.c,%.o,$(sort $(wildcard $(addprefix $(src)/,$(1)))))

obj-m += weft.o
weft-included := $(shell sed -n 's|^.include "\(.*\)c"|kernel/\1o|p' $(src)/kernel/datapath.c)
weft-y := $(filter-out $(weft-included),$(call weft-objects,kernel/*.c \
	  $(patsubst %,kernel/%/*.c,base net transport nic)))

# Distributions have KUnit as a module, and some too old a one for these tests.
ifeq ($(CONFIG_KUNIT),y)
weft-kunit-y := $(call weft-objects,kernel/tests/*.c)
obj-m += $(if $(weft-kunit-y),weft-kunit.o)
endif

# Kernels before 5.18 are in C89.
ccflags-y += -I$(src) -std=gnu11
# GCC makes a string instruction of a copy whose length has a bound, however short the copy is.
CFLAGS_kernel/datapath.o := $(call cc-option,-mstringop-strategy=libcall)
# For <trace/define_trace.h> to find the tracepoints
CFLAGS_kernel/main.o := -I$(src)/kernel/base

# Feature probes for kernel/base/compat.h, since version numbers say little about a
# kernel with backports. $(call weft-probe,X,HEADERS,REGEX) defines HAVE_X if one of the
# HEADERS in include/ matches the extended REGEX, in which "." must stand for a
# comma or a parenthesis. $(call weft-export,X,SYMBOL) does if the kernel exports SYMBOL.
weft-probe = $(shell grep -Eqs '$(3)' $(addprefix $(srctree)/include/,$(2)) && echo -DHAVE_$(1))
weft-export = $(shell grep -qsw $(2) $(objtree)/Module.symvers && echo -DHAVE_$(1))

weft-features := \
	$(call weft-probe,VM_FLAGS_SET,linux/mm.h,void vm_flags_set.struct) \
	$(call weft-probe,MAY_SPLIT,linux/mm.h,int ..may_split) \
	$(call weft-probe,MREMAP_FLAGS,linux/mm.h,mremap..struct vm_area_struct .area. unsigned long flags) \
	$(call weft-probe,KMAP_LOCAL,linux/highmem.h,void .kmap_local_page) \
	$(call weft-probe,FOLL_NOFAULT,linux/mm.h linux/mm_types.h,FOLL_NOFAULT) \
	$(call weft-probe,GUP_VMAS,linux/mm.h,struct vm_area_struct ..vmas. int .locked) \
	$(call weft-probe,FAULT_IN,linux/pagemap.h,fault_in_safe_writeable) \
	$(call weft-probe,PG_KMEMCG,linux/page-flags.h,define PG_kmemcg) \
	$(call weft-export,INT_ACTIVE_MEMCG,int_active_memcg) \
	$(call weft-export,SCHED_SETATTR,sched_setattr_nocheck) \
	$(call weft-probe,HRTIMER_SETUP,linux/hrtimer.h,void hrtimer_setup.struct) \
	$(call weft-probe,SYSTEM_DFL_WQ,linux/workqueue.h,system_dfl_wq) \
	$(call weft-probe,WQ_PERCPU,linux/workqueue.h,WQ_PERCPU) \
	$(call weft-probe,RANDOM_U16,linux/random.h,get_random_u16) \
	$(call weft-probe,VMFORK_NOTIFIER,linux/random.h,register_random_vmfork_notifier) \
	$(call weft-probe,BLAKE2S_CTX,crypto/blake2s.h,struct blake2s_ctx) \
	$(call weft-probe,RB_FIND,linux/rbtree.h,rb_find_add) \
	$(call weft-probe,RECV_NOBLOCK,net/udp.h,int noblock. int .err) \
	$(call weft-probe,SENDPAGE,linux/net.h,int kernel_sendpage_locked.struct) \
	$(call weft-probe,SOCKADDR_UNSIZED,linux/socket.h,struct sockaddr_unsized)
ccflags-y += $(weft-features)
