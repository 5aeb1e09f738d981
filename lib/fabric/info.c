// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* fi_getinfo(): what each type of endpoint can do, on each address that suits the caller. */
#include <strings.h>
#include <unistd.h>

#include "fabric/addr.h"
#include "fabric/info.h"
#include "fabric/mr.h"
#include "fabric/nic.h"
#include "fabric/provider.h"

/*
 * The core's private flag for when a utility provider asks what it could wrap.
 * Wrapped answers would be listed first, and so be what programs take.
 */
#define ASKED_BY_UTILITY	(1ULL << 59)

#define MESSAGE_CAPS	(FI_MSG | FI_TAGGED)
#define MESSAGE_SIDES	(FI_SEND | FI_RECV)
#define MEMORY_CAPS	(FI_RMA | FI_ATOMIC)
#define MEMORY_SIDES	(FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define DOMAIN_CAPS	(FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TX_CAPS		(MESSAGE_CAPS | MEMORY_CAPS | FI_SEND | FI_READ | FI_WRITE | FI_FENCE | \
			 FI_NAMED_RX_CTX | FI_TRIGGER)
#define RX_CAPS		(MESSAGE_CAPS | MEMORY_CAPS | FI_RECV | FI_REMOTE_READ | \
			 FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | \
			 FI_RMA_EVENT | FI_TRIGGER | OPTIONAL_CAPS)
#define AV_CAPS		(FI_SHARED_AV | FI_AV_USER_ID)
/* These change what other calls do, so only a caller that names them gets them. */
#define OPTIONAL_CAPS	(FI_SOURCE_ERR | WF_TAGGED_MULTI_RECV)

/* Messages keep their order, and so do one-sided operations, but not one with the other. */
#define MEMORY_ORDER	(FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW | \
			 FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | \
			 FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | \
			 FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)
/* With these a send waits for the one-sided operations before it, so the same holds. */
#define OPTIONAL_ORDER	(FI_ORDER_SAW | FI_ORDER_SAR)

#define PROTOCOL	(FI_PROV_SPECIFIC | 0x77656674)	/* "weft" */
#define TAG_ANY_FORMAT	0xaaaaaaaaaaaaaaaaULL
#define PROGRESS_UNIFIED 3	/* FI_PROGRESS_CONTROL_UNIFIED, which 1.17 lacks */
#define OBJECTS_MAX	32768

/* The abilities of a type of endpoint, narrowed to the hints */

static bool refuse(const char *what)
{
	wf_note(CORE, "cannot meet the hint for %s\n", what);
	return false;
}

/* These read the same field of @want and of @have. */
#define at_most(field)	(want->field <= have->field || refuse(#field))
#define among(field)	(!(want->field & ~have->field) || refuse(#field))

static uint64_t all_caps(enum fi_ep_type type)
{
	uint64_t caps = TX_CAPS | RX_CAPS | DOMAIN_CAPS | AV_CAPS;

	if (FI_MAJOR(fi_version()) == 1)
		caps &= ~WF_TAGGED_MULTI_RECV;
	if (type == WF_EP_STREAM)
		return FI_MSG | MESSAGE_SIDES | DOMAIN_CAPS;
	if (type == FI_EP_DGRAM)
		return caps & ~FI_NAMED_RX_CTX;
	if (type == FI_EP_MSG)
		return caps & ~(FI_DIRECTED_RECV | FI_SOURCE | FI_SOURCE_ERR | FI_NAMED_RX_CTX |
				AV_CAPS);
	return caps;
}

