// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The connection manager: one-way messages over two-way datagrams.
 *
 * A message is a bound post. It meets one of the receiver's wildcards, which are
 * empty, or a message going the other way. So any post that completes may have
 * brought one. A post has room for that from the start, and nothing that the
 * module has handed over is lost for want of memory.
 */
#include <stdlib.h>

#include "cm.h"

#define WILDCARDS	4
#define PROMPT_MS	200	/* a send that takes longer gives its place in the pool back */
#define SLOW_MAX	4096
#define WORK_MAX	1024	/* beyond this, arrivals stay parked in the module */

struct post {
	struct link link;
	struct list *list;
	struct weft_ep *ep;	/* NULL in a wildcard that has not been met */
	void (*sent)(void *context, int status);
	void *context;
	int64_t posted_ms;
	int status;
	bool pooled;
	bool slow;
	bool has_message;
	struct weft_cm_message message;
};

struct cm {
	struct list wildcards;
	struct list prompt;	/* sends, oldest first */
	struct list slow;
	struct list work;	/* posts that have ended, with a callback to make */
	unsigned int wildcard_count, pool_count, slow_count, work_count;
	unsigned int users;
	bool starved;		/* a send has found the pool empty */
};

struct cm_user {
	struct {
		int (*handler)(void *context, const struct weft_cm_message *message);
		void *context;
	} kind[WEFT_CM_KINDS];
};

static void unlist(struct cm *cm, struct post *post)
{
	list_remove(post->list, &post->link);
	cm->wildcard_count -= post->list == &cm->wildcards;
	cm->work_count -= post->list == &cm->work;
}

static void enlist(struct cm *cm, struct post *post, struct list *list)
{
	list_append(list, &post->link);
	cm->wildcard_count += list == &cm->wildcards;
	cm->work_count += list == &cm->work;
	post->list = list;
}

static void move(struct cm *cm, struct post *post, struct list *list)
{
	unlist(cm, post);
	enlist(cm, post, list);
}

static void leave_pool(struct cm *cm, struct post *post)
{
	cm->pool_count -= post->pooled;
	cm->slow_count -= post->slow;
	post->pooled = false;
	post->slow = false;
}

static void drop(struct cm *cm, struct post *post)
{
	leave_pool(cm, post);
	unlist(cm, post);
	free(post);
}

static int post_wildcards(struct weft_domain *domain)
{
	struct weft_dgram_post args = { .id = WEFT_ID_ANY, .flags = WEFT_DGRAM_WILDCARD };
	struct cm *cm = domain->cm;

	while (cm->wildcard_count < WILDCARDS && cm->work_count < WORK_MAX) {
		struct post *post = calloc(1, sizeof(*post));
		int err;

		args.post = (uintptr_t)post;
		err = post ? wl_call(&domain->device, WEFT_IOC_DGRAM_POST, &args) : -ENOMEM;
		if (err) {
			free(post);
			return err;
		}
		enlist(cm, post, &cm->wildcards);
	}
	return 0;
}

/* Returns whether a post had ended. */
static bool collect(struct weft_domain *domain)
{
	struct weft_dgram_test args = { .flags = WEFT_DGRAM_ANY };
	struct cm *cm = domain->cm;
	struct post *post;

	if (!load_acquire(&domain->device.ctl->dgrams_ready) ||
	    wl_ioctl(&domain->device, WEFT_IOC_DGRAM_TEST, &args))
		return false;

	post = wl_pointer(args.post);
	post->status = -(int)args.error;
	post->ep = post->ep ?: wl_ep_find(domain, args.id);
	post->has_message = !args.error && cm_decode(&post->message, args.data, args.len);
	post->message.from = wl_name(args.peer.ip, args.peer.id);
	post->message.node = args.node;
	if (post->ep)
		move(cm, post, &cm->work);
	else
		drop(cm, post);
	return true;
}

