// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * usage: released PART NETNS NETNS
 *
 * A user's program from the time of the first release, which knows only that weft.h
 * and relies only on what it says. One thread plays both ends. Like the header, it
 * must not be changed to suit the library.
 */
#include <errno.h>
#include <error.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "selftests/released/weft.h"

#define LARGE	(1 << 20)
#define BOTH	(WEFT_ACCESS_REMOTE_READ | WEFT_ACCESS_REMOTE_WRITE)

#define expect(condition)	expect_at(condition, #condition, __LINE__)
#define must(call)		must_at(call, #call, __LINE__)

static struct end {
	const char *netns;
	struct weft_domain *domain;
	struct weft_cq *cq;
	struct weft_ep *ep;
	struct weft_name name;
	struct weft_peer *peer;
} a, b;

static uint8_t out[LARGE], in[LARGE];

static void expect_at(bool holds, const char *text, int line)
{
	if (!holds)
		error(1, 0, "line %d: not true: %s", line, text);
}

static ssize_t must_at(ssize_t result, const char *text, int line)
{
	if (result < 0)
		error(1, (int)-result, "line %d: %s", line, text);
	return result;
}

static void enter(const struct end *end)
{
	if (setns(open(end->netns, O_RDONLY), CLONE_NEWNET))
		error(1, errno, "%s", end->netns);
}

static void open_end(struct end *end, struct weft_hooks hooks)
{
	struct weft_domain_attr attr = {
		.flags = WEFT_DOMAIN_UNLOCKED | WEFT_DOMAIN_JOB,
		.held_soft = WEFT_HELD_SOFT_DEFAULT,
		.held_hard = WEFT_HELD_HARD_DEFAULT,
	};
	struct weft_ep_attr ep = { .name.id = end == &a ? 7001 : 7002, .hooks = hooks };
	struct weft_iface ifaces[2];

	enter(end);
	must(weft_probe());
	expect(weft_ifaces(ifaces, 2) >= 2);
	expect(!strcmp(ifaces[0].name, "eth0") && ifaces[0].prefix_len == 24);
	expect(!strcmp(ifaces[1].name, "eth0") && ifaces[1].prefix_len == 64);

	must(weft_domain_open(&attr, &end->domain));
	must(weft_cq_open(end->domain, 0, &end->cq));
	ep.cq = end->cq;
	ep.context = end;
	must(weft_ep_open(end->domain, &ep, &end->ep));
	must(weft_ep_name(end->ep, &end->name));
	expect(end->name.id == ep.name.id && !memcmp(end->name.ip, ifaces[0].addr.ip, 16));
}

static void open_ends(struct weft_hooks hooks)
{
	open_end(&a, (struct weft_hooks){});
	open_end(&b, hooks);
	must(weft_peer_get(a.ep, &b.name, &a.peer));
	must(weft_peer_get(b.ep, &a.name, &b.peer));
}

static void close_end(const struct end *end)
{
	must(weft_ep_close(end->ep));
	must(weft_cq_close(end->cq));
	must(weft_domain_close(end->domain));
}

static void progress(void)
{
	must(weft_progress(a.domain));
	must(weft_progress(b.domain));
}

static struct weft_completion next(const struct end *end)
{
	struct weft_completion done;

	while (!must(weft_cq_read(end->cq, &done, 1)))
		progress();
	return done;
}

static bool ends_as(const struct end *end, enum weft_event event, size_t len)
{
	struct weft_completion done = next(end);

	must(done.status);
	return done.event == event && done.len == len;
}

static bool add_one(struct weft_completion *done)
{
	done->user++;
	return true;
}

static void labelled_message(void)
{
	struct iovec iov[] = { { out, 10 }, { out + 10, 90 } };
	struct weft_op op = {
		.iov = iov,
		.iov_count = 2,
		.flags = WEFT_OP_DATA | WEFT_OP_RECEIVED,
		.kind = 3,
		.tag = 0x1122334455667788,
		.data = 0x99aabbccddeeff00,
		.context = out,
		.user = 41,
		.done = add_one,
	};
	struct weft_completion done;

	must(weft_recv(b.ep, in, 60, in));
	must(weft_sendv(a.peer, &op));
	done = next(&b);
	expect(done.status == -EMSGSIZE && done.len == 60 && done.lost == 40);
	expect(done.event == WEFT_EV_RECV && done.context == in && done.buf == in);
	expect(done.tag == op.tag && done.kind == 3 && done.peer == b.peer);
	expect(done.flags == WEFT_OP_DATA && done.data == op.data);
	done = next(&a);
	expect(!done.status && done.event == WEFT_EV_SEND && done.context == out);
	expect(done.user == 42);
}

