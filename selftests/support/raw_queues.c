// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* VCs, streams of a known pattern, and one-sided operations. */
#include <linux/userfaultfd.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "raw.h"

#define RMA_COOKIE	0xc00c1e

static void nap(const struct raw_cdm *cdm, uint64_t deadline, const char *what)
{
	if (test_expired(deadline) || !raw_woken(cdm))
		test_die("id %u waited in vain for %s", cdm->addr.id, what);
}

static const struct weft_rxe *await_entry(const struct raw_cdm *cdm)
{
	uint64_t deadline = test_deadline(RAW_PATIENCE_MS);
	const struct weft_rxe *entry;

	while (!(entry = rx_peek(&cdm->dev)))
		nap(cdm, deadline, "its receive ring");
	return entry;
}

struct raw_event raw_expect(struct raw_cdm *cdm, uint16_t type)
{
	const struct weft_rxe *entry = await_entry(cdm);
	struct raw_event event = {};

	memcpy(&event, entry, MIN(sizeof(event), sizeof(*entry) + entry->len));
	rx_release(&cdm->dev, entry);
	if (event.head.type == type)
		return event;
	errno = event.head.type == WEFT_RX_CLOSE ? event.close.error : 0;
	test_die("id %u got an entry of type %u, not %u", cdm->addr.id, event.head.type, type);
}

static struct raw_event expect_for(const struct raw_vc *vc, uint16_t type)
{
	struct raw_event event = raw_expect(vc->cdm, type);

	if (event.head.vc != vc->handle)
		test_die("an entry of type %u is for VC %#x, not %#x", type, event.head.vc,
			 vc->handle);
	return event;
}

int raw_await_close(const struct raw_vc *vc)
{
	int error = expect_for(vc, WEFT_RX_CLOSE).close.error;

	raw_must(raw_vc_close(vc), "close a VC that has ended");
	return -error;
}

bool raw_cq_pop(struct raw_cdm *cdm, struct weft_cqe *cqe)
{
	if (!cq_filled(&cdm->dev))
		return false;
	*cqe = cq_take(&cdm->dev);
	return true;
}

struct weft_cqe raw_await_cqe(struct raw_cdm *cdm)
{
	uint64_t deadline = test_deadline(RAW_PATIENCE_MS);
	struct weft_cqe cqe;

	while (!raw_cq_pop(cdm, &cqe))
		nap(cdm, deadline, "a completion");
	return cqe;
}

int raw_connect(struct raw_vc *vc, struct raw_cdm *cdm, const struct weft_addr *peer,
		uint32_t path)
{
	struct weft_vc_connect arg = { .id = cdm->addr.id, .path = path, .peer = *peer };
	int err = raw_ioctl(cdm->dev.fd, WEFT_IOC_VC_CONNECT, &arg);

	*vc = (struct raw_vc){ .cdm = cdm, .handle = arg.vc };
	return err;
}

int raw_connected(struct raw_vc *vc)
{
	if (await_entry(vc->cdm)->type == WEFT_RX_CLOSE)
		return raw_await_close(vc) ?: -EPIPE;
	vc->path = expect_for(vc, WEFT_RX_OPEN).open.path;
	return 0;
}

int raw_dial(struct raw_vc *vc, struct raw_cdm *cdm, const struct weft_addr *peer, uint32_t path)
{
	return raw_connect(vc, cdm, peer, path) ?: raw_connected(vc);
}

int raw_dial_node(struct raw_vc *vc, struct raw_cdm *cdm, const struct raw_cdm *to,
		  const char *ips)
{
	struct weft_vc_connect arg = { .id = cdm->addr.id, .node = to->dev.node };
	uint8_t list[1 + WEFT_OTHERS_MAX][16];
	int err;

	arg.other_count = raw_parse_ips(list, 1 + WEFT_OTHERS_MAX, ips) - 1;
	arg.peer = raw_addr(list[0], to->addr.id);
	memcpy(arg.others, list + 1, arg.other_count * sizeof(*list));
	err = raw_ioctl(cdm->dev.fd, WEFT_IOC_VC_CONNECT, &arg);
	*vc = (struct raw_vc){ .cdm = cdm, .handle = arg.vc };
	return err ?: raw_connected(vc);
}

