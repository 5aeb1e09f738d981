// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The poll, from which all receiving starts: the mailboxes, the module's receive
 * ring and CQ, and then whatever those have made possible. The letters are those
 * of uapi/weft_queues.h.
 */
#include <sched.h>
#include <sys/resource.h>

#include "local.h"
#include "verbs.h"
#include "wire.h"

#define SWEEP_PERIOD	16384U	/* polls */
#define CROWD_CHECK	64U	/* yields */

static void take_completions(struct weft_domain *domain)
{
	struct weft_ctl *ctl = domain->device.ctl;
	uint32_t tail = load_acquire(&ctl->cq_tail);	/* C */

	while (domain->cq_head != tail) {
		struct weft_cqe cqe = domain->cq[domain->cq_head++ % CQ_ENTRIES];
		struct conn *conn = wl_conn_at(domain, cqe.vc);

		store_release(&ctl->cq_head, domain->cq_head);	/* D */
		domain->worked = true;
		if (conn && (cqe.cookie & COOKIE_STREAM))
			wl_wire_signalled(conn, &cqe);
		else if (conn)
			wl_piece_done(conn, &cqe);
	}
}

static wl_noinline bool take_event(struct weft_domain *domain, const struct weft_rxe *entry)
{
	struct conn *conn = wl_conn_at(domain, entry->vc);
	const void *body = entry + 1;

	if (entry->type == WEFT_RX_OPEN)
		return !wl_conn_opened(domain, entry->vc, body);
	if (conn && entry->type == WEFT_RX_WRITE)
		return !wl_remote_write(conn, body);
	if (conn && entry->type == WEFT_RX_CLOSE) {
		take_completions(domain);
		wl_conn_closed(conn, body);
	}
	return true;
}

/* Returns whether the entry is finished with. */
static bool take_entry(struct weft_domain *domain, const struct weft_rxe *entry)
{
	const uint8_t *bytes = (const uint8_t *)(entry + 1) + domain->rx_taken;
	size_t left = entry->len - domain->rx_taken, taken;
	struct conn *conn;

	if (unlikely(entry->type != WEFT_RX_DATA))
		return take_event(domain, entry);

	conn = wl_conn_at(domain, entry->vc);
	taken = conn ? wl_wire_input(conn, bytes, left) : left;
	domain->rx_taken = taken == left ? 0 : domain->rx_taken + taken;
	return taken == left;
}

static wl_noinline wl_hot void take_arrivals(struct weft_domain *domain)
{
	struct weft_ctl *ctl = domain->device.ctl;
	uint32_t tail = load_acquire(&ctl->rx_tail);	/* C */

	domain->chores &= ~CHORE_JAM;
	while ((uint32_t)domain->rx_head != tail) {
		const struct weft_rxe *entry = wl_rxe_at(domain, domain->rx_head);

		if (unlikely(!take_entry(domain, entry))) {
			wl_chore(domain, CHORE_JAM);
			return;
		}
		domain->rx_head += wl_rxe_size(entry);
		store_release(&ctl->rx_head, (uint32_t)domain->rx_head);	/* D */
		domain->worked = true;
	}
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
	wl_log(WL_LOG_ERROR, "job %u has been deleted", domain->device.job);
	domain->dead = true;
	domain->worked = true;
	wl_hash_each(&domain->eps, end_ep, NULL);
}

static wl_noinline void attend(struct weft_domain *domain)
{
	struct weft_ctl *ctl = domain->device.ctl;
	uint32_t chores;

	domain->turns++;
	if (load_relaxed(&ctl->dead) && !domain->dead)
		die(domain);
	if (load_relaxed(&ctl->cq_tail) != domain->cq_head)
		take_completions(domain);
	if (load_relaxed(&domain->bell->summary))
		wl_bell_answer(domain);
	if (load_relaxed(&ctl->remote_events) != domain->remote_seen)
		wl_count_remote(domain);

	chores = domain->chores;
	domain->chores &= CHORE_JAM;
	if (chores & CHORE_CONNS)
		wl_conns_service(domain);
	if (domain->cm && ((chores & CHORE_CM) || load_relaxed(&ctl->dgrams_ready)))
		wl_cm_progress(domain);
	if (chores & CHORE_MRS)
		wl_mrs_progress(domain);
}

