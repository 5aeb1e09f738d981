// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Sending and receiving the messages of control.h, unseen by queues and counters. */
#include "fabric/control.h"
#include "fabric/provider.h"

static bool done(struct weft_completion *entry)
{
	struct wf_control *control = entry->context;

	control->len = entry->len;
	if (control->ended && entry->status != -ECANCELED)
		control->ended(control->owner, control, entry->status);
	free(control);
	return false;
}

static struct weft_op op_for(struct wf_control *control, const struct iovec *iov)
{
	return (struct weft_op){
		.iov = iov,
		.iov_count = 1,
		.flags = WEFT_OP_UNCOUNTED,
		.context = control,
		.done = done,
	};
}

int wf_control_send(const struct wf_control *control, const void *data, size_t len)
{
	struct wf_control *copy;
	struct weft_op op;
	struct iovec iov;
	int err;

	if (len > WF_CM_DATA_MAX || (len && !data))
		return -FI_EINVAL;
	copy = malloc(sizeof(*copy));
	if (!copy)
		return -FI_ENOMEM;
	*copy = *control;
	iov = (struct iovec){ copy->data, len };
	if (len)
		memcpy(copy->data, data, len);
	op = op_for(copy, &iov);
	op.flags |= WEFT_OP_DATA | WEFT_OP_EXPENDABLE;
	op.kind = control->kind;
	op.tag = control->nonce;
	op.data = control->id;
	err = weft_sendv(control->peer, &op);
	if (err)
		free(copy);
	return -wf_errno(err);
}

void wf_control_receive(struct weft_arrival *arrival,
			void (*ended)(void *owner, const struct wf_control *control, int status),
			void *owner)
{
	struct wf_control *control = malloc(sizeof(*control));
	struct weft_op op;
	struct iovec iov;

	if (!control)
		return;
	*control = (struct wf_control){
		.kind = arrival->kind,
		.nonce = arrival->tag,
		.id = arrival->data,
		.peer = arrival->peer,
		.ended = ended,
		.owner = owner,
	};
	iov = (struct iovec){ control->data, sizeof(control->data) };
	op = op_for(control, &iov);
	if (weft_arrival_recv(arrival, &op))
		free(control);
}

void wf_control_refuse(struct weft_arrival *arrival)
{
	struct wf_control no = { .kind = WF_REJECT, .nonce = arrival->tag, .peer = arrival->peer };
	bool asked = arrival->kind == WF_REQUEST || arrival->kind == WF_ACCEPT;

	if (!weft_arrival_discard(arrival) && asked)
		wf_control_send(&no, NULL, 0);
}
