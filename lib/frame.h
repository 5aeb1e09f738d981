/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What two libraries say to each other over a connection's stream of bytes, on
 * any path. Fields are little-endian and frames are not aligned.
 * Documentation/library.rst has the exchanges.
 */
#ifndef LIB_FRAME_H
#define LIB_FRAME_H

#include <endian.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The high four bits of a type are the version of this format. */
enum frame_type {
	FRAME_MESSAGE = 0x10,	/* kind, tag, data; the payload follows */
	FRAME_CHUNK,		/* tag: the receiver's ticket; payload that was pulled follows */
	FRAME_THROTTLE,		/* data: whether to offer all but tiny messages */
	FRAME_DONE,		/* tag: the sender's ticket */
	/* From here on the header is a struct long_frame, and ticket is its writer's. */
	FRAME_SYNC,		/* a message that wants FRAME_DONE */
	FRAME_OFFER,		/* kind, tag, data, size, and perhaps a window from byte 0 */
	FRAME_PULL,		/* tag: the sender's ticket; wants the bytes from data to size */
	FRAME_WINDOW,		/* tag: the receiver's ticket; a window from the byte pulled */
	FRAME_VERBS,		/* kind: enum verbs_note */
	FRAME_HELP,		/* tag: the sender's ticket; a window to write, from byte data */
	FRAME_HELPED,		/* tag: the receiver's ticket; key is written from byte data on */
	FRAME_TYPES = FRAME_HELPED + 1 - FRAME_MESSAGE,	/* how many there are */
};

#define FRAME_DATA	(1U << 0)	/* data is the user's; equal to WEFT_OP_DATA */
#define FRAME_ACK	(1U << 1)	/* an offer wants FRAME_DONE even after chunks */
#define FRAME_STREAM	(1U << 2)	/* a pull wants chunks, not a window */
#define FRAME_HELD	(1U << 3)	/* FRAME_SYNC wants its FRAME_DONE even if it is held */
#define FRAME_RDMA	(1U << 4)	/* the window is the RDMA device's, not the module's */

/* The longest payload of FRAME_MESSAGE and FRAME_SYNC that a receiver accepts */
#define FRAME_EAGER_MAX	(128U << 10)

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

/* These convert in either direction. */

static inline void frame_swap(struct frame *frame)
{
	frame->flags = htole16(frame->flags);
	frame->len = htole32(frame->len);
	frame->tag = htole64(frame->tag);
	frame->data = htole64(frame->data);
}

/* These two copy and swap, with no detour through memory. Each byte is read once. */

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

static inline void long_frame_swap(struct long_frame *frame)
{
	frame_swap(&frame->head);
	frame->ticket = htole64(frame->ticket);
	frame->size = htole64(frame->size);
	frame->key = htole64(frame->key);
	frame->window = htole64(frame->window);
}

#endif /* LIB_FRAME_H */
