/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What two libraries say to each other over a connection's stream of bytes, on
 * any path. Fields are little-endian and frames are not aligned.
 * Documentation/library.rst has the exchanges.
 */
#ifndef LIB_PATH_COMMON_FRAME_H
#define LIB_PATH_COMMON_FRAME_H

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The high four bits of a type are the version of this format. */
enum frame_type {
	FRAME_MESSAGE = 0x20,	/* kind, tag, data; the payload follows */
	FRAME_CHUNK,		/* tag: the receiver's ticket; a part of the payload follows */
	FRAME_CREDIT,		/* tag: credit that is returned; data: enum throttle */
	FRAME_DONE,		/* tag: the sender's ticket */
	FRAME_RECALL,		/* tag: its writer's ticket, of a message that may be unexpected */
	FRAME_GAP,		/* an earlier connection has lost some of the writer's messages */
	/* From here on the header is a struct long_frame, and ticket is its writer's. */
	FRAME_SYNC,		/* a message that wants FRAME_DONE */
	FRAME_RTS,		/* request to send: kind, tag, data, size, perhaps a window */
	FRAME_CTS,		/* clear to send bytes data to size; tag: the sender's ticket */
	FRAME_WINDOW,		/* tag: the receiver's ticket; a window, in answer to a CTS */
	FRAME_VERBS,		/* kind: enum verbs_note */
	FRAME_HELP,		/* tag: the sender's ticket; a window to write, from byte data */
	FRAME_HELPED,		/* tag: the receiver's ticket; key is written from byte data on */
	FRAME_BYE,		/* close this connection; tag: what the writer's tally has taken */
	FRAME_TYPES = FRAME_BYE + 1 - FRAME_MESSAGE,	/* how many there are */
};

#define FRAME_DATA	(1U << 0)	/* data is the user's; equal to WEFT_OP_DATA */
#define FRAME_ACK	(1U << 1)	/* FRAME_RTS wants FRAME_DONE even after chunks */
#define FRAME_CHUNKED	(1U << 2)	/* FRAME_CTS wants chunks, not a window */
#define FRAME_BUFFERED	(1U << 3)	/* FRAME_SYNC or _RECALL: an unexpected copy will do */
#define FRAME_RDMA	(1U << 4)	/* the window is the RDMA device's, not the module's */
#define FRAME_RECALLED	(1U << 5)	/* FRAME_DONE: no receive will get the message */
#define FRAME_STAY	(1U << 6)	/* FRAME_BYE: the answer is no */
#define FRAME_EXPENDABLE (1U << 10)	/* not in the tally; equal to WEFT_OP_EXPENDABLE */

/* The longest payload of FRAME_MESSAGE and FRAME_SYNC that a receiver accepts */
#define FRAME_EAGER_MAX	(128U << 10)

/*
 * A connection starts with the credit that the receiver gave to ID_ENABLE. A message takes
 * FRAME_COST and its frame's len, which is at most half of the starting credit. The receiver
 * may lend more, by returning more than has been used.
 */
#define FRAME_CREDIT_MIN	(32U << 10)
#define FRAME_CREDIT_MAX	(1U << 20)
#define FRAME_LOAN_MAX		(64U << 20)
#define FRAME_COST		208U

/* Which messages a sender is to send by rendezvous, if they are not tiny */
enum throttle {
	THROTTLE_NONE,
	THROTTLE_SENDS,
	THROTTLE_INJECTS,	/* these too, from a copy */
};

struct frame {
	uint8_t type;
	uint8_t kind;
	uint16_t flags;
	uint32_t len;		/* bytes that follow the header */
	uint64_t tag;
	uint64_t data;
};

struct long_frame {
	struct frame head;
	uint64_t ticket;
	uint64_t size;
	uint64_t key;		/* of the window, whose addresses are offsets in the message */
	uint64_t window;	/* its length; 0 if there is none */
};

static inline unsigned int frame_header_size(uint8_t type)
{
	return type >= FRAME_SYNC ? sizeof(struct long_frame) : sizeof(struct frame);
}

static inline bool frame_is_message(const struct frame *frame)
{
	return frame->type == FRAME_MESSAGE || frame->type == FRAME_SYNC ||
	       frame->type == FRAME_RTS;
}

/* Whether the frame's send may have completed with no word from the receiver */
static inline bool frame_is_tallied(const struct frame *frame)
{
	return frame->type <= FRAME_CHUNK && !(frame->flags & FRAME_EXPENDABLE);
}

/* Load and store copy and swap, with no detour through memory. Each byte is read once. */

static inline void frame_load(struct frame *frame, const uint8_t *from)
{
	uint64_t first;

	memcpy(&first, from, sizeof(first));
	__asm__("" : "+r"(first));
	first = le64toh(first);
	frame->type = first;
	frame->kind = first >> 8;
	frame->flags = first >> 16;
	frame->len = first >> 32;
	memcpy(&frame->tag, from + offsetof(struct frame, tag), sizeof(frame->tag));
	memcpy(&frame->data, from + offsetof(struct frame, data), sizeof(frame->data));
	__asm__("" : "+r"(frame->tag), "+r"(frame->data));
	frame->tag = le64toh(frame->tag);
	frame->data = le64toh(frame->data);
}

static inline void frame_store(uint8_t *to, const struct frame *frame)
{
	uint64_t first = htole64(frame->type | frame->kind << 8 | (uint64_t)frame->flags << 16 |
				 (uint64_t)frame->len << 32);
	uint64_t tag = htole64(frame->tag), data = htole64(frame->data);

	memcpy(to, &first, sizeof(first));
	memcpy(to + offsetof(struct frame, tag), &tag, sizeof(tag));
	memcpy(to + offsetof(struct frame, data), &data, sizeof(data));
}

/* Converts to or from little-endian. */
static inline void long_frame_swap(struct long_frame *frame)
{
	frame->head.flags = htole16(frame->head.flags);
	frame->head.len = htole32(frame->head.len);
	frame->head.tag = htole64(frame->head.tag);
	frame->head.data = htole64(frame->head.data);
	frame->ticket = htole64(frame->ticket);
	frame->size = htole64(frame->size);
	frame->key = htole64(frame->key);
	frame->window = htole64(frame->window);
}

#endif /* LIB_PATH_COMMON_FRAME_H */
