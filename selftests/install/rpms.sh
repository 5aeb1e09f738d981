#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# The RPMs, from installation through an upgrade to removal. The guest is Debian, so rpm
# knows of no other package, and the libraries go where Debian looks for them.

. "$(dirname "$0")/../support/stage.sh"

for dist in a b; do
	build rpm RPMFLAGS="--nodeps -D 'dist .$dist' -D 'optflags -O0' \
		-D '_libdir /usr/lib/x86_64-linux-gnu'"
	cp -r "$WEFT_BUILD/rpm" "$stage/$dist"
done
stage_dkms dkms systemd udev
stage_helper mpi-test
boot 6.1 --no-module
