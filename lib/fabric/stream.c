// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * FI_EP_SOCK_STREAM, over libweft's byte streams. A passive endpoint has a domain
 * of libweft to itself. The streams that it accepts live there too, under its lock,
 * and keep it until they have closed.
 */
#include <poll.h>

#include "fabric/addr.h"
#include "fabric/eq.h"
#include "fabric/provider.h"
#include "fabric/stream.h"

#define SEND_FLAGS	(FI_MSG | FI_SEND | FI_MORE | FI_INJECT | FI_COMPLETION | FI_PEEK)
#define RECV_FLAGS	(FI_MSG | FI_RECV | FI_MORE | FI_COMPLETION | FI_PEEK)

/* What both kinds of endpoint have */
struct sock {
	union {
		struct fid fid;
		struct fid_ep ep;
		struct fid_pep pep;
	};
	struct weft_stream *stream;
	struct weft_domain *weft;
	uint32_t domain_flags;
	struct wf_eq *eq;
	bool enabled;
};

struct active {
	struct sock sock;
	struct wf_domain *domain;
	struct passive *passive;	/* NULL on the side that connects */
	struct weft_name dest;		/* from the fi_info; its id is 0 if there is none */
	bool started;			/* by fi_connect() or fi_accept() */
	bool reported;			/* how that ended */
	bool sleeps;			/* the program has the descriptor */
};

struct passive {
	struct sock sock;
	struct wf_fabric *fabric;
	struct fi_info *info;
	struct weft_name name;
	struct wf_link requests;
	unsigned int request_count;
	unsigned int backlog;
	atomic_uint users;		/* itself, and the endpoints of its requests */
};

struct request {
	struct fid fid;
	struct wf_link link;
	struct passive *passive;
	struct weft_stream *stream;
};

static struct sock *sock_of(struct fid *fid)
{
	return container_of(fid, struct sock, fid);
}

static struct passive *passive_of(struct fid *fid)
{
	return container_of(fid, struct passive, sock.fid);
}

static struct active *active_of(struct fid *fid)
{
	return container_of(fid, struct active, sock.fid);
}

static ssize_t unlocked(struct sock *sock, ssize_t result)
{
	weft_unlock(sock->weft);
	return result < 0 ? -wf_errno((int)result) : result;
}

/* Both kinds */

static int option_for(int level, int name)
{
	switch (level == FI_OPT_ENDPOINT ? name : -1) {
	case FI_OPT_SEND_BUF_SIZE:
		return WEFT_STREAM_SEND_SIZE;
	case FI_OPT_RECV_BUF_SIZE:
		return WEFT_STREAM_RECV_SIZE;
	case FI_OPT_TX_SIZE:
		return WEFT_STREAM_SEND_DEPTH;
	case FI_OPT_RX_SIZE:
		return WEFT_STREAM_RECV_DEPTH;
	default:
		return -FI_ENOPROTOOPT;
	}
}

static int sock_getopt(fid_t fid, int level, int name, void *value, size_t *len)
{
	int option = option_for(level, name);
	size_t size = 0;

	if (option >= 0)
		weft_stream_get(sock_of(fid)->stream, option, &size);
	else if (level != FI_OPT_ENDPOINT || name != FI_OPT_CM_DATA_SIZE)
		return option;
	return wf_get_size(size, value, len);
}

static int sock_setopt(fid_t fid, int level, int name, const void *value, size_t len)
{
	int err, option = option_for(level, name);
	size_t size;

	if (option < 0)
		return option;
	if (!value || len != sizeof(size))
		return -FI_EINVAL;
	memcpy(&size, value, len);
	if (sock_of(fid)->enabled)
		return -FI_EOPBADSTATE;
	err = weft_stream_set(sock_of(fid)->stream, option, size);
	return err == -EISCONN ? -FI_EOPBADSTATE : err;
}

static struct fi_ops_ep sock_ops =
	WF_EP_OPS(WF_NOSYS, sock_getopt, sock_setopt, WF_NOSYS, WF_NOSYS);

static int sock_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct sock *sock = sock_of(fid);

	return wf_eq_bind(&sock->eq, other, sock->weft, sock->domain_flags);
}

static int sock_open(struct sock *sock, const struct fi_info *info)
{
	int err = weft_stream_open(sock->weft, &sock->stream);

	if (!err && info->tx_attr && info->tx_attr->size)
		err = weft_stream_set(sock->stream, WEFT_STREAM_SEND_DEPTH, info->tx_attr->size);
	if (!err && info->rx_attr && info->rx_attr->size)
		err = weft_stream_set(sock->stream, WEFT_STREAM_RECV_DEPTH, info->rx_attr->size);
	return err;
}

