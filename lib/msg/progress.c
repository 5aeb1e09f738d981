// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Making progress: the table by which the paths call back, the poll from which all receiving
 * starts, and the ways of waiting for a poll to find something.
 */
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "msg/bye.h"
#include "msg/conn.h"
#include "msg/credit.h"
#include "msg/mr.h"
#include "msg/peer.h"
#include "msg/progress.h"
#include "msg/recv.h"
#include "msg/release.h"
#include "msg/rma.h"
#include "msg/send.h"

#define CLOCK_PERIOD	256U	/* polls */
#define SWEEP_PERIOD	16384U
#define NAP_MS		2	/* of the thread, while the program makes its own progress */
#define SPIN_MAX	1024U	/* polls before a wait sleeps */
#define CROWD_CHECK	64U	/* yields */

static void acked(struct vc *vc)
{
	struct op *op;

	while ((op = list_first(&wl_conn_of(vc)->unconfirmed, struct op)) &&
	       wl_path_has_arrived(vc, &op->mark))
		wl_op_finish(op, 0);
}

static bool is_quiet(struct vc *vc)
{
	return !wl_conn_of(vc)->replies.first && !wl_conn_of(vc)->partial;
}

const struct upcalls wl_upcalls = {
	.input = wl_input,
	.written = wl_remote_write,
	.opened = wl_conn_opened,
	.redundant = wl_conn_redundant,
	.acked = acked,
	.piece_done = wl_piece_done,
	.window_lost = wl_window_lost,
	.schedule = wl_schedule,
	.say = wl_say,
	.is_quiet = is_quiet,
};

/* A connection's turn. It may be gone on return. */
static void service(struct conn *conn)
{
	struct vc *vc = &conn->vc;
	bool unread;

	conn->scheduled = false;
	if (vc->state == VC_CONNECTING) {
		if (!vc->handle)
			wl_conn_redial(conn);
		return;
	}

	unread = vc->state != VC_BROKEN && (wl_conn_is_behind(conn) || wl_path_service(vc));
	if (vc->state == VC_OPEN && !vc->setting_up && conn == conn->peer->conn)
		conn->peer->inject_waits = false;
	wl_conn_pump(conn);
	if (vc->state == VC_BROKEN || (vc->state == VC_DRAINING && !unread) ||
	    (conn->dismissed && wl_bye_answer(conn, unread)))
		wl_conn_end(conn);
}

/*
 * Connections that the peer has closed end last, when all have been read. So a close does not
 * overtake what was sent before it on another connection.
 */
static void service_all(struct weft_domain *domain)
{
	struct list due = domain->progress.busy, closed = {};
	struct conn *conn;

	domain->progress.busy.first = NULL;
	while ((conn = list_pop(&due, struct conn))) {
		if (conn->vc.state != VC_DRAINING) {
			service(conn);
			continue;
		}
		list_append(&closed, &conn->link);
		if (!wl_conn_is_behind(conn))
			wl_path_service(&conn->vc);
	}
	while ((conn = list_pop(&closed, struct conn)))
		service(conn);
}

static void end_ep(struct hash_node *node, void *unused)
{
	struct weft_ep *ep = container_of(node, struct weft_ep, node);

	wl_peers_disconnect(ep, -ESHUTDOWN);
	wl_recvs_drop(ep, -ESHUTDOWN);
	if (ep->hooks.ended)
		ep->hooks.ended(ep->context);
}

static void die(struct weft_domain *domain)
{
	wl_log(WL_LOG_ERROR, "job %u has been deleted", domain->paths.device.job);
	domain->dead = true;
	domain->paths.worked = true;
	wl_hash_each(&domain->eps, end_ep, NULL);
}

static void age(struct weft_domain *domain)
{
	if (wl_now_ms() < domain->progress.aged + AGE_MS)
		return;
	domain->progress.aged = 0;
	wl_sends_age(domain);
	wl_peers_collect(domain, true);
}

/* Everything but small messages */
static wl_noinline void attend(struct weft_domain *domain, bool jammed)
{
	const struct weft_ctl *ctl = domain->paths.device.ctl;
	uint32_t chores, left;

	domain->progress.turns++;
	if (load_relaxed(&ctl->dead) && !domain->dead)
		die(domain);
	wl_paths_attend(&domain->paths);
	if (load_relaxed(&ctl->remote_events) != domain->remote.events)
		wl_count_remote(domain);

	/* Triggers go first, so that what they start has its turn in this poll. */
	left = domain->progress.due.first ? wl_triggers_run(domain) : 0;
	chores = domain->progress.chores;
	domain->progress.chores = left | (jammed ? CHORE_JAM : 0);
	if (chores & CHORE_CONNS)
		service_all(domain);
	if (domain->manager && ((chores & CHORE_MANAGER) || load_relaxed(&ctl->dgrams_ready)))
		domain->manager->progress(domain);
	if (chores & CHORE_MRS)
		wl_mrs_progress(domain);
	if (chores & CHORE_PEERS)
		wl_peers_collect(domain, false);
	if (chores & CHORE_AGE)
		age(domain);
}

