# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The library, the provider and the tools.

# The one place that has the number is the first line of debian/changelog.
VERSION := $(shell sed -n '1s/.*(\(.*\)).*/\1/p' debian/changelog)

CFLAGS ?= -O2 -g
PKG_CONFIG ?= $(CROSS_COMPILE)pkg-config
ifdef CROSS_COMPILE
ifeq ($(origin CC),default)
CC := $(CROSS_COMPILE)gcc
endif
ifeq ($(origin AR),default)
AR := $(CROSS_COMPILE)ar
endif
endif

# A module needs the compiler of its kernel, so CC does not reach Kbuild.
$(B)/module/%/weft.ko: MAKEOVERRIDES := $(filter V=%,$(MAKEOVERRIDES))
# With this in its environment, make 4.4 would not pass on even its own arguments.
unexport MAKEOVERRIDES

# $(call have,HEADER)
have = $(shell $(CC) $(CPPFLAGS) -E -include $(1) -xc /dev/null >/dev/null 2>&1 && echo y)
have_fabric := $(call have,rdma/providers/fi_prov.h)
have_verbs := $(call have,infiniband/verbs.h)
have_valgrind := $(call have,valgrind/memcheck.h)
lib_folders := $(addprefix lib/,base core path path/common path/local path/wire \
	       $(if $(have_verbs),path/verbs) msg cm stream)
