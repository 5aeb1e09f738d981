// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The owners of channels. They connect as VCs do, write a pattern to each lane
 * and check that it arrives exactly once and in order.
 */
#include "sim.h"

#define PERIOD		1000003	/* of the pattern: a prime */
#define READ_MAX	4096U
#define ATTEMPTS_MAX	1000
#define REDIAL_DELAY	(5 * MS)

static const struct weft_chan_ops chan_ops;
static const struct weft_caller_ops caller_ops;

static struct sim_vc *vc_of(struct weft_chan *chan)
{
	return container_of(chan, struct sim_vc, chan);
}

/* At least WEFT_SEND_MAX bytes of what @side sends on a lane, from @offset */
static const u8 *pattern(const struct sim_flow *flow, unsigned int side, unsigned int n, u64 offset)
{
	static u8 bytes[PERIOD + WEFT_SEND_MAX];
	static u64 state;
	u64 stream = ((flow - sim.flows) * 2 + side) * WEFT_LANES + n;

	if (!state) {
		for (size_t i = 0; i < sizeof(bytes); i++) {
			state = state * 6364136223846793005 + 1442695040888963407;
			bytes[i] = i < PERIOD ? state >> 56 : bytes[i - PERIOD];
		}
	}
	return bytes + (offset + stream * 7919 + flow->serial * 104729) % PERIOD;
}

static bool has_all(struct sim_flow *flow, unsigned int side)
{
	const struct sim_vc *vc = flow->vc[side];

	if (!vc || !vc->chan.running || vc->records_received < flow->records)
		return false;
	for (unsigned int n = 0; n < WEFT_LANES; n++)
		if (vc->received[n] < flow->stream[!side][n].bytes ||
		    weft_chan_backlog(&vc->chan, n))
			return false;
	return true;
}

static void progress(struct sim_flow *flow)
{
	sim.progress = sim.now;
	if (!flow->finished && has_all(flow, 0) && has_all(flow, 1)) {
		flow->finished = sim.now;
		sim.unfinished--;
	}
}

static bool tell(struct sim_vc *vc, u8 type, u64 serial)
{
	return weft_control_send(vc->caller.link, &(struct weft_record){
		.type = type,
		.flags = vc->chan.arq.encrypted ? WEFT_REC_F_ENCRYPT : 0,
		.from = cpu_to_be32(vc->flow - sim.flows),
		.serial = cpu_to_be64(serial),
		.token = cpu_to_be64(vc->chan.token),
		.echo = cpu_to_be64(vc->chan.peer_token),
	});
}

/* Writing */

static int widen(struct weft_chan *chan)
{
	struct sim_vc *vc = vc_of(chan);

	vc->more = kmalloc((WEFT_LANES - 1) * sizeof(*vc->more), __GFP_ZERO);
	if (!vc->more)
		return -ENOMEM;
	for (unsigned int n = 1; n < WEFT_LANES; n++)
		weft_chan_add_lane(chan, n, &vc->more[n - 1]);
	return 0;
}

static bool write_bytes(struct weft_chan *chan, unsigned int n, const u8 *from, u32 len)
{
	struct weft_draft draft;

	if (!chan->arq.lane[n] && widen(chan))
		return false;

	if (len <= WEFT_FLAT_MAX)
		return !weft_chan_write(chan, n, from, len);
	if (weft_draft_alloc(&draft, &chan->payer, len, weft_chan_layout(chan, n), 0))
		return false;
	weft_draft_write(&draft, from, len);
	weft_chan_splice(chan, n, &draft);
	return true;
}

/* By the short cut, if that takes them, or else the long way */
static bool send_bytes(struct sim_vc *vc, unsigned int n, const u8 *from, u32 len)
{
	struct weft_chan *chan = &vc->chan;
	bool sent;

	if (n == WEFT_LANE_MESSAGE && sim_chance(0.75)) {
		sent = weft_chan_send_lone(chan, from, len, weft_now());
		spin_lock(&chan->lock);
		if (sent)
			return true;
	}
	if (!write_bytes(chan, n, from, len))
		return false;
	weft_chan_pump(chan, weft_now());
	return true;
}

