#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Debian's Slurm on one node, which tracks its jobs by cgroup.

. "$(dirname "$0")/../support/stage.sh"

build module-6.12 install-user PREFIX=/opt/weft DESTDIR="$stage"
stage_tree munge slurmctld slurmd slurm-client
boot 6.12
