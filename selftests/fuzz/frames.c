// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The whole library, on a module that is only memory. The input is what two peers
 * send it, as frames and control messages, mixed with the calls of a user who is
 * sending to them and receiving. Every operation must end exactly once, and touch
 * only its own buffer.
 */
#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cm/format.h"
#include "path/path.h"

#define OWN_ID		100
#define PEERS		2
#define RX_BYTES	(64U << 10)	/* more than an input can fill */
#define CQES		4096
#define POSTS		16

struct input {
	const uint8_t *bytes;
	size_t left;
};

static struct module {
	struct weft_ctl ctl;
	struct weft_bell bell;
	struct weft_cqe cq[CQES];
	uint8_t rx[RX_BYTES];
	uint8_t sq[2 * SQ_SIZE];
} *module;

/* What the module keeps to itself */
static struct {
	uint64_t wildcards[POSTS];
	unsigned int wildcard_count;
	struct weft_dgram_test ended;
	int refusal;		/* of pins and gets */
	int get_status;
	void *latest;		/* the context of the user's last operation */
} state;

static unsigned int unfinished;

/* The linker's --wrap sends the library's calls to these. */

int __wrap_open(const char *path, int flags, ...)
{
	return dup(STDERR_FILENO);
}

int __wrap_socket(int family, int type, int protocol)
{
	errno = EAFNOSUPPORT;
	return -1;
}

static void attach(struct weft_attach *args)
{
	module = mmap(NULL, sizeof(*module), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
		      -1, 0);
	assert(module != MAP_FAILED && args->sq_size == SQ_SIZE && args->cq_entries == CQES);
	args->node = 1;
	args->map = (uintptr_t)module;
	args->map_size = sizeof(*module);
	args->bell_offset = offsetof(struct module, bell);
	args->cq_offset = offsetof(struct module, cq);
	args->rx_offset = offsetof(struct module, rx);
	args->sq_offset = offsetof(struct module, sq);
}

/* These two touch the memory that the module would, for the sanitizer to judge. */

static void read_all(uint64_t vector, unsigned int count)
{
	const struct weft_iov *iov = wl_pointer(vector);

	for (; count--; iov++) {
		const uint8_t *bytes = wl_pointer(iov->base);

		if (iov->len)
			(void)(load_relaxed(bytes) + load_relaxed(bytes + iov->len - 1));
	}
}

static void get(const struct weft_rma *piece)
{
	assert(piece->op == WEFT_RMA_GET && piece->len);
	assert(piece->len <= (piece->flags & WEFT_RMA_BULK ? WEFT_MOVE_MAX : WEFT_RMA_MAX));
	memset(wl_pointer(piece->result), 1, piece->len);
	module->cq[module->ctl.cq_tail++ % CQES] =
		(struct weft_cqe){ piece->cookie, state.get_status, piece->vc };
}

int __wrap_ioctl(int fd, unsigned long command, void *arg)
{
	const struct weft_vc_send *send = arg;
	const struct weft_mr_spec *pin = arg;

	errno = 0;
	if (command == WEFT_IOC_ATTACH) {
		attach(arg);
	} else if (command == WEFT_IOC_VC_CONNECT) {
		errno = ENETUNREACH;
	} else if (command == WEFT_IOC_VC_SEND) {
		read_all(send->iov, send->iov_count);
	} else if (command == WEFT_IOC_MR_REG) {
		read_all(pin->iov, pin->iov_count);
		errno = state.refusal;
	} else if (command == WEFT_IOC_RMA) {
		errno = state.refusal;
		if (!errno)
			get(arg);
	} else if (command == WEFT_IOC_DGRAM_POST) {
		assert(state.wildcard_count < POSTS);
		state.wildcards[state.wildcard_count++] = ((struct weft_dgram_post *)arg)->post;
	} else if (command == WEFT_IOC_DGRAM_TEST) {
		*(struct weft_dgram_test *)arg = state.ended;
		module->ctl.dgrams_ready = 0;
	}
	return errno ? -1 : 0;
}

/* The peers */

static uint8_t take_byte(struct input *input)
{
	if (!input->left)
		return 0;
	input->left--;
	return *input->bytes++;
}

/* Next to a power of two, or to 0 */
static uint64_t take_size(struct input *input, unsigned int bits)
{
	uint8_t byte = take_byte(input);

	return (1ULL << byte / 4 % bits) + byte % 4 - 1;
}

static void arrive(uint32_t vc, uint16_t type, const void *body, uint16_t len)
{
	struct weft_rxe *entry = (void *)(module->rx + module->ctl.rx_tail);
	uint32_t size = align_up(sizeof(*entry) + len, WEFT_RXE_ALIGN);

	if (size > RX_BYTES - module->ctl.rx_tail)
		return;
	*entry = (struct weft_rxe){ vc, type, len };
	memcpy(entry + 1, body, len);
	module->ctl.rx_tail += size;
}

static void send_bytes(uint32_t vc, struct input *input)
{
	size_t len = min_size(take_byte(input), input->left);

	arrive(vc, WEFT_RX_DATA, input->bytes, len);
	input->bytes += len;
	input->left -= len;
}