static u32 next_piece(struct sim_vc *vc, unsigned int n)
{
	const struct sim_stream *stream = &vc->flow->stream[vc->side][n];
	u64 left = stream->bytes - vc->sent[n];

	if (!left || weft_chan_backlog(&vc->chan, n) + stream->piece > WEFT_VC_WINDOW)
		return 0;
	if (vc->flow->ping_pong)
		return vc->sent[n] + vc->side * stream->piece <= vc->received[n] ?
		       stream->piece : 0;
	return min(left, sim_chance(0.75) ? stream->piece : 1 + sim_below(stream->piece));
}

/* Returns when to come back, or 0 if the peer's next packet will do. */
static u64 write_lane(struct sim_vc *vc, unsigned int n)
{
	u32 len;

	while ((len = next_piece(vc, n))) {
		u64 due = max(vc->next_write[n], sim.writers_resume);

		if (sim.now < due)
			return due;
		if (!send_bytes(vc, n, pattern(vc->flow, vc->side, n, vc->sent[n]), len))
			return sim.now + MS;
		vc->sent[n] += len;
		vc->next_write[n] = sim.now + vc->flow->stream[vc->side][n].gap;
	}
	return 0;
}

static void write_all(struct sim_event *event)
{
	struct sim_vc *vc = container_of(event, struct sim_vc, write);
	u64 due = 0;

	spin_lock(&vc->chan.transport->lock);
	while (vc->records_sent < vc->flow->records && tell(vc, WEFT_REC_OFFER, vc->records_sent))
		vc->records_sent++;
	if (vc->records_sent < vc->flow->records)
		due = sim.now + WEFT_MEMORY_DELAY * US;
	spin_unlock(&vc->chan.transport->lock);

	spin_lock(&vc->chan.lock);
	for (unsigned int n = 0; n < WEFT_LANES; n++)
		due = weft_sooner(due, write_lane(vc, n));
	spin_unlock(&vc->chan.lock);
	if (due)
		sim_schedule(event, due);
}

static void acked(struct weft_chan *chan)
{
	struct sim_vc *vc = vc_of(chan);
	u64 before = sim.progress;

	sim_schedule(&vc->write, sim.now);
	progress(vc->flow);
	sim.progress = before;
}

/* Reading */

static void deliver(struct weft_chan *chan, unsigned int n, struct weft_span *span)
{
	struct sim_vc *vc = vc_of(chan);
	struct sim_flow *flow = vc->flow;
	u32 len = flow->ring ? min(span->len, flow->ring - vc->unread) : span->len;
	u8 bytes[READ_MAX];

	if (sim.now < sim.readers_resume)
		len = 0;
	vc->unread += flow->ring ? len : 0;
	if ((vc->unread || len < span->len) && !vc->read.slot)
		sim_schedule(&vc->read, max(sim.now + flow->read_delay, sim.readers_resume));

	for (u32 part; len; len -= part) {
		part = min(len, READ_MAX);
		weft_span_read(span, bytes, part);
		if (!sim.forged &&
		    (vc->received[n] + part > flow->stream[!vc->side][n].bytes ||
		     memcmp(bytes, pattern(flow, !vc->side, n, vc->received[n]), part)))
			sim_fail("flow %td, side %u, lane %u: wrong bytes from %llu",
				 flow - sim.flows, vc->side, n, vc->received[n]);
		vc->received[n] += part;
		progress(flow);
	}
}

static void read_all(struct sim_event *event)
{
	struct sim_vc *vc = container_of(event, struct sim_vc, read);

	vc->unread = 0;
	weft_chan_get(&vc->chan);
	spin_lock(&vc->chan.lock);
	for (unsigned int n = 0; n < WEFT_LANES; n++)
		weft_chan_resume(&vc->chan, n);
	weft_chan_finish(&vc->chan, weft_now());
	weft_chan_put(&vc->chan);
}

u64 sim_flow_received(const struct sim_flow *flow, unsigned int side)
{
	u64 bytes = 0;

	for (unsigned int n = 0; flow->vc[side] && n < WEFT_LANES; n++)
		bytes += flow->vc[side]->received[n];
	return bytes;
}

/* Births and deaths, all under the control lock */

static struct sim_vc *vc_create(struct sim_flow *flow, unsigned int side)
{
	struct sim_host *host = flow->host[side];
	struct sim_vc *vc = kmalloc(sizeof(*vc), __GFP_ZERO);

