// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The network card behind an interface, by which MPI libraries choose the nearest. A socket is
 * asked, because /sys/class/net may be another namespace's.
 */
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "fabric/nic.h"
#include "fabric/provider.h"

#define PCI_ID_SIZE	sizeof("0x8086")

/* One allocation. The structures point into it; see point(). */
struct nic {
	struct fid_nic fid;
	struct fi_device_attr device;
	struct fi_bus_attr bus;
	struct fi_link_attr link;
	struct ethtool_drvinfo driver;
	char name[IFNAMSIZ];
	char vendor_id[PCI_ID_SIZE];
	char device_id[PCI_ID_SIZE];
	char address[sizeof("00:00:00:00:00:00")];
	char type[sizeof("InfiniBand")];
};

static char *known(char *text)
{
	return *text ? text : NULL;
}

static struct fid_nic *point(struct nic *nic)
{
	nic->fid.device_attr = &nic->device;
	nic->fid.bus_attr = &nic->bus;
	nic->fid.link_attr = &nic->link;
	nic->device = (struct fi_device_attr){
		.name = nic->name,
		.device_id = known(nic->device_id),
		.device_version = known(nic->driver.version),
		.vendor_id = known(nic->vendor_id),
		.driver = known(nic->driver.driver),
		.firmware = known(nic->driver.fw_version),
	};
	nic->link.address = known(nic->address);
	nic->link.network_type = known(nic->type);
	return &nic->fid;
}

static int nic_close(struct fid *fid)
{
	free(container_of(fid, struct nic, fid.fid));
	return 0;
}

static int nic_control(struct fid *fid, int command, void *arg)
{
	struct nic *copy;

	if (command != FI_DUP)
		return -FI_ENOSYS;
	copy = malloc(sizeof(*copy));
	if (!copy)
		return -FI_ENOMEM;
	*copy = *container_of(fid, struct nic, fid.fid);
	*(struct fid_nic **)arg = point(copy);
	return 0;
}

/* It adds to what @buf has, as for fi_info -v. */
static int nic_tostr(const struct fid *fid, char *buf, size_t len)
{
	const struct nic *nic = container_of(fid, struct nic, fid.fid);
	size_t used = strnlen(buf, len);

	snprintf(buf + used, len - used,
		 "    nic:\n        name: %s\n        driver: %s\n        bus: %s\n"
		 "        address: %s\n        mtu: %zu\n        speed: %zu\n        state: %s\n",
		 nic->name, nic->driver.driver, nic->driver.bus_info, nic->address, nic->link.mtu,
		 nic->link.speed, nic->link.state == FI_LINK_UP ? "up" : "down");
	return 0;
}

static struct fi_ops nic_fid_ops = {
	.size = offsetof(struct fi_ops, ops_set),
	.close = nic_close,
	.bind = WF_NOSYS,
	.control = nic_control,
	.ops_open = WF_NOSYS,
	.tostr = nic_tostr,
};

static bool ask(int fd, const struct nic *nic, unsigned long command, struct ifreq *request)
{
	memcpy(request->ifr_name, nic->name, sizeof(nic->name));
	return !ioctl(fd, command, request);
}

static void read_link(struct nic *nic, int fd)
{
	struct ethtool_cmd settings = { .cmd = ETHTOOL_GSET };
	struct ifreq request = { .ifr_data = (void *)&settings };
	const uint8_t *mac = (const uint8_t *)request.ifr_hwaddr.sa_data;

	if (ask(fd, nic, SIOCETHTOOL, &request) &&
	    ethtool_cmd_speed(&settings) != (uint32_t)SPEED_UNKNOWN)
		nic->link.speed = ethtool_cmd_speed(&settings) * (size_t)1000000;
	if (ask(fd, nic, SIOCGIFMTU, &request))
		nic->link.mtu = request.ifr_mtu;
	if (ask(fd, nic, SIOCGIFFLAGS, &request))
		nic->link.state = request.ifr_flags & IFF_RUNNING ? FI_LINK_UP : FI_LINK_DOWN;
	if (!ask(fd, nic, SIOCGIFHWADDR, &request))
		return;
	if (request.ifr_hwaddr.sa_family == ARPHRD_INFINIBAND)
		strcpy(nic->type, "InfiniBand");
	if (request.ifr_hwaddr.sa_family != ARPHRD_ETHER)
		return;
	strcpy(nic->type, "Ethernet");
	snprintf(nic->address, sizeof(nic->address), "%02x:%02x:%02x:%02x:%02x:%02x", mac[0],
		 mac[1], mac[2], mac[3], mac[4], mac[5]);
}

static void read_pci_id(const struct nic *nic, const char *name, char id[PCI_ID_SIZE])
{
	char path[96];
	FILE *file;

	snprintf(path, sizeof(path), "/sys/bus/pci/devices/%s/%s", nic->driver.bus_info, name);
	file = fopen(path, "re");
	if (!file)
		return;
	if (!fgets(id, PCI_ID_SIZE, file))
		id[0] = '\0';
	fclose(file);
}

static void read_device(struct nic *nic, int fd)
{
	struct ifreq request = { .ifr_data = (void *)&nic->driver };
	struct fi_pci_attr pci;
	char more;

	nic->driver.cmd = ETHTOOL_GDRVINFO;
	if (!ask(fd, nic, SIOCETHTOOL, &request))
		return;
	/* NOLINTNEXTLINE(cert-err34-c): no field has digits enough to overflow */
	if (sscanf(nic->driver.bus_info, "%4hx:%2hhx:%2hhx.%1hhx%c", &pci.domain_id, &pci.bus_id,
		   &pci.device_id, &pci.function_id, &more) != 4)
		return;
	nic->bus.bus_type = FI_BUS_PCI;
	nic->bus.attr.pci = pci;
	read_pci_id(nic, "vendor", nic->vendor_id);
	read_pci_id(nic, "device", nic->device_id);
}

struct fid_nic *wf_nic_open(const char *interface)
{
	struct nic *nic = calloc(1, sizeof(*nic));
	int fd;

	if (!nic)
		return NULL;
	wf_fid_init(&nic->fid.fid, FI_CLASS_NIC, &nic_fid_ops, NULL);
	snprintf(nic->name, sizeof(nic->name), "%s", interface);
	fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd >= 0) {
		read_link(nic, fd);
		read_device(nic, fd);
		close(fd);
	}
	return point(nic);
}
