# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
#
# What the tests of containers do on each machine.

# set_up_podman SUBNET: also undoes what tools/vm/guest did to the tunable "local"
set_up_podman() {
	tar -C / --keep-directory-symlink --no-overwrite-dir --no-same-owner -xf tree.tar &&
		ln -sf iptables-nft /usr/sbin/iptables && ln -sf ip6tables-nft /usr/sbin/ip6tables &&
		mkdir -p /var/lib/containers && mount -t tmpfs none /var/lib/containers &&
		weftctl set local=machine || return
	cat >/etc/containers/containers.conf <<-EOT
		[containers]
		dns_servers = ["none"]
		[engine]
		cgroup_manager = "cgroupfs"
		events_logger = "none"
		[network]
		network_backend = "netavark"
		default_subnet = "$1"
	EOT
	mkdir /run/{layer,work,image} && cp -r image/. /run/layer &&
		mount -t overlay -o "lowerdir=$(<root),upperdir=/run/layer,workdir=/run/work" none /run/image
}

# container [OPTION]... -- COMMAND...
container() {
	local options=()

	while [ "$1" != -- ]; do
		options+=("$1")
		shift
	done
	timeout -s KILL 300 podman run "${options[@]}" --device weft.io/nic=all --rootfs /run/image "${@:2}"
}

# Starts a container that runs what a launcher sends it, and prints its address.
start_worker() {
	local id

	id=$(container --detach -- busybox nc -ll -p 514 -e sh) &&
		podman inspect --format '{{.NetworkSettings.IPAddress}}' "$id"
}

# launch WORKER: an MPI job with one rank in a new container and one in that
launch() {
	container -- netpipe "$1"
}
