// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Random calls. Each starts as a plausible one, so that clients get far, and
 * may then be spoilt. Pointers are chosen last, or the kernel would be asked to
 * overwrite the fuzzer itself.
 */
#include <net/if.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "fuzz.h"

#define ARENA		(1UL << 20)
#define MARGIN		(64UL << 10)
#define REGION		(64U << 10)
#define KEY		1
#define POSTS		6
#define PATTERN		0xf0
#define BYSTANDER_JOB	0xb15
#define RIGHTS		(WEFT_MR_READ | WEFT_MR_WRITE)

__thread uint64_t fuzz_state;

/*	| margin | ARENA | no access | margin | */
static uint8_t *arena;

void fuzz_mutate(void *object, size_t size)
{
	uint8_t *bytes = object;

	for (bool more = size; more; more = fuzz_one_in(2)) {
		size_t at = fuzz_below(size);

		if (fuzz_one_in(2)) {
			bytes[at] ^= 1 << fuzz_below(8);
		} else if (fuzz_one_in(2)) {
			bytes[at] = fuzz_below(256);
		} else {
			at &= ~3UL;
			memset(bytes + at, fuzz_one_in(2) ? 0 : 0xff, MIN(4, size - at));
		}
	}
}

void fuzz_arena_create(void)
{
	arena = (uint8_t *)raw_pages(ARENA + 3 * MARGIN, false) + MARGIN;
	test_fill(arena - MARGIN, MARGIN, PATTERN);
	test_fill(arena + ARENA + MARGIN, MARGIN, PATTERN);
	if (mprotect(arena + ARENA, MARGIN, PROT_NONE))
		test_die("guard the arena");
}

bool fuzz_arena_intact(void)
{
	return test_matches(arena - MARGIN, MARGIN, PATTERN) &&
	       test_matches(arena + ARENA + MARGIN, MARGIN, PATTERN);
}

static bool wild(const struct fuzz_client *c)
{
	return c->wildness && fuzz_one_in(c->wildness);
}

static void spoil(const struct fuzz_client *c, void *arg, size_t size)
{
	if (wild(c))
		fuzz_mutate(arg, size);
}

static uint64_t pointer(const struct fuzz_client *c)
{
	uintptr_t start = (uintptr_t)arena;

	if (wild(c) && fuzz_one_in(2))
		return fuzz_pick(0, RAW_UNMAPPED, -4096ULL, start + ARENA - fuzz_size(13));
	return start + 8 * fuzz_size(15);
}

/* One that is only read may also lead into the queues. */
static uint64_t source(const struct fuzz_client *c)
{
	return wild(c) ? (uintptr_t)c->cdm.dev.ctl + fuzz_below(c->cdm.dev.map_size) : pointer(c);
}

static uint32_t any_id(void)
{
	return FUZZ_ID + fuzz_below(FUZZ_IDS);
}

static uint32_t own_id(const struct fuzz_client *c)
{
	return fuzz_one_in(8) ? any_id() : c->cdm.addr.id;
}

static struct weft_addr peer(const struct fuzz_client *c)
{
	return raw_addr(c->ips[fuzz_below(4)], any_id());
}

static uint32_t handle(const struct fuzz_client *c)
{
	return c->vcs[fuzz_below(FUZZ_VCS)];
}

/* No ioctl has this number, so kicks are counted under it. */
#define KICK_NUMBER	1

static bool documented(int error)
{
	static const int errors[] = {
		0, E2BIG, EACCES, EADDRINUSE, EADDRNOTAVAIL, EAGAIN, EALREADY, EBADF, EBUSY, EDQUOT,
		EEXIST, EFAULT, EINVAL, EISCONN, EMSGSIZE, ENETUNREACH, ENOENT, ENOKEY, ENOMEM,
		ENOSPC, ENOTTY, EOPNOTSUPP, EPERM, EPIPE, EPROTONOSUPPORT, ERANGE, ESHUTDOWN,
		ETIMEDOUT, EXDEV,
	};

	for (size_t i = 0; i < sizeof(errors) / sizeof(*errors); i++)
		if (errors[i] == error)
			return true;
	return false;
}