void raw_accept(struct raw_vc *vc, struct raw_cdm *cdm)
{
	struct raw_event event = raw_expect(cdm, WEFT_RX_OPEN);

	*vc = (struct raw_vc){ .cdm = cdm, .handle = event.head.vc, .path = event.open.path };
}

void raw_join(struct raw_vc *near, struct raw_cdm *from, struct raw_vc *far, struct raw_cdm *to)
{
	raw_must(raw_dial(near, from, &to->addr, WEFT_PATH_ANY), "connect");
	raw_accept(far, to);
}

int raw_vc_close(const struct raw_vc *vc)
{
	return wl_vc_call(&vc->cdm->dev, WEFT_IOC_VC_CLOSE, vc->handle, 0);
}

int raw_vc_map(struct raw_vc *vc)
{
	struct weft_vc_map arg = { .vc = vc->handle };
	int err = raw_ioctl(vc->cdm->dev.fd, WEFT_IOC_VC_MAP, &arg);

	if (!err) {
		vc->mailbox = (void *)(uintptr_t)arg.map;
		vc->peer_bell = (void *)(vc->mailbox + arg.bell_offset);
	}
	return err;
}

bool raw_sq_push(struct raw_cdm *cdm, const struct weft_sqe *sqe, const void *data)
{
	sq_is_drained(&cdm->dev);
	if (!sq_has_room(&cdm->dev, sqe->len))
		return false;
	if (data)
		memcpy(sq_payload(&cdm->dev), data, sqe->len);
	sq_submit(&cdm->dev, *sqe);
	return true;
}

void raw_doorbell(const struct raw_cdm *cdm)
{
	if (sq_ring(&cdm->dev) & WEFT_SQ_NEED_KICK)
		raw_must(sq_kick(&cdm->dev, 0), "kick");
}

int raw_send(const struct raw_vc *vc, const void *data, size_t len, uint16_t flags,
	     uint64_t cookie)
{
	struct iovec iov = { (void *)data, len };

	return wl_vc_send(&vc->cdm->dev, vc->handle, &iov, 1, flags, cookie);
}

size_t raw_write_queued(struct raw_vc *vc, size_t len)
{
	struct weft_sqe sqe = { vc->handle, WEFT_SQE_SEND, .len = MIN(len, WEFT_SQE_MAX) };
	uint8_t data[WEFT_SQE_MAX];

	test_fill_at(data, sqe.len, RAW_STREAM_SEED, vc->sent);
	if (!raw_sq_push(vc->cdm, &sqe, data))
		return 0;
	vc->sent += sqe.len;
	return sqe.len;
}

size_t raw_write(struct raw_vc *vc, size_t len)
{
	static __thread uint8_t data[WEFT_SEND_MAX];
	int err;

	len = MIN(len, sizeof(data));
	test_fill_at(data, len, RAW_STREAM_SEED, vc->sent);
	err = raw_send(vc, data, len, 0, 0);
	if (err == -EAGAIN)
		return 0;
	raw_must(err, "send");
	vc->sent += len;
	return len;
}

bool raw_read(struct raw_vc *vc)
{
	const struct weft_rxe *entry;

	while ((entry = rx_peek(&vc->cdm->dev)) && entry->type == WEFT_RX_DATA &&
	       entry->vc == vc->handle) {
		if (!test_matches_at(entry + 1, entry->len, RAW_STREAM_SEED, vc->received))
			return false;
		vc->received += entry->len;
		rx_release(&vc->cdm->dev, entry);
	}
	return true;
}

bool raw_read_until(struct raw_vc *vc, uint64_t total)
{
	while (vc->received < total) {
		const struct weft_rxe *entry = await_entry(vc->cdm);

		if (entry->type != WEFT_RX_DATA || entry->vc != vc->handle) {
			fprintf(stderr, "# entry type %u for VC %#x came after %lu of %lu bytes\n",
				entry->type, entry->vc, vc->received, total);
			return false;
		}
		if (!raw_read(vc))
			return false;
	}
	return vc->received == total;
}

