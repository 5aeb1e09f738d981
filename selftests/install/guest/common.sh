# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash disable=SC2154 # support/stage.sh passes the variables
#
# What the guests of the installation tests share. They start in the stage.

# shellcheck source=../../support/mpi.sh
. selftests/support/mpi.sh

stage=$PWD
release=$(uname -r)
# DKMS keeps its own signing key.
# shellcheck disable=SC2034 # for the tests
dkms_keys='/var/lib/dkms/mok\.(key|pub)'
watched=(/etc /usr /var)

unpack_tree() {
	tar -C / --keep-directory-symlink --no-overwrite-dir --no-same-owner -xf tree.tar ||
		bail_out "cannot unpack the packages"
}

hide_checkout() {
	if ! mount -t tmpfs none "$build" || ! mount -t tmpfs none "$checkout"; then
		bail_out "cannot hide the checkout"
	fi
}

# Undo what tools/vm/guest did for modprobe, and give the kernel its headers. An
# emulated depmod would take minutes over its other modules, so all go but weft's libraries.
become_a_node() {
	local modules=$kernel/lib/modules/$release

	modprobe -a veth bridge sch_netem
	rm /etc/modprobe.d/weft-vm.conf
	umount "/lib/modules/$release"
	(cd "$modules" && cp -r --parents modules.{order,builtin,builtin.modinfo} kernel/lib/crypto \
		kernel/arch/x86/crypto/{chacha,curve25519,poly1305}-* "/lib/modules/$release")
	ln -s "$kernel/build" "/lib/modules/$release/build"
	depmod
}

set_up_dkms() {
	unpack_tree
	mkdir -p /run/dpkg/{info,updates}
	cp status /run/dpkg
	echo 1 >/run/dpkg/info/format
	touch /run/dpkg/info/{dkms,kmod,{libc6,libc6-dev,libfabric1}:amd64}.list
	export DPKG_ADMINDIR=/run/dpkg
	# dpkg knows few packages here, and would remove a folder of theirs that is empty.
	install -D /dev/null /usr/lib/modules-load.d/other.conf
	[ ! -e weft.conf ] || cp weft.conf /etc/dkms
}

# installs COMMAND...
installs() {
	"$@" && return
	cat /var/lib/dkms/weft/*/build/make.log
	return 1
}

# installed_by_dkms VERSION: and no other
installed_by_dkms() {
	expect 0 "^weft/$1, $release, x86_64: installed$" dkms status &&
		expect 0 "^/usr/src/weft-$1$" echo /usr/src/weft-* &&
		expect 0 "^/lib/modules/$release/updates/dkms/weft.ko" modinfo -n weft &&
		expect 0 'DKMS module signing key' modinfo -F signer weft
}

# From here on, changes go to a layer of their own.
watch_files() {
	local dir

	for dir in "${watched[@]}"; do
		mkdir -p /run/{before,changes,work}"$dir"
		mount --bind "$dir" "/run/before$dir"
		mount -t overlay -o "lowerdir=$dir,upperdir=/run/changes$dir,workdir=/run/work$dir" \
			none "$dir" || bail_out "cannot watch $dir"
	done
}

# The files and folders that have come or gone since then
changed_files() {
	local path

	find /run/changes -mindepth 2 -printf '/%P\n' | while read -r path; do
		[[ (-e /run/before$path || -L /run/before$path) && ! -c /run/changes$path ]] ||
			echo "$path"
	done
}

# leaves_nothing [REGEX]: but for paths that match
leaves_nothing() {
	! changed_files | grep -Evx "/var/cache/ldconfig.*|${1:-}" &&
		! grep weft "/lib/modules/$release/modules.dep" && ! ldconfig -p | grep weft &&
		[[ ! -e /sys/module/weft && ! -e /dev/weft ]]
}

# as_user [NODE] -- COMMAND...: with no variable that leads to weft
as_user() {
	local enter=()

	if [ "$1" != -- ]; then
		enter=(in_node "$1")
		shift
	fi
	"${enter[@]}" env -C /tmp -u checkout -u build HOME=/tmp timeout 200 \
		setpriv --reuid nobody --regid nogroup --clear-groups "${@:2}"
}

# On fi_pingpong's port. The module has one of its own.
listens() {
	[[ $(in_node "$1" ss -Hltn sport 47592) ]]
}

ping_pong() {
	local server command=(fi_pingpong -p weft -e rdm -c -I 20 -S 4096)

	as_user a -- "${command[@]}" &
	server=$!
	eventually 60 listens a && expect 0 '4k +20 +=20 ' as_user b -- "${command[@]}" 10.88.0.1 &&
		wait "$server"
}

runs_mpi() {
	ip netns attach here $$ && moves here local tx_messages -- expect 0 'passed: collectives' \
		as_user -- weft-run mpirun -n 2 "$stage/mpi-test" collectives
}

boots_with_settings() {
	rmmod weft && weftctl key new /etc/weft/key && echo 'death=12s' >/etc/weft/tunables &&
		/lib/systemd/systemd-modules-load
	expect 0 'count=1' weftctl key && expect 0 'death=12s' weftctl set
}

refuses_a_bad_key() {
	rmmod weft && echo nonsense >/etc/weft/key &&
		expect 1 '/etc/weft/key:1: ' modprobe weft && [ ! -e /sys/module/weft ]
}

takes_a_parameter() {
	rm /etc/weft/{key,tunables} && echo 'options weft port=900' >/etc/modprobe.d/weft.conf &&
		modprobe weft poller=off && rm /etc/modprobe.d/weft.conf &&
		expect 0 '"port": 900,' weftctl status --json && expect 0 'poller=off' weftctl set
}

udev_opens_the_device() {
	expect 0 '60-weft.rules:[0-9]+ MODE 0666' udevadm test /sys/class/misc/weft
}

finds_man_pages() {
	expect 0 'weftctl.8.*weft-run.1.*libweft.7' man -w weftctl weft-run libweft
}

# What must hold however weft was installed
check_installation() {
	check "modprobe loads the module" modprobe weft
	make_nodes a b
	check "by default, a user's fi_pingpong between two namespaces takes the local path" \
		moves a local tx_messages b local tx_messages -- ping_pong
	weftctl set local=namespace
	check "a user runs fi_pingpong between two nodes" \
		moves a wire tx_messages b wire tx_messages -- ping_pong
	remove_nodes
	check "a user runs an MPI job" runs_mpi
	check "pkg-config knows weft" expect 0 '-lweft' pkg-config --cflags --libs weft
	check "man finds the pages" finds_man_pages
	check "udev opens the device to every user" udev_opens_the_device
	check "at boot the module is loaded, with its key and tunables" boots_with_settings
	check "with a faulty key file the module does not stay" refuses_a_bad_key
	check "modprobe passes parameters on" takes_a_parameter
	check "the metrics' timer can be enabled" systemctl enable weft-metrics.timer
}
