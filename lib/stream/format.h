/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the two ends of a byte stream say: the kinds of their messages. */
#ifndef LIB_STREAM_FORMAT_H
#define LIB_STREAM_FORMAT_H

#include <stdint.h>

#define STREAM_VERSION		1
#define STREAM_TERMS_MAX	256	/* bytes; later versions may add fields up to this */

enum stream_kind {
	STREAM_HELLO = 0x80,	/* struct stream_terms; to the listener */
	STREAM_WELCOME,		/* struct stream_terms */
	STREAM_REFUSE,		/* tag: enum stream_refusal */
	STREAM_BYTES,		/* tag: their position; data: the number of this write */
	STREAM_CREDIT,		/* tag: bytes read; data: writes taken in */
	STREAM_END,		/* tag: the position */
	STREAM_END_READ,
};

enum stream_refusal {
	STREAM_UNWANTED,
	STREAM_BAD_VERSION,
	STREAM_BAD_TERMS,
};

#define STREAM_HAS_KEY		(1U << 0)

/*
 * Connection data, in network byte order. A write may also be a put into the ring,
 * at its position modulo recv_size, with its number as remote completion data.
 */
struct stream_terms {
	uint8_t version;
	uint8_t flags;
	uint8_t reserved[6];
	uint32_t send_size;
	uint32_t recv_size;
	uint32_t send_depth;
	uint32_t recv_depth;	/* credits */
	uint64_t key;
};

#endif /* LIB_STREAM_FORMAT_H */
