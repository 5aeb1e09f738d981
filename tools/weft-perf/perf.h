/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * weft-perf: the client decides everything, and tells the server over a TCP
 * socket. Only what is measured goes over the fabric.
 */
#ifndef WEFT_PERF_H
#define WEFT_PERF_H

#include <rdma/fabric.h>
#include <stdbool.h>
#include <stdint.h>

#define PROVIDER_MAX	64
#define ADDRESS_MAX	256
#define SIZE_LIMIT	(1U << 30)
#define COUNT_LIMIT	(1U << 24)
#define CROWD_LIMIT	20000U
#define WINDOW		64

enum op { OP_MSG, OP_PUT, OP_GET, OP_ATOMIC, OPS };

enum mode {
	MODE_LATENCY,		/* one at a time */
	MODE_STREAM,		/* a window of them */
	MODE_CHECK,		/* a window of them, with new data that is compared */
};

struct setup {
	char provider[PROVIDER_MAX];
	uint32_t op;
	uint32_t size;		/* the largest */
	uint32_t peers;		/* idle ones, that the client has besides */
	uint32_t unmatched;	/* receives that each side posts in vain */
};

struct round {
	uint32_t mode;
	uint32_t size;
	uint32_t count;
};

/* One provider's endpoint, connected to the other side's. */
struct session {
	struct setup setup;
	bool client;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fid_ep **crowd;
	struct fid_mr *mr;
	void *desc;
	fi_addr_t peer;
	uint64_t peer_key;
	uint64_t peer_base;	/* of its @in */
	char *in;		/* also the target of one-sided operations */
	char *out;
	size_t room;		/* in each of those */
	size_t offset;		/* of the next operation in them */
	uint64_t bytes;		/* received so far */
	struct fi_context2 *contexts;
	uint64_t sent;		/* completions so far */
	uint64_t received;
};

struct result {
	const char *provider;
	enum op op;
	uint32_t size;
	double mean;		/* microseconds, like the next three */
	double median;
	double p99;		/* NAN if there are too few samples, like the next */
	double p999;
	double rate;		/* operations a second, streaming */
	double cpu;		/* microseconds of the client's machine for each of those */
};

extern const char *const op_names[OPS];

/* main.c */
void die(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

/* control.c */
void control_listen(const char *port);
void control_connect(const char *host, const char *port);
const char *control_local_ip(void);
void control_send(const void *data, size_t len);
void control_recv(void *data, size_t len);
void control_send_words(const uint32_t *words, size_t count);
void control_recv_words(uint32_t *words, size_t count);
bool control_is_readable(void);
void control_check_alive(void);

/* session.c */
bool session_has_provider(const char *name);
int session_open(struct session *s, const struct setup *setup, bool client);
void session_close(struct session *s);
void session_tend(struct session *s);
void session_progress(struct session *s);
void check_call(ssize_t ret, const char *what);

/* round.c */
uint64_t now_ns(void);
uint64_t round_run(struct session *s, const struct round *round, uint32_t *samples);
void round_populate(struct session *s);

/* report.c */
void report_begin(bool json);
void report_result(const struct result *result);
void report_end(void);

#endif /* WEFT_PERF_H */
