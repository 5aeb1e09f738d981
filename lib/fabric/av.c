// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Address vectors. A map is a table too: an address is the lowest index that was free. */
#include <ctype.h>
#include <stdio.h>

#include "fabric/addr.h"
#include "fabric/av.h"
#include "fabric/eq.h"
#include "fabric/peer.h"
#include "fabric/provider.h"

#define INSERT_FLAGS	(FI_MORE | FI_SYNC_ERR)
#define RX_CTX_BITS_MAX	32

/* One call's insertions, and where their results go */
struct batch {
	struct wf_av *av;
	fi_addr_t *addrs;
	uint64_t flags;
	void *context;
	size_t done;
	int inserted;
};

static struct wf_av *av_of(struct fid_av *fid)
{
	return container_of(fid, struct wf_av, fid);
}

static int find_free(struct wf_av *av)
{
	struct wf_av_entry *entries;
	size_t room = av->room ? 2 * av->room : 64;

	while (av->first_free < av->count && av->entries[av->first_free].used)
		av->first_free++;
	if (av->first_free < av->room)
		return 0;
	entries = reallocarray(av->entries, room, sizeof(*entries));
	if (!entries)
		return -FI_ENOMEM;
	av->entries = entries;
	av->room = room;
	return 0;
}

static void drop(struct wf_av *av, fi_addr_t addr)
{
	wf_list_for_each(link, &av->eps)
		wf_peer_removed(container_of(link, struct wf_ep, av_link), addr);
	av->entries[addr].used = false;
	if (addr < av->first_free)
		av->first_free = addr;
}

static int add(struct wf_av *av, const struct wf_addr *given, fi_addr_t *out)
{
	struct weft_name name;
	fi_addr_t addr;
	int err;

	if (wf_addr_parse(given->bytes, given->len, &name) || wl_ip_is_any(name.ip))
		return -FI_EINVAL;
	err = find_free(av);
	if (err)
		return err;
	addr = av->first_free;
	av->entries[addr] = (struct wf_av_entry){ .addr = *given, .used = true };
	if (addr == av->count)
		av->count++;
	wf_list_for_each(link, &av->eps)
		err = err ?: wf_peer_inserted(container_of(link, struct wf_ep, av_link), addr);
	if (err)
		drop(av, addr);
	else
		*out = addr;
	return err;
}

static int batch_begin(struct batch *batch, size_t count)
{
	if ((batch->flags & ~INSERT_FLAGS) ||
	    ((batch->flags & FI_SYNC_ERR) && (batch->av->flags & FI_EVENT)))
		return -FI_EBADFLAGS;
	if (count > INT32_MAX || ((batch->flags & FI_SYNC_ERR) && !batch->context))
		return -FI_EINVAL;
	return (batch->av->flags & FI_EVENT) && !batch->av->eq ? -FI_ENOEQ : 0;
}

static int report(struct batch *batch, int status, uint64_t value)
{
	struct wf_event event = {
		.type = FI_AV_COMPLETE,
		.status = status,
		.fid = &batch->av->fid.fid,
		.context = batch->context,
		.value = value,
	};

	return wf_eq_push(batch->av->eq, &event);
}

/* @err says that @given could not be had. */
static void batch_add(struct batch *batch, const struct wf_addr *given, int err)
{
	struct weft_domain *domain = batch->av->domain->weft;
	fi_addr_t addr = FI_ADDR_NOTAVAIL;

	weft_lock(domain);
	err = err ?: add(batch->av, given, &addr);
	weft_unlock(domain);
	if (batch->addrs)
		batch->addrs[batch->done] = addr;
	if (batch->flags & FI_SYNC_ERR)
		((int *)batch->context)[batch->done] = -err;
	if (err && (batch->av->flags & FI_EVENT))
		report(batch, err, batch->done);
	batch->inserted += !err;
	batch->done++;
}

static int batch_end(struct batch *batch)
{
	return batch->av->flags & FI_EVENT ? report(batch, 0, batch->inserted) : batch->inserted;
}

static int av_insert(struct fid_av *fid, const void *addr, size_t count, fi_addr_t *addrs,
		     uint64_t flags, void *context)
{
	struct batch batch = { av_of(fid), addrs, flags, context, 0, 0 };
	size_t stride = wl_ip_is_v4(batch.av->domain->name.ip) ? sizeof(struct sockaddr_in) :
							       sizeof(struct sockaddr_in6);
	int err = count && !addr ? -FI_EINVAL : batch_begin(&batch, count);
	struct wf_addr given;
	bool cards;

	if (err)
		return err;
	cards = batch.av->domain->cards && count && wf_addr_are_cards(addr, count);
	for (const char *at = addr; batch.done < count;) {
		batch_add(&batch, &given, wf_addr_take(&given, at, SIZE_MAX, cards));
		at += cards ? WF_CARD_SIZE : wf_addr_len(at) ?: stride;
	}
	return batch_end(&batch);
}

static int family_of(const struct wf_av *av)
{
	if (wl_ip_is_any(av->domain->name.ip))
		return AF_UNSPEC;
	return wl_ip_is_v4(av->domain->name.ip) ? AF_INET : AF_INET6;
}

static void add_to_ip(struct weft_name *name, size_t step)
{
	for (int i = sizeof(name->ip) - 1; i >= 0 && step; i--) {
		step += name->ip[i];
		name->ip[i] = step & 0xff;
		step >>= 8;
	}
}

