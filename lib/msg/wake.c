// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Sleepers, and what wakes them. The device's descriptor reports what the module and local
 * peers have for the domain. But another thread may take that in first, so each sleeper
 * also has an eventfd, which is written when the object that it waits for changes.
 */
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "msg/wake.h"

#define RETRY_MS	1

int wl_sleeper_init(struct sleeper *sleeper)
{
	*sleeper = (struct sleeper){ .event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };
	return sleeper->event_fd < 0 ? -errno : 0;
}

void wl_sleeper_disarm(struct weft_domain *domain, struct sleeper *sleeper)
{
	if (!sleeper->armed)
		return;
	sleeper->armed = false;
	list_remove(&domain->waits.armed, &sleeper->link);
	if (!domain->waits.armed.first)
		wl_paths_wake_up(&domain->paths);
}

void wl_sleeper_fire(struct weft_domain *domain, struct sleeper *sleeper)
{
	wl_sleeper_disarm(domain, sleeper);
	if (!sleeper->fired)
		eventfd_write(sleeper->event_fd, 1);
	sleeper->fired = true;
}

void wl_wake(struct weft_domain *domain, const void *object)
{
	struct sleeper *sleeper = list_first(&domain->waits.armed, struct sleeper), *next;

	for (; sleeper; sleeper = next) {
		next = list_after(&domain->waits.armed, sleeper);
		if (sleeper->object == object)
			wl_sleeper_fire(domain, sleeper);
	}
}

/* How long a sleeper may sleep, or 0 for as long as it likes */
static uint16_t nap_ms(const struct weft_domain *domain)
{
	if (domain->progress.chores)
		return RETRY_MS;
	return domain->progress.aged ? AGE_MS : 0;
}

void wl_wake_for_chores(struct weft_domain *domain)
{
	struct sleeper *sleeper = list_first(&domain->waits.armed, struct sleeper), *next;

	for (; sleeper; sleeper = next) {
		next = list_after(&domain->waits.armed, sleeper);
		if (sleeper->nap_ms != nap_ms(domain) || (domain->progress.chores & CHORE_NOW))
			wl_sleeper_fire(domain, sleeper);
	}
}

void wl_chore(struct weft_domain *domain, uint32_t chores)
{
	domain->progress.chores |= chores;
	if (!domain->paths.polling)
		wl_wake_for_chores(domain);
}

void wl_age_later(struct weft_domain *domain)
{
	if (domain->progress.aged)
		return;
	domain->progress.aged = wl_now_ms();
	wl_wake_for_chores(domain);
}

void wl_schedule(struct vc *vc, bool now)
{
	struct conn *conn = wl_conn_of(vc);
	struct weft_domain *domain = conn->ep->domain;

	if (!conn->scheduled)
		list_append(&domain->progress.busy, &conn->link);
	conn->scheduled = true;
	wl_chore(domain, CHORE_CONNS | (now ? CHORE_NOW : 0));
}

int wl_sleeper_arm(struct weft_domain *domain, struct sleeper *sleeper, const void *object)
{
	eventfd_t count;

	wl_sleeper_disarm(domain, sleeper);
	wl_paths_prepare_sleep(&domain->paths);
	if (domain->progress.aged && wl_now_ms() >= domain->progress.aged + AGE_MS)
		domain->progress.chores |= CHORE_AGE | CHORE_NOW;
	if (domain->progress.chores & CHORE_NOW)
		return -EAGAIN;

	if (sleeper->fired)
		eventfd_read(sleeper->event_fd, &count);
	sleeper->fired = false;
	sleeper->object = object;
	sleeper->nap_ms = nap_ms(domain);
	sleeper->armed = true;
	list_append(&domain->waits.armed, &sleeper->link);
	if (!wl_paths_fall_asleep(&domain->paths))
		return 0;
	wl_sleeper_disarm(domain, sleeper);
	return -EAGAIN;
}

/* Descriptors */

static int watch(int epoll_fd, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return fd < 0 || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

static void close_all(const struct waitable *waitable)
{
	const int fds[] = { waitable->epoll_fd, waitable->timer_fd, waitable->sleeper.event_fd };

	for (unsigned int i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
}

int wl_waitable_fd(struct weft_domain *domain, struct waitable *waitable)
{
	int err;

	if (waitable->made)
		return waitable->epoll_fd;
	err = wl_sleeper_init(&waitable->sleeper);
	if (err)
		return err;

	waitable->timer_fd = -1;
	waitable->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	err = waitable->epoll_fd < 0 ? -errno : watch(waitable->epoll_fd, domain->paths.device.fd);
	if (!err)
		err = watch(waitable->epoll_fd, waitable->sleeper.event_fd);
	if (!err && wl_paths_fd(&domain->paths) >= 0)
		err = watch(waitable->epoll_fd, wl_paths_fd(&domain->paths));
	if (err)
		close_all(waitable);
	waitable->made = !err;
	return err ?: waitable->epoll_fd;
}

/* Few descriptors ever need their timer. */
static int set_timer(struct waitable *waitable, uint16_t ms)
{
	struct itimerspec when = { .it_value = { ms / 1000, ms % 1000 * 1000000L } };

	if (waitable->timer_fd < 0) {
		int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
		int err = watch(waitable->epoll_fd, fd);

		if (err && fd >= 0)
			close(fd);
		if (err)
			return err;
		waitable->timer_fd = fd;
	}
	waitable->ticking = ms;
	return timerfd_settime(waitable->timer_fd, 0, &when, NULL) ? -errno : 0;
}

int wl_waitable_arm(struct weft_domain *domain, struct waitable *waitable, const void *object)
{
	int err = wl_waitable_fd(domain, waitable);

	if (err < 0)
		return err;
	if (wl_in_callback(domain))
		return -EDEADLK;
	if (domain->dead)
		return -ESHUTDOWN;
	err = wl_sleeper_arm(domain, &waitable->sleeper, object);
	if (!err && (waitable->sleeper.nap_ms || waitable->ticking))
		err = set_timer(waitable, waitable->sleeper.nap_ms);
	return err;
}

void wl_waitable_destroy(struct weft_domain *domain, struct waitable *waitable)
{
	if (!waitable->made)
		return;
	wl_sleeper_disarm(domain, &waitable->sleeper);
	close_all(waitable);
}