/* Nonzero if the module or a peer has anything but small messages to report */
static wl_inline uint64_t has_news(const struct weft_domain *domain)
{
	const struct weft_ctl *ctl = domain->paths.device.ctl;

	return wl_paths_news(&domain->paths) |
	       (load_relaxed(&ctl->remote_events) ^ domain->remote.events) |
	       load_relaxed(&ctl->dgrams_ready) | load_relaxed(&ctl->dead);
}

static wl_noinline void wake_sleepers(struct weft_domain *domain)
{
	if (domain->paths.worked)
		wl_changed(domain, domain);
	if (domain->progress.chores)
		wl_wake_for_chores(domain);
}

static wl_noinline void tick(struct weft_domain *domain)
{
	if (domain->progress.polls % SWEEP_PERIOD == 0)
		wl_paths_sweep(&domain->paths);
	if (domain->progress.aged)
		age(domain);
}

wl_hot bool wl_poll(struct weft_domain *domain)
{
	struct progress *progress = &domain->progress;
	struct paths *paths = &domain->paths;
	uint64_t news;
	bool jammed;

	if (unlikely(wl_in_callback(domain)))
		return false;
	wl_paths_begin(paths);
	store_relaxed(&progress->polls, progress->polls + 1);
	if (unlikely(progress->polls % CLOCK_PERIOD == 0))
		tick(domain);

	/* The news is read first, so that no message waits for it. */
	news = has_news(domain);
	jammed = wl_paths_poll(paths, wl_input);
	if (unlikely(jammed || (news | progress->chores)))
		attend(domain, jammed);

	wl_paths_end(paths);
	if (unlikely(domain->waits.armed.first))
		wake_sleepers(domain);
	if (likely(paths->worked))
		store_relaxed(&domain->backoff.idle, 0);
	return paths->worked;
}

wl_noinline int weft_progress(struct weft_domain *domain)
{
	bool worked;

	if (!domain)
		return -EINVAL;
	wl_lock(domain);
	worked = wl_poll(domain);
	return wl_leave(domain, domain->dead ? -ESHUTDOWN : worked);
}

/* Spinning and sleeping */

static uint32_t switches(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nivcsw;
}

/*
 * Even on a crowded CPU a yield often comes straight back, since other tasks have had
 * more than their share. So a CPU that was crowded is looked at only once in many yields.
 */
static wl_noinline void give_way(struct backoff *backoff)
{
	uint32_t patience = load_relaxed(&backoff->patience);
	uint32_t yields = load_relaxed(&backoff->yields);
	uint32_t before = patience == PATIENCE_MIN ? load_relaxed(&backoff->switches) : switches();
	uint32_t after;

	sched_yield();
	store_relaxed(&backoff->idle, 0);
	store_relaxed(&backoff->yields, yields + 1);
	if (patience == PATIENCE_MIN && yields % CROWD_CHECK)
		return;

	after = switches();
	if (after != before)
		patience = max_size(patience / 4, PATIENCE_MIN);
	else
		patience = min_size(patience * 2UL, PATIENCE_MAX);
	store_relaxed(&backoff->patience, patience);
	store_relaxed(&backoff->switches, after);
}

void weft_relax(struct weft_domain *domain)
{
	uint32_t idle;

	if (!domain)
		return;
	if (unlikely(wl_paths_expecting(&domain->paths)))
		wl_paths_await(&domain->paths);
	idle = load_relaxed(&domain->backoff.idle) + 1;
	store_relaxed(&domain->backoff.idle, idle);
	if (unlikely(idle >= load_relaxed(&domain->backoff.patience)))
		give_way(&domain->backoff);
}

/* Drops the lock meanwhile. Returns 0 or -EINTR. */
static int doze(struct weft_domain *domain, struct sleeper *sleeper, const void *object,
		int timeout_ms)
{
	struct pollfd fds[] = {
		{ .fd = sleeper->event_fd, .events = POLLIN },
		{ .fd = wl_paths_fd(&domain->paths), .events = POLLIN },
		{ .fd = domain->paths.device.fd, .events = POLLIN },
	};
	nfds_t count = domain->progress.chores & CHORE_JAM ? 2 : 3;
	int err;

	if (wl_sleeper_arm(domain, sleeper, object))
		return 0;
	if (sleeper->nap_ms && (timeout_ms < 0 || timeout_ms > sleeper->nap_ms))
		timeout_ms = sleeper->nap_ms;
	wl_unlock(domain);
	err = poll(fds, count, timeout_ms) < 0 ? -errno : 0;
	wl_lock(domain);
	wl_sleeper_disarm(domain, sleeper);
	return err;
}