static void sock_close(struct sock *sock)
{
	if (sock->stream)
		weft_stream_close(sock->stream);
	wf_eq_unbind(sock->eq, &sock->fid, sock->weft);
}

/* Passive endpoints */

static struct fi_ops request_fid_ops;

/* Everything that can run out of memory before the request is taken is done first. */
static int announce_one(struct passive *passive)
{
	struct request *request = calloc(1, sizeof(*request));
	struct wf_event event = {
		.type = FI_CONNREQ,
		.fid = &passive->sock.fid,
		.info = fi_dupinfo(passive->info),
	};
	struct weft_name remote;

	if (!request || !event.info ||
	    weft_stream_incoming(passive->sock.stream, &request->stream, 0)) {
		fi_freeinfo(event.info);
		free(request);
		return -FI_EAGAIN;
	}
	wf_fid_init(&request->fid, FI_CLASS_CONNREQ, &request_fid_ops, NULL);
	request->passive = passive;
	wf_list_append(&passive->requests, &request->link);
	passive->request_count++;

	weft_stream_names(request->stream, NULL, &remote);
	wf_eq_push_request(passive->sock.eq, &event, &request->fid, &passive->name, &remote);
	return 0;
}

/* Requests beyond the backlog wait in libweft's, until one has been answered. */
static void announce(void *context, enum weft_peer_state state, int error)
{
	struct passive *passive = context;

	while (passive->request_count < passive->backlog && !announce_one(passive))
		;
}

/* The handle is looked for, not followed: callers pass ones that they have used up. */
static struct weft_stream *take_request(struct passive *passive, const struct fid *handle)
{
	struct weft_stream *stream = NULL;

	weft_lock(passive->sock.weft);
	wf_list_for_each(link, &passive->requests) {
		struct request *request = container_of(link, struct request, link);

		if (&request->fid == handle) {
			stream = request->stream;
			wf_list_remove(link);
			passive->request_count--;
			free(request);
			announce(passive, WEFT_PEER_CONNECTING, 0);
			break;
		}
	}
	weft_unlock(passive->sock.weft);
	return stream;
}

static int passive_reject(struct fid_pep *fid, fid_t handle, const void *data, size_t len)
{
	return weft_stream_reject(take_request(passive_of(&fid->fid), handle));
}

static int request_close(struct fid *fid)
{
	struct passive *passive = container_of(fid, struct request, fid)->passive;

	return weft_stream_reject(take_request(passive, fid));
}

static struct fi_ops request_fid_ops = WF_FID_OPS(request_close, WF_NOSYS, WF_NOSYS);

static int passive_listen(struct fid_pep *fid)
{
	struct passive *passive = passive_of(&fid->fid);
	struct sock *sock = &passive->sock;
	int err;

	if (!sock->eq)
		return -FI_ENOEQ;
	if (sock->enabled)
		return -FI_EOPBADSTATE;
	weft_lock(sock->weft);
	weft_stream_watch(sock->stream, announce, passive);
	err = weft_stream_listen(sock->stream, &passive->name, passive->backlog) ?:
	      weft_stream_names(sock->stream, &passive->name, NULL);
	sock->enabled = !err;
	return (int)unlocked(sock, err);
}

static int passive_setname(fid_t fid, void *addr, size_t len)
{
	if (sock_of(fid)->enabled)
		return -FI_EOPBADSTATE;
	return wf_addr_parse(addr, len, &passive_of(fid)->name);
}

static int passive_getname(fid_t fid, void *addr, size_t *len)
{
	return wf_addr_copy_out(&passive_of(fid)->name, addr, len);
}

static int passive_control(struct fid *fid, int command, void *arg)
{
	const int *backlog = arg;

	if (command != FI_BACKLOG)
		return -FI_ENOSYS;
	if (!backlog || *backlog <= 0)
		return -FI_EINVAL;
	weft_lock(sock_of(fid)->weft);
	passive_of(fid)->backlog = min_size(*backlog, WEFT_STREAM_BACKLOG_MAX);
	return (int)unlocked(sock_of(fid), 0);
}

static void passive_put(struct passive *passive)
{
	if (--passive->users)
		return;
	if (passive->sock.weft)
		weft_domain_close(passive->sock.weft);
	fi_freeinfo(passive->info);
	free(passive);
}