	if (!vc)
		return NULL;

	vc->flow = flow;
	vc->side = side;
	vc->caller.ops = &caller_ops;
	vc->write = (struct sim_event){ .fire = write_all, .host = host };
	vc->read = (struct sim_event){ .fire = read_all, .host = host };
	weft_chan_init(&vc->chan, &host->transport, &chan_ops, &host->transport.payer);
	vc->chan.arq.encrypted = flow->encrypt[side];
	/* A lane that is made later starts at 0. */
	while (flow->first_seq && widen(&vc->chan))
		;
	for (unsigned int n = 0; flow->first_seq && n < WEFT_LANES; n++)
		weft_lane_start(vc->chan.arq.lane[n], flow->first_seq, flow->first_seq);
	sim_check(!weft_chan_hash(&vc->chan));
	list_add(&vc->list, &host->vcs);
	flow->vc[side] = vc;
	return vc;
}

static void vc_open(struct sim_vc *vc, const struct weft_record *record)
{
	spin_lock(&vc->chan.lock);
	vc->chan.arq.encrypted |= record->flags & WEFT_REC_F_ENCRYPT;
	weft_chan_start(&vc->chan, vc->caller.link, vc->caller.locals, be64_to_cpu(record->token));
	spin_unlock(&vc->chan.lock);
	sim_schedule(&vc->write, sim.now);
	progress(vc->flow);
}

static void vc_end(struct sim_vc *vc, int error)
{
	struct sim_flow *flow = vc->flow;

	weft_call_end(&vc->caller);
	weft_chan_unhash(&vc->chan);
	spin_lock(&vc->chan.lock);
	weft_chan_stop(&vc->chan);
	spin_unlock(&vc->chan.lock);
	sim_cancel(&vc->write);
	sim_cancel(&vc->read);
	list_del(&vc->list);

	flow->vc[vc->side] = NULL;
	/* A connect that found no memory is tried again. */
	flow->failures += error != -ENOMEM;
	flow->error = error;
	if (!flow->finished)
		sim_schedule(&flow->dial, sim.now + REDIAL_DELAY);
	weft_chan_put(&vc->chan);
}

static void settle(struct weft_chan *chan)
{
	spin_lock(&chan->transport->lock);
	if (chan->hashed && tell(vc_of(chan), WEFT_REC_CLOSE, 0))
		vc_end(vc_of(chan), chan->error);
	else if (chan->hashed)
		weft_chan_settle_later(chan);
	spin_unlock(&chan->transport->lock);
}

static void release(struct weft_chan *chan)
{
	weft_timer_destroy(&chan->timer);
	kfree(vc_of(chan)->more);
	kfree(vc_of(chan));
}

static void ready(struct weft_caller *caller)
{
	struct sim_vc *vc = container_of(caller, struct sim_vc, caller);

	sim_check(tell(vc, WEFT_REC_CONNECT, vc->flow->serial));
}

static int call(struct sim_vc *vc)
{
	struct sim_flow *flow = vc->flow;
	struct weft_scope scope = sim_scope(flow->host[0], flow->nics[0], flow->only);

	return weft_call(vc->chan.transport, &vc->callee, &scope, &vc->caller, &vc->chan.payer);
}

/* As the module does, it repeats a connect whose link the peer has forgotten. */
static void lost(struct weft_caller *caller, struct weft_link *link, int error)
{
	struct sim_vc *vc = container_of(caller, struct sim_vc, caller);

	if (error == -ECONNRESET && !vc->chan.running && !vc->flow->vc[1]) {
		vc->flow->serial++;
		error = call(vc);
	}
	if (error)
		vc_end(vc, error);
	else if (caller->link)
		weft_link_poke(caller->link);
}

static const struct weft_chan_ops chan_ops = {
	.deliver = deliver,
	.acked = acked,
	.widen = widen,
	.settle = settle,
	.release = release,
};

static const struct weft_caller_ops caller_ops = { .ready = ready, .lost = lost };

