# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Other people's programs: those of conda-forge, and test suites that the user builds and installs.

.PHONY: check-conda conda-programs check-fabtests fabtests-1 fabtests-2 check-imb check-shmem

check-conda:
	@selftests/run clients/mpich clients/openmpi5 clients/intel-mpi

conda-programs: $(addprefix $(B)/conda/,mpi-test mpi-loss openmpi intel)

$(B)/conda/mpich: private packages := mpich=5 libfabric=2.6
$(B)/conda/openmpi: private packages := openmpi=5 libfabric=2.6
$(B)/conda/intel: private packages := impi_rt=2021
$(addprefix $(B)/conda/,mpich openmpi intel):
	$(Q)mkdir -p $(@D) && prefix=$$(tools/mk/conda $(packages)) && ln -sfn "$$prefix" $@

$(B)/conda/mpi-%: selftests/progs/mpi-%.c | $(B)/conda/mpich
	$(call say,CC)
	$(Q)prefix=$$(realpath $|) && $(CC) $(cflags) -I$$prefix/include -o $@ $< \
		-L$$prefix/lib -Wl,-rpath,$$prefix/lib -lmpi

# $(call need,VARIABLE,FILE IN ITS PREFIX,PROGRAM)
need = @test -e "$($(1))/$(2)" || \
	{ echo "Set $(1) to the prefix that $(3) is installed in, with $(2)." >&2; exit 2; }

check-imb: lib provider tools module-6.12
	$(call need,IMB,bin/IMB-MPI1,IMB)
	$(call need,MPI,bin/mpiexec,an MPI)
	@tools/vm/run --no-build --timeout 3600 -- \
		selftests/clients/imb/run $(abspath $(IMB)) $(abspath $(MPI))

check-shmem: lib provider tools module-6.12 $(B)/conda/mpich
	$(call need,SHMEM,tests,Sandia OpenSHMEM)
	@tools/vm/run --no-build --timeout 7200 -- selftests/clients/shmem/run $(abspath $(SHMEM))

# On one node and between two, in a guest each. The programs allocate up to 3 GiB each.
check-fabtests: lib provider tools module-6.12
	$(call need,FABTESTS,bin/runfabtests.sh,fabtests)
	@$(MAKE) -k -j2 -Otarget fabtests-1 fabtests-2

fabtests-1 fabtests-2: fabtests-%:
	@tools/vm/run --no-build --cpus 1 --memory 10G --timeout 3600 -- \
		selftests/clients/fabtests/run $(abspath $(FABTESTS)) $*