static int judge(struct fuzz_client *c, unsigned long command, int err)
{
	if (!documented(-err))
		test_die("command %#lx failed in a way that the ABI does not have", command);
	if (!err)
		__atomic_fetch_add(&c->successes[_IOC_NR(command)], 1, __ATOMIC_RELAXED);
	return err;
}

static int call(struct fuzz_client *c, unsigned long command, const void *arg)
{
	return judge(c, command, raw_ioctl(c->cdm.dev.fd, command, arg));
}

static void kick(struct fuzz_client *c, uint64_t flags)
{
	judge(c, KICK_NUMBER, sq_kick(&c->cdm.dev, flags));
}

/* For an argument with no pointer in it */
static int spoil_and_call(struct fuzz_client *c, unsigned long command, void *arg)
{
	spoil(c, arg, _IOC_SIZE(command));
	return call(c, command, arg);
}

/* Some of the addresses are another node's. */
static void change_locals(struct fuzz_client *c)
{
	struct weft_locals arg = { .count = fuzz_one_in(8) ? fuzz_size(4) : fuzz_below(3) };

	arg.flags = fuzz_one_in(4) ? WEFT_LOCALS_ONLY : 0;
	for (unsigned int i = 0; i < arg.count; i++) {
		memcpy(arg.at[i].ip, c->ips[fuzz_below(4)], sizeof(arg.at[i].ip));
		arg.at[i].ifindex = if_nametoindex(fuzz_one_in(8) ? "lo" : "eth0");
	}
	spoil(c, &arg, offsetof(struct weft_locals, at) + arg.count * sizeof(*arg.at));
	call(c, WEFT_IOC_LOCALS, &arg);
}

static void change_ids(struct fuzz_client *c)
{
	struct weft_id_range range = { own_id(c), 1 };
	struct weft_id_enable enable = { .id = range.base, .counter = fuzz_size(8) };

	if (fuzz_one_in(2))
		enable.dscp = WEFT_DSCP_SET | fuzz_below(WEFT_DSCP_MAX + 1);
	if (fuzz_one_in(4))
		spoil_and_call(c, WEFT_IOC_ID_FREE, &(struct weft_id_range){ range.base, 1 });
	if (fuzz_one_in(4))
		range = (struct weft_id_range){ WEFT_ID_AUTO, fuzz_size(7) };
	spoil_and_call(c, WEFT_IOC_ID_ALLOC, &range);
	spoil_and_call(c, WEFT_IOC_ID_ENABLE, &enable);
}

static void post(struct fuzz_client *c)
{
	struct weft_dgram_post arg = { .post = fuzz_below(POSTS), .id = own_id(c) };

	arg.len = fuzz_below(WEFT_DGRAM_MAX + 1);
	if (fuzz_one_in(2)) {
		arg.peer = peer(c);
	} else {
		arg.flags = WEFT_DGRAM_WILDCARD;
		arg.id = fuzz_pick(arg.id, WEFT_ID_ANY);
	}
	spoil(c, &arg, offsetof(struct weft_dgram_post, data));
	call(c, WEFT_IOC_DGRAM_POST, &arg);
}

static void collect(struct fuzz_client *c)
{
	struct weft_dgram_test arg = { .post = fuzz_below(POSTS), .flags = fuzz_below(4) };

	if (fuzz_one_in(4))
		spoil_and_call(c, WEFT_IOC_DGRAM_CANCEL, &(struct weft_dgram_cancel){ arg.post });
	spoil(c, &arg, offsetof(struct weft_dgram_test, node));
	arg.timeout_ms = fuzz_one_in(64);
	if (!call(c, WEFT_IOC_DGRAM_TEST, &arg) && arg.node)
		c->node_met = arg.node;
}

static void dial(struct fuzz_client *c)
{
	struct weft_vc_connect arg = { .id = own_id(c), .peer = peer(c) };

	arg.path = fuzz_pick(WEFT_PATH_ANY, WEFT_PATH_ANY, WEFT_PATH_WIRE);
	if (fuzz_one_in(3)) {
		arg.node = fuzz_pick(c->node_met, c->node_met, c->cdm.dev.node, fuzz_size(63));
		arg.other_count = fuzz_below(WEFT_OTHERS_MAX + 1);
		for (unsigned int i = 0; i < arg.other_count; i++)
			memcpy(arg.others[i], c->ips[fuzz_below(4)], sizeof(arg.others[i]));
	}
	if (!spoil_and_call(c, WEFT_IOC_VC_CONNECT, &arg) && fuzz_one_in(8))
		c->vcs[fuzz_below(FUZZ_VCS)] = arg.vc;
}

