// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Address vectors: libfabric's calls. fabric/av_table.c has the entries. */
#include <ctype.h>
#include <stdio.h>

#include "fabric/addr.h"
#include "fabric/av.h"
#include "fabric/av_file.h"
#include "fabric/av_table.h"
#include "fabric/eq.h"
#include "fabric/provider.h"

#define INSERT_FLAGS	(FI_MORE | FI_SYNC_ERR | FI_AV_USER_ID)
#define OPEN_FLAGS	(FI_EVENT | FI_SYMMETRIC | FI_READ | FI_AV_USER_ID)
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

static int batch_begin(struct batch *batch, size_t count)
{
	if ((batch->flags & ~INSERT_FLAGS) ||
	    ((batch->flags & FI_SYNC_ERR) && (batch->av->flags & FI_EVENT)))
		return -FI_EBADFLAGS;
	if (count > INT32_MAX || ((batch->flags & FI_SYNC_ERR) && !batch->context) ||
	    ((batch->flags & FI_AV_USER_ID) && count && !batch->addrs))
		return -FI_EINVAL;
	if (batch->av->flags & FI_READ)
		return -FI_EACCES;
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
	const fi_addr_t *user_id = batch->flags & FI_AV_USER_ID ? &batch->addrs[batch->done] : NULL;
	struct weft_domain *domain = batch->av->domain->weft;
	fi_addr_t addr = FI_ADDR_NOTAVAIL;

	weft_lock(domain);
	err = err ?: wf_av_add(batch->av, given, user_id, &addr);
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
	if (av->flags & FI_READ)
		return -FI_EACCES;
	weft_lock(av->domain->weft);
	for (size_t i = 0; i < count; i++)
		err = wf_av_remove(av, addrs[i]) ?: err;
	return wf_leave(av->domain->weft, err);
}

/* Takes the lock, and finds the entry. */
static int find(struct wf_av *av, fi_addr_t addr, struct wf_av_entry **entry)
{
	int err;

	addr = wf_av_without_context(av, addr);
	weft_lock(av->domain->weft);
	err = wf_av_refresh(av);
	if (err || !wf_av_has(av, addr))
		return err ?: -FI_EINVAL;
	*entry = &av->entries[addr];
	return 0;
}

static int av_lookup(struct fid_av *fid, fi_addr_t addr, void *buf, size_t *len)
{
	struct wf_av_entry *entry;
	int err = find(av_of(fid), addr, &entry) ?: wf_addr_give(&entry->addr, buf, len);

	return wf_leave(av_of(fid)->domain->weft, err == -FI_ETOOSMALL ? 0 : err);
}

static int av_set_user_id(struct fid_av *fid, fi_addr_t addr, fi_addr_t user_id, uint64_t flags)
{
	struct wf_av_entry *entry;
	int err;

	if (flags)
		return -FI_EBADFLAGS;
	err = find(av_of(fid), addr, &entry);
	if (!err)
		entry->user_id = user_id;
	return wf_leave(av_of(fid)->domain->weft, err);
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
	if (av->file) {
		weft_lock(av->domain->weft);
		wf_list_remove(&av->link);
		weft_unlock(av->domain->weft);
		wf_av_file_close(av->file);
	}
	av->domain->users--;
	free(av->entries);
	free(av);
	return 0;
}

static struct fi_ops av_fid_ops = WF_FID_OPS(av_close, av_bind, WF_NOSYS);

/* The table as libfabric 1.20 has it, whichever header this is built with */
static struct {
	size_t size;
	typeof(av_insert) *insert;
	typeof(av_insertsvc) *insertsvc;
	typeof(av_insertsym) *insertsym;
	typeof(av_remove) *remove;
	typeof(av_lookup) *lookup;
	typeof(av_straddr) *straddr;
	void *av_set, *insert_auth_key, *lookup_auth_key;
	typeof(av_set_user_id) *set_user_id;
} av_ops = {
	sizeof(av_ops), av_insert, av_insertsvc, av_insertsym, av_remove, av_lookup, av_straddr,
	WF_NOSYS, WF_NOSYS, WF_NOSYS, av_set_user_id,
};

static int share(struct wf_av *av, struct fi_av_attr *attr)
{
	int err = wf_av_file_open(av->domain->weft, attr->name, attr->flags & FI_READ, &av->file);

	if (err)
		return err;
	attr->map_addr = attr->map_addr ?: wf_av_file_addrs(av->file);
	weft_lock(av->domain->weft);
	wf_list_append(&av->domain->named_avs, &av->link);
	return wf_leave(av->domain->weft, 0);
}

int wf_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **out,
	       void *context)
{
	struct wf_av *av;
	int err;

	if (!attr || attr->type > FI_AV_TABLE || attr->rx_ctx_bits < 0 ||
	    attr->rx_ctx_bits > RX_CTX_BITS_MAX || ((attr->flags & FI_READ) && !attr->name))
		return -FI_EINVAL;
	if (attr->flags & ~OPEN_FLAGS)
		return -FI_ENOSYS;
	av = calloc(1, sizeof(*av));
	if (!av)
		return -FI_ENOMEM;
	av->domain = container_of(domain, struct wf_domain, fid);
	av->rx_ctx_bits = attr->rx_ctx_bits;
	av->flags = attr->flags;
	wf_list_init(&av->eps);
	err = attr->name ? share(av, attr) : 0;
	if (err) {
		free(av);
		return err;
	}
	if (attr->type == FI_AV_UNSPEC)
		attr->type = FI_AV_TABLE;
	av->domain->users++;
	wf_fid_init(&av->fid.fid, FI_CLASS_AV, &av_fid_ops, context);
	av->fid.ops = (void *)&av_ops;
	*out = &av->fid;
	return 0;
}
