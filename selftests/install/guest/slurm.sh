# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash disable=SC2154 # support.sh sets $scratch
#
# What the tests of Slurm share.

hook=/opt/weft/libexec/weft/slurm-hook
work=$scratch/work
PATH=/opt/weft/bin:$PATH

# install_slurm SETTING...: those are added to slurm.conf
install_slurm() {
	local name

	cp -r opt/weft /opt
	unpack_tree
	hide_checkout
	for name in slurmctld slurmd slurmstepd; do
		ln -sf $name-wlm /usr/sbin/$name
	done
	mkdir -p /etc/{munge,slurm,weft} /run/munge /var/{lib,log}/munge /run/slurm/{state,a,b}
	install -d -o nobody "$work"
	cat >/etc/slurm/slurm.conf <<-EOT
		ClusterName=test
		StateSaveLocation=/run/slurm/state
		SlurmdSpoolDir=/run/slurm/%n
		TmpFS=/run/slurm/%n
		SlurmdPidFile=/run/slurm/%n.pid
		SlurmdLogFile=/run/slurm/%n.log
		SlurmctldLogFile=/run/slurm/controller.log
		SlurmdParameters=config_overrides
		SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
		MessageTimeout=60
		BatchStartTimeout=60
		SelectType=select/cons_tres
		SelectTypeParameters=CR_CPU
		Prolog=$hook
		TaskProlog=$hook
		Epilog=$hook
	EOT
	printf '%s\n' "$@" 'PartitionName=all Nodes=ALL Default=YES' >>/etc/slurm/slurm.conf
}

# printed JOB REGEX
printed() {
	[[ -e $work/$1.out && $(<"$work/$1.out") =~ $2 ]]
}

finish_slurm() {
	((tests_failed == 0)) || tail -n 20 /run/slurm/*.log "$work"/*.out 2>&1 | comment
	finish
}