/* A header that may well name an operation, cut in two, and perhaps its payload */
static void send_frame(uint32_t vc, struct input *input)
{
	static const uint8_t payload[512];
	uint8_t shape = take_byte(input), ticket = take_byte(input);
	struct long_frame frame = {
		.head = {
			.type = FRAME_MESSAGE + shape % 16,
			.flags = take_byte(input),
			.tag = (1ULL + ticket / 128) << 32 | ticket % 4,
		},
	};
	size_t size = frame_header_size(frame.head.type), cut = ticket / 4 % 32 % size, len;

	len = shape & 64 ? take_size(input, 32) : 0;
	frame.head.len = len;
	frame.head.data = take_size(input, 64);
	frame.size = take_size(input, 64);
	frame.window = take_size(input, 64);
	long_frame_swap(&frame);
	arrive(vc, WEFT_RX_DATA, &frame, cut);
	arrive(vc, WEFT_RX_DATA, (uint8_t *)&frame + cut, size - cut);
	if (shape & 128)
		arrive(vc, WEFT_RX_DATA, payload, min_size(len, sizeof(payload)));
}

static void send_datagram(struct input *input)
{
	size_t len = min_size(take_byte(input) % (WEFT_DGRAM_MAX + 1), input->left);

	if (module->ctl.dgrams_ready || !state.wildcard_count)
		return;
	state.ended = (struct weft_dgram_test){
		.post = state.wildcards[--state.wildcard_count], .id = OWN_ID, .len = len,
	};
	memcpy(state.ended.data, input->bytes, len);
	module->ctl.dgrams_ready = 1;
}

/* The user */

static int hear(void *context, const struct weft_cm_message *message)
{
	assert(message->kind == 0 && message->len <= WEFT_CM_MAX);
	for (size_t i = message->len; i < WEFT_CM_MAX; i++)
		assert(!message->data[i]);
	return message->data[0] == 1 ? -EAGAIN : 0;
}

static bool ended(struct weft_completion *completion)
{
	assert(unfinished && completion->len <= completion->user);
	unfinished--;
	free(completion->context);
	return false;
}

/* Sends to @peer or, if that is NULL, receives. */
static void start(struct weft_ep *ep, struct weft_peer *peer, struct input *input)
{
	size_t len = take_size(input, 20);
	uint8_t *buf = malloc(len + 1);
	struct iovec iov[] = { { buf + 1 + len / 2, len - len / 2 }, { buf + 1, len / 2 } };
	struct weft_op op = {
		.iov = iov, .iov_count = 2, .context = buf, .user = len, .done = ended,
	};

	if (peer && len == 5) {
		weft_send_cancel(ep, state.latest);
		weft_peer_resume(peer);
	}
	state.latest = buf;
	if (peer)
		op.flags = take_byte(input) & (WEFT_OP_INJECT | WEFT_OP_RECEIVED | WEFT_OP_FENCE);
	unfinished++;
	if (peer ? weft_sendv(peer, &op) : weft_recvv(ep, &op)) {
		unfinished--;
		free(buf);
	}
}

enum action { FRAME, BYTES, DATAGRAM, CLOSE, SEND, RECEIVE, MOOD, POLL, ACTIONS };

static void play(struct weft_domain *domain, struct weft_ep *ep, struct input *input)
{
	struct weft_peer *peers[PEERS];

	for (int i = 0; i < PEERS; i++) {
		struct weft_name name = { .ip = { 0xfd, [15] = 2 + i }, .id = OWN_ID };
		struct weft_rx_open open = {
			.id = OWN_ID, .path = WEFT_PATH_WIRE, .flags = WEFT_OPEN_ACCEPTED,
			.node = 2 + i, .peer = wl_addr(&name), .credit = i ? FRAME_CREDIT_MAX : 0,
		};
		struct weft_contact contact = { .node = open.node, .id = OWN_ID };

		wl_contact_add(&contact, name.ip);
		if (i ? weft_peer_get_contact(ep, &contact, &peers[i]) :
			weft_peer_get(ep, &name, &peers[i]))
			abort();
		arrive(1 + i, WEFT_RX_OPEN, &open, sizeof(open));
	}
	weft_progress(domain);

	while (input->left) {
		uint8_t byte = take_byte(input);
		int who = byte / ACTIONS % PEERS;

		switch (byte % ACTIONS) {
		case FRAME:
			send_frame(1 + who, input);
			break;
		case BYTES:
			send_bytes(1 + who, input);
			break;
		case DATAGRAM:
			send_datagram(input);
			break;
		case CLOSE:
			if (byte > 224)
				arrive(1 + who, WEFT_RX_CLOSE, &(struct weft_rx_close){},
				       sizeof(struct weft_rx_close));
			break;
		case SEND:
			start(ep, peers[who], input);
			break;
		case RECEIVE:
			start(ep, NULL, input);
			break;
		case MOOD:
			state.refusal = byte & 16 ? EDQUOT : 0;
			state.get_status = byte & 32 ? -ENOKEY : 0;
			break;
		}
		if (byte < 192 || byte % ACTIONS == POLL)
			weft_progress(domain);
		module->ctl.sq_head = module->ctl.sq_tail;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct weft_domain_attr caps = { .held_soft = 2048, .held_hard = 256 << 10 };
	const struct weft_ep_attr attr = { .name = { .ip = { 0xfd, [15] = 1 }, .id = OWN_ID } };
	struct weft_domain_info info;
	struct weft_domain *domain;
	struct weft_ep *ep;

	setenv("WEFT_LOG", "none", 0);
	memset(&state, 0, sizeof(state));
	if (weft_domain_open(&caps, &domain) || weft_ep_open(domain, &attr, &ep) ||
	    weft_cm_listen(ep, 0, hear, NULL))
		abort();
	play(domain, ep, &(struct input){ data, size });
	if (weft_domain_query(domain, &info) || info.held > PEERS * caps.held_hard ||
	    weft_ep_close(ep) || weft_domain_query(domain, &info) || info.held || unfinished ||
	    weft_domain_close(domain))
		abort();
	return 0;
}
