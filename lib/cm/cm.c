// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The connection manager: one-way messages over two-way datagrams.
 *
 * A message is a bound post. The post meets one of the receiver's wildcards, which are
 * empty, or a message going the other way. So any post that completes may have
 * brought a message. A post has room for one from the start, and nothing that the
 * module has handed over is lost for want of memory.
 */
#include <stdlib.h>

#include "cm/format.h"
#include "msg/wake.h"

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
	struct manager manager;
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

static struct cm *cm_of(const struct weft_domain *domain)
{
	return container_of(domain->manager, struct cm, manager);
}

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
	struct cm *cm = cm_of(domain);

	while (cm->wildcard_count < WILDCARDS && cm->work_count < WORK_MAX) {
		struct post *post = calloc(1, sizeof(*post));
		int err;

		args.post = (uintptr_t)post;
		err = post ? wl_call(&domain->paths.device, WEFT_IOC_DGRAM_POST, &args) : -ENOMEM;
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
	struct cm *cm = cm_of(domain);
	struct post *post;

	if (!load_acquire(&domain->paths.device.ctl->dgrams_ready) ||
	    wl_ioctl(&domain->paths.device, WEFT_IOC_DGRAM_TEST, &args))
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

/* Returns whether @post is finished with. */
static bool deliver(struct cm *cm, struct post *post)
{
	void (*sent)(void *context, int status) = post->sent;
	const struct cm_user *user = post->ep->manager_state;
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

static void progress(struct weft_domain *domain)
{
	struct cm *cm = cm_of(domain);
	struct post *post, *next;
	bool retry = false;

	for (unsigned int i = 0; i < WEFT_CM_POOL && collect(domain); i++) {
		domain->paths.worked = true;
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
			domain->paths.worked = true;
		} else {
			move(cm, post, &cm->work);
			retry = true;
		}
	}
	if (cm->starved)
		retire_slow(cm);
	if (!domain->dead && (post_wildcards(domain) || retry || cm->starved))
		wl_chore(domain, CHORE_MANAGER);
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
	struct cm *cm = cm_of(domain);
	struct post *post = list_first(&cm->wildcards, struct post);

	for (; post; post = list_after(&cm->wildcards, post)) {
		struct weft_dgram_cancel cancel = { .post = (uintptr_t)post };
		struct weft_dgram_test test = { .post = cancel.post };

		wl_ioctl(&domain->paths.device, WEFT_IOC_DGRAM_CANCEL, &cancel);
		wl_ioctl(&domain->paths.device, WEFT_IOC_DGRAM_TEST, &test);
	}
	drop_all(cm, &cm->wildcards, NULL);
	drop_all(cm, &cm->work, NULL);
	free(cm);
	domain->manager = NULL;
}

static void leave(struct weft_ep *ep)
{
	struct weft_domain *domain = ep->domain;
	struct cm *cm = cm_of(domain);

	/* Freeing the id has ended its posts, and the id's next owner must not see them. */
	while (collect(domain))
		;
	drop_all(cm, &cm->work, ep);
	drop_all(cm, &cm->prompt, ep);
	drop_all(cm, &cm->slow, ep);
	if (ep->manager_state && !--cm->users)
		stop(domain);
	else
		wl_chore(domain, CHORE_MANAGER | CHORE_NOW);
	free(ep->manager_state);
}

static int start(struct weft_domain *domain)
{
	struct cm *cm = calloc(1, sizeof(*cm));
	int err;

	if (!cm)
		return -ENOMEM;
	cm->manager = (struct manager){ .progress = progress, .leave = leave };
	domain->manager = &cm->manager;
	err = post_wildcards(domain);
	if (err)
		stop(domain);
	return err;
}

static int join(struct weft_ep *ep)
{
	struct cm_user *user;
	int err;

	if (ep->closing || ep->domain->dead)
		return -ESHUTDOWN;
	if (ep->manager_state)
		return 0;
	user = calloc(1, sizeof(*user));
	err = !user ? -ENOMEM : ep->domain->manager ? 0 : start(ep->domain);
	if (err) {
		free(user);
		return err;
	}
	ep->manager_state = user;
	cm_of(ep->domain)->users++;
	return 0;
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

	if (cm_of(domain)->pool_count == WEFT_CM_POOL) {
		cm_of(domain)->starved = true;
		wl_chore(domain, CHORE_MANAGER);
		return -EAGAIN;
	}
	post->has_message = is_self(post->ep, to);
	if (!post->has_message) {
		args.len = cm_encode(args.data, &post->message);
		err = wl_call(&domain->paths.device, WEFT_IOC_DGRAM_POST, &args);
	}
	if (err && err != -ENETUNREACH)
		return err == -EBUSY ? -EAGAIN : err;

	post->status = err;
	cm_of(domain)->pool_count++;
	if (err || post->has_message) {
		enlist(cm_of(domain), post, &cm_of(domain)->work);
		wl_chore(domain, CHORE_MANAGER | CHORE_NOW);
	} else {
		enlist(cm_of(domain), post, &cm_of(domain)->prompt);
	}
	return 0;
}

int weft_cm_listen(struct weft_ep *ep, uint32_t kind,
		   int (*handler)(void *context, const struct weft_cm_message *message),
		   void *context)
{
	struct cm_user *user;
	int err;

	if (!ep || kind >= CM_FIRST_OWN)
		return -EINVAL;
	wl_lock(ep->domain);
	err = join(ep);
	if (!err) {
		user = ep->manager_state;
		user->kind[kind].handler = handler;
		user->kind[kind].context = context;
	}
	return wl_leave(ep->domain, err);
}

int weft_cm_send(struct weft_ep *ep, const struct weft_name *to, uint32_t kind, const void *data,
		 size_t len, void (*sent)(void *context, int status), void *context)
{
	struct post *post;
	int err;

	if (!ep || !wl_name_valid(to) || kind >= CM_FIRST_OWN || (len && !data))
		return -EINVAL;
	if (len > WEFT_CM_MAX)
		return -EMSGSIZE;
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
		.message.node = ep->domain->paths.device.node,
		.message.kind = kind,
		.message.len = len,
	};
	copy_bytes(post->message.data, data, len);

	wl_lock(ep->domain);
	err = join(ep) ?: launch(post, to);
	if (err)
		free(post);
	return wl_leave(ep->domain, err);
}
