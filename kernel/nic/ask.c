// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * WEFT_IOC_ASK: a question about a job, to this node or to one that it has a link with.
 *
 *	QUESTION (serial, job)	->
 *				<-	REPORT (that serial, the report or why not)
 *
 * The asking node checks the user, as it does for any record that carries a job's name. The
 * other answers at once, and keeps nothing.
 */
#include <linux/completion.h>
#include <linux/cred.h>

#include "../transport/control.h"
#include "ask.h"
#include "member.h"
#include "report.h"

#define QUESTIONS_MAX	1024	/* that a node waits on, before it takes only root's */

/* On the stack of whoever asks */
struct question {
	struct weft_caller caller;
	struct list_head list;	/* in its node */
	struct weft_record record;
	struct weft_ask *args;
	struct completion done;
	int error;
};

static_assert(sizeof(union weft_report) == sizeof(struct weft_wire_report));
static_assert(sizeof(struct weft_wire_report) == sizeof_field(struct weft_record, data));

static void encode(struct weft_wire_report *to, const union weft_report *from)
{
	unsigned int i;

	memcpy(to->bytes, from->any.bytes, sizeof(to->bytes));
	for (i = 0; i < ARRAY_SIZE(from->any.wide); i++)
		to->wide[i] = cpu_to_be64(from->any.wide[i]);
	for (i = 0; i < ARRAY_SIZE(from->any.narrow); i++)
		to->narrow[i] = cpu_to_be32(from->any.narrow[i]);
}

static void decode(union weft_report *to, const struct weft_wire_report *from)
{
	unsigned int i;

	memcpy(to->any.bytes, from->bytes, sizeof(from->bytes));
	for (i = 0; i < ARRAY_SIZE(to->any.wide); i++)
		to->any.wide[i] = be64_to_cpu(from->wide[i]);
	for (i = 0; i < ARRAY_SIZE(to->any.narrow); i++)
		to->any.narrow[i] = be32_to_cpu(from->narrow[i]);
}

static int answer(struct weft_node *node, const struct weft_record *record, bool remote,
		  union weft_report *report)
{
	struct weft_subject subject = {
		.node = node,
		.ptag = be32_to_cpu(record->ptag),
		.cookie = be64_to_cpu(record->cookie),
		.uid = make_kuid(&init_user_ns, be32_to_cpu(record->question.uid)),
		.which = be64_to_cpu(record->question.which),
		.remote = remote,
		.admin = record->flags & WEFT_REC_F_ADMIN,
	};

	return weft_report(&subject, be32_to_cpu(record->question.kind), report);
}

static void take_question(struct weft_link *link, const struct weft_record *question)
{
	struct weft_record record = { .type = WEFT_REC_REPORT, .echo = question->serial };
	union weft_report report;
	int err = answer(weft_node_of(link->chan.transport), question, true, &report);

	record.reason = weft_why(err);
	if (!err)
		encode(&record.report, &report);
	weft_control_send(link, &record);
}

static void finish(struct question *question, int error)
{
	weft_link_leave(&question->caller);
	question->error = error;
	complete(&question->done);
}

static void take_report(struct weft_link *link, const struct weft_record *record)
{
	struct question *question;

	list_for_each_entry(question, &weft_node_of(link->chan.transport)->questions, list) {
		if (question->caller.link == link && question->record.serial == record->echo) {
			decode(&question->args->report, &record->report);
			finish(question, weft_why_errno(record->reason));
			return;
		}
	}
}

void weft_ask_input(struct weft_link *link, const struct weft_record *record)
{
	if (record->type == WEFT_REC_QUESTION)
		take_question(link, record);
	else
		take_report(link, record);
}

static void question_ready(struct weft_caller *caller)
{
	struct question *question = container_of(caller, struct question, caller);

	/* The link may have been made anew meanwhile, with another node. */
	if (weft_link_peer(caller->link) == question->args->node)
		weft_control_send(caller->link, &question->record);
	else
		finish(question, -ECONNRESET);
}

static void question_lost(struct weft_caller *caller, struct weft_link *link, int error)
{
	finish(container_of(caller, struct question, caller), error);
}

