// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Sleeping. The device's descriptor reports what the module and local peers have
 * for the domain. But another thread may take that in first, so each sleeper also
 * has an eventfd, which is written when the object that it waits for changes.
 * While there is a sleeper no mailbox is polled, so that every sender rings.
 */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "local.h"
#include "verbs.h"
#include "wire.h"

#define RETRY_MS	1
#define NAP_MS		2	/* of the thread, while the program makes its own progress */
#define SPIN_MAX	1024U	/* polls before a wait sleeps */

static void disarm(struct weft_domain *domain, struct sleeper *sleeper)
{
	if (!sleeper->armed)
		return;
	sleeper->armed = false;
	list_remove(&domain->sleepers, &sleeper->link);
	if (!domain->sleepers.first)
		store_relaxed(&domain->bell->sleeping, 0);
}

static void fire(struct weft_domain *domain, struct sleeper *sleeper)
{
	disarm(domain, sleeper);
	if (!sleeper->fired)
		eventfd_write(sleeper->event_fd, 1);
	sleeper->fired = true;
}

void wl_wake(struct weft_domain *domain, const void *object)
{
	struct sleeper *sleeper = list_first(&domain->sleepers, struct sleeper), *next;

	for (; sleeper; sleeper = next) {
		next = list_after(&domain->sleepers, sleeper);
		if (sleeper->object == object)
			fire(domain, sleeper);
	}
}

void wl_wake_for_chores(struct weft_domain *domain)
{
	struct sleeper *sleeper = list_first(&domain->sleepers, struct sleeper), *next;

	for (; sleeper; sleeper = next) {
		next = list_after(&domain->sleepers, sleeper);
		if (!sleeper->timed || (domain->chores & CHORE_NOW))
			fire(domain, sleeper);
	}
}

/* EAGAIN: there is work. */
static int arm(struct weft_domain *domain, struct sleeper *sleeper, const void *object)
{
	eventfd_t count;

	disarm(domain, sleeper);
	wl_mailboxes_sweep(domain, true);
	wl_kick_pending(domain);
	if (domain->nic)
		wl_verbs_arm(domain);
	if (domain->chores & CHORE_NOW)
		return -EAGAIN;

	if (sleeper->fired)
		eventfd_read(sleeper->event_fd, &count);
	sleeper->fired = false;
	sleeper->object = object;
	sleeper->timed = domain->chores;
	sleeper->armed = true;
	list_append(&domain->sleepers, &sleeper->link);
	/* A sender that misses this has set the summary, which poll(2) reports. */
	store_relaxed(&domain->bell->sleeping, 1);
	full_barrier();
	return 0;
}

/* Drops the lock meanwhile. Returns 0 or -EINTR. */
static int doze(struct weft_domain *domain, struct sleeper *sleeper, const void *object,
		int timeout_ms)
{
	struct pollfd fds[] = {
		{ .fd = sleeper->event_fd, .events = POLLIN },
		{ .fd = domain->nic ? wl_verbs_fd(domain) : -1, .events = POLLIN },
		{ .fd = domain->device.fd, .events = POLLIN },
	};
	nfds_t count = domain->chores & CHORE_JAM ? 2 : 3;
	int err;

	if (arm(domain, sleeper, object))
		return 0;
	if (sleeper->timed)
		timeout_ms = RETRY_MS;
	wl_unlock(domain);
	err = poll(fds, count, timeout_ms) < 0 ? -errno : 0;
	wl_lock(domain);
	disarm(domain, sleeper);
	return err;
}

static int sleeper_init(struct sleeper *sleeper)
{
	*sleeper = (struct sleeper){ .event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };
	return sleeper->event_fd < 0 ? -errno : 0;
}

static int sleep_once(struct weft_domain *domain, const void *object, int timeout_ms)
{
	struct sleeper *sleeper = list_first(&domain->spare_sleepers, struct sleeper);
	int err;

	if (sleeper) {
		list_remove(&domain->spare_sleepers, &sleeper->link);
	} else {
		sleeper = malloc(sizeof(*sleeper));
		err = sleeper ? sleeper_init(sleeper) : -ENOMEM;
		if (err) {
			free(sleeper);
			return err;
		}
	}
	err = doze(domain, sleeper, object, timeout_ms);
	list_append(&domain->spare_sleepers, &sleeper->link);
	return err;
}

static int idle(struct weft_domain *domain, const void *object, int timeout_ms)
{
	int err;

	if (!wl_wire_awaits(domain))
		return sleep_once(domain, object, timeout_ms);
	wl_unlock(domain);
	err = wl_wire_await(domain);
	wl_lock(domain);
	return err;
}

static void let_others_in(struct weft_domain *domain)
{
	wl_unlock(domain);
	wl_lock(domain);
}

