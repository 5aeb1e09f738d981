/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Lets a test that plays both sides run between two guests. Each guest runs all of it,
 * and talks to the other's sides in place of its own:
 *
 *	first guest:	a ---.  .--- b
 *			      \/
 *			      /\
 *	second guest:	a ---'  '--- b
 *
 * What a test finds at its side b is then the work of the other guest's a, which has
 * done the same as its own. For that the two keep in step: both reach a call that a peer
 * could notice before either makes it, and they begin and end each wait together.
 *
 * The other guest has finished its own wait by the time one ends here. A check that bytes
 * are in place when a completion comes must be parted together with that wait.
 *
 * All of this does nothing in a thread that has no mirror.
 */
#ifndef SELFTESTS_MIRROR_H
#define SELFTESTS_MIRROR_H

#include <stddef.h>

#include "lib/weft.h"

#define MIRROR_VALUE_MAX	56

/* Joins two IPv4 addresses. @idle is called for as long as the other guest is behind. */
void mirror_open(const char *here, const char *there, void (*idle)(void));
/* For a child process */
void mirror_forget(void);

/* Waits for the other guest, and exchanges @value with it. */
void mirror_swap(void *value, size_t len);

/* Between these two, which nest, each guest goes at its own pace: for loops that poll. */
void mirror_part(void);
void mirror_meet(void);

/* What @value, such as a name or a key, is in the other guest */
#define mirrored(value) ({			\
	__auto_type theirs_ = (value);		\
						\
	mirror_swap(&theirs_, sizeof(theirs_));	\
	theirs_;				\
})

#define in_step(call)	(mirror_swap(NULL, 0), (call))

#define weft_send(...)			in_step(weft_send(__VA_ARGS__))
#define weft_sendv(...)			in_step(weft_sendv(__VA_ARGS__))
#define weft_recv(...)			in_step(weft_recv(__VA_ARGS__))
#define weft_recvv(...)			in_step(weft_recvv(__VA_ARGS__))
#define weft_put(...)			in_step(weft_put(__VA_ARGS__))
#define weft_putv(...)			in_step(weft_putv(__VA_ARGS__))
#define weft_get(...)			in_step(weft_get(__VA_ARGS__))
#define weft_getv(...)			in_step(weft_getv(__VA_ARGS__))
#define weft_atomic(...)		in_step(weft_atomic(__VA_ARGS__))
#define weft_atomicv(...)		in_step(weft_atomicv(__VA_ARGS__))
#define weft_mr_close(...)		in_step(weft_mr_close(__VA_ARGS__))
#define weft_ep_close(...)		in_step(weft_ep_close(__VA_ARGS__))
#define weft_stream_shutdown(...)	in_step(weft_stream_shutdown(__VA_ARGS__))
#define weft_stream_close(...)		in_step(weft_stream_close(__VA_ARGS__))

#endif /* SELFTESTS_MIRROR_H */