/*
 * The send queue has no way to refuse bytes beyond the window. It is used only
 * while so little is unread that lost acknowledgements cannot fill the rest.
 */
static void write_some(struct raw_vc *vc, const struct raw_vc *reader, uint64_t end,
		       uint64_t *random)
{
	size_t len = 1 + test_below(random, 1U << test_below(random, 17));

	len = MIN(len, end - vc->sent);
	if (!len || vc->sent - reader->received > WEFT_VC_WINDOW / 4)
		return;
	if (len > WEFT_SQE_MAX) {
		raw_write(vc, len);
	} else {
		raw_write_queued(vc, len);
		raw_doorbell(vc->cdm);
	}
}

bool raw_stream(struct raw_vc *one, struct raw_vc *other, size_t len)
{
	uint64_t there = one->sent + len, back = other->sent + len, random = test_seed();
	uint64_t deadline = 0, moved = UINT64_MAX;

	while (other->received < there || one->received < back) {
		write_some(one, other, there, &random);
		write_some(other, one, back, &random);
		if (!raw_read(one) || !raw_read(other))
			return false;
		if (moved != one->sent + one->received + other->sent + other->received) {
			moved = one->sent + one->received + other->sent + other->received;
			deadline = test_deadline(RAW_PATIENCE_MS);
			continue;
		}
		if (test_expired(deadline)) {
			fprintf(stderr, "# stalled with %lu and %lu bytes to go\n",
				there - other->received, back - one->received);
			return false;
		}
		raw_poll(other->received < there ? other->cdm : one->cdm, 1);
	}
	return other->received == there && one->received == back;
}

void raw_bundle_join(struct raw_bundle *bundle, unsigned int count, struct raw_cdm *from,
		     struct raw_cdm *to)
{
	bundle->count = count;
	for (unsigned int i = 0; i < count; i++) {
		raw_take_id(from, from->addr.ip, WEFT_ID_AUTO);
		raw_join(&bundle->near[i], from, &bundle->far[i], to);
	}
}

void raw_bundle_write(struct raw_bundle *bundle, size_t len)
{
	for (unsigned int i = 0; i < bundle->count; i++) {
		if (raw_write(&bundle->near[i], len) != len ||
		    raw_write(&bundle->far[i], len) != len)
			test_die("VC %u does not take %zu bytes", i, len);
	}
}

bool raw_bundle_read(struct raw_bundle *bundle)
{
	uint64_t deadline = 0, before = UINT64_MAX;

	for (;;) {
		uint64_t there = 0, back = 0;

		for (unsigned int i = 0; i < bundle->count; i++) {
			if (!raw_read(&bundle->near[i]) || !raw_read(&bundle->far[i]))
				return false;
			there += bundle->near[i].sent - bundle->far[i].received;
			back += bundle->far[i].sent - bundle->near[i].received;
		}
		if (!there && !back)
			return true;
		if (there + back != before) {
			before = there + back;
			deadline = test_deadline(RAW_PATIENCE_MS);
		} else if (test_expired(deadline)) {
			fprintf(stderr, "# stalled with %lu and %lu bytes to go\n", there, back);
			return false;
		}
		raw_poll(there ? bundle->far->cdm : bundle->near->cdm, 1);
	}
}

bool raw_bundle_carries(struct raw_bundle *bundle)
{
	raw_bundle_write(bundle, RAW_BATCH);
	return raw_bundle_read(bundle);
}

bool raw_bundle_uses(struct raw_bundle *bundle, const struct test_node *node, const char *iface)
{
	uint64_t before = test_sent(node, iface);

	if (!raw_bundle_carries(bundle))
		test_die("the VCs do not carry their streams");
	return test_sent(node, iface) - before >= RAW_BATCH;
}

