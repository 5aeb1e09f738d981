# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The test programs. A harness program NAME has a sanitized library. ASan takes a
# second to fork on the debug kernel, so there is a NAME.plain as well.

FUZZ_CC ?= clang
MPICC ?= mpicc
have_mpi := $(shell command -v $(MPICC))

guest_sources := $(patsubst %,selftests/%/*.c,abi fabric lib net tools)

# $(call programs,PATTERNS): those that can be built here
programs = $(addprefix $(B)/,$(filter-out $(if $(have_fabric),,selftests/fabric/%) \
	     $(if $(have_mpi),,selftests/progs/mpi-%) \
	     $(if $(have_verbs),,selftests/lib/verbs-%),$(basename $(wildcard $(1)))))

guest_tests := $(call programs,$(guest_sources))
host_tests := $(call programs,selftests/host/*.c selftests/sim/*.c)
fuzzers := $(call programs,selftests/fuzz/*.c)
helpers := $(call programs,selftests/progs/*.c)
mpi_helpers := $(filter $(B)/selftests/progs/mpi-%,$(helpers))
sanitized_provider := $(B)/lib/sanitized/libweft-fi.so

.PHONY: tests guest-tests plain-tests host-tests plain-helpers test-helpers fuzzers
tests: guest-tests plain-tests host-tests
plain-tests: $(guest_tests:=.plain)
guest-tests: $(guest_tests) test-helpers
plain-helpers: $(helpers)
test-helpers: plain-helpers $(if $(provider),$(sanitized_provider))
host-tests: $(host_tests) fuzzers
fuzzers: $(fuzzers)

# The kselftest harness comes from the kernel's source package.
test_cppflags := -Iselftests -isystem $(B)/kselftest
test_objects := $(foreach flavour,$(flavours),$(call objects,$(flavour), \
		  selftests/*/*.c selftests/sim/engine/*.c))
$(test_objects): private cppflags += $(test_cppflags)
$(test_objects): | $(B)/kselftest

$(B)/kselftest:
	$(Q)mkdir -p $(@D) && source=$$(tools/vm/kernel source) && ln -sfn "$$source/include" $@

link_fabric = $(if $(filter $(B)/selftests/fabric/%,$@),-lfabric)

# For the tests that include selftests/support/verbs_shim.h
link_shim = $(if $(filter $(B)/selftests/lib/verbs-%,$@),-Xlinker --wrap=dlsym)

# For the tests that include selftests/support/noise.h
link_crypto := -Wl,--push-state,--as-needed -lcrypto -Wl,--pop-state

# Newer kernels may load a PIE where GCC 12's ASan wants its heap.
link_sanitized := $(flags_sanitized) -no-pie

# selftests/support/ defines the wrappers, to make allocations fail.
wrapped := malloc calloc realloc aligned_alloc posix_memalign
link_wrappers := $(if $(wildcard selftests/support/*.c),$(wrapped:%=-Wl,--wrap=%))

# The harness's macros are slow to optimise, and far slower to sanitize.
$(call objects,plain,$(guest_sources) selftests/support/*.c): private cflags += -O1

$(guest_tests): $(B)/%: $$(call objects,plain,$$*.c selftests/support/*.c) \
			$(call objects,sanitized,$(lib_sources))
	$(call link,$(link_sanitized) $(link_wrappers) $(link_fabric) $(link_shim) $(link_crypto))

$(guest_tests:=.plain): $(B)/%.plain: $$(call objects,plain,$$*.c selftests/support/*.c $(lib_sources))
	$(call link,$(link_wrappers) $(link_fabric) $(link_shim) $(link_crypto))

$(sanitized_provider): $(call objects,sanitized,$(lib_sources) lib/fabric/*.c)
	$(call link,$(flags_sanitized) $(provider_ldflags))

# The simulator runs these files of the module on selftests/sim/engine/mock.h.
transport_sources := $(wildcard $(patsubst %,kernel/transport/%.c, \
		  call chan chunk cipher control envelope greeting input keys link noise output \
		  pairing probe rail rekey sendbuf))
transport_objects := $(foreach flavour,host fuzz,$(call objects,$(flavour),$(transport_sources)))
sim_sources := $(transport_sources) kernel/transport/proto*.c selftests/sim/engine/*.c

$(transport_objects): private cppflags += -include selftests/sim/engine/mock.h -Wno-sign-compare
$(transport_objects) $(test_objects): | $(B)/blanks/made

$(B)/blanks/made: $(transport_sources) $(wildcard $(patsubst %,kernel/%/*.h,base net transport))
	$(Q)sed -n 's|^#include <\(.*\)>|$(@D)/\1|p' $^ | sort -u | while read -r file; do \
		[ -e $$file ] || install -D -m 644 /dev/null $$file; done
	$(Q)touch $@

$(filter $(B)/selftests/sim/%,$(host_tests)): $(call objects,host,$(sim_sources))
$(host_tests): $(B)/%: $$(call objects,host,$$*.c kernel/transport/proto*.c)
	$(call link,$(link_sanitized))

$(B)/obj/fuzz/% $(fuzzers): private override CC = $(FUZZ_CC)
$(B)/obj/fuzz/selftests/sim/%: private cppflags += -fno-sanitize=fuzzer-no-link
$(B)/selftests/fuzz/packets: $(call objects,fuzz,$(sim_sources))
$(B)/selftests/fuzz/frames: $(call objects,fuzz,$(lib_sources))
$(B)/selftests/fuzz/frames: link_mocks := -Wl,--wrap=open,--wrap=ioctl,--wrap=socket
$(fuzzers): $(B)/%: $(B)/obj/fuzz/%.o
	$(call link,$(link_sanitized) -fsanitize=fuzzer $(link_mocks))

$(filter-out $(mpi_helpers),$(helpers)): $(B)/%: $(B)/obj/plain/%.o $(libweft)
	$(call link,$(call link_libweft,../..))

$(mpi_helpers) $(call objects,plain,selftests/progs/mpi-*.c): private override CC = $(MPICC)
$(mpi_helpers): $(B)/%: $(B)/obj/plain/%.o
	$(call link)
