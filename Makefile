# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

define help
make              the module (for the running kernel, or KDIR=), libraries and tools
make deps         install the Debian packages that all of this needs
make install      also: install-user (only what is under PREFIX), uninstall
make deb          Debian packages, in the build folder's deb/; also: rpm
make demo         weft beside TCP, between two guests
make load         as root: load the module that has been built, and apply /etc/weft
make check        the tests: on the host and on Linux 6.12, and the ABI's on 6.1
make check-clients  NetPIPE and Open MPI, and the tests that need two guests
make check-debug  KUnit and the module's tests, on a kernel with KASAN, lockdep and kmemleak
make check-kernels  a short set on Linux 5.10, the newest, PREEMPT_RT and arm64
make check-install  the packages, make install, the README and Slurm, in guests
make check-packages  of those, lintian, a first MPI job from the Debian packages, and Podman
make check-fabtests FABTESTS=prefix  libfabric's own tests, on one node and two
make check-conda  MPICH 5, Open MPI 5 and Intel MPI, which micromamba fetches
make check-imb IMB=prefix MPI=prefix  the Intel MPI Benchmarks, under that MPI
make check-shmem SHMEM=prefix  Sandia OpenSHMEM's unit tests
make bench        the benchmark table; PARTS= chooses some, ROUNDS= repeats them
make soak         the long runs; PARTS= chooses some
make lint         the linters
make clean        remove the build folder

Parts:      lib provider tools tests fuzzers module module-KERNEL arm64
Variables:  B=folder (build), V=1, CC, CFLAGS, CPPFLAGS, LDFLAGS,
            PREFIX (/usr/local), DESTDIR, LIBDIR, FABRICDIR
endef

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:

ifneq ($(filter deps,$(MAKECMDGOALS)),)

# The other goals get a make of their own, which sees what was installed.
.NOTPARALLEL:
.PHONY: $(MAKECMDGOALS)
deps:
	@tools/mk/deps
$(filter-out deps,$(MAKECMDGOALS)): deps
	@$(MAKE) $@

else

# One spelling for each folder, because dependency files record it.
B := $(or $(WEFT_BUILD),build)
override B := $(patsubst $(CURDIR)/%,%,$(abspath $(B)))
export WEFT_BUILD := $(abspath $(B))
ifneq ($(filter $(WEFT_BUILD:/=)/%,$(CURDIR)/),)
$(error the build folder must not contain the sources)
endif

Q := $(if $(V),,@)
silent := $(findstring s,$(firstword -$(MAKEFLAGS)))
say = @$(if $(silent),,printf '  %-7s %s\n' $(1) $(or $(2),$@);) mkdir -p $(@D)

# A recipe that writes $(1) to the target, unless it holds that already
record = @mkdir -p $(@D); new=$(1) && \
	{ [ "$$new" = "$$(cat $@ 2>/dev/null)" ] || echo "$$new" >$@; }

.PHONY: all arm64 demo check check-clients check-debug check-kernels soak clean help FORCE
all: module lib provider tools

include tools/mk/module.mk tools/mk/user.mk tools/mk/tests.mk tools/mk/lint.mk tools/mk/install.mk
include tools/mk/outside.mk
include tools/mk/bench.mk

# User space for arm64 guests, in a build folder of its own
arm64:
	@root=$$(tools/vm/root arm64) && $(MAKE) B=$(B)/arm64 AR=aarch64-linux-gnu-ar MPICC=none \
		CC="aarch64-linux-gnu-gcc --sysroot=$$root" $(or $(GOALS),lib provider tools)

demo:
	@tools/vm/demo

check:
	@selftests/run

check-clients:
	@selftests/run clients/netpipe clients/openmpi clients/openmpi-loss \
		clients/openmpi-networks clients/demo two-guests

check-debug:
	@selftests/run --kernel debug kunit abi net

check-kernels:
	@selftests/run --kernel 5.10 --kernel latest --kernel rt --kernel arm64 \
		abi/moves abi/poller abi/rma mixed

soak:
	@selftests/soak $(PARTS)

clean:
	rm -rf $(B)

help:
	@:$(info $(help))

endif