/* Returns whether it is finished with. */
static bool deliver(struct cm *cm, struct post *post)
{
	void (*sent)(void *context, int status) = post->sent;
	const struct cm_user *user = post->ep->cm;
	uint32_t kind = post->message.kind;

	leave_pool(cm, post);
	post->sent = NULL;
	if (sent)
		sent(post->context, post->status);
	return !post->has_message || !user || !user->kind[kind].handler ||
	       user->kind[kind].handler(user->kind[kind].context, &post->message) != -EAGAIN;
}

static void retire_slow(struct cm *cm)
{
	int64_t now = wl_now_ms();
	struct post *post;

	while ((post = list_first(&cm->prompt, struct post)) && now - post->posted_ms > PROMPT_MS &&
	       cm->slow_count < SLOW_MAX) {
		leave_pool(cm, post);
		post->slow = true;
		cm->slow_count++;
		move(cm, post, &cm->slow);
	}
	cm->starved = cm->pool_count == WEFT_CM_POOL && cm->slow_count < SLOW_MAX;
}

static void end_sends(struct cm *cm, struct list *list)
{
	struct post *post;

	while ((post = list_first(list, struct post))) {
		post->status = -ESHUTDOWN;
		move(cm, post, &cm->work);
	}
}

void wl_cm_progress(struct weft_domain *domain)
{
	struct cm *cm = domain->cm;
	struct post *post, *next;
	bool retry = false;

	for (unsigned int i = 0; i < WEFT_CM_POOL && collect(domain); i++) {
		domain->worked = true;
		post_wildcards(domain);
	}
	if (domain->dead) {
		end_sends(cm, &cm->prompt);
		end_sends(cm, &cm->slow);
	}

	/* What the callbacks add is for the next poll. */
	post = list_first(&cm->work, struct post);
	for (unsigned int left = cm->work_count; left && post; left--, post = next) {
		next = list_after(&cm->work, post);
		if (deliver(cm, post)) {
			drop(cm, post);
			domain->worked = true;
		} else {
			move(cm, post, &cm->work);
			retry = true;
		}
	}
	if (cm->starved)
		retire_slow(cm);
	if (!domain->dead && (post_wildcards(domain) || retry || cm->starved))
		wl_chore(domain, CHORE_CM);
}

static void drop_all(struct cm *cm, struct list *list, const struct weft_ep *ep)
{
	for (struct post *post = list_first(list, struct post), *next; post; post = next) {
		next = list_after(list, post);
		if (!ep || post->ep == ep)
			drop(cm, post);
	}
}

static void stop(struct weft_domain *domain)
{
	struct cm *cm = domain->cm;
	struct post *post = list_first(&cm->wildcards, struct post);

	for (; post; post = list_after(&cm->wildcards, post)) {
		struct weft_dgram_cancel cancel = { .post = (uintptr_t)post };
		struct weft_dgram_test test = { .post = cancel.post };

		wl_ioctl(&domain->device, WEFT_IOC_DGRAM_CANCEL, &cancel);
		wl_ioctl(&domain->device, WEFT_IOC_DGRAM_TEST, &test);
	}
	drop_all(cm, &cm->wildcards, NULL);
	drop_all(cm, &cm->work, NULL);
	free(cm);
	domain->cm = NULL;
}

static int join(struct weft_ep *ep)
{
	struct weft_domain *domain = ep->domain;
	int err = 0;

	if (ep->closing || domain->dead)
		return -ESHUTDOWN;
	if (ep->cm)
		return 0;
	ep->cm = calloc(1, sizeof(*ep->cm));
	if (!ep->cm)
		return -ENOMEM;

	if (!domain->cm) {
		domain->cm = calloc(1, sizeof(*domain->cm));
		err = domain->cm ? post_wildcards(domain) : -ENOMEM;
	}
	if (!err) {
		domain->cm->users++;
		return 0;
	}
	if (domain->cm)
		stop(domain);
	free(ep->cm);
	ep->cm = NULL;
	return err;
}

