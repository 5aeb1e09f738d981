# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The test programs. A harness program NAME has a sanitized library. ASan takes a
# second to fork on the debug kernel, so there is a NAME.plain as well.

FUZZ_CC ?= clang
MPICC ?= mpicc
have_mpi := $(shell command -v $(MPICC))

# $(call programs,FOLDER): those that can be built here
programs = $(addprefix $(B)/,$(filter-out $(if $(have_fabric),,$(1)/fabric-%) \
	     $(if $(have_mpi),,$(1)/mpi-%),$(basename $(wildcard $(1)/*.c))))

guest_tests := $(call programs,selftests)
host_tests := $(call programs,selftests/host)
fuzzers := $(call programs,selftests/fuzz)
helpers := $(call programs,selftests/progs)
mpi_helpers := $(filter $(B)/selftests/progs/mpi-%,$(helpers))
sanitized_provider := $(B)/lib/sanitized/libweft-fi.so

.PHONY: tests guest-tests plain-tests host-tests test-helpers fuzzers
tests: guest-tests plain-tests host-tests
plain-tests: $(guest_tests:=.plain)
guest-tests: $(guest_tests) test-helpers
test-helpers: $(helpers) $(if $(provider),$(sanitized_provider))
host-tests: $(host_tests) fuzzers
fuzzers: $(fuzzers)

# The kselftest harness comes from the kernel's source package.
test_cppflags := -Iselftests -isystem $(B)/kselftest
test_objects := $(foreach flavour,$(flavours),$(call objects,$(flavour), \
		  selftests/*.c selftests/*/*.c selftests/host/*/*.c))
$(test_objects): private cppflags += $(test_cppflags)
$(test_objects): | $(B)/kselftest

$(B)/kselftest:
	$(Q)mkdir -p $(@D) && source=$$(tools/vm/kernel source) && ln -sfn "$$source/include" $@

link_fabric = $(if $(filter fabric-%,$(@F)),-lfabric)

# Newer kernels may load a PIE where GCC 12's ASan wants its heap.
link_sanitized := $(flags_sanitized) -no-pie

# selftests/support/ defines the wrappers, to make allocations fail.
wrapped := malloc calloc realloc aligned_alloc posix_memalign
link_wrappers := $(if $(wildcard selftests/support/*.c),$(wrapped:%=-Wl,--wrap=%))

# The harness's macros are slow to optimise, and far slower to sanitize.
$(call objects,plain,selftests/*.c selftests/support/*.c): private cflags += -O1

$(guest_tests): $(B)/%: $$(call objects,plain,$$*.c selftests/support/*.c) \
			$(call objects,sanitized,$(lib_sources))
	$(call link,$(link_sanitized) $(link_wrappers) $(link_fabric))

$(guest_tests:=.plain): $(B)/%.plain: $$(call objects,plain,$$*.c selftests/support/*.c $(lib_sources))
	$(call link,$(link_wrappers) $(link_fabric))

$(sanitized_provider): $(call objects,sanitized,$(lib_sources) lib/fabric/*.c)
	$(call link,$(flags_sanitized) $(provider_ldflags))

# The simulator runs these files of the module on selftests/host/sim/mock.h.
wire_sources := $(wildcard $(patsubst %,kernel/wire/%.c, \
		  chan chunk control greeting input link output probe sendbuf))
wire_objects := $(foreach flavour,host fuzz,$(call objects,$(flavour),$(wire_sources)))
sim_sources := $(wire_sources) kernel/wire/proto*.c selftests/host/sim/*.c

$(wire_objects): private cppflags += -include selftests/host/sim/mock.h -Wno-sign-compare
$(wire_objects) $(test_objects): | $(B)/blanks/made

$(B)/blanks/made: $(wire_sources) $(wildcard kernel/wire/*.h)
	$(Q)sed -n 's|^#include [<"]\(.*\)[>"]|$(@D)/\1|p' $^ | sort -u | while read -r file; do \
		[ -e $$file ] || install -D -m 644 /dev/null $$file; done
	$(Q)touch $@

$(filter $(B)/selftests/host/sim-%,$(host_tests)): $(call objects,host,$(sim_sources))
$(host_tests): $(B)/%: $$(call objects,host,$$*.c kernel/wire/proto*.c)
	$(call link,$(link_sanitized))

$(B)/obj/fuzz/% $(fuzzers): private override CC = $(FUZZ_CC)
$(B)/obj/fuzz/selftests/host/%: private cppflags += -fno-sanitize=fuzzer-no-link
$(B)/selftests/fuzz/packets: $(call objects,fuzz,$(sim_sources))
$(B)/selftests/fuzz/frames: $(call objects,fuzz,$(lib_sources))
$(B)/selftests/fuzz/frames: link_mocks := -Wl,--wrap=open,--wrap=ioctl,--wrap=getifaddrs
$(fuzzers): $(B)/%: $(B)/obj/fuzz/%.o
	$(call link,$(link_sanitized) -fsanitize=fuzzer $(link_mocks))

$(filter-out $(mpi_helpers),$(helpers)): $(B)/%: $(B)/obj/plain/%.o $(libweft)
	$(call link,$(or $(link_fabric),$(call link_libweft,../..)))

$(mpi_helpers) $(call objects,plain,selftests/progs/mpi-*.c): private override CC = $(MPICC)
$(mpi_helpers): $(B)/%: $(B)/obj/plain/%.o
	$(call link)