/* The node @step after @node: the next address, or "node08" after "node07". */
static int resolve_nth(const struct wf_av *av, const char *node, size_t step, const char *service,
		       struct weft_name *name)
{
	size_t stem = strlen(node);
	char next[FI_PATH_MAX];
	int err;

	if (!wf_addr_resolve(node, service, AF_UNSPEC, FI_NUMERICHOST, name)) {
		add_to_ip(name, step);
		return 0;
	}
	while (stem && isdigit((unsigned char)node[stem - 1]))
		stem--;
	if (step) {
		if (!node[stem] ||
		    snprintf(next, sizeof(next), "%.*s%0*llu", (int)stem, node,
			     (int)strlen(node + stem),
			     strtoull(node + stem, NULL, 10) + step) >= (int)sizeof(next))
			return -FI_EINVAL;
		node = next;
	}
	err = wf_addr_resolve(node, service, family_of(av), 0, name);
	return err ? -FI_EADDRNOTAVAIL : 0;
}

static int av_insertsym(struct fid_av *fid, const char *node, size_t node_count,
			const char *service, size_t service_count, fi_addr_t *addrs, uint64_t flags,
			void *context)
{
	struct batch batch = { av_of(fid), addrs, flags, context, 0, 0 };
	size_t count;
	int err;

	if (!node || __builtin_mul_overflow(node_count, service_count, &count))
		return -FI_EINVAL;
	err = batch_begin(&batch, count);
	if (err)
		return err;
	for (size_t n = 0; count && n < node_count; n++) {
		struct weft_name name = {};
		struct wf_addr given;

		err = resolve_nth(batch.av, node, n, service, &name);
		for (size_t s = 0; s < service_count; s++, name.id++)
			batch_add(&batch, &given,
				  err ?: wf_addr_from_name(&given, &name) ? -FI_EINVAL : 0);
	}
	return batch_end(&batch);
}

static int av_insertsvc(struct fid_av *fid, const char *node, const char *service, fi_addr_t *addr,
			uint64_t flags, void *context)
{
	return av_insertsym(fid, node, 1, service, 1, addr, flags, context);
}

static int av_remove(struct fid_av *fid, fi_addr_t *addrs, size_t count, uint64_t flags)
{
	struct wf_av *av = av_of(fid);
	int err = 0;

	if (flags)
		return -FI_EBADFLAGS;
	weft_lock(av->domain->weft);
	for (size_t i = 0; i < count; i++) {
		if (wf_av_has(av, addrs[i]))
			drop(av, addrs[i]);
		else
			err = -FI_EINVAL;
	}
	return wf_leave(av->domain->weft, err);
}

static int av_lookup(struct fid_av *fid, fi_addr_t addr, void *buf, size_t *len)
{
	struct wf_av *av = av_of(fid);
	int err = -FI_EINVAL;

	addr = wf_av_without_context(av, addr);
	weft_lock(av->domain->weft);
	if (wf_av_has(av, addr))
		err = wf_addr_give(&av->entries[addr].addr, buf, len);
	return wf_leave(av->domain->weft, err == -FI_ETOOSMALL ? 0 : err);
}

static const char *av_straddr(struct fid_av *fid, const void *addr, char *buf, size_t *len)
{
	char text[WEFT_NAME_STRLEN];
	struct weft_name name;

	if (wf_addr_parse(addr, SIZE_MAX, &name))
		return NULL;
	*len = 1 + snprintf(buf, buf ? *len : 0, "fi_sockaddr_in%s://%s",
			    wl_ip_is_v4(name.ip) ? "" : "6", weft_name_format(&name, text));
	return buf;
}

static int av_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct wf_av *av = container_of(fid, struct wf_av, fid.fid);

	return flags ? -FI_EINVAL : wf_eq_bind(&av->eq, other, NULL, 0);
}

static int av_close(struct fid *fid)
{
	struct wf_av *av = container_of(fid, struct wf_av, fid.fid);

	if (av->users)
		return -FI_EBUSY;
	wf_eq_unbind(av->eq, fid, NULL);
	av->domain->users--;
	free(av->entries);
	free(av);
	return 0;
}

static struct fi_ops av_fid_ops = WF_FID_OPS(av_close, av_bind, WF_NOSYS);

static struct fi_ops_av av_ops = {
	.size = offsetof(struct fi_ops_av, av_set),
	.insert = av_insert,
	.insertsvc = av_insertsvc,
	.insertsym = av_insertsym,
	.remove = av_remove,
	.lookup = av_lookup,
	.straddr = av_straddr,
};

int wf_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **out,
	       void *context)
{
	struct wf_av *av;

	if (!attr || attr->type > FI_AV_TABLE || attr->rx_ctx_bits < 0 ||
	    attr->rx_ctx_bits > RX_CTX_BITS_MAX)
		return -FI_EINVAL;
	if (attr->name || (attr->flags & ~(FI_EVENT | FI_SYMMETRIC)))
		return -FI_ENOSYS;
	av = calloc(1, sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;
	av->domain = container_of(domain, struct wf_domain, fid);
	av->domain->users++;
	av->rx_ctx_bits = attr->rx_ctx_bits;
	av->flags = attr->flags;
	wf_list_init(&av->eps);
	wf_fid_init(&av->fid.fid, FI_CLASS_AV, &av_fid_ops, context);
	av->fid.ops = &av_ops;
	*out = &av->fid;
	return 0;
}