int wl_wait(struct weft_domain *domain, const void *object, int (*check)(void *arg), void *arg,
	    int timeout_ms)
{
	uint32_t spins = min_size(load_relaxed(&domain->patience), SPIN_MAX);
	int64_t deadline = 0, left = -1;
	int result;

	if (wl_in_callback(domain) || domain->lock_depth > 1)
		return -EDEADLK;
	for (result = check(arg); result == -EAGAIN; let_others_in(domain)) {
		bool worked = wl_poll(domain);

		result = check(arg);
		if (result != -EAGAIN)
			break;
		if (domain->dead)
			return -ESHUTDOWN;
		if (!timeout_ms)
			return -ETIMEDOUT;
		if (spins && !wl_wire_awaits(domain)) {
			spins--;
			continue;
		}
		if (timeout_ms > 0) {
			/* One more, for the part of this millisecond that has passed. */
			deadline = deadline ?: wl_now_ms() + timeout_ms + 1;
			left = deadline - wl_now_ms();
			if (left <= 0)
				return -ETIMEDOUT;
		}
		result = worked ? 0 :
			 idle(domain, object, (int)(left < INT32_MAX ? left : INT32_MAX));
		if (result)
			break;
		result = -EAGAIN;
	}
	return result;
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
	err = sleeper_init(&waitable->sleeper);
	if (err)
		return err;

	waitable->timer_fd = -1;
	waitable->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	err = waitable->epoll_fd < 0 ? -errno : watch(waitable->epoll_fd, domain->device.fd);
	if (!err)
		err = watch(waitable->epoll_fd, waitable->sleeper.event_fd);
	if (!err && domain->nic)
		err = watch(waitable->epoll_fd, wl_verbs_fd(domain));
	if (err)
		close_all(waitable);
	waitable->made = !err;
	return err ?: waitable->epoll_fd;
}

/* Few descriptors ever need their timer. */
static int set_timer(struct waitable *waitable, bool on)
{
	struct itimerspec when = { .it_value.tv_nsec = on ? RETRY_MS * 1000000L : 0 };

	if (waitable->timer_fd < 0) {
		int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
		int err = watch(waitable->epoll_fd, fd);

		if (err && fd >= 0)
			close(fd);
		if (err)
			return err;
		waitable->timer_fd = fd;
	}
	waitable->ticking = on;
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
	err = arm(domain, &waitable->sleeper, object);
	if (!err && (waitable->sleeper.timed || waitable->ticking))
		err = set_timer(waitable, waitable->sleeper.timed);
	return err;
}

void wl_waitable_destroy(struct weft_domain *domain, struct waitable *waitable)
{
	if (!waitable->made)
		return;
	disarm(domain, &waitable->sleeper);
	close_all(waitable);
}

int weft_domain_fd(struct weft_domain *domain)
{
	if (!domain)
		return -EINVAL;
	wl_lock(domain);
	return wl_leave(domain, wl_waitable_fd(domain, &domain->waitable));
}

int weft_domain_trywait(struct weft_domain *domain)
{
	if (!domain)
		return -EINVAL;
	wl_lock(domain);
	if (wl_poll(domain))
		return wl_leave(domain, -EAGAIN);
	return wl_leave(domain, wl_waitable_arm(domain, &domain->waitable, domain));
}

/* Automatic progress */

/* As a sleeper, the thread would cost local senders a system call for each message. */
static void stand_by(struct weft_domain *domain, uint32_t *polls)
{
	wl_unlock(domain);
	do {
		*polls = load_relaxed(&domain->polls);
		poll(NULL, 0, NAP_MS);
	} while (load_relaxed(&domain->polls) != *polls);
	wl_lock(domain);
}

static void *make_progress(void *arg)
{
	struct weft_domain *domain = arg;
	uint32_t polls = 0;

	wl_lock(domain);
	while (!domain->stopping && !domain->dead) {
		if (domain->polls != polls) {
			stand_by(domain, &polls);
			continue;
		}
		polls++;
		if (wl_poll(domain))
			let_others_in(domain);
		else
			doze(domain, &domain->thread_sleeper, domain, -1);
	}
	wl_unlock(domain);
	return NULL;
}

int wl_thread_start(struct weft_domain *domain)
{
	int err = sleeper_init(&domain->thread_sleeper);
	sigset_t all, old;

	if (err)
		return err;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	err = pthread_create(&domain->thread, NULL, make_progress, domain);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (err)
		close(domain->thread_sleeper.event_fd);
	domain->threaded = !err;
	return err == EAGAIN ? -ENOMEM : -err;
}

void wl_waits_destroy(struct weft_domain *domain)
{
	struct sleeper *sleeper;

	if (domain->threaded) {
		wl_lock(domain);
		domain->stopping = true;
		fire(domain, &domain->thread_sleeper);
		wl_unlock(domain);
		pthread_join(domain->thread, NULL);
		close(domain->thread_sleeper.event_fd);
	}
	while ((sleeper = list_pop(&domain->spare_sleepers, struct sleeper))) {
		close(sleeper->event_fd);
		free(sleeper);
	}
	wl_waitable_destroy(domain, &domain->waitable);
}
