# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Other people's test suites, which the user builds and installs.

.PHONY: check-fabtests

# On one node, then between two. fi_rdm_atomic of 1.17 pins 6 GiB, and a user may
# pin only part of the memory.
check-fabtests:
	@test -x "$(FABTESTS)/bin/runfabtests.sh" || \
		{ echo "Set FABTESTS to the prefix that fabtests is installed in." >&2; exit 2; }
	@status=0; for nodes in 1 2; do \
		tools/vm/run --memory 16G --timeout 3600 -- selftests/outside/fabtests \
			$(abspath $(FABTESTS)) $$nodes || status=1; \
	done; exit $$status
