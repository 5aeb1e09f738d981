# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Installation. tools/packaging/install says what goes where.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
# Where libfabric looks when FI_PROVIDER_PATH is not set
FABRICDIR ?= $(addsuffix /libfabric,$(shell $(PKG_CONFIG) --variable=libdir libfabric 2>/dev/null))

installer = VERSION=$(VERSION) DESTDIR='$(DESTDIR)' PREFIX='$(PREFIX)' LIBDIR='$(LIBDIR)' \
	    FABRICDIR='$(FABRICDIR)' tools/packaging/install

.PHONY: load install install-user uninstall check-install

# It builds nothing, since it runs as root. insmod alone would not find the modules that weft needs.
load:
	$(Q)needed=$$(modinfo -F depends $(B)/weft.ko) && \
		for module in $$(echo $$needed | tr , ' '); do modprobe $$module || exit; done
	$(Q)insmod $(B)/weft.ko
	$(Q)$(B)/bin/weftctl apply || { rmmod weft; false; }

install: all
	$(Q)$(installer) runtime development provider-link cdi \
		$(if $(wildcard $(KDIR)/Makefile),module boot)

install-user: lib provider tools
	$(Q)$(installer) runtime development

uninstall:
	$(Q)$(installer) --remove

check-install:
	@selftests/run install

include tools/mk/packages.mk