static void use_handle(struct fuzz_client *c)
{
	struct weft_vc_handle arg = { .vc = handle(c) };
	struct weft_vc_map map = { .vc = arg.vc };
	void *mailbox;

	if (!spoil_and_call(c, WEFT_IOC_VC_MAP, &map)) {
		mailbox = (void *)(uintptr_t)map.map;
		fuzz_mutate(mailbox, map.map_size);
		munmap(mailbox, map.map_size);
	}
	if (fuzz_one_in(3)) {
		arg.flags = fuzz_one_in(3) ? WEFT_PAUSE_ON : 0;
		spoil_and_call(c, WEFT_IOC_VC_PAUSE, &arg);
	} else {
		spoil_and_call(c, fuzz_one_in(4) ? WEFT_IOC_VC_CLOSE : WEFT_IOC_VC_WAKE, &arg);
	}
}

static void send_queued(struct fuzz_client *c)
{
	for (uint64_t n = 1 + fuzz_size(3); n; n--) {
		struct weft_sqe sqe = {
			handle(c), WEFT_SQE_SEND, fuzz_one_in(4), fuzz_size(12), n
		};

		spoil(c, &sqe, sizeof(sqe));
		/* Go on from wherever another thread has put the shared index. */
		c->cdm.dev.sq.tail = load_relaxed(&c->cdm.dev.ctl->sq_tail);
		raw_sq_push(&c->cdm, &sqe, NULL);
	}
	kick(c, wild(c) ? fuzz_size(63) : fuzz_below(2));
}

static void send_bulk(struct fuzz_client *c)
{
	struct weft_vc_send arg = { handle(c), fuzz_one_in(2), 1 + fuzz_size(2), 0, 0 };
	struct weft_iov iov[WEFT_IOV_MAX] = {};

	for (int i = 0; i < arg.iov_count; i++) {
		iov[i] = (struct weft_iov){ source(c), fuzz_size(15) };
		spoil(c, &iov[i], sizeof(iov[i]));
	}
	spoil(c, &arg, sizeof(arg));
	arg.iov = wild(c) ? source(c) : (uintptr_t)iov;
	call(c, WEFT_IOC_VC_SEND, &arg);
}

static void busy_poll(struct fuzz_client *c)
{
	struct weft_vc_poll arg = { .vc = handle(c), .flags = fuzz_below(2) };

	spoil_and_call(c, WEFT_IOC_VC_POLL, &arg);
}

static void change_regions(struct fuzz_client *c)
{
	struct weft_mr_spec arg = { .iov_count = 1 + fuzz_size(2), .key = KEY + fuzz_below(3) };
	struct weft_iov iov[WEFT_IOV_MAX] = {};

	spoil_and_call(c, WEFT_IOC_MR_CLOSE, &(struct weft_mr_key){ arg.key });
	arg.flags = WEFT_MR_KEY | fuzz_pick(RIGHTS, RIGHTS, fuzz_below(16));
	for (unsigned int i = 0; i < arg.iov_count; i++) {
		iov[i].len = REGION / 2 + 8 * fuzz_size(10);
		spoil(c, &iov[i].len, sizeof(iov[i].len));
		iov[i].base = pointer(c);
	}
	spoil(c, &arg, sizeof(arg));
	arg.iov = wild(c) ? RAW_UNMAPPED : (uintptr_t)iov;
	call(c, WEFT_IOC_MR_REG, &arg);
	spoil_and_call(c, WEFT_IOC_MR_COUNT,
		       &(struct weft_mr_counter){ .key = arg.key, .counter = fuzz_size(8) });
}