bool raw_carries(struct raw_vc *one, struct raw_vc *other)
{
	if (one->path == WEFT_PATH_WIRE)
		return raw_stream(one, other, 5000);
	if (!one->mailbox)
		raw_must(raw_vc_map(one), "map a mailbox");
	if (!other->mailbox)
		raw_must(raw_vc_map(other), "map a mailbox");
	one->sent++;
	test_fill(one->mailbox, WEFT_MAILBOX_SIZE, one->sent);
	return test_matches(other->mailbox, WEFT_MAILBOX_SIZE, one->sent);
}

int raw_register(const struct raw_cdm *cdm, const void *buf, size_t len, uint32_t flags,
		 uint64_t *key)
{
	return wl_reg(&cdm->dev, &(struct iovec){ (void *)buf, len }, 1, flags, 0, key);
}

bool raw_sq_push_rma(struct raw_cdm *cdm, const struct weft_rma *rma)
{
	struct weft_sqe sqe = { rma->vc, WEFT_SQE_RMA, 0, sizeof(*rma), rma->cookie };
	bool sourced = rma->op != WEFT_RMA_GET && rma->atomic != WEFT_ATOMIC_READ;
	const uint64_t parts[] = { rma->source, rma->compare };
	uint8_t bytes[WEFT_SQE_MAX];

	memcpy(bytes, rma, sizeof(*rma));
	for (int i = 0; rma->len && i < sourced + (rma->atomic >= WEFT_ATOMIC_CSWAP); i++) {
		memcpy(bytes + sqe.len, wl_pointer(parts[i]), rma->len);
		sqe.len += rma->len;
	}
	return raw_sq_push(cdm, &sqe, bytes);
}

int raw_rma(const struct raw_vc *vc, struct weft_rma rma)
{
	struct weft_cqe cqe;
	int err = 0;

	rma.vc = vc->handle;
	rma.span = rma.span ?: rma.len;
	rma.cookie = RMA_COOKIE;
	if (vc->queued && rma.len <= WEFT_SQE_RMA_MAX && raw_sq_push_rma(vc->cdm, &rma))
		raw_doorbell(vc->cdm);
	else
		err = raw_ioctl(vc->cdm->dev.fd, WEFT_IOC_RMA, &rma);
	if (err || vc->path == WEFT_PATH_LOCAL)
		return err;
	cqe = raw_await_cqe(vc->cdm);
	if (cqe.cookie != RMA_COOKIE || cqe.vc != vc->handle)
		test_die("a completion has cookie %#llx and VC %#x", cqe.cookie, cqe.vc);
	return cqe.status;
}

int raw_put(const struct raw_vc *vc, uint64_t key, uint64_t addr, const void *from, size_t len)
{
	struct weft_rma rma = { .op = WEFT_RMA_PUT, .key = key, .addr = addr, .len = len };

	rma.source = (uintptr_t)from;
	return raw_rma(vc, rma);
}

int raw_get(const struct raw_vc *vc, uint64_t key, uint64_t addr, void *to, size_t len)
{
	struct weft_rma rma = { .op = WEFT_RMA_GET, .key = key, .addr = addr, .len = len };

	rma.result = (uintptr_t)to;
	return raw_rma(vc, rma);
}

void *raw_pages(size_t len, bool shared)
{
	void *pages = mmap(NULL, len, PROT_READ | PROT_WRITE,
			   MAP_ANONYMOUS | (shared ? MAP_SHARED : MAP_PRIVATE), -1, 0);

	if (pages == MAP_FAILED)
		test_die("map %zu bytes", len);
	return pages;
}

int raw_watch_pages(void *start, size_t len)
{
	struct uffdio_register range = {
		.range = { (uintptr_t)start, len },
		.mode = UFFDIO_REGISTER_MODE_MISSING,
	};
	int faults = raw_must(syscall(SYS_userfaultfd, 0), "userfaultfd");

	raw_must(raw_ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }), "API");
	raw_must(raw_ioctl(faults, UFFDIO_REGISTER, &range), "watch the pages");
	return faults;
}
