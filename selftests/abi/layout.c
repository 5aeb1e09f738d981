// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Pins the ABI. Programs that are already built depend on every number here:
 * add lines for new fields, and change none but the size of a structure that
 * grows at its end.
 */
#include <kselftest_harness.h>
#include <stddef.h>

#include "uapi/weft_admin.h"

#define OBJECT(type)		(*(struct weft_##type *)NULL)
#define SIZE(type, size)	{ #type, true, 0, sizeof(OBJECT(type)), 0, size }
#define FIELD(type, field, offset, size) \
	{ #type "." #field, false, offsetof(struct weft_##type, field), \
	  sizeof(OBJECT(type).field), offset, size }

static const struct pin {
	const char *name;
	bool whole;
	size_t offset;
	size_t size;
	size_t pinned_offset;
	size_t pinned_size;
} pins[] = {
	SIZE(addr, 24),
	FIELD(addr, ip, 0, 16),
	FIELD(addr, id, 16, 4),
	FIELD(addr, reserved, 20, 4),

	SIZE(attach, 64),
	FIELD(attach, abi, 0, 4),
	FIELD(attach, flags, 4, 4),
	FIELD(attach, ptag, 8, 4),
	FIELD(attach, sq_size, 12, 4),
	FIELD(attach, rx_size, 16, 4),
	FIELD(attach, cq_entries, 20, 4),
	FIELD(attach, node, 24, 8),
	FIELD(attach, map, 32, 8),
	FIELD(attach, map_size, 40, 8),
	FIELD(attach, bell_offset, 48, 4),
	FIELD(attach, cq_offset, 52, 4),
	FIELD(attach, sq_offset, 56, 4),
	FIELD(attach, rx_offset, 60, 4),

	SIZE(local, 24),
	FIELD(local, ip, 0, 16),
	FIELD(local, ifindex, 16, 4),
	FIELD(local, reserved, 20, 4),

	SIZE(locals, 392),
	FIELD(locals, count, 0, 4),
	FIELD(locals, flags, 4, 4),
	FIELD(locals, at, 8, 384),

	SIZE(id_range, 8),
	FIELD(id_range, base, 0, 4),
	FIELD(id_range, count, 4, 4),

	SIZE(id_enable, 36),
	FIELD(id_enable, id, 0, 4),
	FIELD(id_enable, counter, 4, 4),
	FIELD(id_enable, name, 8, 16),
	FIELD(id_enable, credit, 24, 4),
	FIELD(id_enable, dscp, 28, 4),
	FIELD(id_enable, offset, 32, 4),

	SIZE(dgram_post, 168),
	FIELD(dgram_post, post, 0, 8),
	FIELD(dgram_post, id, 8, 4),
	FIELD(dgram_post, flags, 12, 2),
	FIELD(dgram_post, len, 14, 2),
	FIELD(dgram_post, peer, 16, 24),
	FIELD(dgram_post, data, 40, 128),

	SIZE(dgram_test, 192),
	FIELD(dgram_test, post, 0, 8),
	FIELD(dgram_test, flags, 8, 4),
	FIELD(dgram_test, timeout_ms, 12, 4),
	FIELD(dgram_test, id, 16, 4),
	FIELD(dgram_test, state, 20, 2),
	FIELD(dgram_test, len, 22, 2),
	FIELD(dgram_test, error, 24, 4),
	FIELD(dgram_test, reserved, 28, 4),
	FIELD(dgram_test, node, 32, 8),
	FIELD(dgram_test, peer, 40, 24),
	FIELD(dgram_test, data, 64, 128),

	SIZE(dgram_cancel, 8),
	FIELD(dgram_cancel, post, 0, 8),

	SIZE(vc_connect, 160),
	FIELD(vc_connect, id, 0, 4),
	FIELD(vc_connect, path, 4, 4),
	FIELD(vc_connect, peer, 8, 24),
	FIELD(vc_connect, vc, 32, 4),
	FIELD(vc_connect, other_count, 36, 4),
	FIELD(vc_connect, node, 40, 8),
	FIELD(vc_connect, others, 48, 112),

	SIZE(vc_handle, 8),
	FIELD(vc_handle, vc, 0, 4),
	FIELD(vc_handle, flags, 4, 4),

	SIZE(vc_map, 24),
	FIELD(vc_map, vc, 0, 4),
	FIELD(vc_map, bell_offset, 4, 4),
	FIELD(vc_map, map, 8, 8),
	FIELD(vc_map, map_size, 16, 8),

	SIZE(iov, 16),
	FIELD(iov, base, 0, 8),
	FIELD(iov, len, 8, 8),

	SIZE(vc_send, 24),
	FIELD(vc_send, vc, 0, 4),
	FIELD(vc_send, flags, 4, 2),
	FIELD(vc_send, iov_count, 6, 2),
	FIELD(vc_send, iov, 8, 8),
	FIELD(vc_send, cookie, 16, 8),

	SIZE(vc_poll, 16),
	FIELD(vc_poll, vc, 0, 4),
	FIELD(vc_poll, flags, 4, 4),
	FIELD(vc_poll, moved, 8, 4),
	FIELD(vc_poll, crowded, 12, 4),

	SIZE(mr_spec, 32),
	FIELD(mr_spec, iov, 0, 8),
	FIELD(mr_spec, iov_count, 8, 4),
	FIELD(mr_spec, flags, 12, 4),
	FIELD(mr_spec, base, 16, 8),
	FIELD(mr_spec, key, 24, 8),

	SIZE(mr_key, 8),
	FIELD(mr_key, key, 0, 8),

	SIZE(mr_counter, 16),
	FIELD(mr_counter, key, 0, 8),
	FIELD(mr_counter, counter, 8, 4),
	FIELD(mr_counter, reserved, 12, 4),

	SIZE(rma, 88),
	FIELD(rma, vc, 0, 4),
	FIELD(rma, op, 4, 1),
	FIELD(rma, flags, 5, 1),
	FIELD(rma, atomic, 6, 1),
	FIELD(rma, type, 7, 1),
	FIELD(rma, key, 8, 8),
	FIELD(rma, addr, 16, 8),
	FIELD(rma, span, 24, 8),
	FIELD(rma, offset, 32, 8),
	FIELD(rma, len, 40, 4),
	FIELD(rma, reserved, 44, 4),
	FIELD(rma, source, 48, 8),
	FIELD(rma, compare, 56, 8),
	FIELD(rma, result, 64, 8),
	FIELD(rma, data, 72, 8),
	FIELD(rma, cookie, 80, 8),

	SIZE(traffic, 64),
	FIELD(traffic, tx_messages, 0, 8),
	FIELD(traffic, tx_bytes, 8, 8),
	FIELD(traffic, rx_messages, 16, 8),
	FIELD(traffic, rx_bytes, 24, 8),
	FIELD(traffic, puts, 32, 8),
	FIELD(traffic, put_bytes, 40, 8),
	FIELD(traffic, gets, 48, 8),
	FIELD(traffic, get_bytes, 56, 8),

	SIZE(remote_count, 16),
	FIELD(remote_count, reads, 0, 8),
	FIELD(remote_count, writes, 8, 8),

	SIZE(tally, 8),
	FIELD(tally, sent, 0, 4),
	FIELD(tally, taken, 4, 4),

	SIZE(ctl, 8064),
	FIELD(ctl, rx_tail, 0, 4),
	FIELD(ctl, cq_tail, 4, 4),
	FIELD(ctl, dgrams_ready, 8, 4),
	FIELD(ctl, remote_events, 12, 4),
	FIELD(ctl, dead, 16, 4),
	FIELD(ctl, quota_hit, 20, 4),
	FIELD(ctl, reserved0, 24, 104),
	FIELD(ctl, sq_head, 128, 4),
	FIELD(ctl, reserved1, 132, 124),
	FIELD(ctl, sq_flags, 256, 4),
	FIELD(ctl, reserved2, 260, 124),
	FIELD(ctl, sq_tail, 384, 4),
	FIELD(ctl, reserved3, 388, 124),
	FIELD(ctl, rx_head, 512, 4),
	FIELD(ctl, cq_head, 516, 4),
	FIELD(ctl, remote_seen, 520, 4),
	FIELD(ctl, reserved4, 524, 116),
	FIELD(ctl, traffic, 640, 192),
	FIELD(ctl, held_bytes, 832, 8),
	FIELD(ctl, held_from, 840, 4),
	FIELD(ctl, reserved5, 844, 52),
	FIELD(ctl, remote, 896, 2048),
	FIELD(ctl, tallies, 2944, 4096),
	FIELD(ctl, offers, 7040, 1024),

	SIZE(offer, 32),
	FIELD(offer, key, 0, 4),
	FIELD(offer, users, 4, 4),
	FIELD(offer, vc, 8, 4),
	FIELD(offer, flags, 12, 4),
	FIELD(offer, start, 16, 8),
	FIELD(offer, base, 24, 4),
	FIELD(offer, len, 28, 4),

	SIZE(bell, 768),
	FIELD(bell, sleeping, 0, 4),
	FIELD(bell, reserved0, 4, 124),
	FIELD(bell, summary, 128, 8),
	FIELD(bell, reserved1, 136, 120),
	FIELD(bell, ready, 256, 512),

	SIZE(sqe, 16),
	FIELD(sqe, vc, 0, 4),
	FIELD(sqe, op, 4, 1),
	FIELD(sqe, flags, 5, 1),
	FIELD(sqe, len, 6, 2),
	FIELD(sqe, cookie, 8, 8),

	SIZE(cqe, 16),
	FIELD(cqe, cookie, 0, 8),
	FIELD(cqe, status, 8, 4),
	FIELD(cqe, vc, 12, 4),

	SIZE(rxe, 8),
	FIELD(rxe, vc, 0, 4),
	FIELD(rxe, type, 4, 2),
	FIELD(rxe, len, 6, 2),

	SIZE(rx_open, 72),
	FIELD(rx_open, id, 0, 4),
	FIELD(rx_open, path, 4, 2),
	FIELD(rx_open, flags, 6, 2),
	FIELD(rx_open, node, 8, 8),
	FIELD(rx_open, peer, 16, 24),
	FIELD(rx_open, name, 40, 16),
	FIELD(rx_open, peer_vc, 56, 4),
	FIELD(rx_open, epoch, 60, 4),
	FIELD(rx_open, credit, 64, 4),
	FIELD(rx_open, offset, 68, 4),

	SIZE(rx_close, 32),
	FIELD(rx_close, error, 0, 4),
	FIELD(rx_close, flags, 4, 4),
	FIELD(rx_close, node, 8, 8),
	FIELD(rx_close, tally, 16, 8),
	FIELD(rx_close, acked, 24, 4),
	FIELD(rx_close, reserved, 28, 4),

	SIZE(rx_write, 32),
	FIELD(rx_write, key, 0, 8),
	FIELD(rx_write, addr, 8, 8),
	FIELD(rx_write, span, 16, 8),
	FIELD(rx_write, data, 24, 8),

	SIZE(tunables, 216),
	FIELD(tunables, death_ms, 0, 4),
	FIELD(tunables, linger_ms, 4, 4),
	FIELD(tunables, iface, 8, 64),
	FIELD(tunables, dscp, 72, 4),
	FIELD(tunables, encrypt, 76, 4),
	FIELD(tunables, user_limit, 80, 128),
	FIELD(tunables, user_namespaces, 208, 4),
	FIELD(tunables, reserved, 212, 4),

	SIZE(node_info, 848),
	FIELD(node_info, abi, 0, 4),
	FIELD(node_info, wire_version, 4, 2),
	FIELD(node_info, port, 6, 2),
	FIELD(node_info, flags, 8, 8),
	FIELD(node_info, node, 16, 8),
	FIELD(node_info, keys, 24, 2),
	FIELD(node_info, key_source, 26, 2),
	FIELD(node_info, links, 28, 4),
	FIELD(node_info, fingerprint, 32, 16),
	FIELD(node_info, stat, 48, 384),
	FIELD(node_info, traffic, 432, 192),
	FIELD(node_info, tunables, 624, 216),
	FIELD(node_info, kept_to, 840, 4),
	FIELD(node_info, reserved, 844, 4),

	SIZE(keys, 40),
	FIELD(keys, count, 0, 4),
	FIELD(keys, reserved, 4, 4),
	FIELD(keys, key, 8, 32),

	SIZE(job_spec, 472),
	FIELD(job_spec, ptag, 0, 4),
	FIELD(job_spec, user_count, 4, 4),
	FIELD(job_spec, cookie, 8, 8),
	FIELD(job_spec, users, 16, 64),
	FIELD(job_spec, limit, 80, 128),
	FIELD(job_spec, flags, 208, 4),
	FIELD(job_spec, cgroup_count, 212, 4),
	FIELD(job_spec, cgroups, 216, 256),

	SIZE(job_name, 8),
	FIELD(job_name, ptag, 0, 4),
	FIELD(job_name, reserved, 4, 4),

	SIZE(list, 24),
	FIELD(list, kind, 0, 4),
	FIELD(list, entry_size, 4, 4),
	FIELD(list, skip, 8, 4),
	FIELD(list, count, 12, 4),
	FIELD(list, entries, 16, 8),

	SIZE(job_info, 600),
	FIELD(job_info, spec, 0, 472),
	FIELD(job_info, used, 472, 128),

	SIZE(cdm_info, 256),
	FIELD(cdm_info, serial, 0, 8),
	FIELD(cdm_info, ptag, 8, 4),
	FIELD(cdm_info, uid, 12, 4),
	FIELD(cdm_info, pid, 16, 4),
	FIELD(cdm_info, ids, 20, 4),
	FIELD(cdm_info, first_id, 24, 4),
	FIELD(cdm_info, vcs, 28, 4),
	FIELD(cdm_info, mrs, 32, 4),
	FIELD(cdm_info, dgrams, 36, 4),
	FIELD(cdm_info, sq_bytes, 40, 4),
	FIELD(cdm_info, rx_bytes, 44, 4),
	FIELD(cdm_info, comm, 48, 16),
	FIELD(cdm_info, traffic, 64, 192),

	SIZE(vc_info, 80),
	FIELD(vc_info, cdm, 0, 8),
	FIELD(vc_info, node, 8, 8),
	FIELD(vc_info, peer, 16, 24),
	FIELD(vc_info, id, 40, 4),
	FIELD(vc_info, ptag, 44, 4),
	FIELD(vc_info, path, 48, 2),
	FIELD(vc_info, state, 50, 2),
	FIELD(vc_info, waits, 52, 4),
	FIELD(vc_info, unacked_bytes, 56, 4),
	FIELD(vc_info, unacked_ms, 60, 4),
	FIELD(vc_info, error, 64, 4),
	FIELD(vc_info, flags, 68, 4),
	FIELD(vc_info, link, 72, 8),

	SIZE(rail_figures, 24),
	FIELD(rail_figures, rtt_us, 0, 4),
	FIELD(rail_figures, cwnd, 4, 4),
	FIELD(rail_figures, mtu, 8, 4),
	FIELD(rail_figures, route_mtu, 12, 4),
	FIELD(rail_figures, flows, 16, 1),
	FIELD(rail_figures, reverse_flows, 17, 1),
	FIELD(rail_figures, dead_flows, 18, 1),
	FIELD(rail_figures, reserved0, 19, 1),
	FIELD(rail_figures, reserved1, 20, 4),

	SIZE(link_info, 104),
	FIELD(link_info, local, 0, 16),
	FIELD(link_info, remote, 16, 16),
	FIELD(link_info, node, 32, 8),
	FIELD(link_info, serial, 40, 8),
	FIELD(link_info, retransmits, 48, 8),
	FIELD(link_info, users, 56, 4),
	FIELD(link_info, silent_ms, 60, 4),
	FIELD(link_info, flags, 64, 4),
	FIELD(link_info, rails, 68, 4),
	FIELD(link_info, best, 72, 24),
	FIELD(link_info, key_age_ms, 96, 8),

	SIZE(rail_info, 104),
	FIELD(rail_info, local, 0, 16),
	FIELD(rail_info, remote, 16, 16),
	FIELD(rail_info, node, 32, 8),
	FIELD(rail_info, link, 40, 8),
	FIELD(rail_info, tx_bytes, 48, 8),
	FIELD(rail_info, retransmits, 56, 8),
	FIELD(rail_info, state, 64, 4),
	FIELD(rail_info, ifindex, 68, 4),
	FIELD(rail_info, megabits, 72, 4),
	FIELD(rail_info, senders, 76, 4),
	FIELD(rail_info, figures, 80, 24),

	SIZE(job_report, 128),
	FIELD(job_report, reserved0, 0, 32),
	FIELD(job_report, used, 32, 8),
	FIELD(job_report, limit, 40, 8),
	FIELD(job_report, reserved1, 48, 24),
	FIELD(job_report, flags, 72, 4),
	FIELD(job_report, cdms, 76, 4),
	FIELD(job_report, quota, 80, 4),
	FIELD(job_report, refused_ms, 84, 4),
	FIELD(job_report, reserved2, 88, 40),

	SIZE(process_report, 128),
	FIELD(process_report, comm, 0, 16),
	FIELD(process_report, reserved0, 16, 16),
	FIELD(process_report, serial, 32, 8),
	FIELD(process_report, rx_messages, 40, 8),
	FIELD(process_report, held_bytes, 48, 8),
	FIELD(process_report, awaited_node, 56, 8),
	FIELD(process_report, sender_node, 64, 8),
	FIELD(process_report, awaited_id, 72, 4),
	FIELD(process_report, sender_id, 76, 4),
	FIELD(process_report, pid, 80, 4),
	FIELD(process_report, first_id, 84, 4),
	FIELD(process_report, flags, 88, 4),
	FIELD(process_report, waits, 92, 4),
	FIELD(process_report, waits_ms, 96, 4),
	FIELD(process_report, rx_head, 100, 4),
	FIELD(process_report, unread_ms, 104, 4),
	FIELD(process_report, reserved1, 108, 20),

	SIZE(rail_report, 128),
	FIELD(rail_report, iface, 0, 16),
	FIELD(rail_report, remote, 16, 16),
	FIELD(rail_report, number, 32, 8),
	FIELD(rail_report, node, 40, 8),
	FIELD(rail_report, tx_bytes, 48, 8),
	FIELD(rail_report, retransmits, 56, 8),
	FIELD(rail_report, reserved0, 64, 8),
	FIELD(rail_report, used, 72, 4),
	FIELD(rail_report, state, 76, 4),
	FIELD(rail_report, silent_ms, 80, 4),
	FIELD(rail_report, rtt_us, 84, 4),
	FIELD(rail_report, senders, 88, 4),
	FIELD(rail_report, probes_sent, 92, 4),
	FIELD(rail_report, probes_answered, 96, 4),
	FIELD(rail_report, frames_asked, 100, 4),
	FIELD(rail_report, frames_back, 104, 4),
	FIELD(rail_report, reserved1, 108, 20),

	SIZE(ask, 160),
	FIELD(ask, node, 0, 8),
	FIELD(ask, which, 8, 8),
	FIELD(ask, kind, 16, 4),
	FIELD(ask, ptag, 20, 4),
	FIELD(ask, uid, 24, 4),
	FIELD(ask, timeout_ms, 28, 4),
	FIELD(ask, report, 32, 128),
};