static int sleep_once(struct weft_domain *domain, const void *object, int timeout_ms)
{
	struct sleeper *sleeper = list_pop(&domain->waits.spare, struct sleeper);
	int err;

	if (!sleeper) {
		sleeper = malloc(sizeof(*sleeper));
		err = sleeper ? wl_sleeper_init(sleeper) : -ENOMEM;
		if (err) {
			free(sleeper);
			return err;
		}
	}
	err = doze(domain, sleeper, object, timeout_ms);
	list_append(&domain->waits.spare, &sleeper->link);
	return err;
}

static int idle(struct weft_domain *domain, const void *object, int timeout_ms)
{
	int err;

	if (!wl_paths_expecting(&domain->paths))
		return sleep_once(domain, object, timeout_ms);
	wl_unlock(domain);
	err = wl_paths_await(&domain->paths);
	wl_lock(domain);
	return err;
}

static wl_inline void let_others_in(struct weft_domain *domain)
{
	wl_unlock(domain);
	wl_lock(domain);
}

int wl_wait(struct weft_domain *domain, const void *object, int (*check)(void *arg), void *arg,
	    int timeout_ms)
{
	uint32_t spins = min_size(load_relaxed(&domain->backoff.patience), SPIN_MAX);
	int64_t deadline = 0;
	int result, left;

	if (wl_in_callback(domain) || lock_is_nested(&domain->lock))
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
		if (spins && !wl_paths_expecting(&domain->paths)) {
			spins--;
			continue;
		}
		deadline = deadline ?: wl_deadline(timeout_ms);
		left = wl_time_left(deadline);
		if (!left)
			return -ETIMEDOUT;
		result = worked ? 0 : idle(domain, object, left);
		if (result)
			break;
		result = -EAGAIN;
	}
	return result;
}

int weft_domain_fd(struct weft_domain *domain)
{
	if (!domain)
		return -EINVAL;
	wl_lock(domain);
	return wl_leave(domain, wl_waitable_fd(domain, &domain->waits.waitable));
}

int weft_domain_trywait(struct weft_domain *domain)
{
	if (!domain)
		return -EINVAL;
	wl_lock(domain);
	if (wl_poll(domain))
		return wl_leave(domain, -EAGAIN);
	return wl_leave(domain, wl_waitable_arm(domain, &domain->waits.waitable, domain));
}

/* Automatic progress */

/* As a sleeper, the thread would cost local senders a system call for each message. */
static void stand_by(struct weft_domain *domain, uint32_t *polls)
{
	wl_unlock(domain);
	do {
		*polls = load_relaxed(&domain->progress.polls);
		poll(NULL, 0, NAP_MS);
	} while (load_relaxed(&domain->progress.polls) != *polls);
	wl_lock(domain);
}

static void *make_progress(void *arg)
{
	struct weft_domain *domain = arg;
	uint32_t polls = 0;

	wl_lock(domain);
	while (!domain->waits.stopping && !domain->dead) {
		if (domain->progress.polls != polls) {
			stand_by(domain, &polls);
			continue;
		}
		polls++;
		if (wl_poll(domain))
			let_others_in(domain);
		else
			doze(domain, &domain->waits.thread_sleeper, domain, -1);
	}
	wl_unlock(domain);
	return NULL;
}

int wl_thread_start(struct weft_domain *domain)
{
	int err = wl_sleeper_init(&domain->waits.thread_sleeper);
	sigset_t all, old;

	if (err)
		return err;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	err = pthread_create(&domain->waits.thread, NULL, make_progress, domain);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (err)
		close(domain->waits.thread_sleeper.event_fd);
	domain->waits.threaded = !err;
	return err == EAGAIN ? -ENOMEM : -err;
}

void wl_waits_destroy(struct weft_domain *domain)
{
	struct sleeper *sleeper;

	if (domain->waits.threaded) {
		wl_lock(domain);
		domain->waits.stopping = true;
		wl_sleeper_fire(domain, &domain->waits.thread_sleeper);
		wl_unlock(domain);
		pthread_join(domain->waits.thread, NULL);
		close(domain->waits.thread_sleeper.event_fd);
	}
	while ((sleeper = list_pop(&domain->waits.spare, struct sleeper))) {
		close(sleeper->event_fd);
		free(sleeper);
	}
	wl_waitable_destroy(domain, &domain->waits.waitable);
}
