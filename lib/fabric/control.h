/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The messages that set up a connection. They are ordinary messages of libweft,
 * so they are reliable, and ordered with the data behind them. Each carries the
 * client's nonce as its tag, and the caller's connection data as its payload.
 *
 *	client			listener		accepting endpoint
 *	   |------ REQUEST ------->|
 *	   |<----- REJECT ---------|  or
 *	   |<----- TAKEN (id) -----|
 *	   |<----- ACCEPT ------------------------------|
 *
 * TAKEN tells the client whom to expect, so that it can tell a listener that
 * closed after accepting from one that never will. Shutting down is libweft's
 * disconnect.
 */
#ifndef LIB_FABRIC_CONTROL_H
#define LIB_FABRIC_CONTROL_H

#include "fabric/objects.h"

enum wf_control_kind {
	WF_REQUEST = WF_KIND_CONTROL,
	WF_REJECT,
	WF_TAKEN,
	WF_ACCEPT,
};

struct wf_control {
	enum wf_control_kind kind;
	uint64_t nonce;
	uint32_t id;
	struct weft_peer *peer;
	size_t len;
	char data[WF_CM_DATA_MAX];
	/* If set, called with @owner when the message has been sent or received, or has failed */
	void (*ended)(void *owner, const struct wf_control *control, int status);
	void *owner;
};

/* Copies @control, whose payload is @data. */
int wf_control_send(const struct wf_control *control, const void *data, size_t len);
void wf_control_receive(struct weft_arrival *arrival,
			void (*ended)(void *owner, const struct wf_control *control, int status),
			void *owner);
/* Answers a control message that came to an endpoint which does not listen. */
void wf_control_refuse(struct weft_arrival *arrival);

#endif /* LIB_FABRIC_CONTROL_H */