TEST(every_field_keeps_its_offset_and_size)
{
	for (const struct pin *pin = pins; pin < pins + ARRAY_SIZE(pins); pin++) {
		EXPECT_EQ(pin->pinned_offset, pin->offset)
			TH_LOG("%s has moved", pin->name);
		EXPECT_EQ(pin->pinned_size, pin->size)
			TH_LOG("%s has changed size", pin->name);
	}
}

/* So no field is missing above, and 32-bit programs see the same layout. */
TEST(the_fields_fill_their_structures)
{
	size_t filled = 0, size = 0;

	for (const struct pin *pin = pins; pin < pins + ARRAY_SIZE(pins); pin++) {
		EXPECT_EQ(filled, pin->whole ? size : pin->offset)
			TH_LOG("there is a hole before %s", pin->name);
		filled = pin->whole ? 0 : pin->offset + pin->size;
		size = pin->whole ? pin->size : size;
	}
	EXPECT_EQ(size, filled);
}

/* As x86 and arm64 encode them */
TEST(every_ioctl_keeps_its_number)
{
	EXPECT_EQ(0xc040d700, WEFT_IOC_ATTACH);
	EXPECT_EQ(SEEK_DATA, WEFT_SEEK_KICK);
	EXPECT_EQ(0xc008d702, WEFT_IOC_ID_ALLOC);
	EXPECT_EQ(0x4008d703, WEFT_IOC_ID_FREE);
	EXPECT_EQ(0x4024d704, WEFT_IOC_ID_ENABLE);
	EXPECT_EQ(0x40a8d705, WEFT_IOC_DGRAM_POST);
	EXPECT_EQ(0xc0c0d706, WEFT_IOC_DGRAM_TEST);
	EXPECT_EQ(0x4008d707, WEFT_IOC_DGRAM_CANCEL);
	EXPECT_EQ(0xc0a0d708, WEFT_IOC_VC_CONNECT);
	EXPECT_EQ(0x4008d709, WEFT_IOC_VC_CLOSE);
	EXPECT_EQ(0xc018d70a, WEFT_IOC_VC_MAP);
	EXPECT_EQ(0x4008d70b, WEFT_IOC_VC_WAKE);
	EXPECT_EQ(0x4018d70c, WEFT_IOC_VC_SEND);
	EXPECT_EQ(0xc020d70d, WEFT_IOC_MR_REG);
	EXPECT_EQ(0x4008d70e, WEFT_IOC_MR_CLOSE);
	EXPECT_EQ(0x4058d70f, WEFT_IOC_RMA);
	EXPECT_EQ(0x4010d710, WEFT_IOC_MR_COUNT);
	EXPECT_EQ(0xc010d711, WEFT_IOC_VC_POLL);
	EXPECT_EQ(0x4008d712, WEFT_IOC_VC_PAUSE);
	EXPECT_EQ(0x4188d713, WEFT_IOC_LOCALS);
	EXPECT_EQ(0x8350d720, WEFT_IOC_NODE_INFO);
	EXPECT_EQ(0xc018d721, WEFT_IOC_LIST);
	EXPECT_EQ(0x40d8d722, WEFT_IOC_NODE_SET);
	EXPECT_EQ(0x4028d723, WEFT_IOC_KEY_SET);
	EXPECT_EQ(0x41d8d724, WEFT_IOC_JOB_ADD);
	EXPECT_EQ(0x4008d725, WEFT_IOC_JOB_DEL);
	EXPECT_EQ(0xc0a0d726, WEFT_IOC_ASK);
}

TEST_HARNESS_MAIN
