// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Encrypting and opening the frames of a connection, under its mutex.
 *
 *	| struct weft_envelope | the frame's tag | the channel's bytes | the cipher's tag |
 *
 * The cipher also covers a struct weft_position, which is not sent. So a frame opens only on its
 * own connection, and in its own turn there.
 */
#include <crypto/chacha.h>
#include <crypto/chacha20poly1305.h>
#include <linux/scatterlist.h>
#include <linux/uio.h>
#include <linux/vmalloc.h>
#include <net/sock.h>

#include "conn.h"

#define EXTRA	((u32)sizeof(__be64) + WEFT_TAG)	/* behind the envelope */
#define PIECES	(WEFT_FRAME_MAX / PAGE_SIZE + 2)

static_assert(1 + PIECES <= WEFT_FRAME_VECS);

/* A frame that is coming in. None of it is handed over until all of it has been verified. */
struct weft_intake {
	u8 padding[CHACHA_BLOCK_SIZE - sizeof(struct weft_position)];
	struct weft_position position;
	__be64 tag;
	u8 bytes[WEFT_FRAME_MAX + WEFT_TAG];
} __packed;

static struct weft_position position_of(const struct weft_conn *conn,
					const struct weft_envelope *envelope, bool sending,
					u64 index)
{
	return (struct weft_position){
		.envelope = *envelope,
		.serial = cpu_to_be64(conn->serial),
		.index = cpu_to_be64(index),
		.dialer = conn->dialed == sending,
	};
}

/* Out */

static void put_pieces(struct scatterlist *pieces, unsigned int count)
{
	while (count--)
		put_page(sg_page(&pieces[count]));
}

/* Finds room for @len bytes, with no block of the cipher cut. Returns the pieces, or 0. */
static unsigned int get_pieces(struct page_frag *frag, struct scatterlist *pieces, u32 len)
{
	unsigned int count;

	sg_init_table(pieces, PIECES);
	for (count = 0; len; count++) {
		u32 n;

		if (!skb_page_frag_refill(CHACHA_BLOCK_SIZE, frag, GFP_KERNEL | __GFP_NOWARN)) {
			put_pieces(pieces, count);
			return 0;
		}
		n = min_t(u32, len, frag->size - frag->offset);
		get_page(frag->page);
		sg_set_page(&pieces[count], frag->page, n, frag->offset);
		frag->offset += ALIGN(n, CHACHA_BLOCK_SIZE);
		len -= n;
	}
	sg_mark_end(&pieces[count - 1]);
	return count;
}

static void fill_pieces(struct scatterlist *pieces, __be64 tag, struct iov_iter *from)
{
	u32 skip = sizeof(tag);

	memcpy(sg_virt(pieces), &tag, sizeof(tag));
	for (; pieces; pieces = sg_next(pieces), skip = 0) {
		size_t n = min_t(size_t, pieces->length - skip, iov_iter_count(from));

		WARN_ON_ONCE(_copy_from_iter(sg_virt(pieces) + skip, n, from) != n);
	}
}

/*
 * The end of the connection's load is the header @frame and, from vector @first on, the pages that
 * it announces. Puts an envelope in place of the one, and an encrypted copy in place of the others.
 * After an error the load must not be sent.
 */
int weft_frame_encrypt(struct weft_conn *conn, struct weft_frame *frame, u16 first)
{
	struct weft_load *load = &conn->load;
	u32 len = be32_to_cpu(frame->len);
	struct weft_envelope envelope = {
		.type = WEFT_TCP_ENCRYPTED,
		.count = frame->len,
		.token = frame->token,
	};
	struct scatterlist pieces[PIECES];
	unsigned int count, i;
	struct weft_position position;
	u8 key[WEFT_NOISE_KEY];
	struct iov_iter from;
	int err = -ECONNRESET;

	count = get_pieces(&conn->frag, pieces, len + EXTRA);
	if (!count)
		return -ENOMEM;
	iov_iter_bvec(&from, WRITE, load->vec + first, load->count - first, len);
	fill_pieces(pieces, frame->tag, &from);
	weft_load_trim(load, first);

	/* Pages that were recalled may have changed under the copy. */
	smp_rmb(); /* pairs with weft_conn_doom() */
	if (test_bit(WEFT_CONN_DOOMED, &conn->flags) ||
	    !weft_cipher_take(&conn->link->cipher, &envelope, len, key))
		goto out;
	position = position_of(conn, &envelope, true, conn->encrypted++);
	if (chacha20poly1305_encrypt_sg_inplace(pieces, len + EXTRA - WEFT_TAG, (u8 *)&position,
						sizeof(position), be64_to_cpu(envelope.nonce), key))
		err = 0;
	memzero_explicit(key, sizeof(key));

	memcpy(frame, &envelope, sizeof(envelope));
	for (i = 0; i < count; i++)
		weft_load_add(load, sg_page(&pieces[i]), pieces[i].offset, pieces[i].length);
out:
	put_pieces(pieces, count);
	return err;
}

/* In */

/* Takes what @span has of the frame whose envelope has come. Returns 1 once that is all of it. */
int weft_frame_gather(struct weft_conn *conn, struct weft_span *span)
{
	u32 have = conn->have - sizeof(conn->in.envelope);
	bool whole;

	conn->intake = conn->intake ?: vmalloc(sizeof(*conn->intake));
	if (!conn->intake)
		return -ENOMEM;
	whole = weft_span_gather(span, &conn->intake->tag,
				 be32_to_cpu(conn->in.envelope.count) + EXTRA, &have);
	conn->have = sizeof(conn->in.envelope) + have;
	return whole;
}

/* Makes conn->in the header of the frame that was gathered. Returns its bytes, or NULL. */
const u8 *weft_frame_decrypt(struct weft_conn *conn)
{
	struct weft_intake *intake = conn->intake;

	intake->position = position_of(conn, &conn->in.envelope, false, conn->decrypted++);
	if (!weft_decrypt(&conn->link->cipher, &intake->position, sizeof(intake->position),
			  sizeof(intake->position) + be32_to_cpu(conn->in.envelope.count) + EXTRA))
		return NULL;
	conn->in.frame.tag = intake->tag;
	return intake->bytes;
}

void weft_frames_cipher_exit(struct weft_conn *conn)
{
	if (conn->frag.page)
		put_page(conn->frag.page);
	vfree(conn->intake);
}