static void describe_domain(struct fi_domain_attr *attr, enum fi_ep_type type)
{
	attr->threading = FI_THREAD_SAFE;
	attr->control_progress = type == FI_EP_MSG ? FI_PROGRESS_MANUAL : FI_PROGRESS_AUTO;
	attr->data_progress = wf_settings.auto_progress ? FI_PROGRESS_AUTO : FI_PROGRESS_MANUAL;
	attr->resource_mgmt = FI_RM_ENABLED;
	attr->av_type = FI_AV_UNSPEC;
	attr->mr_key_size = sizeof(uint64_t);
	attr->cq_data_size = sizeof(uint64_t);
	attr->cq_cnt = OBJECTS_MAX;
	attr->ep_cnt = OBJECTS_MAX;
	attr->tx_ctx_cnt = WF_CONTEXTS_MAX;
	attr->rx_ctx_cnt = WF_CONTEXTS_MAX;
	attr->max_ep_tx_ctx = type == FI_EP_RDM ? WF_CONTEXTS_MAX : 1;
	attr->max_ep_rx_ctx = attr->max_ep_tx_ctx;
	attr->max_ep_stx_ctx = type == WF_EP_STREAM ? 0 : OBJECTS_MAX;
	attr->max_ep_srx_ctx = attr->max_ep_stx_ctx;
	attr->cntr_cnt = OBJECTS_MAX;
	attr->mr_iov_limit = WEFT_REG_VECTOR_MAX;
	attr->caps = all_caps(type) & (DOMAIN_CAPS | AV_CAPS);
	attr->max_err_data = WF_CM_DATA_MAX;
	attr->mr_cnt = OBJECTS_MAX;
}

static void describe_stream(struct fi_info *info)
{
	info->tx_attr->msg_order = FI_ORDER_SAS;
	info->rx_attr->msg_order = FI_ORDER_SAS;
	info->tx_attr->size = WEFT_STREAM_DEPTH_DEFAULT;
	info->rx_attr->size = WEFT_STREAM_DEPTH_DEFAULT;
	info->tx_attr->rma_iov_limit = 0;
	info->domain_attr->control_progress = FI_PROGRESS_MANUAL;
	info->domain_attr->cq_data_size = 0;
}

static void describe(struct fi_info *info, enum fi_ep_type type)
{
	struct fi_ep_attr *ep = info->ep_attr;
	struct fi_tx_attr *tx = info->tx_attr;
	struct fi_rx_attr *rx = info->rx_attr;

	info->caps = all_caps(type);
	tx->msg_order = FI_ORDER_SAS | MEMORY_ORDER;
	tx->inject_size = WEFT_INJECT_MAX;
	tx->size = WF_QUEUE_DEFAULT;
	tx->iov_limit = WEFT_VECTOR_MAX;
	tx->rma_iov_limit = WEFT_VECTOR_MAX;
	rx->msg_order = tx->msg_order;
	rx->size = WF_QUEUE_DEFAULT;
	rx->iov_limit = WEFT_VECTOR_MAX;
	ep->type = type;
	ep->protocol = PROTOCOL;
	ep->protocol_version = 1;
	ep->max_msg_size = type == FI_EP_DGRAM ? WF_DGRAM_MAX : WEFT_LEN_MAX;
	ep->max_order_raw_size = ep->max_msg_size;
	ep->max_order_war_size = ep->max_order_raw_size;
	ep->max_order_waw_size = ep->max_order_raw_size;
	ep->mem_tag_format = TAG_ANY_FORMAT;
	ep->tx_ctx_cnt = 1;
	ep->rx_ctx_cnt = 1;
	describe_domain(info->domain_attr, type);
	if (type == WF_EP_STREAM)
		describe_stream(info);
}

/* A capability that is asked for with none of its sides gets them all. */
static uint64_t with_sides(uint64_t caps)
{
	if ((caps & MESSAGE_CAPS) && !(caps & MESSAGE_SIDES))
		caps |= MESSAGE_SIDES;
	if ((caps & MEMORY_CAPS) && !(caps & MEMORY_SIDES))
		caps |= MEMORY_SIDES;
	return caps;
}

