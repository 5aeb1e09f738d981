/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The connection manager's messages, as datagrams carry them. */
#ifndef LIB_CM_FORMAT_H
#define LIB_CM_FORMAT_H

#include <string.h>

#include "uapi/weft.h"
#include "weft.h"

#define CM_VERSION	1
#define CM_FIRST_OWN	8	/* kinds from here on are the library's */

struct cm_header {
	uint8_t version;
	uint8_t kind;
	uint8_t len;
	uint8_t reserved[5];	/* sent as zeros, and ignored */
};

_Static_assert(sizeof(struct cm_header) + WEFT_CM_MAX == WEFT_DGRAM_MAX, "a message is a datagram");

/* Returns the length. */
static inline uint16_t cm_encode(uint8_t *bytes, const struct weft_cm_message *message)
{
	struct cm_header header = {
		.version = CM_VERSION,
		.kind = message->kind,
		.len = message->len,
	};

	memcpy(bytes, &header, sizeof(header));
	memcpy(bytes + sizeof(header), message->data, message->len);
	return sizeof(header) + message->len;
}

/* Returns whether the @len bytes are a message. */
static inline bool cm_decode(struct weft_cm_message *message, const uint8_t *bytes, size_t len)
{
	struct cm_header header;

	if (len < sizeof(header) || len > WEFT_DGRAM_MAX)
		return false;
	memcpy(&header, bytes, sizeof(header));
	if (header.version != CM_VERSION || header.kind >= WEFT_CM_KINDS ||
	    header.len != len - sizeof(header))
		return false;

	*message = (struct weft_cm_message){ .kind = header.kind, .len = header.len };
	memcpy(message->data, bytes + sizeof(header), header.len);
	return true;
}

#endif /* LIB_CM_FORMAT_H */