static void queue_piece(struct fuzz_client *c, const struct weft_rma *piece)
{
	struct weft_sqe sqe = { piece->vc, WEFT_SQE_RMA, 0, sizeof(*piece), 0 };
	uint8_t bytes[UINT16_MAX + 1] = {};

	if (piece->op != WEFT_RMA_GET && piece->atomic != WEFT_ATOMIC_READ)
		sqe.len += piece->len << (piece->atomic >= WEFT_ATOMIC_CSWAP);
	spoil(c, &sqe, sizeof(sqe));
	memcpy(bytes, piece, sizeof(*piece));
	c->cdm.dev.sq.tail = load_relaxed(&c->cdm.dev.ctl->sq_tail);
	raw_sq_push(&c->cdm, &sqe, bytes);
	kick(c, 0);
}

/* Every client makes the same few offers, and so may meet its peer's. They are only read. */
static void offer(struct fuzz_client *c, struct weft_rma *piece)
{
	struct weft_offer *made = &c->cdm.dev.ctl->offers[piece->key % WEFT_OFFERS];
	struct weft_offer offer = {
		.key = piece->key,
		.vc = handle(c),
		.start = source(c),
		.len = fuzz_size(18),
	};

	spoil(c, &offer, sizeof(offer));
	offer.flags = WEFT_MR_READ;
	*made = offer;
	piece->flags = WEFT_RMA_OFFER;
}

static void one_sided(struct fuzz_client *c)
{
	struct weft_rma arg = { .vc = handle(c), .op = 1 + fuzz_below(4), .len = fuzz_size(16) };

	if (arg.op >= WEFT_RMA_ATOMIC) {
		arg.atomic = fuzz_below(WEFT_ATOMIC_MSWAP + 1);
		arg.type = fuzz_below(WEFT_TYPE_UINT16 + 1);
		arg.len = 8 * fuzz_size(7);
	}
	arg.flags = fuzz_below(arg.op == WEFT_RMA_PUT ? 4 : 2);
	if (arg.op < WEFT_RMA_ATOMIC && fuzz_one_in(2))
		arg.flags |= WEFT_RMA_BULK;
	arg.key = KEY + fuzz_size(2);
	arg.addr = fuzz_one_in(8) ? REGION - arg.len + fuzz_below(2) : 8 * fuzz_size(12);
	arg.offset = fuzz_one_in(4) ? 8 * fuzz_size(10) : 0;
	arg.span = arg.offset + arg.len;
	if (fuzz_one_in(8))
		offer(c, &arg);
	spoil(c, &arg, offsetof(struct weft_rma, source));
	arg.source = source(c);
	arg.compare = source(c);
	arg.result = pointer(c);
	if (fuzz_one_in(2))
		call(c, WEFT_IOC_RMA, &arg);
	else
		queue_piece(c, &arg);
}

static void look(struct fuzz_client *c)
{
	struct weft_list arg = {
		fuzz_below(WEFT_LIST_RAILS + 1), 1 + fuzz_size(9), fuzz_size(2), fuzz_size(6), 0
	};
	struct weft_node_info info;

	spoil(c, &arg, sizeof(arg));
	arg.entries = pointer(c);
	call(c, WEFT_IOC_LIST, &arg);
	call(c, WEFT_IOC_NODE_INFO, &info);
	raw_poll(&c->cdm, 0);
}

/* Any number, direction and size, with an argument of mostly zeros */
static void any_command(struct fuzz_client *c)
{
	uint8_t arg[1 << _IOC_SIZEBITS] = {};
	unsigned int nr = fuzz_below(FUZZ_CALLS);

	if (!c->wildness || nr == _IOC_NR(WEFT_IOC_DGRAM_TEST))
		return;
	arg[fuzz_size(10)] = fuzz_size(8);
	call(c, _IOC(fuzz_below(4), WEFT_IOC_TYPE, nr, fuzz_size(_IOC_SIZEBITS)),
	     fuzz_one_in(8) ? (void *)RAW_UNMAPPED : arg);
}

