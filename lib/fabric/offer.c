// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What each type of endpoint can do, narrowed to a caller's hints. */
#include "provider.h"

#define MESSAGE_CAPS	(FI_MSG | FI_TAGGED)
#define MESSAGE_SIDES	(FI_SEND | FI_RECV)
#define MEMORY_CAPS	(FI_RMA | FI_ATOMIC)
#define MEMORY_SIDES	(FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define DOMAIN_CAPS	(FI_LOCAL_COMM | FI_REMOTE_COMM)
#define TX_CAPS		(MESSAGE_CAPS | MEMORY_CAPS | FI_SEND | FI_READ | FI_WRITE | FI_FENCE | \
			 FI_NAMED_RX_CTX)
#define RX_CAPS		(MESSAGE_CAPS | MEMORY_CAPS | FI_RECV | FI_REMOTE_READ | \
			 FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | \
			 FI_RMA_EVENT)

/* Messages keep their order, and so do one-sided operations, but not one with the other. */
#define MEMORY_ORDER	(FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW | \
			 FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | \
			 FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | \
			 FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)

#define PROTOCOL	(FI_PROV_SPECIFIC | 0x77656674)	/* "weft" */
#define TAG_ANY_FORMAT	0xaaaaaaaaaaaaaaaaULL
#define PROGRESS_UNIFIED 3	/* FI_PROGRESS_CONTROL_UNIFIED, which 1.17 lacks */
#define OBJECTS_MAX	32768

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
	uint64_t caps = TX_CAPS | RX_CAPS | DOMAIN_CAPS;

	if (type == WF_EP_STREAM)
		return FI_MSG | MESSAGE_SIDES | DOMAIN_CAPS;
	if (type == FI_EP_DGRAM)
		return caps & ~FI_NAMED_RX_CTX;
	if (type == FI_EP_MSG)
		return caps & ~(FI_DIRECTED_RECV | FI_SOURCE | FI_NAMED_RX_CTX);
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
	attr->cntr_cnt = OBJECTS_MAX;
	attr->mr_iov_limit = WEFT_REG_VECTOR_MAX;
	attr->caps = DOMAIN_CAPS;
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
	if (caps & ~(have->caps | FI_REMOTE_CQ_DATA))
		return refuse("caps");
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

static bool fit_tx(struct fi_tx_attr *have, const struct fi_tx_attr *want, uint64_t all)
{
	have->op_flags = want->op_flags;
	have->tclass = want->tclass;
	return fit_side_caps(&have->caps, want->caps, all) &&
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

static bool fit_ep(struct fi_ep_attr *have, const struct fi_ep_attr *want, size_t contexts)
{
	if (want->protocol && want->protocol != have->protocol)
		return refuse("protocol");
	if (want->tx_ctx_cnt > contexts || want->rx_ctx_cnt > contexts)
		return refuse("contexts");
	have->tx_ctx_cnt = want->tx_ctx_cnt ?: 1;
	have->rx_ctx_cnt = want->rx_ctx_cnt ?: 1;
	have->mem_tag_format = want->mem_tag_format ?: have->mem_tag_format;
	return at_most(protocol_version) && at_most(max_msg_size) && at_most(max_order_raw_size) &&
	       at_most(max_order_war_size) && at_most(max_order_waw_size) &&
	       fit_key(&have->auth_key, &have->auth_key_size, want->auth_key, want->auth_key_size);
}

/* No mode is needed, and some callers offer bits that they then do not honour. */
static int choose_mr_mode(uint32_t version, int offered)
{
	if (offered == FI_MR_BASIC || offered == FI_MR_SCALABLE)
		return offered;
	/* MPICH asks for version 0 first, and reuses the answer with its real one. */
	if (version && version < FI_VERSION(1, 5))
		return FI_MR_SCALABLE;
	return 0;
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
	       at_most(mr_cnt) && among(caps) &&
	       fit_key(&have->auth_key, &have->auth_key_size, want->auth_key, want->auth_key_size);
}

static bool fit(struct fi_info *info, const struct fi_info *hints, uint32_t version)
{
	struct fi_domain_attr *domain = info->domain_attr;
	uint64_t all = info->caps;

	if (!fit_caps(info, hints))
		return false;
	info->tx_attr->caps = info->caps & TX_CAPS;
	info->rx_attr->caps = info->caps & RX_CAPS;
	domain->mr_mode = choose_mr_mode(version,
					 hints->domain_attr ? hints->domain_attr->mr_mode : 0);
	return (!hints->tx_attr || fit_tx(info->tx_attr, hints->tx_attr, all)) &&
	       (!hints->rx_attr || fit_rx(info->rx_attr, hints->rx_attr, all)) &&
	       (!hints->ep_attr || fit_ep(info->ep_attr, hints->ep_attr, domain->max_ep_tx_ctx)) &&
	       (!hints->domain_attr || fit_domain(domain, hints->domain_attr));
}

int wf_offer(uint32_t version, enum fi_ep_type type, const struct fi_info *hints,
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
