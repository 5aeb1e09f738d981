/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * One TCP connection of the bulk path, as the files of that path see it.
 *
 *	DIALING --> PRESENTED --> OPEN <-- STRANGER <-- ACCEPTED
 *
 * Whoever has @mutex serves it: a worker, or a process that waits for its data. Anyone can doom
 * it, and its watchdog then frees it.
 */
#ifndef _WEFT_CONN_H
#define _WEFT_CONN_H

#include "../net/tcp.h"
#include "bulk.h"

struct weft_intake;

enum weft_conn_state {
	WEFT_CONN_DIALING,
	WEFT_CONN_PRESENTED,	/* it has sent its ticket */
	WEFT_CONN_ACCEPTED,
	WEFT_CONN_STRANGER,	/* it is waited for to show a ticket */
	WEFT_CONN_OPEN,
};

/* Bits in weft_conn.flags */
#define WEFT_CONN_PENDING	0	/* it needs serving */
#define WEFT_CONN_DOOMED	1

struct weft_conn {
	struct weft_transport *transport;
	unsigned long flags;
	struct work_struct work;
	struct delayed_work watchdog;
	struct list_head list;	/* under the lock of struct weft_tcp_port */
	struct rcu_head rcu;
	struct page *seal;	/* every frame ends with its first bytes; the rest are zeros */
	struct weft_ends ends;

	/* Constant once it is in a link's pool. */
	struct weft_link *link;	/* held */
	struct weft_rail *rail;
	int ifindex;
	u8 tos;

	/* Under link->lock. */
	bool sends;		/* it is open, and takes frames */
	bool used;		/* it has taken one */

	struct mutex mutex;	/* guards the rest */
	struct weft_tcp tcp;
	enum weft_conn_state state;
	int error;
	u64 serial;		/* of its ticket */
	u64 active;		/* when it was made, or last moved a byte */
	u64 inspected;		/* when the watchdog last looked, */
	u64 acked;		/* the bytes that it found acknowledged, */
	u64 advanced;		/* and when that rose or nothing was waiting */
	struct weft_load load;
	union {
		struct weft_ticket ticket;
		struct weft_envelope envelope;
		struct {
			struct weft_frame frame;
			__be64 seal;
		};
	} in;
	u32 have;		/* bytes of the ticket, or of the frame with its payload and seal */
	bool gathered;		/* all of an encrypted frame has come */
	bool echo_owed;
	bool tried;		/* the last load was a trial or an echo */

	bool dialed;
	u64 encrypted;		/* frames that have gone out so, */
	u64 decrypted;		/* and come in */
	struct page_frag frag;	/* for the next that goes out */
	struct weft_intake *intake;	/* NULL until the first comes in */
};

/* conn.c */
struct weft_conn *weft_conn_create(struct weft_transport *t, enum weft_conn_state state, gfp_t gfp);
void weft_conn_kick(struct weft_conn *conn);
void weft_conn_doom(struct weft_conn *conn);
u32 weft_conn_serve(struct weft_conn *conn);

/* bulk.c. All but the first take link->lock. */
bool weft_conns_is_attended(const struct weft_link *link);
int weft_conns_admit(struct weft_link *link, struct weft_conn *conn, u64 serial, u8 tos);
u64 weft_conns_next_ticket(struct weft_link *link);
void weft_conns_opened(struct weft_conn *conn);
bool weft_conns_is_striped(struct weft_conn *conn);
struct weft_chan *weft_conns_next_chan(struct weft_conn *conn);
bool weft_conns_watch(struct weft_conn *conn, bool timed_out, u64 now);
void weft_conns_remove(struct weft_conn *conn, bool failed, bool proven);
void weft_conns_review(struct weft_link *link, bool lost);
bool weft_conns_take_trial(struct weft_conn *conn);
void weft_conns_trial_is_back(struct weft_conn *conn);

/* frames.c */
int weft_frames_send(struct weft_conn *conn);
int weft_frames_receive(struct weft_conn *conn);
void weft_load_drop(struct weft_load *load, u32 len);

/* frames_cipher.c */
int weft_frame_encrypt(struct weft_conn *conn, struct weft_frame *frame, u16 first);
int weft_frame_gather(struct weft_conn *conn, struct weft_span *span);
const u8 *weft_frame_decrypt(struct weft_conn *conn);
void weft_frames_cipher_exit(struct weft_conn *conn);

#endif /* _WEFT_CONN_H */