static void messages(void)
{
	static const size_t lens[] = { 0, 1, 64, WEFT_INJECT_MAX, 20000, 70000, LARGE };
	struct weft_domain_info domain;
	struct weft_completion done[3];
	struct weft_peer_info info;
	struct weft_peer *nobody;

	open_ends((struct weft_hooks){});
	for (size_t i = 0; i < sizeof(lens) / sizeof(*lens); i++) {
		memset(in, 0, LARGE);
		must(weft_recv(b.ep, in, LARGE, NULL));
		must(weft_send(a.peer, out, lens[i], NULL));
		expect(ends_as(&b, WEFT_EV_RECV, lens[i]) && !memcmp(in, out, lens[i]));
		expect(ends_as(&a, WEFT_EV_SEND, lens[i]));
	}
	labelled_message();

	/* Several entries at a time, which depends on their size */
	for (size_t i = 0; i < 3; i++) {
		must(weft_recv(a.ep, in + i, 1, in + i));
		must(weft_recv_cancel(a.ep, in + i));
	}
	expect(weft_cq_read(a.cq, done, 3) == 3);
	for (size_t i = 0; i < 3; i++)
		expect(done[i].status == -ECANCELED && done[i].context == in + i);

	must(weft_peer_query(a.peer, &info));
	must(weft_domain_query(b.domain, &domain));
	expect(!memcmp(&info.name, &b.name, sizeof(b.name)) && info.node == domain.node);
	expect(info.state == WEFT_PEER_CONNECTED && !info.error && !domain.job);
	expect(info.path == (strcmp(a.netns, b.netns) ? WEFT_VIA_WIRE : WEFT_VIA_LOCAL));

	info.name.id = 7999;
	must(weft_peer_get(a.ep, &info.name, &nobody));
	must(weft_send(nobody, out, 1, NULL));
	expect(next(&a).status == -ECONNREFUSED);
}

static struct weft_arrival *held;
static enum weft_peer_state last_state;

static void hold(void *context, struct weft_arrival *arrival)
{
	expect(context == &b && last_state == WEFT_PEER_CONNECTED);
	must(weft_arrival_hold(arrival, &held));
	memset(held->room, 0xff, sizeof(held->room));
}

static void note_state(void *context, struct weft_peer *peer, enum weft_peer_state state, int err)
{
	expect(context == &b && peer == b.peer);
	last_state = state;
}

static void hooks(void)
{
	struct iovec from = { out, 5000 }, to = { in, LARGE };
	struct weft_op op = {
		.iov = &from,
		.iov_count = 1,
		.flags = WEFT_OP_DATA,
		.kind = 5,
		.tag = 6,
		.data = 7,
	};

	open_ends((struct weft_hooks){ .arrival = hold, .state = note_state });
	must(weft_sendv(a.peer, &op));
	while (!held)
		progress();
	expect(held->peer == b.peer && held->len == 5000 && held->flags == WEFT_OP_DATA);
	expect(held->kind == 5 && held->tag == 6 && held->data == 7);
	must(weft_arrival_recv(held, &(struct weft_op){ .iov = &to, .iov_count = 1 }));
	expect(ends_as(&b, WEFT_EV_RECV, 5000) && !memcmp(in, out, 5000));
	expect(ends_as(&a, WEFT_EV_SEND, 5000));

	must(weft_peer_disconnect(a.peer));
	while (last_state == WEFT_PEER_CONNECTED)
		progress();
	expect(last_state == WEFT_PEER_DISCONNECTED);
}

static void one_sided(void)
{
	static uint64_t region[LARGE / 8];
	struct iovec whole = { region, LARGE };
	struct weft_mr_attr attr = {
		.iov = &whole,
		.iov_count = 1,
		.access = BOTH,
		.flags = WEFT_REG_KEY,
		.base = 4096,
		.key = 77,
	};
	uint64_t ten = 10, fifteen = 15, old = 0, key, puts;
	struct iovec operand = { &ten, 8 }, compare = { &fifteen, 8 }, result = { &old, 8 };
	struct weft_amo swap = { WEFT_AMO_CSWAP, WEFT_UINT64, &compare, &result, 1, 1 };
	struct weft_op op = { .iov = &operand, .iov_count = 1 };
	struct weft_span span = { 4096, 8, 77 };
	struct weft_counter *counter;
	struct weft_mr *mr;

	open_ends((struct weft_hooks){});
	must(weft_mr_regv(b.domain, &attr, &mr));
	expect(!weft_mr_get_key(mr, &key) && key == 77);
	must(weft_counter_open(b.domain, &counter));
	must(weft_mr_bind_counter(mr, counter));

	must(weft_put(a.peer, out, LARGE, 4096, key, NULL));
	expect(ends_as(&a, WEFT_EV_WRITE, LARGE) && !memcmp(region, out, LARGE));
	must(weft_counter_wait(counter, 1, -1));
	expect(!weft_counter_read(counter, &puts, NULL) && puts == 1);
	must(weft_get(a.peer, in, LARGE, 4096, key, NULL));
	expect(ends_as(&a, WEFT_EV_READ, LARGE) && !memcmp(in, out, LARGE));

	region[0] = 5;
	must(weft_atomic(a.peer, WEFT_AMO_SUM, WEFT_UINT64, &ten, NULL, &old, 4096, key, NULL));
	expect(ends_as(&a, WEFT_EV_READ, 8) && old == 5 && region[0] == 15);
	must(weft_atomicv(a.peer, &op, &swap, &span, 1));
	expect(ends_as(&a, WEFT_EV_READ, 8) && old == 15 && region[0] == 10);

	must(weft_put(a.peer, out, 8, 4095, key, NULL));
	expect(next(&a).status == -ERANGE);
	must(weft_mr_close(mr));
	must(weft_counter_close(counter));
}