static int passive_close(struct fid *fid)
{
	struct passive *passive = passive_of(fid);

	sock_close(&passive->sock);
	wf_list_for_each(link, &passive->requests) {
		weft_stream_reject(container_of(link, struct request, link)->stream);
		wf_fabric_lapse(passive->fabric, &container_of(link, struct request, link)->fid);
	}
	passive->fabric->users--;
	passive_put(passive);
	return 0;
}

static struct fi_ops passive_fid_ops = WF_FID_OPS(passive_close, sock_bind, passive_control);

static struct fi_ops_cm passive_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = passive_setname,
	.getname = passive_getname,
	.getpeer = WF_NOSYS,
	.connect = WF_NOSYS,
	.listen = passive_listen,
	.accept = WF_NOSYS,
	.reject = passive_reject,
	.shutdown = WF_NOSYS,
	.join = WF_NOSYS,
};

int wf_stream_listener_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **out,
			    void *context)
{
	struct weft_name name = {};
	struct passive *passive;
	int err;

	if (!info->domain_attr ||
	    (info->src_addr && wf_addr_parse(info->src_addr, info->src_addrlen, &name)))
		return -FI_EINVAL;
	passive = calloc(1, sizeof(*passive));
	if (!passive)
		return -FI_ENOMEM;
	wf_fid_init(&passive->sock.fid, FI_CLASS_PEP, &passive_fid_ops, context);
	wf_list_init(&passive->requests);
	passive->sock.pep.ops = &sock_ops;
	passive->sock.pep.cm = &passive_cm_ops;
	passive->fabric = container_of(fabric, struct wf_fabric, fid);
	passive->fabric->users++;
	passive->name = name;
	passive->backlog = WEFT_STREAM_BACKLOG_DEFAULT;
	passive->users = 1;
	passive->info = fi_dupinfo(info);
	err = !passive->info ? -FI_ENOMEM :
	      wf_domain_attach(info, &passive->sock.domain_flags, &passive->sock.weft) ?:
	      sock_open(&passive->sock, info);
	if (err)
		passive_close(&passive->sock.fid);
	else
		*out = &passive->sock.pep;
	return err;
}

/* Connections */

static void report(void *context, enum weft_peer_state state, int error)
{
	struct active *active = context;
	struct wf_event event = {
		.type = active->reported ? FI_SHUTDOWN : FI_CONNECTED,
		.status = active->reported ? 0 : error,
		.fid = &active->sock.fid,
		.context = active->sock.fid.context,
	};

	active->reported = true;
	wf_eq_push(active->sock.eq, &event);
}

static int enable(struct active *active)
{
	struct wf_eq *shared = active->domain->eq;

	if (!active->sock.eq && (!shared || sock_bind(&active->sock.fid, wf_eq_fid(shared), 0)))
		return -FI_ENOEQ;
	active->sock.enabled = true;
	return 0;
}

static int active_connect(struct fid_ep *fid, const void *addr, const void *data, size_t len)
{
	struct active *active = active_of(&fid->fid);
	struct weft_name to = active->dest;
	int err;

	if (active->passive || active->started)
		return -FI_EOPBADSTATE;
	err = (addr ? wf_addr_parse(addr, wf_addr_len(addr), &to) : 0) ?: enable(active);
	if (err)
		return err;

	/* The connect may have ended before the call returns, and has then been reported. */
	weft_lock(active->sock.weft);
	weft_stream_watch(active->sock.stream, report, active);
	err = weft_stream_connect(active->sock.stream, &to, 0);
	active->started = !err || err == -EINPROGRESS || active->reported;
	return (int)unlocked(&active->sock, active->started ? 0 : err);
}

static int active_accept(struct fid_ep *fid, const void *data, size_t len)
{
	struct active *active = active_of(&fid->fid);
	int err = !active->passive || active->started ? -FI_EOPBADSTATE : enable(active);

	if (err)
		return err;
	weft_lock(active->sock.weft);
	err = weft_stream_accept(active->sock.stream);
	if (!err) {
		active->started = true;
		weft_stream_watch(active->sock.stream, report, active);
		report(active, WEFT_PEER_CONNECTED, 0);
	}
	return (int)unlocked(&active->sock, err);
}

static int active_shutdown(struct fid_ep *fid, uint64_t flags)
{
	int err = flags ? -FI_EBADFLAGS : weft_stream_shutdown(sock_of(&fid->fid)->stream);

	return err == -EPIPE ? 0 : -wf_errno(err);
}

static int active_getname(fid_t fid, void *addr, size_t *len)
{
	struct weft_name name;

	return weft_stream_names(sock_of(fid)->stream, &name, NULL) ?:
	       wf_addr_copy_out(&name, addr, len);
}

