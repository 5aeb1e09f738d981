-- SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
--
-- A Wireshark dissector for the protocol of Documentation/protocol.rst. Copy it
-- to ~/.local/lib/wireshark/plugins/, or: tshark -X lua_script:weft.lua
--
-- A link's records are decoded if the capture has its WELCOME, or from its next PING on.
-- The lanes of a VC are streams of bytes, and are shown as such.

local weft = Proto("weft", "weft software NIC")

local HEADER, GREETING, SACK, RECORD, MAC = 40, 56, 12, 176, 8
local VERSION, HANDSHAKE, PING_SIZE = 5, 160, 112
local ACK, PING, PONG, HELLO, JOIN, WELCOME, REJECT = 0x08, 0x0b, 0x0c, 0x80, 0x82, 0x83, 0x84
local CLOSE, ADDRESS = 6, 7

local types = {
	[0x00] = "MESSAGE", [0x01] = "REQUEST", [0x02] = "RESPONSE",
	[0x08] = "ACK", [0x09] = "PROBE", [0x0a] = "PROBED", [0x0b] = "PING", [0x0c] = "PONG",
	[0x80] = "HELLO", [0x81] = "CHALLENGE", [0x82] = "JOIN",
	[0x83] = "WELCOME", [0x84] = "REJECT", [0x85] = "RESET",
}
local records = { "OFFER", "ANSWER", "WITHDRAW", "CONNECT", "ACCEPT", "CLOSE", "ADDRESS" }
local reasons = {
	[0] = "OK", "DIED", "ABORTED", "TIMEOUT", "NO_ID", "RETRY", "QUOTA", "MEMORY",
	"PROTOCOL", "VERSION", "CLUSTER_KEY", "NO_KEY", "RIGHTS", "BOUNDS", "ALIGNMENT",
	"UNSUPPORTED", "UNMAPPED",
}

local fields = {}

-- Registers fields given as { name, size, label, base, names of values }.
local function layout(prefix, list)
	for _, item in ipairs(list) do
		if item[1] then
			item.field = ProtoField["uint" .. 8 * item[2]](prefix .. item[1], item[3],
				item[4] or base.DEC, item[5])
			fields[prefix .. item[1]] = item.field
		end
	end
	return list
end

local function per_lane(prefix, label)
	return layout(prefix, {
		{ "message", 4, label .. ", message lane" },
		{ "request", 4, label .. ", request lane" },
		{ "response", 4, label .. ", response lane" },
	})
end

local start = layout("weft.", { { "type", 1, "Type", base.HEX, types } })
local header = layout("weft.", {
	{ "flags", 1, "Flags", base.HEX },
	{ "delay", 2, "Delay since the echoed packet (us)" },
	{ "seq", 4, "Sequence" },
	{ "token", 8, "Receiver's token", base.HEX },
	{ "number", 8, "Packet number" },
	{ "echo", 4, "Echoed number" },
})
local acks = per_lane("weft.ack.", "Acknowledged")
local sack = layout("weft.sack.", {
	{ "lane", 1, "Lane" }, { false, 3 }, { "start", 4, "Start" }, { "end", 4, "End" },
})
local greeting = layout("weft.greeting.", {
	{ "version", 1, "Newest version" },
	{ "oldest", 1, "Oldest version" },
	{ "reason", 1, "Reason", base.DEC, reasons },
	{ "flags", 1, "Flags", base.HEX },
	{ false, 1 },
	{ "attempt", 2, "Attempt" },
	{ "node", 8, "Node", base.HEX },
	{ "token", 8, "Caller's token", base.HEX },
	{ "echo", 8, "Answered token", base.HEX },
	{ "cookie", 8, "Cookie", base.HEX },
	{ "features", 8, "Features", base.HEX },
})
local ping = layout("weft.ping.", {
	{ "options", 1, "Flags", base.HEX },
	{ "flow", 1, "Flow" },
	{ false, 1 },
	{ "round", 4, "Round" },
	{ "token", 8, "Receiver's token", base.HEX },
	{ "echo", 8, "Sender's token", base.HEX },
	{ "stamp", 4, "Pinger's clock (us)" },
	{ "mtu", 2, "Largest payload of the sender's route" },
	{ false, 2 },
})
local speed = layout("weft.address.", { { "megabits", 4, "Speed (Mb/s)" } })
local mac = layout("weft.", { { "mac", 8, "Keyed hash", base.HEX } })
local record = layout("weft.record.", {
	{ "type", 1, "Type", base.DEC, records },
	{ "reason", 1, "Reason", base.DEC, reasons },
	{ "len", 1, "Length" },
	{ "flags", 1, "Flags", base.HEX },
	{ "ptag", 4, "Job's ptag" },
	{ "cookie", 8, "Job's cookie", base.HEX },
	{ "from", 4, "From id" },
	{ "to", 4, "To id" },
	{ "serial", 8, "Serial" },
	{ "token", 8, "Sender's token", base.HEX },
	{ "echo", 8, "Answered token or serial", base.HEX },
})
local close_acks = per_lane("weft.close.ack.", "Accepted")
local close_ends = per_lane("weft.close.end.", "End")
local close_tally = layout("weft.close.", {
	{ "sent", 4, "Frames sent" }, { "taken", 4, "Frames taken" },
})