static bool fit_caps(struct fi_info *have, const struct fi_info *want)
{
	uint64_t caps = want->caps;

	/* Some callers name this flag among their capabilities. */
	if ((caps & ~(have->caps | FI_REMOTE_CQ_DATA)) ||
	    ((caps & FI_SOURCE_ERR) && !(caps & FI_SOURCE)))
		return refuse("caps");
	have->caps &= ~OPTIONAL_CAPS;
	if (!caps)
		return true;
	if (!(caps & (MESSAGE_CAPS | MEMORY_CAPS | FI_DIRECTED_RECV | FI_NAMED_RX_CTX)))
		caps |= have->caps & (MESSAGE_CAPS | MEMORY_CAPS);
	have->caps = with_sides(caps) | DOMAIN_CAPS;
	return true;
}

static bool fit_side_caps(uint64_t *have, uint64_t want, uint64_t all)
{
	if (want & ~(all | FI_REMOTE_CQ_DATA))
		return refuse("the caps of a context");
	if (want)
		*have &= with_sides(want);
	return true;
}

static bool fit_depth(size_t *have, size_t want)
{
	if (want > *have)
		*have = want;
	return want <= WEFT_DEPTH_MAX || refuse("size");
}

static bool fit_tclass(uint32_t tclass)
{
	return tclass == FI_TC_UNSPEC || wf_dscp(tclass) || refuse("tclass");
}

static bool fit_tx(struct fi_tx_attr *have, const struct fi_tx_attr *want, uint64_t all)
{
	have->op_flags = want->op_flags;
	have->tclass = want->tclass;
	return fit_side_caps(&have->caps, want->caps, all) && fit_tclass(want->tclass) &&
	       (!(want->op_flags & ~WF_TX_OP_FLAGS) || refuse("op_flags")) &&
	       among(msg_order) && among(comp_order) && at_most(inject_size) &&
	       at_most(iov_limit) && at_most(rma_iov_limit) && fit_depth(&have->size, want->size);
}

static bool fit_rx(struct fi_rx_attr *have, const struct fi_rx_attr *want, uint64_t all)
{
	have->op_flags = want->op_flags;
	return fit_side_caps(&have->caps, want->caps, all) &&
	       (!(want->op_flags & ~WF_RX_OP_FLAGS) || refuse("op_flags")) &&
	       among(msg_order) && among(comp_order) && at_most(iov_limit) &&
	       fit_depth(&have->size, want->size);
}

static bool fit_key(uint8_t **have, size_t *have_size, const uint8_t *key, size_t size)
{
	if (!size)
		return true;
	if (size != sizeof(uint32_t))
		return refuse("auth_key_size");
	*have_size = size;
	if (!key)
		return true;
	*have = malloc(size);
	if (*have)
		memcpy(*have, key, size);
	return *have;
}

/* An endpoint is scalable or has shared contexts, but not both. */
static bool fit_contexts(const struct fi_ep_attr *want, const struct fi_domain_attr *domain)
{
	size_t most = domain->max_ep_tx_ctx;

	if (want->tx_ctx_cnt != FI_SHARED_CONTEXT && want->rx_ctx_cnt != FI_SHARED_CONTEXT)
		return want->tx_ctx_cnt <= most && want->rx_ctx_cnt <= most;
	return domain->max_ep_stx_ctx &&
	       (want->tx_ctx_cnt == FI_SHARED_CONTEXT || want->tx_ctx_cnt <= 1) &&
	       (want->rx_ctx_cnt == FI_SHARED_CONTEXT || want->rx_ctx_cnt <= 1);
}

static bool fit_ep(struct fi_ep_attr *have, const struct fi_ep_attr *want,
		   const struct fi_domain_attr *domain)
{
	if (want->protocol && want->protocol != have->protocol)
		return refuse("protocol");
	if (!fit_contexts(want, domain))
		return refuse("contexts");
	have->tx_ctx_cnt = want->tx_ctx_cnt ?: 1;
	have->rx_ctx_cnt = want->rx_ctx_cnt ?: 1;
	have->mem_tag_format = want->mem_tag_format ?: have->mem_tag_format;
	return at_most(protocol_version) && at_most(max_msg_size) && at_most(max_order_raw_size) &&
	       at_most(max_order_war_size) && at_most(max_order_waw_size) &&
	       fit_key(&have->auth_key, &have->auth_key_size, want->auth_key, want->auth_key_size);
}

