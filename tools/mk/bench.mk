# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The benchmarks.

bench_programs := $(patsubst tools/%.c,$(B)/%,$(wildcard tools/bench/*.c))
bench_mpi := $(B)/bench/mpi
bench_raw := $(B)/bench/bulk $(B)/bench/rails $(B)/bench/sharing

.PHONY: bench bench-programs
bench-programs: $(bench_programs) $(B)/selftests/progs/bypass

bench: lib provider tools bench-programs module-6.12 $(B)/conda/mpich
	@tools/bench/run $(PARTS)

$(filter-out $(bench_mpi) $(bench_raw),$(bench_programs)): $(B)/%: \
		$(B)/obj/plain/tools/%.o $(libweft)
	$(call link,$(call link_libweft,..))

$(bench_raw): $(B)/%: $(B)/obj/plain/tools/%.o $(call objects,plain,lib/base/*.c lib/core/*.c \
		  $(patsubst %,selftests/support/%.c,netlink node raw raw_queues support tap))
	$(call link)

$(bench_mpi) $(B)/obj/plain/tools/bench/mpi.o: private override CC = $(MPICC)
$(bench_mpi): $(B)/obj/plain/tools/bench/mpi.o
	$(call link)
