# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The linters. They work in a build folder of their own, $(B)/lint/, where a
# stamp records each file that has passed.

linters := lint-layers lint-checkpatch lint-module lint-build lint-tidy lint-shell lint-python \
	   lint-docs

.PHONY: lint $(linters)
ifndef LINTING

lint $(linters):
	@$(MAKE) -k -j$$(nproc) -Otarget LINTING=y WERROR=-Werror B=$(B)/lint $@

else

lint: $(linters)
	@echo "The linters found nothing."

tree := $(shell find .ci Documentation kernel lib selftests tools uapi -type f 2>/dev/null) \
	$(wildcard debian/*.prerm)
c_files := $(filter-out selftests/released/%,$(filter %.c %.h,$(tree)))

# Who may include whom

lint-layers:
	$(call say,LAYERS,includes)
	$(Q)tools/mk/layers.py

# checkpatch

# These ask for macros, types and functions that only the kernel has, or
# (CAMELCASE) object to the names in MPI and <inttypes.h>.
user_ignores := BIT_MACRO,CAMELCASE,PREFER_DEFINED_ATTRIBUTE_MACRO,PREFER_FALLTHROUGH
user_ignores := $(user_ignores),PREFER_KERNEL_TYPES,SSCANF_TO_KSTRTO,STRCPY,STRNCPY

# Its macros define fixtures: they are not statements, and their arguments are names.
$(B)/checkpatch/selftests/support/pair.h.ok: user_ignores := \
	$(user_ignores),COMPLEX_MACRO,MACRO_ARG_REUSE,MULTISTATEMENT_MACRO_USE_DO_WHILE
$(B)/checkpatch/selftests/support/fabric.h.ok: user_ignores := $(user_ignores),MACRO_ARG_REUSE

# Their macros take the name of a field, or of a loop's variable.
$(patsubst %,$(B)/checkpatch/%.ok,lib/fabric/list.h lib/fabric/info.c selftests/fabric/info.c \
	selftests/fabric/runtimes.c): \
	user_ignores := $(user_ignores),MACRO_ARG_PRECEDENCE,MACRO_ARG_REUSE

# Their macros declare a list, and name a list more than once.
$(patsubst %,$(B)/checkpatch/tools/weftctl/%.ok,weftctl.h snapshot.c): user_ignores := \
	$(user_ignores),COMPLEX_MACRO,MACRO_ARG_PRECEDENCE,MACRO_ARG_REUSE,SPACING

# Attributes, barriers, and a list of functions that is expanded in two ways
$(patsubst %,$(B)/checkpatch/lib/%.h.ok,base/list base/util path/verbs/state fabric/provider): \
	user_ignores := \
	$(user_ignores),COMPLEX_MACRO,MACRO_ARG_PRECEDENCE,MACRO_ARG_REUSE,TRAILING_SEMICOLON,$\
	MULTISTATEMENT_MACRO_USE_DO_WHILE

# libibverbs returns an errno as it is.
$(B)/checkpatch/selftests/support/verbs_shim.h.ok: user_ignores := \
	$(user_ignores),USE_NEGATIVE_ERRNO

# The simulator's stand-ins keep the names and arguments of the kernel's macros and types.
mock_ignores := MACRO_ARG_PRECEDENCE,MACRO_ARG_REUSE,MACRO_ARG_UNUSED,NEW_TYPEDEFS
$(B)/checkpatch/selftests/sim/engine/%.h.ok: user_ignores := \
	$(user_ignores),$(mock_ignores),UNCOMMENTED_DEFINITION

# A table that is expanded in three ways
$(B)/checkpatch/kernel/device.c.ok: kernel_ignores := --ignore \
	COMPLEX_MACRO,MACRO_ARG_PRECEDENCE,MACRO_ARG_REUSE,MACRO_ARG_UNUSED,MACRO_WITH_FLOW_CONTROL,$\
	MULTISTATEMENT_MACRO_USE_DO_WHILE,TRAILING_SEMICOLON

# A loop's macro names its variables more than once.
$(patsubst %,$(B)/checkpatch/kernel/transport/%.h.ok,link proto): kernel_ignores := \
	--ignore MACRO_ARG_REUSE

# A macro names a field twice, and the linker's __real_ symbols are in no header.
$(B)/checkpatch/selftests/abi/layout.c.ok: user_ignores := $(user_ignores),MACRO_ARG_REUSE
$(B)/checkpatch/selftests/support/alloc.c.ok: user_ignores := $(user_ignores),AVOID_EXTERNS

lint-checkpatch: $(c_files:%=$(B)/checkpatch/%.ok)

# If it finds a git repository, it leaves a cache in the checkout.
$(B)/checkpatch/%.ok: % tools/mk/lint.mk | $(B)/kselftest
	$(call say,PATCH,$<)
	$(Q)GIT_DIR=/nonexistent $(B)/kselftest/../scripts/checkpatch.pl --no-tree --strict \
		--terse --show-types --no-summary \
		$(if $(filter kernel/%,$<),$(kernel_ignores),--ignore $(user_ignores)) \
		--file $<
	@touch $@

# sparse and W=1. Neither fails on a warning, so look for any that is not about
# the kernel's own headers.

lint-module: $(if $(wildcard kernel/*.c),$(B)/sparse/6.1.ok $(B)/sparse/6.12.ok)

$(B)/sparse/%.ok: $(module_files) tools/mk/lint.mk
	$(call say,SPARSE,$*)
	$(Q)rm -rf $(B)/module/$*
	$(Q)$(MAKE) -s -Onone module-$* KBUILD_ARGS='W=1 C=1' >$@.log 2>&1 || { cat $@.log; false; }
	$(Q)! grep -Ei '(warning|error):' $@.log | grep -v /linux-headers-
	@touch $@

# The compiler, with -Werror

lint-build: lib provider tools vm-tools plain-tests $(helpers) bench-programs

# clang-tidy. A stamp depends on the file's object, and so on its headers.

tidy_host := $(if $(host_tests),$(filter selftests/host/%.c selftests/sim/%.c \
	     selftests/fuzz/%.c kernel/transport/proto%.c,$(c_files)))
tidy_plain := $(filter tools/%.c selftests/progs/%.c,$(filter-out %/retranslate.c,$(c_files))) \
	      $(wildcard $(guest_sources) selftests/support/*.c $(lib_sources) lib/fabric/*.c)

lint-tidy: $(foreach flavour,host plain,$(tidy_$(flavour):%.c=$(B)/tidy/$(flavour)/%.ok))

$(B)/tidy/host/%: tidy_flags = $(filter -I%,$(flags_host)) -idirafter $(B)/blanks
$(B)/tidy/plain/tools/bench/mpi.ok: tidy_flags = $$($(MPICC) --showme:compile)
$(B)/tidy/plain/selftests/progs/mpi-%: tidy_flags = $$($(MPICC) --showme:compile)

$(B)/tidy/%.ok: source = $(patsubst $(firstword $(subst /, ,$*))/%,%.c,$*)
$(B)/tidy/%.ok: $(B)/obj/%.o .clang-tidy | $(B)/kselftest
	$(call say,TIDY,$(source))
	$(Q)clang-tidy --quiet $(source) -- -std=gnu11 $(tidy_flags) $(cppflags) \
		$(test_cppflags) >$@.log 2>&1 || { cat $@.log; false; }
	@touch $@

# Scripts and the manual

lint-shell:
	$(call say,SHELL,scripts)
	$(Q)shellcheck --external-sources --source-path=SCRIPTDIR $(sort $(filter %.sh,$(tree)) \
		$(shell awk '/^#!.*[ \/](ba|da)?sh$$/ { print FILENAME } { nextfile }' $(tree)))

lint-python:
	$(call say,PYTHON,scripts)
	$(Q)flake8 --max-line-length=100 $(filter %.py,$(tree))
	$(Q)mypy --strict --no-error-summary --cache-dir=$(B)/mypy $(filter %.py,$(tree))

lint-docs: $(patsubst %,$(B)/%.html,$(filter Documentation/%.rst,$(tree)))

$(B)/%.rst.html: %.rst
	$(call say,RST,$<)
	$(Q)rst2html --halt=warning --syntax-highlight=none $< $@

endif