static size_t moved(ssize_t result)
{
	progress();
	return result == -EAGAIN ? 0 : must(result);
}

static void streams(void)
{
	struct weft_stream *listener, *client, *server;
	size_t sent = 0, got = 0, size;
	struct weft_name name;
	ssize_t result;

	open_ends((struct weft_hooks){});
	name = b.name;
	name.id = 7003;
	must(weft_stream_open(b.domain, &listener));
	must(weft_stream_set(listener, WEFT_STREAM_RECV_SIZE, 65536));
	must(weft_stream_listen(listener, &name, 0));
	enter(&a);
	must(weft_stream_open(a.domain, &client));
	expect(weft_stream_connect(client, &name, 0) == -EINPROGRESS);
	while ((result = weft_stream_incoming(listener, &server, 0)) == -EAGAIN)
		progress();
	must(result);
	expect(!weft_stream_get(server, WEFT_STREAM_RECV_SIZE, &size) && size == 65536);
	must(weft_stream_accept(server));
	while ((result = weft_stream_connect(client, NULL, 0)) == -EINPROGRESS)
		progress();
	must(result);

	while (got < LARGE) {
		if (sent < LARGE)
			sent += moved(weft_stream_send(client, out + sent, LARGE - sent,
						       WEFT_STREAM_DONTWAIT));
		got += moved(weft_stream_recv(server, in + got, LARGE - got, WEFT_STREAM_DONTWAIT));
	}
	expect(!memcmp(in, out, LARGE));
	must(weft_stream_shutdown(client));
	while ((result = weft_stream_recv(server, in, 1, WEFT_STREAM_DONTWAIT)) == -EAGAIN)
		progress();
	expect(!result);
	must(weft_stream_close(client));
	must(weft_stream_close(server));
	must(weft_stream_close(listener));
}

static int keep_message(void *copy, const struct weft_cm_message *message)
{
	*(struct weft_cm_message *)copy = *message;
	return 0;
}

static void datagrams(void)
{
	struct weft_cm_message message = {};
	struct weft_exchange exchange;
	struct weft_raw *raw[2];
	uint32_t ids[2] = {};
	struct weft_name to;

	open_ends((struct weft_hooks){});
	must(weft_cm_listen(b.ep, 7, keep_message, &message));
	must(weft_cm_send(a.ep, &b.name, 7, out, WEFT_CM_MAX, NULL, NULL));
	while (!message.len)
		progress();
	expect(message.kind == 7 && message.len == WEFT_CM_MAX && message.from.id == a.name.id);
	expect(!memcmp(message.data, out, WEFT_CM_MAX));

	for (int i = 0; i < 2; i++) {
		enter(i ? &b : &a);
		must(weft_raw_open(NULL, &raw[i]));
		must(weft_raw_ids_alloc(raw[i], &ids[i], 1));
	}
	to = b.name;
	to.id = ids[1];
	must(weft_raw_post(raw[1], 11, ids[1], NULL, out, WEFT_RAW_MAX));
	must(weft_raw_post(raw[0], 12, ids[0], &to, NULL, 0));
	must(weft_raw_wait(raw[0], NULL, -1, &exchange));
	expect(!exchange.status && exchange.post == 12 && exchange.id == ids[0]);
	expect(exchange.peer.id == ids[1] && exchange.len == WEFT_RAW_MAX);
	expect(!memcmp(exchange.data, out, WEFT_RAW_MAX));
	must(weft_raw_close(raw[0]));
	must(weft_raw_close(raw[1]));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} parts[] = {
		{ "messages", messages }, { "hooks", hooks }, { "one-sided", one_sided },
		{ "streams", streams }, { "datagrams", datagrams },
	};

	for (size_t i = 0; i < LARGE; i++)
		out[i] = 1 + i % 251;
	for (size_t i = 0; argc == 4 && i < sizeof(parts) / sizeof(*parts); i++) {
		if (strcmp(argv[1], parts[i].name))
			continue;
		a.netns = argv[2];
		b.netns = argv[3];
		parts[i].run();
		close_end(&b);
		close_end(&a);
		return 0;
	}
	error(2, 0, "usage: released PART NETNS NETNS");
}
