/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Drives the module for a test, with nothing between but the thin library, lib/core.
 * A call that returns an int gives a negative errno on failure. One that waits ends
 * the test if nothing comes within RAW_PATIENCE_MS, scaled.
 */
#ifndef SELFTESTS_RAW_H
#define SELFTESTS_RAW_H

#include <poll.h>

#include "lib/core/queues.h"
#include "support.h"

#define RAW_PATIENCE_MS	15000
#define RAW_STREAM_SEED	0x57
#define RAW_UNUSED_ID	4000000000U
/* An address at which nothing is mapped */
#define RAW_UNMAPPED	4096

#define raw_eventually(condition)	test_eventually(condition, RAW_PATIENCE_MS)

/* raw.c: CDMs, ids, jobs and datagrams */

struct raw_cdm {
	struct device dev;
	struct weft_addr addr;	/* of the id that it acts as */
};

/* The smallest rings, and a CQ of RAW_CQ entries */
#define RAW_CQ		64
extern const struct weft_attach raw_shape;

/* On any descriptor, attached or not */
int raw_ioctl(int fd, unsigned long command, const void *arg);
/* Ends the test if @result is an error, and returns it otherwise. */
int64_t raw_must(int64_t result, const char *what);

/* Opens the device in @node and attaches. A failure leaves nothing open. */
int raw_attach(struct raw_cdm *cdm, const struct test_node *node, const struct weft_attach *shape);
int raw_attach_job(struct raw_cdm *cdm, const struct test_node *node, uint32_t ptag);
/* Takes @id, which may be automatic, enables it and acts as it, at the address @ip. */
void raw_take_id(struct raw_cdm *cdm, const uint8_t *ip, uint32_t id);
/* Attaches, and takes an automatic id at the node's IPv4 address. */
void raw_open(struct raw_cdm *cdm, const struct test_node *node, uint32_t ptag);
/* Gives the CDM the addresses in @ips, between blanks, each with the interface that has it. */
int raw_locals(const struct raw_cdm *cdm, const struct test_node *node, uint32_t flags,
	       const char *ips);
/* Attaches, calls raw_locals(), and takes an automatic id at the first address. */
void raw_open_on(struct raw_cdm *cdm, const struct test_node *node, uint32_t flags,
		 const char *ips);
void raw_close(struct raw_cdm *cdm);
/* The events that poll(2) reports within @ms, which is not scaled */
int raw_poll(const struct raw_cdm *cdm, int ms);
/* Sleeps for POLLIN. Running out of time is a lost wake-up, whatever is ready by then. */
bool raw_woken(const struct raw_cdm *cdm);

/* Returns the base. */
int64_t raw_id_alloc(const struct raw_cdm *cdm, uint32_t base, uint32_t count);
int raw_id_enable(const struct raw_cdm *cdm, uint32_t id, uint32_t counter);
/* Acts as a new id, whose VCs have the code point @dscp. */
void raw_take_marked_id(struct raw_cdm *cdm, uint32_t dscp);
struct weft_addr raw_addr(const uint8_t *ip, uint32_t id);

/* Calls an ioctl on a file of its own, opened in @node. */
int raw_admin(const struct test_node *node, unsigned long command, const void *arg);
/* A job of one user, with a limit on @quota unless @limit is 0 */
int raw_job_add(const struct test_node *node, uint32_t ptag, uid_t user, unsigned int quota,
		uint64_t limit);
int raw_job_del(const struct test_node *node, uint32_t ptag);
/* These return how many entries there were, up to @max. */
unsigned int raw_list(int fd, uint32_t kind, void *entries, size_t size, unsigned int max);
unsigned int raw_count(const struct test_node *node, uint32_t kind);
/* For a node that has one VC */
bool raw_vc_has_ended(const struct test_node *node);
/* The link from @node to the node whose identity is @peer, and the busiest if there are two */
struct weft_link_info raw_link(const struct test_node *node, uint64_t peer);
/* The first of @node's rails in the best state that leave by @iface, or zeros */
struct weft_rail_info raw_rail(const struct test_node *node, const char *iface);
/* What the CDM's job uses of @quota */
uint64_t raw_used(const struct raw_cdm *cdm, unsigned int quota);
/* The WEFT_WAIT_* of all the node's VCs together */
uint32_t raw_waits(const struct test_node *node);
/* Whether the node has no CDM and no VC, and no job uses anything */
bool raw_idle(const struct test_node *node);

/* Posts @len bytes of the pattern @post; a wildcard if @peer is NULL. */
int raw_post(const struct raw_cdm *cdm, uint64_t post, const struct weft_addr *peer, size_t len);
int raw_cancel(const struct raw_cdm *cdm, uint64_t post);
int raw_test(const struct raw_cdm *cdm, uint64_t post, uint32_t flags, int timeout_ms,
	     struct weft_dgram_test *result);
/* Waits for the post to end, and collects it. */
struct weft_dgram_test raw_collect(const struct raw_cdm *cdm, uint64_t post);
/* Collects @post, and says whether it met @peer's post @theirs, of @len bytes. */
bool raw_met(const struct raw_cdm *cdm, uint64_t post, const struct weft_addr *peer,
	     uint64_t theirs, size_t len);
/* Posts to @peer and waits. Returns 0 if that completed. */
int raw_call(const struct raw_cdm *cdm, const struct weft_addr *peer);
/* The same, with a wildcard posted at @to. */
int raw_exchange(const struct raw_cdm *from, const struct raw_cdm *to);

