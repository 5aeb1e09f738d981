// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Transfers on a stream endpoint. They return how many bytes moved, and have no completion. */
#include <poll.h>

#include "stream.h"

#define SEND_FLAGS	(FI_MSG | FI_SEND | FI_MORE | FI_INJECT | FI_COMPLETION | FI_PEEK)
#define RECV_FLAGS	(FI_MSG | FI_RECV | FI_MORE | FI_COMPLETION | FI_PEEK)

/* With no buffer it only says whether bytes could move. */
static ssize_t move_once(struct weft_stream *stream, const struct iovec *iov, int event, bool peek)
{
	uint32_t flags = WEFT_STREAM_DONTWAIT | (peek ? WEFT_STREAM_PEEK : 0);
	ssize_t result;
	char byte;

	if (event == POLLOUT)
		return weft_stream_send(stream, iov->iov_base, peek ? 0 : iov->iov_len,
					WEFT_STREAM_DONTWAIT);
	if (iov->iov_len)
		return weft_stream_recv(stream, iov->iov_base, iov->iov_len, flags);
	result = weft_stream_recv(stream, &byte, 1, flags | WEFT_STREAM_PEEK);
	return result < 0 ? result : 0;
}

/* A program that hears -FI_EAGAIN may sleep on the descriptor, so that is armed first. */
static ssize_t move_first(struct active *active, const struct iovec *iov, int event, bool peek)
{
	struct weft_stream *stream = active->sock.stream;

	for (;;) {
		ssize_t result = move_once(stream, iov, event, peek);
		int ready = 0;

		if (result == -EAGAIN && active->sleeps)
			ready = weft_stream_poll(stream, event);
		if (ready <= 0)
			return ready ?: result;
	}
}

static ssize_t move(struct fid_ep *fid, const struct iovec *iov, size_t count, int event, bool peek)
{
	struct active *active = active_of(&fid->fid);
	static const struct iovec nothing;
	ssize_t moved, total;

	if (count > WEFT_VECTOR_MAX || (count && !iov))
		return -FI_EINVAL;
	for (; count && !iov->iov_len; count--)
		iov++;

	weft_lock(active->sock.weft);
	moved = move_first(active, count ? iov : &nothing, event, peek);
	total = moved;
	for (size_t i = 1; !peek && i < count && moved == (ssize_t)iov[i - 1].iov_len; i++) {
		moved = iov[i].iov_len ? move_once(active->sock.stream, &iov[i], event, false) : 0;
		total += moved > 0 ? moved : 0;
	}
	return unlocked(&active->sock, total);
}

static ssize_t stream_recv(struct fid_ep *fid, void *buf, size_t len, void *desc, fi_addr_t addr,
			   void *context)
{
	return move(fid, &(struct iovec){ buf, len }, 1, POLLIN, false);
}

static ssize_t stream_recvv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t addr, void *context)
{
	return move(fid, iov, count, POLLIN, false);
}

static ssize_t stream_recvmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	if (flags & ~RECV_FLAGS)
		return -FI_EBADFLAGS;
	return move(fid, msg->msg_iov, msg->iov_count, POLLIN, flags & FI_PEEK);
}

static ssize_t stream_inject(struct fid_ep *fid, const void *buf, size_t len, fi_addr_t addr)
{
	return move(fid, &(struct iovec){ (void *)buf, len }, 1, POLLOUT, false);
}

static ssize_t stream_send(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			   fi_addr_t addr, void *context)
{
	return stream_inject(fid, buf, len, addr);
}

static ssize_t stream_sendv(struct fid_ep *fid, const struct iovec *iov, void **desc, size_t count,
			    fi_addr_t addr, void *context)
{
	return move(fid, iov, count, POLLOUT, false);
}

static ssize_t stream_sendmsg(struct fid_ep *fid, const struct fi_msg *msg, uint64_t flags)
{
	if (flags & ~SEND_FLAGS)
		return -FI_EBADFLAGS;
	return move(fid, msg->msg_iov, msg->iov_count, POLLOUT, flags & FI_PEEK);
}

static ssize_t no_senddata(struct fid_ep *fid, const void *buf, size_t len, void *desc,
			   uint64_t data, fi_addr_t addr, void *context)
{
	return -FI_ENOSYS;
}

static ssize_t no_injectdata(struct fid_ep *fid, const void *buf, size_t len, uint64_t data,
			     fi_addr_t addr)
{
	return -FI_ENOSYS;
}

struct fi_ops_msg wf_stream_msg_ops = {
	.size = sizeof(struct fi_ops_msg),
	.recv = stream_recv,
	.recvv = stream_recvv,
	.recvmsg = stream_recvmsg,
	.send = stream_send,
	.sendv = stream_sendv,
	.sendmsg = stream_sendmsg,
	.inject = stream_inject,
	.senddata = no_senddata,
	.injectdata = no_injectdata,
};
