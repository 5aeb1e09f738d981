// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Opening and closing a domain's paths and its VCs, and choosing the path for each VC. */
#include <stdlib.h>
#include <strings.h>

#include "base/log.h"
#include "base/name.h"
#include "path/local/local.h"
#include "path/path.h"
#include "path/verbs/verbs.h"

static int choose_path(enum weft_path *path)
{
	static const char *const names[] = { "any", "local", "wire", "verbs" };
	const char *text = getenv("WEFT_PATH");

	if (*path != WEFT_VIA_ANY || !text || !*text)
		return 0;
	for (unsigned int i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcasecmp(text, names[i])) {
			*path = i;
			return 0;
		}
	}
	wl_log(WL_LOG_ERROR, "WEFT_PATH=%s is not local, wire or verbs", text);
	return -EINVAL;
}

int wl_paths_open(struct paths *paths, const struct weft_domain_attr *attr,
		  const struct upcalls *up)
{
	struct weft_attach attach = {
		.sq_size = SQ_SIZE,
		.rx_size = RX_SIZE,
		.cq_entries = CQ_ENTRIES,
	};
	int err;

	paths->up = up;
	paths->wanted = attr->path;
	err = choose_path(&paths->wanted);
	if (VERBS_BUILT && !err && (!paths->wanted || paths->wanted == WEFT_VIA_VERBS))
		err = wl_verbs_init(paths);
	if (err || paths->nics || paths->wanted != WEFT_VIA_VERBS)
		return err ?: wl_device_open(&paths->device, attr, &attach);
	wl_log(WL_LOG_ERROR, "the verbs path needs an RDMA device and libibverbs");
	return -EOPNOTSUPP;
}

void wl_paths_close(struct paths *paths)
{
	if (has_nics(paths))
		wl_verbs_destroy(paths->nics);
	if (paths->device.ctl)
		wl_device_close(&paths->device);
	free(paths->vcs);
}

void wl_vc_init(struct vc *vc, struct paths *paths, bool counted, uint8_t dscp)
{
	vc->paths = paths;
	vc->state = VC_CONNECTING;
	vc->tally = &vc->own_tally;
	vc->counted = counted;
	vc->dscp = dscp;
}

static int make_slot(struct paths *paths, uint32_t handle)
{
	uint32_t slots = max_size(paths->slots, 16);
	struct vc **vcs;

	if (WEFT_VC_INDEX(handle) < paths->slots)
		return 0;
	while (slots <= WEFT_VC_INDEX(handle))
		slots *= 2;
	vcs = realloc(paths->vcs, slots * sizeof(void *));
	if (!vcs)
		return -ENOMEM;
	memset(vcs + paths->slots, 0, (slots - paths->slots) * sizeof(void *));
	paths->vcs = vcs;
	paths->slots = slots;
	return 0;
}

static void set_handle(struct vc *vc, uint32_t handle)
{
	vc->handle = handle;
	vc->paths->vcs[WEFT_VC_INDEX(handle)] = vc;
}

/* The module takes the tally of a handle that has none in the mapping from index 0. */
static void close_handle(struct paths *paths, uint32_t handle, struct weft_tally tally, bool abort)
{
	paths->device.ctl->tallies[0] = tally;
	wl_vc_call(&paths->device, WEFT_IOC_VC_CLOSE, handle, abort ? WEFT_CLOSE_ABORT : 0);
}

void wl_vc_refuse(struct paths *paths, uint32_t handle)
{
	close_handle(paths, handle, (struct weft_tally){}, true);
}

_Static_assert(WEFT_CONTACT_IPS <= 1 + WEFT_OTHERS_MAX, "a connect takes all of a contact");

