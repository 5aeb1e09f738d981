# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The test programs. Sanitizers are slow under emulation, so each harness
# program is built twice: in $(B)/selftests/ and in $(B)/sanitized/selftests/.

MPICC ?= mpicc
have_mpi := $(shell command -v $(MPICC))

# $(call programs,FOLDER): those that can be built here
programs = $(filter-out $(if $(have_fabric),,$(1)/fabric-%) $(if $(have_mpi),,$(1)/mpi-%), \
	     $(basename $(wildcard $(1)/*.c)))

plain_tests := $(addprefix $(B)/,$(call programs,selftests))
sanitized_tests := $(addprefix $(B)/sanitized/,$(call programs,selftests))
host_tests := $(addprefix $(B)/,$(call programs,selftests/host))
helpers := $(addprefix $(B)/,$(call programs,selftests/progs))
mpi_helpers := $(filter $(B)/selftests/progs/mpi-%,$(helpers))

.PHONY: tests plain-tests sanitized-tests host-tests
tests: plain-tests sanitized-tests host-tests
plain-tests: $(plain_tests) $(helpers)
sanitized-tests: $(sanitized_tests) $(provider:%=$(B)/sanitized/%)
host-tests: $(host_tests)

# The kselftest harness comes from the kernel's source package.
test_cppflags := -Iselftests -isystem $(B)/kselftest
test_objects := $(foreach flavour,$(flavours),$(call objects,$(flavour), \
		  selftests/*.c selftests/*/*.c selftests/host/*/*.c))
$(test_objects): private cppflags += $(test_cppflags)
$(test_objects): | $(B)/kselftest

$(B)/kselftest:
	$(Q)mkdir -p $(@D) && source=$$(tools/vm/kernel source) && ln -sfn "$$source/include" $@

link_fabric = $(if $(filter fabric-%,$(@F)),-lfabric)

# selftests/support/ defines the wrappers, to make allocations fail.
wrapped := malloc calloc realloc aligned_alloc posix_memalign
link_wrappers := $(if $(wildcard selftests/support/*.c),$(wrapped:%=-Wl,--wrap=%))
harness_sources = selftests/$(1).c selftests/support/*.c lib/*.c

$(plain_tests): $(B)/selftests/%: $$(call objects,plain,$$(call harness_sources,$$*))
	$(call link,$(link_wrappers) $(link_fabric))

$(sanitized_tests): $(B)/sanitized/selftests/%: \
		$$(call objects,sanitized,$$(call harness_sources,$$*))
	$(call link,$(flags_sanitized) $(link_wrappers) $(link_fabric))

$(B)/sanitized/lib/libweft-fi.so: $(call objects,sanitized,lib/*.c lib/fabric/*.c)
	$(call link,$(flags_sanitized) $(provider_ldflags))

$(host_tests): $(B)/selftests/host/%: \
		$$(call objects,host,selftests/host/$$*.c selftests/host/$$*/*.c kernel/wire/proto*.c)
	$(call link,$(flags_sanitized))

$(filter-out $(mpi_helpers),$(helpers)): $(B)/%: $(B)/obj/plain/%.o $(libweft)
	$(call link,$(or $(link_fabric),$(call link_libweft,../..)))

$(mpi_helpers) $(call objects,plain,selftests/progs/mpi-*.c): private override CC = $(MPICC)
$(mpi_helpers): $(B)/%: $(B)/obj/plain/%.o
	$(call link)
