#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Podman's containers on two machines, each behind its machine's NAT.

. "$(dirname "$0")/../support/stage.sh"

stage_podman
boot 6.12 --guests 2