local flags = {}
for i, name in ipairs({ "message_not_ready", "request_not_ready", "response_not_ready",
			"ack_now", "gaps", "reordered", "congested" }) do
	flags[i] = ProtoField.bool("weft.flags." .. name, (name:gsub("_", " ")), 8, nil, 2 ^ (i - 1))
	fields[name] = flags[i]
end
fields.data = ProtoField.bytes("weft.data", "Data")
fields.source = ProtoField.ipv6("weft.handshake.source", "Caller's own address")
fields.target = ProtoField.ipv6("weft.handshake.target", "Address called")
fields.rail_source = ProtoField.ipv6("weft.ping.source", "Rail's sending address")
fields.rail_target = ProtoField.ipv6("weft.ping.target", "Rail's receiving address")
fields.first_source = ProtoField.ipv6("weft.ping.first_source", "First rail's sending address")
fields.first_target = ProtoField.ipv6("weft.ping.first_target", "First rail's receiving address")
fields.address = ProtoField.ipv6("weft.address.ip", "Address")
fields.ephemeral = ProtoField.bytes("weft.handshake.ephemeral", "Ephemeral key")
fields.terms = ProtoField.bytes("weft.handshake.terms", "Encrypted terms")
weft.fields = fields

local malformed = ProtoExpert.new("weft.malformed", "Malformed weft packet",
	expert.group.MALFORMED, expert.severity.ERROR)
weft.experts = { malformed }

-- By a link's token, the first sequence number of the records sent to it
local links = {}
-- The tokens of callers that were welcomed, by their lower halves
local callers = {}

function weft.init()
	links, callers = {}, {}
end

-- Returns the offset after the fields.
local function show(tree, tvb, offset, list)
	for _, item in ipairs(list) do
		if item.field then
			local node = tree:add(item.field, tvb(offset, item[2]))

			for _, flag in ipairs(item[1] == "flags" and flags or {}) do
				node:add(flag, tvb(offset, 1))
			end
		end
		offset = offset + item[2]
	end
	return offset
end

local function token_at(tvb, at)
	return {
		name = tvb(at, 8):bytes():tohex(),
		high = bit.tobit(tvb(at, 4):uint()),
		low = bit.tobit(tvb(at + 4, 4):uint()),
	}
end

local function note_link(one, other)
	links[one.name] = bit.bxor(other.low, one.high)
	links[other.name] = bit.bxor(one.low, other.high)
end

-- A WELCOME hides the callee's token, but the number of the first record for it gives it away.
local function first_record(tvb)
	local token = token_at(tvb, 8)
	local caller = callers[bit.bxor(bit.tobit(tvb(4, 4):uint()), token.high)]

	if caller and tvb(0, 1):uint() == 0 then
		note_link(caller, token)
	end
	return links[token.name]
end

-- Each of the next four returns what it adds to the summary.

local function show_greeting(tree, tvb, kind)
	local version = tvb(1, 1):uint()

	show(tree, tvb, 1, greeting)
	if kind == WELCOME then
		callers[token_at(tvb, 24).low] = token_at(tvb, 24)
	end
	if version == VERSION and kind ~= HELLO and tvb:len() >= HANDSHAKE then
		tree:add(fields.ephemeral, tvb(GREETING + 32, 32))
		tree:add(fields.terms, tvb(GREETING + 64, 40))
	end
	if version == VERSION and kind ~= WELCOME and tvb:len() >= HANDSHAKE then
		tree:add(fields.source, tvb(GREETING, 16))
		tree:add(fields.target, tvb(GREETING + 16, 16))
	end
	return (kind == REJECT and " " .. (reasons[tvb(3, 1):uint()] or "") or "") ..
		(version ~= VERSION and " version=" .. version or "")
end

local function show_ping(tree, tvb)
	local rail = show(tree, tvb, 1, ping)

	tree:add(fields.rail_source, tvb(rail, 16))
	tree:add(fields.rail_target, tvb(rail + 16, 16))
	tree:add(fields.first_source, tvb(rail + 32, 16))
	tree:add(fields.first_target, tvb(rail + 48, 16))
	show(tree, tvb, PING_SIZE - MAC, mac)
	note_link(token_at(tvb, 8), token_at(tvb, 16))
	return string.format(" flow=%d round=%.0f%s", tvb(2, 1):uint(), tvb(4, 4):uint(),
		tvb(1, 1):uint() % 2 == 1 and " doubt" or "")
