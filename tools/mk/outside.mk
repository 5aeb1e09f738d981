# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Other people's test suites, which the user builds and installs.

.PHONY: check-fabtests fabtests-1 fabtests-2

# On one node and between two, in a guest each. fi_rdm_atomic of 1.17 pins 6 GiB, and a
# user may pin only part of the memory.
check-fabtests: lib provider tools module-6.12
	@test -x "$(FABTESTS)/bin/runfabtests.sh" || \
		{ echo "Set FABTESTS to the prefix that fabtests is installed in." >&2; exit 2; }
	@$(MAKE) -k -j2 -Otarget fabtests-1 fabtests-2

fabtests-1 fabtests-2: fabtests-%:
	@tools/vm/run --no-build --cpus 1 --memory 10G --timeout 3600 -- \
		selftests/clients/fabtests/run $(abspath $(FABTESTS)) $*