/* Nothing in the queues can be believed, since another thread may be rewriting them. */
static void read_queues(struct fuzz_client *c)
{
	struct device *dev = &c->cdm.dev;
	const struct weft_rxe *entry;

	dev->ctl->cq_head = load_acquire(&dev->ctl->cq_tail);
	dev->rx.head = load_relaxed(&dev->ctl->rx_head);
	for (int n = 0; (entry = rx_peek(dev)); n++) {
		if (n == 256 || (uintptr_t)entry % WEFT_RXE_ALIGN) {
			dev->ctl->rx_head = load_acquire(&dev->ctl->rx_tail);
			return;
		}
		if (entry->type == WEFT_RX_OPEN) {
			for (int i = fuzz_below(FUZZ_VCS); i < FUZZ_VCS; i += 2)
				c->vcs[i] = entry->vc;
		} else if (entry->type == WEFT_RX_CLOSE) {
			call(c, WEFT_IOC_VC_CLOSE, &(struct weft_vc_handle){ .vc = entry->vc });
		}
		rx_release(dev, entry);
	}
}

void fuzz_client_step(struct fuzz_client *client)
{
	static void (*const actions[])(struct fuzz_client *) = {
		change_ids, post, post, collect, collect, dial, dial, use_handle, send_queued,
		send_queued, send_bulk, send_bulk, change_regions, one_sided, one_sided, one_sided,
		one_sided, one_sided, busy_poll, look, change_locals, any_command,
	};

	actions[fuzz_below(sizeof(actions) / sizeof(*actions))](client);
	if (fuzz_one_in(2))
		read_queues(client);
}

int fuzz_client_open(struct fuzz_client *client, uint32_t ptag, uint32_t id)
{
	struct raw_cdm *cdm = &client->cdm;
	struct weft_attach shape = raw_shape;
	uint64_t key = KEY;
	int err;

	shape.ptag = ptag;
	shape.cq_entries = fuzz_pick(WEFT_CQ_MIN, RAW_CQ);
	spoil(client, &shape, sizeof(shape));
	/* The library would put the version right. */
	if (shape.abi != WEFT_ABI_VERSION)
		err = raw_admin(NULL, WEFT_IOC_ATTACH, &shape);
	else
		err = raw_attach(cdm, NULL, &shape);
	if (judge(client, WEFT_IOC_ATTACH, err))
		return err;
	cdm->addr.id = id;
	raw_id_alloc(cdm, id, 1);
	raw_id_enable(cdm, id, 0);
	/* One at each edge of the arena */
	raw_register(cdm, arena + ARENA - REGION, REGION, RIGHTS | WEFT_MR_KEY, &key);
	key++;
	raw_register(cdm, arena, REGION, RIGHTS | WEFT_MR_KEY, &key);
	return 0;
}

void fuzz_bystander_open(struct fuzz_bystander *by, const struct test_net *net)
{
	struct weft_job_spec spec = { .ptag = BYSTANDER_JOB, .user_count = 1 };

	spec.cookie = 0x6a09e667f3bcc908;
	by->region = raw_pages(REGION, false);
	test_fill(by->region, REGION, PATTERN);
	for (int i = 0; i < 2; i++) {
		uint64_t key = KEY;

		raw_must(raw_admin(&net->node[i], WEFT_IOC_JOB_ADD, &spec), "add a job");
		raw_must(raw_attach_job(&by->cdm[i], &net->node[i], BYSTANDER_JOB), "attach");
		raw_take_id(&by->cdm[i], net->node[i].addr4, FUZZ_ID + i);
		raw_must(raw_register(&by->cdm[i], by->region, REGION, RIGHTS | WEFT_MR_KEY, &key),
			 "register");
		raw_must(raw_post(&by->cdm[i], 1, NULL, 0), "post");
	}
	raw_join(&by->vc[0], &by->cdm[0], &by->vc[1], &by->cdm[1]);
}

bool fuzz_bystander_well(struct fuzz_bystander *by)
{
	return raw_carries(&by->vc[0], &by->vc[1]) && !raw_poll(&by->cdm[0], 0) &&
	       !raw_poll(&by->cdm[1], 0) && test_matches(by->region, REGION, PATTERN);
}

void fuzz_linger_briefly(const struct test_node *node)
{
	struct weft_node_info info;

	test_node_info(node, &info);
	info.tunables.linger_ms = WEFT_TIMEOUT_MIN_MS;
	test_node_set(node, &info.tunables);
}