void wl_cm_leave(struct weft_ep *ep)
{
	struct weft_domain *domain = ep->domain;
	struct cm *cm = domain->cm;

	if (!cm)
		return;
	/* Freeing the id has ended its posts, and its next holder must not see them. */
	while (collect(domain))
		;
	drop_all(cm, &cm->work, ep);
	drop_all(cm, &cm->prompt, ep);
	drop_all(cm, &cm->slow, ep);
	if (ep->cm && !--cm->users)
		stop(domain);
	else
		wl_chore(domain, CHORE_CM | CHORE_NOW);
	free(ep->cm);
}

int wl_cm_listen(struct weft_ep *ep, uint32_t kind,
		 int (*handler)(void *context, const struct weft_cm_message *message),
		 void *context)
{
	int err = join(ep);

	if (!err) {
		ep->cm->kind[kind].handler = handler;
		ep->cm->kind[kind].context = context;
	}
	return err;
}

static bool is_self(const struct weft_ep *ep, const struct weft_name *to)
{
	return to->id == ep->name.id &&
	       (wl_ip_is_loopback(to->ip) || !memcmp(to->ip, ep->name.ip, sizeof(to->ip)));
}

static int launch(struct post *post, const struct weft_name *to)
{
	struct weft_domain *domain = post->ep->domain;
	struct weft_dgram_post args = {
		.post = (uintptr_t)post,
		.id = post->ep->name.id,
		.peer = wl_addr(to),
	};
	int err = 0;

	post->has_message = is_self(post->ep, to);
	if (!post->has_message) {
		args.len = cm_encode(args.data, &post->message);
		err = wl_call(&domain->device, WEFT_IOC_DGRAM_POST, &args);
	}
	if (err && err != -ENETUNREACH)
		return err == -EBUSY ? -EAGAIN : err;

	post->status = err;
	domain->cm->pool_count++;
	if (err || post->has_message) {
		enlist(domain->cm, post, &domain->cm->work);
		wl_chore(domain, CHORE_CM | CHORE_NOW);
	} else {
		enlist(domain->cm, post, &domain->cm->prompt);
	}
	return 0;
}

int wl_cm_send(struct weft_ep *ep, const struct weft_name *to, uint32_t kind, const void *data,
	       size_t len, void (*sent)(void *context, int status), void *context)
{
	struct post *post;
	int err = join(ep);

	if (err)
		return err;
	if (ep->domain->cm->pool_count == WEFT_CM_POOL) {
		ep->domain->cm->starved = true;
		wl_chore(ep->domain, CHORE_CM);
		return -EAGAIN;
	}
	post = malloc(sizeof(*post));
	if (!post)
		return -ENOMEM;

	*post = (struct post){
		.ep = ep,
		.sent = sent,
		.context = context,
		.posted_ms = wl_now_ms(),
		.pooled = true,
		.message.from = *to,
		.message.node = ep->domain->device.node,
		.message.kind = kind,
		.message.len = len,
	};
	copy_bytes(post->message.data, data, len);
	err = launch(post, to);
	if (err)
		free(post);
	return err;
}

int weft_cm_listen(struct weft_ep *ep, uint32_t kind,
		   int (*handler)(void *context, const struct weft_cm_message *message),
		   void *context)
{
	if (!ep || kind >= CM_FIRST_OWN)
		return -EINVAL;
	wl_lock(ep->domain);
	return wl_leave(ep->domain, wl_cm_listen(ep, kind, handler, context));
}

int weft_cm_send(struct weft_ep *ep, const struct weft_name *to, uint32_t kind, const void *data,
		 size_t len, void (*sent)(void *context, int status), void *context)
{
	if (!ep || !wl_name_valid(to) || kind >= CM_FIRST_OWN || (len && !data))
		return -EINVAL;
	if (len > WEFT_CM_MAX)
		return -EMSGSIZE;
	wl_lock(ep->domain);
	return wl_leave(ep->domain, wl_cm_send(ep, to, kind, data, len, sent, context));
}
