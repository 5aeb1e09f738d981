# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Debian packages and RPMs. Each kind is built from an archive of the sources, in its own folder.

.PHONY: deb rpm package-weft package-weft-dkms package-libweft-dev check-packages

archive := $(B)/weft-$(VERSION).tar.gz

$(archive): FORCE
	$(Q)mkdir -p $(@D) && tar -czf $@.new --sort=name --owner=0 --group=0 \
		--transform='s|^|weft-$(VERSION)/|S' \
		COPYING Documentation Kbuild Makefile README.md debian kernel lib tools uapi
	$(Q)if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

deb rpm: %: $(B)/%/made
	@ls $(B)/$@/*.$@

# The inner make gets CC and the flags from the environment, and nothing else from this one.
$(B)/deb/made: $(archive) $(B)/obj/flags
	$(call say,DEB,$(@D))
	$(Q)rm -rf $(@D)/* && tar -C $(@D) -xf $<
	$(Q)cd $(@D)/weft-$(VERSION) && MAKEFLAGS= dpkg-buildpackage -b --no-sign $(DEBFLAGS) \
		$(if $(silent),>/dev/null)
	$(Q)rm -r $(@D)/weft-$(VERSION) && touch $@

$(B)/rpm/made: $(archive) $(B)/obj/flags
	$(call say,RPM,$(@D))
	$(Q)rm -rf $(@D)/* && sed 's/@VERSION@/$(VERSION)/' tools/packaging/weft.spec.in \
		>$(@D)/weft.spec
	$(Q)MAKEFLAGS= rpmbuild -bb -D '_topdir $(abspath $(@D))/work' \
		-D '_sourcedir $(WEFT_BUILD)' -D '_rpmdir $(abspath $(@D))' \
		-D '_rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm' \
		$(RPMFLAGS) $(if $(silent),--quiet) $(@D)/weft.spec
	$(Q)rm -r $(@D)/work && touch $@

$(B)/deb/made $(B)/rpm/made: $(B)/%/made: $(B)/%.options
$(B)/deb.options: FORCE
	$(call record,'$(subst ','\'',options: $(DEBFLAGS))')
$(B)/rpm.options: FORCE
	$(call record,'$(subst ','\'',options: $(RPMFLAGS))')

# For debian/rules and the spec: these copy what has been built, and list it.
package-weft: parts := runtime cdi
package-weft-dkms: parts := dkms boot
package-libweft-dev: parts := development
package-weft package-weft-dkms package-libweft-dev: package-%:
	$(Q)mkdir -p $(B) && rm -f $(B)/$*.manifest
	$(Q)MANIFEST=$(B)/$*.manifest $(installer) $(parts)

check-packages:
	@selftests/run install/lintian install/first-job install/containers