/* Parses addresses between blanks, and returns how many there are. */
unsigned int raw_parse_ips(uint8_t list[][16], unsigned int max, const char *ips);

/* raw_queues.c: VCs, their queues, and one-sided operations */

/* A copy of an entry of the receive ring, without any stream data */
struct raw_event {
	struct weft_rxe head;
	union {
		struct weft_rx_open open;
		struct weft_rx_close close;
		struct weft_rx_write write;
	};
};

struct raw_vc {
	struct raw_cdm *cdm;
	uint32_t handle;
	uint16_t path;
	bool queued;		/* raw_rma() gives small pieces to the send queue */
	uint8_t *mailbox;	/* of a local VC, once mapped */
	struct weft_bell *peer_bell;
	uint64_t sent;		/* bytes of the stream that raw_stream() has moved */
	uint64_t received;
};

/* Waits for the ring's next entry and takes it. Ends the test unless it is of @type. */
struct raw_event raw_expect(struct raw_cdm *cdm, uint16_t type);
/* Waits for the VC's WEFT_RX_CLOSE, frees the handle and returns the error, negated. */
int raw_await_close(const struct raw_vc *vc);
bool raw_cq_pop(struct raw_cdm *cdm, struct weft_cqe *cqe);
struct weft_cqe raw_await_cqe(struct raw_cdm *cdm);

/* Starts a connect. */
int raw_connect(struct raw_vc *vc, struct raw_cdm *cdm, const struct weft_addr *peer,
		uint32_t path);
/* Returns its outcome. A failure frees the handle. */
int raw_connected(struct raw_vc *vc);
int raw_dial(struct raw_vc *vc, struct raw_cdm *cdm, const struct weft_addr *peer, uint32_t path);
/* Connects to the id of @to by its node's identity, at the addresses in @ips. */
int raw_dial_node(struct raw_vc *vc, struct raw_cdm *cdm, const struct raw_cdm *to,
		  const char *ips);
void raw_accept(struct raw_vc *vc, struct raw_cdm *cdm);
/* Connects @from to @to, and fills in both ends. */
void raw_join(struct raw_vc *near, struct raw_cdm *from, struct raw_vc *far, struct raw_cdm *to);
int raw_vc_close(const struct raw_vc *vc);
int raw_vc_map(struct raw_vc *vc);

/* Puts an entry in the send queue, without a kick. Returns false if there is no room. */
bool raw_sq_push(struct raw_cdm *cdm, const struct weft_sqe *sqe, const void *data);
/* Kicks if the module asks for it. */
void raw_doorbell(const struct raw_cdm *cdm);
int raw_send(const struct raw_vc *vc, const void *data, size_t len, uint16_t flags,
	     uint64_t cookie);

/* Every stream is one pattern. These send up to @len more bytes of it, and return how many. */
size_t raw_write_queued(struct raw_vc *vc, size_t len);
size_t raw_write(struct raw_vc *vc, size_t len);
/* Takes the data at the head of the ring, and returns false if it is not that pattern. */
bool raw_read(struct raw_vc *vc);
/* Reads until @vc has received @total bytes. */
bool raw_read_until(struct raw_vc *vc, uint64_t total);
/* Moves @len more bytes each way at once, in pieces of random size. */
bool raw_stream(struct raw_vc *one, struct raw_vc *other, size_t len);

/* Several VCs between two CDMs, which are busy together */
#define RAW_BUNDLE	8
#define RAW_BATCH	(16 * KIB)

struct raw_bundle {
	struct raw_vc near[RAW_BUNDLE], far[RAW_BUNDLE];
	unsigned int count;
};

/* Connects @count new ids of @from to @to. */
void raw_bundle_join(struct raw_bundle *bundle, unsigned int count, struct raw_cdm *from,
		     struct raw_cdm *to);
/* Sends @len bytes from each end of each VC, and reads nothing. */
void raw_bundle_write(struct raw_bundle *bundle, size_t len);
/* Reads all that has been sent. */
bool raw_bundle_read(struct raw_bundle *bundle);
/* Does both, with RAW_BATCH bytes. */
bool raw_bundle_carries(struct raw_bundle *bundle);
/* The same, and says whether @node sent any VC's worth by @iface. A failure ends the test. */
bool raw_bundle_uses(struct raw_bundle *bundle, const struct test_node *node, const char *iface);

/* Whether the two ends are joined: by raw_stream(), or through the mailbox. */
bool raw_carries(struct raw_vc *one, struct raw_vc *other);

/* The region's addresses start at 0. */
int raw_register(const struct raw_cdm *cdm, const void *buf, size_t len, uint32_t flags,
		 uint64_t *key);
/* As raw_sq_push(), for a piece that has its handle and its cookie */
bool raw_sq_push_rma(struct raw_cdm *cdm, const struct weft_rma *rma);
/* Fills in the handle, and the span if it is 0. Returns the outcome, on either path. */
int raw_rma(const struct raw_vc *vc, struct weft_rma rma);
int raw_put(const struct raw_vc *vc, uint64_t key, uint64_t addr, const void *from, size_t len);
int raw_get(const struct raw_vc *vc, uint64_t key, uint64_t addr, void *to, size_t len);
/* Anonymous pages, shared with children if @shared */
void *raw_pages(size_t len, bool shared);
/* Returns a userfaultfd, for which faults on the missing pages of this range will wait. */
int raw_watch_pages(void *start, size_t len);

#endif /* SELFTESTS_RAW_H */