/*
 * Whether the user has asked for RDMA, and the node has it. The hardware alone does not decide,
 * or the ranks of one job could get different modes.
 */
static bool rdma_is_chosen(void)
{
	const char *device = getenv("WEFT_RDMA") ?: "", *path = getenv("WEFT_PATH") ?: "";
	bool forced = !strcasecmp(path, "verbs"), open = !*path || !strcasecmp(path, "any");

	return strcmp(device, "off") && (forced || (open && *device)) &&
	       !access("/dev/infiniband", F_OK);
}

/*
 * No mode is needed, and some callers offer bits that they then do not honour. But
 * FI_MR_ALLOCATED is what lets a device that cannot page on demand serve a region.
 */
static int choose_mr_mode(uint32_t version, int offered)
{
	if (offered == FI_MR_BASIC || offered == FI_MR_SCALABLE)
		return offered;
	/* MPICH asks for version 0 first, and reuses the answer with its real one. */
	if (version && version < FI_VERSION(1, 5))
		return FI_MR_SCALABLE;
	return (offered & FI_MR_ALLOCATED) && rdma_is_chosen() ? FI_MR_ALLOCATED : 0;
}

static bool fit_domain(struct fi_domain_attr *have, const struct fi_domain_attr *want)
{
	if (want->threading > FI_THREAD_ENDPOINT || want->av_type > FI_AV_TABLE ||
	    want->control_progress > PROGRESS_UNIFIED || want->data_progress > FI_PROGRESS_MANUAL ||
	    want->resource_mgmt > FI_RM_ENABLED)
		return refuse("a model of the domain");
	have->threading = want->threading ?: have->threading;
	have->control_progress = want->control_progress ?: have->control_progress;
	have->data_progress = want->data_progress ?: have->data_progress;
	have->resource_mgmt = want->resource_mgmt ?: have->resource_mgmt;
	have->av_type = want->av_type;
	have->tclass = want->tclass;
	return at_most(mr_key_size) && at_most(cq_data_size) && at_most(cq_cnt) &&
	       at_most(ep_cnt) && at_most(tx_ctx_cnt) && at_most(rx_ctx_cnt) &&
	       at_most(max_ep_tx_ctx) && at_most(max_ep_rx_ctx) && at_most(max_ep_stx_ctx) &&
	       at_most(max_ep_srx_ctx) && at_most(cntr_cnt) && at_most(mr_iov_limit) &&
	       at_most(mr_cnt) && among(caps) && fit_tclass(want->tclass) &&
	       fit_key(&have->auth_key, &have->auth_key_size, want->auth_key, want->auth_key_size);
}

static void fit_order(struct fi_info *info, const struct fi_info *hints)
{
	uint64_t wanted = (hints->tx_attr ? hints->tx_attr->msg_order : 0) |
			  (hints->rx_attr ? hints->rx_attr->msg_order : 0);

	if ((wanted & OPTIONAL_ORDER) && !wf_is_stream(info)) {
		info->tx_attr->msg_order |= OPTIONAL_ORDER;
		info->rx_attr->msg_order |= OPTIONAL_ORDER;
	}
}

static bool fit(struct fi_info *info, const struct fi_info *hints, uint32_t version)
{
	struct fi_domain_attr *domain = info->domain_attr;
	uint64_t all = info->caps;

	if (!fit_caps(info, hints))
		return false;
	fit_order(info, hints);
	info->tx_attr->caps = info->caps & TX_CAPS;
	info->rx_attr->caps = info->caps & RX_CAPS;
	domain->mr_mode = choose_mr_mode(version,
					 hints->domain_attr ? hints->domain_attr->mr_mode : 0);
	return (!hints->tx_attr || fit_tx(info->tx_attr, hints->tx_attr, all)) &&
	       (!hints->rx_attr || fit_rx(info->rx_attr, hints->rx_attr, all)) &&
	       (!hints->ep_attr || fit_ep(info->ep_attr, hints->ep_attr, domain)) &&
	       (!hints->domain_attr || fit_domain(domain, hints->domain_attr));
}

