// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The two ends of a connect: a CDM's own addresses, and the path to its peer's. */
#include "../transport/port.h"
#include "connect.h"
#include "local.h"
#include "neighbour.h"
#include "wire.h"

int weft_set_locals(struct weft_cdm *cdm, const struct weft_locals *locals)
{
	struct weft_udp *udp = &cdm->node->transport.udp;
	struct weft_scope scope;
	int err;

	err = weft_scope_make(&scope, udp->net, locals) ?: weft_udp_enter_vrf(udp, scope.vrf);
	if (err)
		return err;
	if (scope.vrf)
		weft_port_listen(&cdm->node->transport);
	weft_node_lock(cdm->node);
	cdm->scope = scope;
	weft_node_unlock(cdm->node);
	return 0;
}

static int read_callee(const struct weft_vc_connect *args, struct weft_callee *callee)
{
	unsigned int i;

	if (args->other_count > (args->node ? WEFT_OTHERS_MAX : 0) ||
	    weft_addr_check(&args->peer, &callee->at[0]))
		return -EINVAL;

	callee->node = args->node;
	callee->count = 1 + args->other_count;
	memcpy(&callee->at[1], args->others, sizeof(args->others));
	for (i = 1; i < callee->count; i++)
		if (!weft_route_unicast(&callee->at[i]))
			return -EINVAL;
	return 0;
}

static bool is_here(struct weft_cdm *cdm, const struct weft_callee *callee)
{
	const struct weft_transport *t = &cdm->node->transport;

	if (callee->node)
		return callee->node == t->id;
	/* A connect that races with its own process's LOCALS may take either VRF. */
	return weft_route_is_local(t->udp.net, data_race(cdm->scope.vrf), &callee->at[0]);
}

int weft_connect(struct weft_cdm *cdm, struct weft_vc_connect *args)
{
	struct weft_callee callee;

	if (args->path == WEFT_PATH_VERBS)
		return -EOPNOTSUPP;
	if (args->path > WEFT_PATH_WIRE || read_callee(args, &callee))
		return -EINVAL;
	if (args->path != WEFT_PATH_WIRE && is_here(cdm, &callee))
		return weft_local_connect(cdm, &callee.at[0], args);
	if (args->path == WEFT_PATH_LOCAL && !weft_neighbours_are_local())
		return -EXDEV;
	return weft_wire_connect(cdm, &callee, args);
}
