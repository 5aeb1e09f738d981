// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The TCP connection by which two guests keep in step. */
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "mirror.h"
#include "support.h"

#define MIRROR_PORT	7100
#define CONNECT_MS	60000

struct step {
	uint32_t number;	/* from 0 in each test, which is a process of its own */
	uint32_t len;
	uint8_t value[MIRROR_VALUE_MAX];
};

static __thread struct {
	void (*idle)(void);	/* NULL if there is no mirror */
	unsigned int parted;
	uint32_t steps;
	int fd;
} mirror;

static struct sockaddr_in address_of(const char *ip)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(MIRROR_PORT) };

	if (inet_pton(AF_INET, ip, &address.sin_addr) != 1)
		test_die("%s is not an IPv4 address", ip);
	return address;
}

static int answer(struct sockaddr_in here)
{
	int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), fd;
	struct pollfd call = { .fd = listener, .events = POLLIN };

	if (listener < 0 ||
	    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(listener, (struct sockaddr *)&here, sizeof(here)) || listen(listener, 1))
		test_die("listen for the other guest");
	if (poll(&call, 1, test_ms(CONNECT_MS)) != 1)
		test_die("the other guest did not call");
	fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	close(listener);
	return fd;
}

static int dial(struct sockaddr_in there)
{
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 ||
	    !test_eventually(!connect(fd, (struct sockaddr *)&there, sizeof(there)), CONNECT_MS))
		test_die("connect to the other guest");
	return fd;
}

void mirror_open(const char *here, const char *there, void (*idle)(void))
{
	mirror.fd = strcmp(here, there) < 0 ? dial(address_of(there)) : answer(address_of(here));
	if (mirror.fd < 0 || setsockopt(mirror.fd, SOL_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)))
		test_die("join the other guest");
	mirror.idle = idle;
}

void mirror_forget(void)
{
	mirror.idle = NULL;
}

static bool exchange(const struct step *ours, struct step *theirs)
{
	size_t have = 0;

	if (send(mirror.fd, ours, sizeof(*ours), MSG_NOSIGNAL) != sizeof(*ours))
		return false;
	while (have < sizeof(*theirs)) {
		ssize_t got = recv(mirror.fd, (char *)theirs + have, sizeof(*theirs) - have,
				   MSG_DONTWAIT);

		if (got > 0)
			have += got;
		else if (got < 0 && errno == EAGAIN)
			mirror.idle();
		else
			return false;
	}
	return theirs->number == ours->number && theirs->len == ours->len;
}

void mirror_swap(void *value, size_t len)
{
	struct step ours = { .number = mirror.steps, .len = len }, theirs;

	if (!mirror.idle || (mirror.parted && !len))
		return;
	if (mirror.parted || len > sizeof(ours.value))
		test_die("this value cannot be exchanged");
	if (len)
		memcpy(ours.value, value, len);
	if (!exchange(&ours, &theirs)) {
		shutdown(mirror.fd, SHUT_RDWR);
		test_die("the guests fell out at step %u: see the first failure in either",
			 ours.number);
	}
	if (len)
		memcpy(value, theirs.value, len);
	mirror.steps++;
}

void mirror_part(void)
{
	mirror_swap(NULL, 0);
	mirror.parted++;
}

void mirror_meet(void)
{
	mirror.parted--;
	mirror_swap(NULL, 0);
}
