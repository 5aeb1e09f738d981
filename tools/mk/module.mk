# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The module, in $(B)/module/KERNEL/. Before Linux 6.13 Kbuild writes objects
# beside their sources, so that folder gets a link to each source.

KDIR ?= /lib/modules/$(shell uname -r)/build

x86_kernels := 5.10 6.1 6.12 latest rt debug
guest_kernels := $(x86_kernels) arm64 arm64-64k
module_files := Kbuild $(wildcard uapi/*.h kernel/*.[ch] kernel/*/*.[ch])

.PHONY: module $(guest_kernels:%=module-%)
ifneq ($(wildcard kernel/*.c),)
$(guest_kernels:%=module-%): module-%: $(B)/module/%/weft.ko
$(x86_kernels:%=module-%): module-%: $(B)/vm/%/retranslate.ko
ifneq ($(wildcard $(KDIR)/Makefile),)
module: $(B)/weft.ko
else
module:
	@echo "No kernel headers in $(KDIR): not building the module (set KDIR=)."
endif
endif

$(B)/weft.ko: $(B)/module/host/weft.ko
	$(Q)cp $< $@

$(B)/module/host/kdir: FORCE
	$(call record,$(realpath $(KDIR)))

$(guest_kernels:%=$(B)/module/%/kdir): $(B)/module/%/kdir: FORCE
	$(call record,$$(tools/vm/kernel $*)/build)

$(B)/module/files: FORCE
	$(call record,'$(abspath $(module_files))')

# The GCC that 5.10 asks for is not in Debian 12, and the newest kernel needs a newer one.
kbuild_args_5.10 := CC=gcc
kbuild_root_latest := tools/vm/root latest

# Debian's headers for arm64 say this themselves.
kbuild_args_arm64-64k := ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-

# These are seldom debugged, and compile sooner so.
$(patsubst %,module-%,5.10 latest rt arm64 arm64-64k): KBUILD_ARGS ?= KCFLAGS=-g0

# BTF would need pahole and the kernel's own vmlinux.
kbuild = $(kbuild_root_$*) $(MAKE) $(if $(V),,-s) -C "$$(cat $<)" M=$(abspath $(@D)) \
	 CONFIG_DEBUG_INFO_BTF_MODULES= $(kbuild_args_$*) $(KBUILD_ARGS) modules

$(B)/module/%/weft.ko: $(B)/module/%/kdir $(B)/module/files $(module_files)
	$(call say,KBUILD)
	$(Q)$(if $(filter $<,$?),rm -rf $(@D)/kernel;) find $(@D) -type l -delete
	$(Q)mkdir -p $(addprefix $(@D)/,$(sort $(dir $(module_files))))
	$(Q)for file in $(module_files); do ln -s $(CURDIR)/$$file $(@D)/$$file; done
	+$(Q)$(kbuild)
	$(Q)touch $@

# For tools/vm/guest
$(B)/vm/%/retranslate.ko: $(B)/module/%/kdir tools/vm/retranslate.c
	$(call say,KBUILD)
	$(Q)rm -f $(@D)/*.o && ln -sf $(CURDIR)/tools/vm/retranslate.c $(@D)
	$(Q)echo 'obj-m := retranslate.o' >$(@D)/Kbuild
	+$(Q)$(kbuild)