static int active_getpeer(struct fid_ep *fid, void *addr, size_t *len)
{
	struct weft_name name;

	return weft_stream_names(sock_of(&fid->fid)->stream, NULL, &name) ?:
	       wf_addr_copy_out(&name, addr, len);
}

static struct fi_ops_cm active_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = WF_NOSYS,
	.getname = active_getname,
	.getpeer = active_getpeer,
	.connect = active_connect,
	.listen = WF_NOSYS,
	.accept = active_accept,
	.reject = WF_NOSYS,
	.shutdown = active_shutdown,
	.join = WF_NOSYS,
};

/* Transfers. They return how many bytes moved, and have no completion. */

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

static struct fi_ops_msg stream_msg_ops = {
	.size = sizeof(struct fi_ops_msg),
	.recv = stream_recv,
	.recvv = stream_recvv,
	.recvmsg = stream_recvmsg,
	.send = stream_send,
	.sendv = stream_sendv,
	.sendmsg = stream_sendmsg,
	.inject = stream_inject,
	.senddata = WF_NOSYS,
	.injectdata = WF_NOSYS,
};

static int no_valid(struct fid_ep *ep, enum fi_datatype type, enum fi_op op, size_t *count)
{
	return -FI_EOPNOTSUPP;
}

static struct fi_ops_atomic no_atomic_ops = {
	.size = sizeof(struct fi_ops_atomic),
	.write = WF_NOSYS,
	.writev = WF_NOSYS,
	.writemsg = WF_NOSYS,
	.inject = WF_NOSYS,
	.readwrite = WF_NOSYS,
	.readwritev = WF_NOSYS,
	.readwritemsg = WF_NOSYS,
	.compwrite = WF_NOSYS,
	.compwritev = WF_NOSYS,
	.compwritemsg = WF_NOSYS,
	.writevalid = no_valid,
	.readwritevalid = no_valid,
	.compwritevalid = no_valid,
};

/* Active endpoints */

static int active_control(struct fid *fid, int command, void *arg)
{
	struct active *active = active_of(fid);

	if (command == FI_ENABLE)
		return enable(active);
	if (command != FI_GETWAIT && command != FI_GETWAITOBJ)
		return -FI_ENOSYS;
	weft_lock(active->sock.weft);
	active->sleeps |= command == FI_GETWAIT;
	weft_unlock(active->sock.weft);
	return wf_wait_control(FI_WAIT_FD, weft_stream_fd(active->sock.stream), command, arg);
}

static int active_close(struct fid *fid)
{
	struct active *active = active_of(fid);

	sock_close(&active->sock);
	if (active->passive)
		passive_put(active->passive);
	active->domain->users--;
	free(active);
	return 0;
}

static struct fi_ops active_fid_ops = WF_FID_OPS(active_close, sock_bind, active_control);

static int adopt(struct active *active, struct fid *handle)
{
	if (handle->ops != &request_fid_ops)
		return -FI_EINVAL;
	active->passive = container_of(handle, struct request, fid)->passive;
	active->passive->users++;
	active->sock.weft = active->passive->sock.weft;
	active->sock.domain_flags = active->passive->sock.domain_flags;
	active->sock.stream = take_request(active->passive, handle);
	return 0;
}

int wf_stream_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **out, void *context)
{
	struct wf_domain *domain = container_of(fid, struct wf_domain, fid);
	struct weft_name dest = {};
	struct active *active;
	int err;

	if (!wf_domain_has_key(domain, info->ep_attr->auth_key, info->ep_attr->auth_key_size) ||
	    (info->dest_addr && wf_addr_parse(info->dest_addr, info->dest_addrlen, &dest)))
		return -FI_EINVAL;
	active = calloc(1, sizeof(*active));
	if (!active)
		return -FI_ENOMEM;
	wf_fid_init(&active->sock.fid, FI_CLASS_EP, &active_fid_ops, context);
	active->sock.ep.ops = &sock_ops;
	active->sock.ep.cm = &active_cm_ops;
	active->sock.ep.msg = &stream_msg_ops;
	active->sock.ep.tagged = (void *)&wf_no_ops;
	active->sock.ep.rma = (void *)&wf_no_ops;
	active->sock.ep.atomic = &no_atomic_ops;
	active->sock.ep.collective = (void *)&wf_no_ops;
	active->sock.weft = domain->weft;
	active->sock.domain_flags = domain->flags;
	active->domain = domain;
	active->dest = dest;
	domain->users++;
	err = info->handle ? adopt(active, info->handle) : sock_open(&active->sock, info);
	if (err)
		active_close(&active->sock.fid);
	else
		*out = &active->sock.ep;
	return err;
}