/* Gives all but addresses and names. -FI_ENODATA: @hints cannot be met with @type. */
static int abilities(uint32_t version, enum fi_ep_type type, const struct fi_info *hints,
		     struct fi_info **out)
{
	struct fi_info *info;

	if (hints->ep_attr && hints->ep_attr->type && hints->ep_attr->type != type)
		return -FI_ENODATA;
	info = fi_allocinfo();
	if (!info)
		return -FI_ENOMEM;
	describe(info, type);
	if (!fit(info, hints, version) ||
	    (type == WF_EP_STREAM && (info->tx_attr->size > WEFT_STREAM_DEPTH_MAX ||
				      info->rx_attr->size > WEFT_STREAM_DEPTH_MAX))) {
		fi_freeinfo(info);
		return -FI_ENODATA;
	}
	*out = info;
	return 0;
}

/* Addresses */

struct query {
	const struct fi_info *hints;
	const struct wf_domain *domain;	/* an open one, that the hints name */
	struct weft_iface *ifaces;
	int iface_count;
	int family;
	struct weft_name src, dest;
	struct wf_addr hinted_dest;
	bool has_dest;
};

static int family_of(const struct weft_name *name)
{
	return wl_ip_is_v4(name->ip) ? AF_INET : AF_INET6;
}

static int read_format(struct query *query)
{
	switch (query->hints->addr_format) {
	case FI_FORMAT_UNSPEC:
	case FI_SOCKADDR:
		query->family = AF_UNSPEC;
		return 0;
	case FI_SOCKADDR_IN:
		query->family = AF_INET;
		return 0;
	case FI_SOCKADDR_IN6:
		query->family = AF_INET6;
		return 0;
	default:
		return -FI_ENODATA;
	}
}

static int read_hinted(struct query *query, const void *addr, size_t len, struct weft_name *name)
{
	if (wf_addr_parse(addr, len, name) || (query->family && query->family != family_of(name)))
		return -FI_ENODATA;
	query->family = family_of(name);
	return 0;
}

static int read_hinted_dest(struct query *query)
{
	const struct fi_info *hints = query->hints;

	if (wf_addr_take(&query->hinted_dest, hints->dest_addr, hints->dest_addrlen,
			 wf_uses_cards(hints)))
		return -FI_ENODATA;
	if (query->hinted_dest.len != WF_CARD_SIZE)
		return read_hinted(query, hints->dest_addr, hints->dest_addrlen, &query->dest);
	/* A card may have addresses of both families. */
	return wf_addr_parse(hints->dest_addr, hints->dest_addrlen, &query->dest);
}

static int read_addresses(struct query *query, const char *node, const char *service,
			  uint64_t flags)
{
	bool names_src = (node || service) && (flags & FI_SOURCE);
	bool names_dest = (node || service) && !names_src;
	const struct fi_info *hints = query->hints;
	int err = read_format(query);

	if (!err && hints->src_addr && !names_src)
		err = read_hinted(query, hints->src_addr, hints->src_addrlen, &query->src);
	if (!err && hints->dest_addr && !names_dest)
		err = read_hinted_dest(query);
	if (!err && names_src)
		err = wf_addr_resolve(node, service, query->family, flags, &query->src);
	if (!err && names_dest)
		err = wf_addr_resolve(node ?: "localhost", service, query->family, flags,
				      &query->dest);
	if (!err && (names_dest || node))
		query->family = family_of(names_dest ? &query->dest : &query->src);
	query->has_dest = names_dest || hints->dest_addr;
	return err;
}