/* Nonzero if the module or a peer has anything but small messages to report */
static wl_inline uint64_t has_news(const struct weft_domain *domain)
{
	const struct weft_ctl *ctl = domain->device.ctl;

	return (load_relaxed(&ctl->cq_tail) ^ domain->cq_head) |
	       (load_relaxed(&ctl->remote_events) ^ domain->remote_seen) |
	       load_relaxed(&ctl->dgrams_ready) | load_relaxed(&ctl->dead) |
	       load_relaxed(&domain->bell->summary);
}

static wl_noinline void wind_up(struct weft_domain *domain)
{
	if (domain->kick == KICK_SOON || (domain->kick == KICK_IDLE && !domain->worked))
		wl_kick_pending(domain);
	if (domain->worked)
		wl_changed(domain, domain);
	if (domain->chores)
		wl_wake_for_chores(domain);
}

bool wl_poll(struct weft_domain *domain)
{
	uint64_t news;

	if (unlikely(wl_in_callback(domain)))
		return false;
	domain->polling = true;
	domain->worked = false;
	domain->burst = 0;
	store_relaxed(&domain->polls, domain->polls + 1);
	if (unlikely(domain->polls % SWEEP_PERIOD == 0))
		wl_mailboxes_sweep(domain, false);
	/* Asked first, so that no message waits for the answer. */
	news = has_news(domain);

	for (uint32_t i = 0; i < domain->hot_count; i++)
		if (likely(ring_ready(&domain->hot[i]->rx)))
			wl_mailbox_read(domain->hot[i]);
	if (load_relaxed(&domain->device.ctl->rx_tail) != (uint32_t)domain->rx_head)
		take_arrivals(domain);
	if (unlikely(domain->nic))
		wl_verbs_poll(domain);
	if (unlikely(news | domain->chores))
		attend(domain);

	if (unlikely(domain->nic))
		wl_verbs_flush(domain);
	domain->polling = false;
	if (unlikely(domain->kick || domain->sleepers.first))
		wind_up(domain);
	if (likely(domain->worked))
		store_relaxed(&domain->idle, 0);
	return domain->worked;
}

void wl_chore(struct weft_domain *domain, uint32_t chores)
{
	domain->chores |= chores;
	if (!domain->polling)
		wl_wake_for_chores(domain);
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

static uint32_t switches(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nivcsw;
}

/*
 * Even on a crowded CPU a yield often comes straight back, since the others have had
 * more than their share. So there it takes many such in a row to be believed.
 */
static wl_noinline void give_way(struct weft_domain *domain)
{
	uint32_t patience = load_relaxed(&domain->patience), yields = load_relaxed(&domain->yields);
	uint32_t before = patience == PATIENCE_MIN ? load_relaxed(&domain->switches) : switches();
	uint32_t after;

	sched_yield();
	store_relaxed(&domain->idle, 0);
	store_relaxed(&domain->yields, yields + 1);
	if (patience == PATIENCE_MIN && yields % CROWD_CHECK)
		return;

	after = switches();
	if (after != before)
		patience = max_size(patience / 4, PATIENCE_MIN);
	else
		patience = min_size(patience * 2UL, PATIENCE_MAX);
	store_relaxed(&domain->patience, patience);
	store_relaxed(&domain->switches, after);
}

void weft_relax(struct weft_domain *domain)
{
	uint32_t idle;

	if (!domain)
		return;
	if (unlikely(wl_wire_awaits(domain)))
		wl_wire_await(domain);
	idle = load_relaxed(&domain->idle) + 1;
	store_relaxed(&domain->idle, idle);
	if (unlikely(idle >= load_relaxed(&domain->patience)))
		give_way(domain);
}
