/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Passive endpoints, and their connection requests. */
#ifndef LIB_FABRIC_LISTEN_H
#define LIB_FABRIC_LISTEN_H

#include "fabric/objects.h"

int wf_listener_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **pep,
		     void *context);
/* Takes the request, or the passive endpoint's name, that @handle stands for. */
int wf_handle_adopt(struct wf_ep *ep, struct fid *handle);
/* Tells the requester that endpoint @id accepts or, if that is 0, that none will. */
void wf_request_answer(struct wf_request *request, uint32_t id);
/* Of the requester */
const struct weft_contact *wf_request_contact(const struct wf_request *request);

#endif /* LIB_FABRIC_LISTEN_H */