lib_sources := $(lib_folders:=/*.c)

cppflags = -D_GNU_SOURCE $(if $(have_verbs),-DWEFT_VERBS) $(if $(have_valgrind),-DWEFT_VALGRIND) \
	   -DWEFT_RELEASE=\"$(VERSION)\" -I. -Ilib $(CPPFLAGS)
cflags = -std=gnu11 -Wall -Wextra -Wno-unused-parameter $(WERROR) -pthread -fPIC \
	 -fno-semantic-interposition -fno-plt $(CFLAGS)

# A source may be compiled in several flavours, each in $(B)/obj/FLAVOUR/.
flavours := plain lto sanitized host fuzz
flags_lto := -flto
flags_sanitized := -fsanitize=address,undefined -fno-sanitize-recover=all \
		   -fno-omit-frame-pointer
flags_host := $(flags_sanitized) -Iselftests/support/include -idirafter $(B)/blanks
flags_fuzz := $(flags_host) -fsanitize=fuzzer-no-link -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION

# $(call objects,FLAVOUR,PATTERNS)
objects = $(patsubst %.c,$(B)/obj/$(1)/%.o,$(sort $(wildcard $(2))))

define compile_rule
$(B)/obj/$(1)/%.o: %.c $(B)/obj/flags
	$$(call say,CC)
	$$(Q)$$(CC) $$(flags_$(1)) $$(cppflags) $$(cflags) -MMD -MP -c -o $$@ $$<
endef
$(foreach flavour,$(flavours),$(eval $(call compile_rule,$(flavour))))
-include $(shell find $(B)/obj -name '*.d' 2>/dev/null)

build_flags := $(CC) $(cppflags) $(cflags) $(LDFLAGS)
$(B)/obj/flags: FORCE
	$(call record,'$(subst ','\'',$(build_flags))')

# $(call link,FLAGS)
define link
$(call say,LD)
$(Q)$(CC) $(cflags) $(LDFLAGS) -o $@ $(filter %.o,$^) $(1) -lm -ldl
endef

# $(call link_libweft,PATH FROM THE PROGRAM TO THE BUILD FOLDER)
link_libweft = -L$(B)/lib -lweft -Xlinker -rpath='$$ORIGIN/$(1)/lib:$$ORIGIN/$(1)/lib64'

.PHONY: lib provider tools vm-tools
.SECONDEXPANSION:

# Only what a small message or put passes through is optimised as a whole. The functions
# at which it enters inline all that they can reach there.
inlined := $(patsubst %,lib/%.c,fabric/cq fabric/match fabric/peer fabric/recv fabric/rma \
	   fabric/send stream/io msg/conn msg/cq msg/domain msg/op msg/peer msg/progress msg/read \
	   msg/recv msg/rma msg/send msg/unexpected path/path path/poll path/local/local \
	   path/wire/wire path/common/vc)
fast_objects = $(call objects,lto,$(filter $(inlined),$(wildcard $(1)))) \
	       $(call objects,plain,$(filter-out $(inlined),$(wildcard $(1))))

# The library. Depending on a source folder relinks when a file leaves it.

libweft := $(B)/lib/libweft.so
lib: $(libweft) $(libweft:.so=.a)

$(B)/lib/libweft.so.1: $(call fast_objects,$(lib_sources)) lib/libweft.map $(lib_folders:=/.)
	$(call link,-flto=auto -shared -z defs -Xlinker -soname=$(@F) \
		-Xlinker --version-script=lib/libweft.map)

$(B)/lib/libweft.so: $(B)/lib/libweft.so.1
	$(Q)ln -sf $(<F) $@

$(B)/lib/libweft.a: $(call objects,plain,$(lib_sources)) $(lib_folders:=/.)
	$(call say,AR)
	$(Q)rm -f $@ && $(AR) rcs $@ $(filter %.o,$^)

# The provider

provider := $(if $(have_fabric),$(if $(wildcard lib/fabric/*.c),lib/libweft-fi.so))
provider_ldflags := -shared -z defs -Wl,--version-script=tools/mk/provider.map -lfabric

provider: $(provider:%=$(B)/%)
ifndef have_fabric
	@echo "No headers of libfabric 1.17 or later: not building the provider or weft-perf."
endif

# The provider has to load in containers whose glibc is older. These functions have moved into
# libc since, and have new versions there. Linked against a stand-in, it asks for no version.
moved := dlerror dlopen dlsym pthread_create pthread_join pthread_once pthread_sigmask \
	 shm_open shm_unlink
their_homes := -Wl,--push-state,--no-as-needed $(B)/obj/moved.so -l:libdl.so.2 -l:librt.so.1 \
	       -Wl,--pop-state

$(B)/obj/moved.so: tools/mk/user.mk $(B)/obj/flags
	$(call say,LD)
	$(Q)printf 'void %s(void) {}\n' $(moved) | \
		$(CC) $(CFLAGS) $(LDFLAGS) -w -shared -nostdlib -Wl,-soname=libpthread.so.0 \
		-o $@ -xc -

$(B)/lib/libweft-fi.so: $(call fast_objects,$(lib_sources) lib/fabric/*.c) $(lib_folders:=/.) \
			lib/fabric/. $(B)/obj/moved.so
	$(call link,-flto=auto $(provider_ldflags) $(their_homes))

# The tools

tool_names := $(patsubst tools/%/,%,$(sort $(dir $(wildcard tools/weft*/*.c))))
native_tools := $(addprefix $(B)/bin/,$(filter-out weft-perf,$(tool_names)))
fabric_tools := $(if $(have_fabric),$(addprefix $(B)/bin/,$(filter weft-perf,$(tool_names))))
script_tools := $(filter-out $(native_tools), \
		  $(if $(wildcard tools/weft-run/weft-run),$(B)/bin/weft-run))
examples := $(patsubst tools/%.c,$(B)/bin/%,$(wildcard tools/examples/*.c))

tools: $(native_tools) $(fabric_tools) $(script_tools) $(examples)

$(native_tools): $(B)/bin/%: $$(call objects,plain,tools/$$*/*.c) $(libweft)
	$(call link,$(call link_libweft,..))

$(fabric_tools): $(B)/bin/%: $$(call objects,lto,tools/$$*/*.c)
	$(call link,-flto=auto -lfabric)

$(script_tools): $(B)/bin/%: tools/$$*/$$* debian/changelog
	$(call say,GEN)
	$(Q)sed 's/@VERSION@/$(VERSION)/' $< | install /dev/stdin $@

$(examples): $(B)/bin/%: $(B)/obj/plain/tools/%.o $(libweft)
	$(call link,$(call link_libweft,../..))

# For tools/vm/run

vm-tools: $(B)/vm/on

$(B)/vm/on: $(B)/obj/plain/tools/vm/on.o
	$(call link)