static void put_route_first(struct query *query)
{
	uint8_t src[16];

	if (!query->has_dest || !wl_route_source(query->dest.ip, src))
		return;
	for (int i = 0; i < query->iface_count; i++) {
		struct weft_iface iface = query->ifaces[i];

		if (!memcmp(iface.addr.ip, src, sizeof(src))) {
			memmove(query->ifaces + 1, query->ifaces, i * sizeof(iface));
			query->ifaces[0] = iface;
			return;
		}
	}
}

static int list_ifaces(struct query *query)
{
	int room, count = 16;

	do {
		room = count;
		free(query->ifaces);
		query->ifaces = calloc(room, sizeof(*query->ifaces));
		count = query->ifaces ? weft_ifaces(query->ifaces, room) : -ENOMEM;
	} while (count > room);
	if (count < 0) {
		wf_warn(CORE, "declining: %s\n", count == -ENODEV ?
			"no interface matches WEFT_IFACE or the node's default" : strerror(-count));
		return count == -ENOMEM ? count : -FI_ENODATA;
	}
	query->iface_count = count;
	put_route_first(query);
	return 0;
}

/* Debian gives the host's own name the address 127.0.1.1, which no interface lists. */
static bool has_address(const struct weft_iface *iface, const struct weft_name *name)
{
	bool loopback = wl_ip_is_v4(name->ip) && wl_ip_is_loopback(name->ip);

	return !memcmp(iface->addr.ip, name->ip, loopback ? 13 : sizeof(name->ip));
}

static bool iface_suits(const struct query *query, const struct weft_iface *iface)
{
	const struct fi_domain_attr *domain = query->hints->domain_attr;

	if (query->family && query->family != family_of(&iface->addr))
		return false;
	if (domain && domain->name && strcmp(domain->name, iface->name))
		return false;
	if (query->domain && !has_address(iface, &query->domain->name))
		return false;
	return wl_ip_is_any(query->src.ip) || has_address(iface, &query->src);
}

/*
 * Open MPI spreads its ranks over all answers that look alike. So loopback and the
 * containers' bridge claim to reach other nodes only if the caller has named them,
 * or there is nothing better. Nor do they have a NIC then: OpenSHMEM uses all that do.
 */
static bool reaches_out(const struct query *query, const struct weft_iface *iface)
{
	const struct fi_domain_attr *domain = query->hints->domain_attr;

	return iface->rank <= query->ifaces[0].rank || query->domain || (domain && domain->name) ||
	       !wl_ip_is_any(query->src.ip);
}

static int place_dest(struct fi_info *info, const struct query *query)
{
	if (query->hinted_dest.len != WF_CARD_SIZE)
		return wf_addr_store(&query->dest, &info->dest_addr, &info->dest_addrlen);
	info->dest_addr = malloc(WF_CARD_SIZE);
	info->dest_addrlen = WF_CARD_SIZE;
	if (!info->dest_addr)
		return -FI_ENOMEM;
	return wf_addr_give(&query->hinted_dest, info->dest_addr, &info->dest_addrlen);
}

static int place(struct fi_info *info, const struct query *query, const struct weft_iface *iface)
{
	struct weft_name src = wl_ip_is_any(query->src.ip) ? iface->addr : query->src;
	int err;

	if (reaches_out(query, iface)) {
		info->nic = wf_nic_open(iface->name);
		if (!info->nic)
			return -FI_ENOMEM;
	} else {
		info->caps &= ~FI_REMOTE_COMM;
		info->domain_attr->caps &= ~FI_REMOTE_COMM;
	}
	src.id = query->src.id;
	if (!wf_uses_cards(query->hints) || (query->domain && !query->domain->cards))
		info->addr_format = wl_ip_is_v4(src.ip) ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
	info->handle = query->hints->handle;
	info->fabric_attr->name = strdup(wf_provider.name);
	info->domain_attr->name = strdup(iface->name);
	if (!info->fabric_attr->name || !info->domain_attr->name)
		return -FI_ENOMEM;
	err = wf_addr_store(&src, &info->src_addr, &info->src_addrlen);
	if (!err && query->has_dest)
		err = place_dest(info, query);
	return err;
}

