#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Podman's containers on one machine. Their image is Debian 11, which has never heard of weft.

. "$(dirname "$0")/../support/stage.sh"

stage_podman
boot 6.12