end

local function show_sacks(tree, tvb)
	local summary = ""

	for at = HEADER, tvb:len() - SACK, SACK do
		show(tree:add(tvb(at, SACK), "Held range"), tvb, at, sack)
		summary = summary .. string.format(" sack=%d:%.0f-%.0f", tvb(at, 1):uint(),
			tvb(at + 4, 4):uint(), tvb(at + 8, 4):uint())
	end
	return summary
end

-- Those that are whole in this packet
local function show_records(tree, tvb, first)
	local skip = -((tvb(4, 4):uint() - first) % 2 ^ 32) % RECORD
	local summary = ""

	for at = HEADER + skip, tvb:len() - MAC - RECORD, RECORD do
		local kind = tvb(at, 1):uint()
		local name = records[kind] or "unknown record"
		local node = tree:add(tvb(at, RECORD), name)
		local body = show(node, tvb, at, record)

		if kind == CLOSE then
			body = show(node, tvb, show(node, tvb, body, close_acks), close_ends)
			show(node, tvb, body, close_tally)
		elseif kind == ADDRESS then
			node:add(fields.address, tvb(body, 16))
			show(node, tvb, body + 16, speed)
		else
			node:add(fields.data, tvb(body, at + RECORD - body))
		end
		summary = summary .. " " .. name
	end
	show(tree, tvb, tvb:len() - MAC, mac)
	return summary
end

local function least_size(tvb, kind, signed)
	if kind == HELLO or kind == JOIN or kind == WELCOME then
		return tvb:len() > 1 and tvb(1, 1):uint() == VERSION and HANDSHAKE or GREETING
	elseif kind == PING or kind == PONG then
		return PING_SIZE
	end
	return kind >= HELLO and GREETING or kind >= ACK and HEADER or
		HEADER + 1 + (signed and MAC or 0)
end

local function show_packet(root, tvb)
	local tree = root:add(weft, tvb())
	local kind = tvb(0, 1):uint()
	local first = tvb:len() >= HEADER and first_record(tvb)
	local least = least_size(tvb, kind, first)

	show(tree, tvb, 0, start)
	if not types[kind] or tvb:reported_len() < least then
		tree:add_proto_expert_info(malformed)
		return "malformed"
	elseif tvb:len() < least then
		return types[kind] .. " (cut short by the capture)"
	elseif kind >= HELLO then
		return types[kind] .. show_greeting(tree, tvb, kind)
	elseif kind >= PING then
		return types[kind] .. show_ping(tree, tvb)
	end

	show(tree, tvb, show(tree, tvb, 1, header), acks)
	if kind == ACK then
		return string.format("ACK ack=%.0f", tvb(28, 4):uint()) .. show_sacks(tree, tvb)
	elseif kind > ACK then
		return string.format("%s size=%.0f", types[kind], tvb(4, 4):uint())
	elseif first and tvb:len() == tvb:reported_len() then
		return "records" .. show_records(tree, tvb, first)
	end
	tree:add(fields.data, tvb(HEADER))
	return string.format("%s seq=%.0f len=%d", types[kind], tvb(4, 4):uint(),
		tvb:reported_len() - HEADER)
end

-- A host captures aggregates whole. The second segment repeats the first's header.
local function stride_of(tvb)
	if tvb:len() <= 2 * HEADER or tvb(0, 1):uint() >= ACK then
		return nil
	end

	local at = tvb:raw():find(tvb:raw(8, HEADER - 8), HEADER + 10, true)
	local stride = at and at - 9

	if stride and tvb(stride + 4, 4):uint() == (tvb(4, 4):uint() + stride - HEADER) % 2 ^ 32 then
		return stride
	end
end

function weft.dissector(tvb, pinfo, root)
	local stride = stride_of(tvb)

	if tvb:len() == 0 then
		return 0
	end
	pinfo.cols.protocol = "weft"
	if not stride then
		pinfo.cols.info = show_packet(root, tvb)
		return tvb:len()
	end

	pinfo.cols.info = show_packet(root, tvb(0, stride):tvb()) ..
		" segments=" .. math.ceil(tvb:reported_len() / stride)
	for at = stride, tvb:len() - HEADER - 1, stride do
		show_packet(root, tvb(at, math.min(stride, tvb:len() - at)):tvb())
	end
	return tvb:len()
end

-- For another port, use "Decode As".
DissectorTable.get("udp.port"):add(919, weft)