/* An open domain has settled how it makes progress and names memory. */
static bool adopt_domain(struct fi_info *info, const struct query *query)
{
	const struct wf_domain *domain = query->domain;
	struct fi_domain_attr *attr = info->domain_attr;

	if (!attr->mr_mode && (domain->mr_mode & ~query->hints->domain_attr->mr_mode))
		return false;
	if (attr->data_progress == FI_PROGRESS_AUTO && !(domain->flags & WEFT_DOMAIN_AUTO))
		return false;
	attr->mr_mode = attr->mr_mode ?: domain->mr_mode;
	attr->domain = query->hints->domain_attr->domain;
	info->fabric_attr->fabric = &domain->fabric->fid;
	return true;
}

static bool wants_remote(const struct fi_info *hints)
{
	return (hints->caps | (hints->domain_attr ? hints->domain_attr->caps : 0)) & FI_REMOTE_COMM;
}

static int append_type(struct fi_info ***tail, const struct query *query, uint32_t version,
		       enum fi_ep_type type)
{
	struct fi_info *model;
	int err = abilities(version, type, query->hints, &model);

	if (err)
		return err == -FI_ENODATA ? 0 : err;
	for (int i = 0; !err && i < query->iface_count; i++) {
		struct fi_info *info;

		if (!iface_suits(query, &query->ifaces[i]) ||
		    (wants_remote(query->hints) && !reaches_out(query, &query->ifaces[i])))
			continue;
		info = fi_dupinfo(model);
		if (info && query->domain && !adopt_domain(info, query)) {
			fi_freeinfo(info);
			break;
		}
		err = info ? place(info, query, &query->ifaces[i]) : -FI_ENOMEM;
		**tail = info;
		if (info)
			*tail = &info->next;
	}
	fi_freeinfo(model);
	return err;
}

static int answer(const struct query *query, uint32_t version, struct fi_info **out)
{
	static const enum fi_ep_type types[] = { FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM };
	struct fi_info *list = NULL, **tail = &list;
	int err = 0;

	for (size_t i = 0; !err && i < ARRAY_SIZE(types); i++)
		err = append_type(&tail, query, version, types[i]);
	/* A program that takes any type expects completions, which streams do not have. */
	if (!err && wf_is_stream(query->hints) && FI_MAJOR(fi_version()) == 1)
		err = append_type(&tail, query, version, WF_EP_STREAM);
	if (err || !list) {
		fi_freeinfo(list);
		return err ?: -FI_ENODATA;
	}
	*out = list;
	return 0;
}

static bool names_another(struct query *query)
{
	const struct fi_fabric_attr *fabric = query->hints->fabric_attr;
	const struct fi_domain_attr *domain = query->hints->domain_attr;

	if (domain && domain->domain) {
		if (domain->domain->mr != &wf_mr_ops)
			return true;
		query->domain = container_of(domain->domain, struct wf_domain, fid);
	}
	return fabric && fabric->name && strcmp(fabric->name, wf_provider.name);
}

int wf_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
	       const struct fi_info *hints, struct fi_info **info)
{
	static const struct fi_info no_hints;
	struct query query = { .hints = hints ?: &no_hints };
	int err;

	if ((flags & ASKED_BY_UTILITY) || names_another(&query))
		return -FI_ENODATA;
	err = weft_probe();
	if (err) {
		wf_warn(CORE, "declining: %s\n", wf_explain(err));
		return -FI_ENODATA;
	}
	err = read_addresses(&query, node, service, flags);
	if (!err)
		err = list_ifaces(&query);
	if (!err)
		err = answer(&query, version, info);
	free(query.ifaces);
	return err;
}