int wl_vc_connect(struct vc *vc, uint32_t id, const struct weft_contact *to)
{
	struct paths *paths = vc->paths;
	struct weft_vc_connect args = {
		.id = id,
		.path = paths->wanted == WEFT_VIA_VERBS ? WEFT_PATH_WIRE : paths->wanted,
		.peer.id = to->id,
		.other_count = to->count - 1,
		.node = to->node,
	};
	int err;

	memcpy(args.peer.ip, to->ips[0], sizeof(args.peer.ip));
	memcpy(args.others, to->ips + 1, args.other_count * sizeof(args.others[0]));
	err = wl_ioctl(&paths->device, WEFT_IOC_VC_CONNECT, &args) ?: make_slot(paths, args.vc);
	if (!err) {
		set_handle(vc, args.vc);
		return 0;
	}
	if (args.vc)
		wl_vc_refuse(paths, args.vc);
	if (wl_shortage(&paths->device, err)) {
		wl_vc_retry(vc);
		return 0;
	}
	if (err == -EDQUOT)
		wl_log_quota(&paths->device);
	return err;
}

int wl_vc_open(struct vc *vc, uint32_t handle, const struct weft_rx_open *open)
{
	int err = 0;

	if (make_slot(vc->paths, handle))
		return WAIT_RETRY;
	if (open->path == WEFT_PATH_LOCAL)
		err = wl_local_open(vc, handle, open);
	else
		vc->wire.peer = wl_name(open->peer.ip, open->peer.id);
	if (err == WAIT_RETRY)
		return err;

	set_handle(vc, handle);
	vc->encrypted = open->flags & WEFT_OPEN_ENCRYPTED;
	if (WEFT_VC_INDEX(handle) < WEFT_TALLIES)
		vc->tally = &vc->paths->device.ctl->tallies[WEFT_VC_INDEX(handle)];
	if (!err)
		wl_vc_set_path(vc, open->path);
	return err;
}

void wl_vc_start(struct vc *vc, uint64_t node)
{
	bool forced = vc->paths->wanted == WEFT_VIA_VERBS;

	vc->state = VC_OPEN;
	if (has_nics(vc->paths) && vc->via == WEFT_VIA_WIRE &&
	    (forced || node != vc->paths->device.node)) {
		vc->setting_up = forced;
		if (wl_verbs_start(vc, forced) && forced)
			wl_vc_fail(vc, -EXDEV);
	}
}

/* Even a library that has no verbs must decline them. */
static int take_hello(struct vc *vc, const struct long_frame *hello)
{
	struct long_frame no = wl_verbs_note(VERBS_LEAVE, 0);

	if (vc->greeted)
		return -EPROTO;
	if (has_nics(vc->paths) && !vc->proposed)
		wl_verbs_start(vc, wl_verbs_is_forced(hello));
	if (!vc->verbs && wl_vc_say(vc, &no))
		return WAIT_RETRY;
	vc->greeted = true;
	return 0;
}

int wl_path_take_note(struct vc *vc, const struct long_frame *frame)
{
	uint8_t note = frame->head.kind;
	int err;

	if (vc->via == WEFT_VIA_LOCAL || frame->head.len)
		return -EPROTO;
	err = note == VERBS_HELLO ? take_hello(vc, frame) : 0;
	if (err)
		return err;
	/* The peer may not have heard yet that this end has given up. */
	if (!has_qp(vc))
		return note == VERBS_SWITCH ? -EPROTO : 0;
	err = wl_verbs_take_note(vc, frame);
	return !err && note == VERBS_LEAVE && vc->setting_up ? -EXDEV : err;
}

enum weft_path wl_vc_via(const struct vc *vc)
{
	return vc->via;
}

const uint8_t *wl_vc_peer_ip(const struct vc *vc)
{
	return vc->via == WEFT_VIA_LOCAL ? wl_local_peer_ip(vc) : vc->wire.peer.ip;
}

void wl_vc_release(struct vc *vc)
{
	if (!vc->handle)
		return;
	/* The tally's place in the mapping goes with the handle. */
	vc->own_tally = *vc->tally;
	vc->tally = &vc->own_tally;
	close_handle(vc->paths, vc->handle, vc->own_tally, vc->state == VC_BROKEN);
	vc->paths->vcs[WEFT_VC_INDEX(vc->handle)] = NULL;
	vc->paths->pieces -= vc->pieces;
	vc->handle = 0;
}

void wl_vc_close(struct vc *vc)
{
	if (has_qp(vc))
		wl_verbs_close(vc);
	wl_vc_release(vc);
	vc->state = VC_BROKEN;
	if (vc->via == WEFT_VIA_LOCAL)
		wl_local_close(vc);
	wl_backlog_drop(vc);
}