static void take_connect(struct weft_link *link, const struct weft_record *record)
{
	struct sim_flow *flow = &sim.flows[be32_to_cpu(record->from) % sim.flow_count];
	struct weft_scope scope = sim_scope(flow->host[1], flow->nics[1], flow->only);
	struct sim_vc *vc;

	if (be64_to_cpu(record->serial) != flow->serial || sim.current != flow->host[1])
		return;
	if (flow->accepted == flow->serial) {
		sim_check(sim.forged);
		return;
	}

	flow->accepted = flow->serial;
	vc = vc_create(flow, 1);
	if (!vc) {
		weft_control_send(link, &(struct weft_record){
			.type = WEFT_REC_CLOSE,
			.reason = WEFT_WHY_MEMORY,
			.echo = record->token,
		});
		return;
	}
	sim_check(weft_link_serves(link, &scope) || sim.forged);
	weft_link_join(link, &vc->caller, weft_pairing_enter(&link->pairing, &scope));
	vc_open(vc, record);
	sim_check(tell(vc, WEFT_REC_ACCEPT, flow->serial));
}

static struct sim_vc *addressee(struct weft_link *link, const struct weft_record *record)
{
	struct weft_chan *chan = weft_chan_find(link->chan.transport, be64_to_cpu(record->echo));
	bool ours = chan && chan->ops == &chan_ops && vc_of(chan)->caller.link == link;

	/* The table keeps it. */
	weft_chan_put(chan);
	return ours ? vc_of(chan) : NULL;
}

void sim_take_record(struct weft_link *link, const struct weft_record *record)
{
	struct sim_vc *vc = addressee(link, record);

	if (record->type == WEFT_REC_CONNECT) {
		take_connect(link, record);
	} else if (vc && record->type == WEFT_REC_CLOSE) {
		vc_end(vc, record->reason == WEFT_WHY_MEMORY ? -ENOMEM : -ECONNABORTED);
	} else if (vc && record->type == WEFT_REC_ACCEPT) {
		sim_check(!vc->chan.running || sim.forged);
		if (!vc->chan.running)
			vc_open(vc, record);
	} else if (vc && record->type == WEFT_REC_OFFER) {
		sim_check(be64_to_cpu(record->serial) == vc->records_received || sim.forged);
		vc->records_received++;
		progress(vc->flow);
	}
}

static struct weft_callee callee_of(const struct sim_flow *flow)
{
	struct weft_callee callee = { .count = 1, .at[0] = flow->dials };

	if (!flow->by_identity)
		return callee;
	callee.node = flow->host[1]->transport.id;
	for (unsigned int n = 0; n < SIM_NICS; n++)
		if (flow->nics[1] & BIT(n))
			callee.at[callee.count++] = sim_address(flow->host[1], n);
	return callee;
}

static void start_call(struct sim_vc *vc)
{
	vc->callee = callee_of(vc->flow);
	if (call(vc))
		vc_end(vc, -ENOMEM);
	else if (vc->caller.link)
		weft_link_run(vc->caller.link);
}

static void dial(struct sim_event *event)
{
	struct sim_flow *flow = container_of(event, struct sim_flow, dial);
	struct weft_transport *t = &flow->host[0]->transport;
	struct sim_vc *vc;

	if (flow->vc[0] || flow->vc[1])
		return;

	if (++flow->serial > ATTEMPTS_MAX)
		sim_fail("flow %td keeps failing: %s", flow - sim.flows, strerror(-flow->error));
	spin_lock(&t->lock);
	vc = vc_create(flow, 0);
	if (vc)
		start_call(vc);
	else
		sim_schedule(event, sim.now + REDIAL_DELAY);
	spin_unlock(&t->lock);
}

/* It connects when the simulator next runs. The caller fills in what it is to send. */
struct sim_flow *sim_flow(unsigned int from, unsigned int to)
{
	struct sim_flow *flow = &sim.flows[sim.flow_count++];

	flow->host[0] = &sim.hosts[from];
	flow->host[1] = &sim.hosts[to];
	flow->dials = sim_address(flow->host[1], 0);
	flow->dial = (struct sim_event){ .fire = dial, .host = flow->host[0] };
	sim_schedule(&flow->dial, sim.now);
	sim.unfinished++;
	return flow;
}

/* Ends both sides, and tells neither's peer. */
void sim_flow_stop(struct sim_flow *flow)
{
	for (unsigned int side = 0; side < 2; side++) {
		sim.current = flow->host[side];
		if (flow->vc[side])
			vc_end(flow->vc[side], 0);
	}
	sim_cancel(&flow->dial);
}
