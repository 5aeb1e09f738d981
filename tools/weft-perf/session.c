// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Opening a provider, each in the cheapest way that libfabric offers. */
#include <endian.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>

#include "perf.h"

#define ALIGNMENT	4096
#define CHECK_ROOM	(256U << 10)
#define IDLE_POLLS	(1U << 20)	/* between looks at the control socket */

struct card {
	uint64_t key;
	uint64_t base;
	char name[ADDRESS_MAX];
};

void check_call(ssize_t ret, const char *what)
{
	if (ret < 0)
		die("%s: %s", what, fi_strerror(-ret));
}

static void *zeroed(size_t size)
{
	void *memory;

	if (posix_memalign(&memory, ALIGNMENT, size))
		die("cannot allocate %zu bytes", size);
	return memset(memory, 0, size);
}

bool session_has_provider(const char *name)
{
	struct fi_info *hints = fi_allocinfo(), *info = NULL;
	bool found = false;

	if (hints) {
		hints->fabric_attr->prov_name = strdup(name);
		found = !fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info);
	}
	fi_freeinfo(info);
	fi_freeinfo(hints);
	return found;
}

static int find_provider(struct session *s)
{
	static const uint64_t caps[OPS] = {
		[OP_PUT] = FI_RMA, [OP_GET] = FI_RMA, [OP_ATOMIC] = FI_ATOMIC,
	};
	/* That one takes an address for a name, which the two sides would share. */
	const char *source = strcmp(s->setup.provider, "shm") ? control_local_ip() : NULL;
	struct fi_info *hints = fi_allocinfo();
	int err;

	if (!hints)
		return -FI_ENOMEM;
	hints->caps = FI_TAGGED | caps[s->setup.op];
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED |
				      FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup(s->setup.provider);
	err = fi_getinfo(FI_VERSION(1, 17), source, NULL, source ? FI_SOURCE : 0, hints, &s->info);
	fi_freeinfo(hints);
	return err;
}

static void open_endpoint(struct session *s, struct fid_ep **ep)
{
	check_call(fi_endpoint(s->domain, s->info, ep, NULL), "fi_endpoint");
	check_call(fi_ep_bind(*ep, &s->av->fid, 0), "fi_ep_bind");
	check_call(fi_ep_bind(*ep, &s->cq->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
	check_call(fi_enable(*ep), "fi_enable");
}

static void open_objects(struct session *s)
{
	struct fi_cq_attr cq = { .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_NONE };
	struct fi_av_attr av = { .type = FI_AV_TABLE };

	check_call(fi_fabric(s->info->fabric_attr, &s->fabric, NULL), "fi_fabric");
	check_call(fi_domain(s->fabric, s->info, &s->domain, NULL), "fi_domain");
	check_call(fi_av_open(s->domain, &av, &s->av, NULL), "fi_av_open");
	check_call(fi_cq_open(s->domain, &cq, &s->cq, NULL), "fi_cq_open");
	open_endpoint(s, &s->ep);

	s->crowd = zeroed((s->setup.peers + 1) * sizeof(struct fid_ep *));
	for (uint32_t i = 0; !s->client && i < s->setup.peers; i++)
		open_endpoint(s, &s->crowd[i]);
}

/* Only what must be is registered, since other providers pin it. */
static void open_buffers(struct session *s)
{
	size_t half = (s->setup.size + CHECK_ROOM) & ~(size_t)(ALIGNMENT - 1);
	bool local = s->info->domain_attr->mr_mode & FI_MR_LOCAL;
	uint64_t access = FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;

	s->in = zeroed(2 * half);
	s->out = s->in + half;
	s->room = half;
	s->contexts = zeroed((2 * WINDOW + s->setup.unmatched) * sizeof(*s->contexts));
	if (!local && (s->client || s->setup.op == OP_MSG))
		return;
	check_call(fi_mr_reg(s->domain, s->in, local ? 2 * half : half, access, 0, 1, 0, &s->mr,
			     NULL), "fi_mr_reg");
	s->desc = fi_mr_desc(s->mr);
}

static void swap_cards(struct session *s)
{
	struct card card = { .key = s->mr ? htobe64(fi_mr_key(s->mr)) : 0 };
	size_t len = sizeof(card.name) - 1;

	if (s->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR)
		card.base = htobe64((uintptr_t)s->in);
	check_call(fi_getname(&s->ep->fid, card.name, &len), "fi_getname");
	control_send(&card, sizeof(card));
	control_recv(&card, sizeof(card));

	card.name[sizeof(card.name) - 1] = '\0';
	s->peer_key = be64toh(card.key);
	s->peer_base = be64toh(card.base);
	if (fi_av_insert(s->av, card.name, 1, &s->peer, 0, NULL) != 1)
		die("%s does not take the other side's address", s->setup.provider);
}

/* Fails, on both sides, if either does not have a provider that can do the operation. */
int session_open(struct session *s, const struct setup *setup, bool client)
{
	uint32_t mine, theirs;

	*s = (struct session){ .setup = *setup, .client = client };
	mine = -find_provider(s);
	control_send_words(&mine, 1);
	control_recv_words(&theirs, 1);
	if (mine || theirs) {
		fi_freeinfo(s->info);
		return -(int)(mine ?: theirs);
	}

	open_objects(s);
	open_buffers(s);
	swap_cards(s);
	round_populate(s);
	return 0;
}

void session_close(struct session *s)
{
	for (struct fid_ep **ep = s->crowd; *ep; ep++)
		fi_close(&(*ep)->fid);
	fi_close(&s->ep->fid);
	if (s->mr)
		fi_close(&s->mr->fid);
	fi_close(&s->cq->fid);
	fi_close(&s->av->fid);
	fi_close(&s->domain->fid);
	fi_close(&s->fabric->fid);
	fi_freeinfo(s->info);
	free(s->crowd);
	free(s->contexts);
	free(s->in);
}

/* Makes progress, and takes no completion. */
void session_tend(struct session *s)
{
	fi_cq_read(s->cq, NULL, 0);
}

void session_progress(struct session *s)
{
	static unsigned int idle;
	struct fi_cq_msg_entry entries[WINDOW];
	ssize_t count = fi_cq_read(s->cq, entries, WINDOW);

	if (count == -FI_EAGAIN) {
		if (++idle % IDLE_POLLS == 0)
			control_check_alive();
		return;
	}
	if (count == -FI_EAVAIL) {
		struct fi_cq_err_entry error = {};

		fi_cq_readerr(s->cq, &error, 0);
		die("%s: an operation failed: %s", s->setup.provider, fi_strerror(error.err));
	}

	check_call(count, "fi_cq_read");
	idle = 0;
	for (ssize_t i = 0; i < count; i++) {
		if (entries[i].flags & FI_RECV) {
			s->received++;
			s->bytes += entries[i].len;
		} else {
			s->sent++;
		}
	}
}
