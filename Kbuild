# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

weft-objects = $(patsubst $(src)/%.c,%.o,$(sort $(wildcard $(addprefix $(src)/,$(1)))))

obj-m += weft.o
weft-included := $(shell sed -n 's|^.include "\(.*\)c"|kernel/\1o|p' $(src)/kernel/datapath.c)
weft-y := $(filter-out $(weft-included),$(call weft-objects,kernel/*.c \
	  $(patsubst %,kernel/%/*.c,base net transport nic)))

ifdef CONFIG_KUNIT
weft-kunit-y := $(call weft-objects,kernel/tests/*.c)
obj-m += $(if $(weft-kunit-y),weft-kunit.o)
endif

ccflags-y += -I$(src)
# GCC makes a string instruction of a copy whose length has a bound, however short the copy is.
CFLAGS_kernel/datapath.o := $(call cc-option,-mstringop-strategy=libcall)
# For <trace/define_trace.h> to find the tracepoints
CFLAGS_kernel/main.o := -I$(src)/kernel/base

# Feature probes for kernel/base/compat.h, since version numbers say little about a
# kernel with backports. $(call weft-probe,X,HEADER,REGEX) defines HAVE_X if
# include/HEADER matches the extended REGEX, in which "." must stand for a
# comma or a parenthesis.
weft-probe = $(shell grep -Eqs '$(3)' $(srctree)/include/$(2) && echo -DHAVE_$(1))

ccflags-y += $(call weft-probe,VM_FLAGS_SET,linux/mm.h,void vm_flags_set.struct)
ccflags-y += $(call weft-probe,HRTIMER_SETUP,linux/hrtimer.h,void hrtimer_setup.struct)
ccflags-y += $(call weft-probe,GUP_VMAS,linux/mm.h,struct vm_area_struct ..vmas. int .locked)
ccflags-y += $(call weft-probe,SENDPAGE,linux/net.h,int kernel_sendpage_locked.struct)
ccflags-y += $(call weft-probe,SOCKADDR_UNSIZED,linux/socket.h,struct sockaddr_unsized)