static const struct weft_caller_ops question_ops = {
	.ready = question_ready,
	.lost = question_lost,
};

/* Any user of the peer can have a translated link made, through a relay that drops packets. */
static bool is_better(const struct weft_link *link, const struct weft_link *other)
{
	if (link->translated != other->translated)
		return other->translated;
	return data_race(link->heard > other->heard);	/* either would do */
}

static struct weft_link *link_to(struct weft_node *node, u64 peer)
{
	struct weft_link *best = NULL;
	struct rb_node *at;

	for (at = rb_first(&node->transport.links); at; at = rb_next(at)) {
		struct weft_link *link = rb_entry(at, struct weft_link, tree);

		if (link->session.phase == WEFT_PHASE_UP && weft_link_peer(link) == peer &&
		    !weft_link_is_obsolete(link) && (!best || is_better(link, best)))
			best = link;
	}
	return best;
}

/* Drops the control lock meanwhile. The question offers no address, so it adds no rail. */
static int ask_peer(struct weft_node *node, struct question *question)
	__must_hold(&node->transport.lock)
{
	const struct weft_ask *args = question->args;
	struct weft_link *link = link_to(node, args->node);
	long left;

	if (!link)
		return -ENOTCONN;
	if (node->question_count >= QUESTIONS_MAX && !(question->record.flags & WEFT_REC_F_ADMIN))
		return -EAGAIN;

	question->record.serial = cpu_to_be64(++node->serial);
	list_add_tail(&question->list, &node->questions);
	node->question_count++;
	weft_link_wait(link, &question->caller, 0);
	weft_link_run(link);

	weft_node_unlock(node);
	left = wait_for_completion_interruptible_timeout(&question->done,
							 msecs_to_jiffies(args->timeout_ms) + 1);
	weft_node_lock(node);

	if (question->caller.link)
		finish(question, left < 0 ? -EINTR : -ETIMEDOUT);
	list_del(&question->list);
	node->question_count--;
	return question->error;
}

/* Stamps @record with the job, if the caller may ask about it. */
static int name_job(struct weft_node *node, const struct weft_ask *args, bool admin,
		    const struct weft_member *who, struct weft_record *record)
{
	kuid_t uid = make_kuid(current_user_ns(), args->uid);
	u64 cookie = from_kuid(&init_user_ns, uid);
	int err = 0;

	if (!uid_valid(uid))
		return -EINVAL;
	if (!admin && (!uid_eq(uid, who->uid) || (who->kept_to && args->ptag != who->kept_to)))
		return -EACCES;
	if (args->ptag != WEFT_PTAG_DEFAULT)
		err = weft_job_check(node, args->ptag, who, &cookie);

	record->ptag = cpu_to_be32(args->ptag);
	record->cookie = cpu_to_be64(cookie);
	record->question.uid = cpu_to_be32(from_kuid(&init_user_ns, uid));
	return admin && err == -EACCES ? 0 : err;
}

int weft_ask(struct weft_node *node, struct weft_ask *args)
{
	bool admin = ns_capable_noaudit(&init_user_ns, CAP_NET_ADMIN);
	struct weft_member who = weft_member_current(node);
	struct question question = {
		.caller.ops = &question_ops,
		.record.type = WEFT_REC_QUESTION,
		.record.flags = admin ? WEFT_REC_F_ADMIN : 0,
		.record.question.kind = cpu_to_be32(args->kind),
		.record.question.which = cpu_to_be64(args->which),
		.args = args,
		.done = COMPLETION_INITIALIZER_ONSTACK(question.done),
	};
	int err;

	if (args->kind >= WEFT_ASK_KINDS || !args->timeout_ms ||
	    args->timeout_ms > WEFT_TIMEOUT_MAX_MS)
		return -EINVAL;

	weft_node_lock(node);
	err = name_job(node, args, admin, &who, &question.record);
	if (!err && args->node == node->transport.id)
		err = answer(node, &question.record, false, &args->report);
	else if (!err)
		err = ask_peer(node, &question);
	weft_node_unlock(node);
	return err;
}
