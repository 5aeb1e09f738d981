-- SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
--
-- A Wireshark dissector for the protocol of Documentation/protocol.rst. Copy it
-- to ~/.local/lib/wireshark/plugins/, or: tshark -X lua_script:weft.lua
--
-- The lanes of a VC are streams of bytes, and are shown as such. Of an encrypted packet, only
-- what is in clear is shown.

local weft = Proto("weft", "weft software NIC")

local HEADER, GREETING, SACK, ENVELOPE, TAG = 40, 56, 12, 24, 16
local VERSION, HANDSHAKE, PING_SIZE = 6, 160, 192
local ACK, PING, PONG, ENCRYPTED, REKEY = 0x08, 0x0b, 0x0c, 0x0d, 0x0e
local HELLO, JOIN, WELCOME, REJECT = 0x80, 0x82, 0x83, 0x84

local types = {
	[0x00] = "MESSAGE", [0x01] = "REQUEST", [0x02] = "RESPONSE",
	[0x08] = "ACK", [0x09] = "PROBE", [0x0a] = "PROBED", [0x0b] = "PING", [0x0c] = "PONG",
	[0x0d] = "ENCRYPTED", [0x0e] = "REKEY", [0x0f] = "REKEYED",
	[0x80] = "HELLO", [0x81] = "CHALLENGE", [0x82] = "JOIN",
	[0x83] = "WELCOME", [0x84] = "REJECT", [0x85] = "RESET",
}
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

local start = layout("weft.", { { "type", 1, "Type", base.HEX, types } })
local header = layout("weft.", {
	{ "flags", 1, "Flags", base.HEX },
	{ "delay", 2, "Delay since the echoed packet (us)" },
	{ "seq", 4, "Sequence" },
	{ "token", 8, "Receiver's token", base.HEX },
	{ "number", 8, "Packet number" },
	{ "echo", 4, "Echoed number" },
})
local acks = layout("weft.ack.", {
	{ "message", 4, "Acknowledged, message lane" },
	{ "request", 4, "Acknowledged, request lane" },
	{ "response", 4, "Acknowledged, response lane" },
})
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
local envelope = layout("weft.envelope.", {
	{ "epoch", 1, "Epoch" },
	{ false, 2 },
	{ "count", 4, "Count" },
	{ "token", 8, "Receiver's token", base.HEX },
	{ "nonce", 8, "Nonce" },
})
local echo = layout("weft.envelope.", { { "echo", 8, "Sender's token", base.HEX } })

local flags = {}
for i, name in ipairs({ "message_not_ready", "request_not_ready", "response_not_ready",
			"ack_now", "gaps", "reordered", "congested" }) do
	flags[i] = ProtoField.bool("weft.flags." .. name, (name:gsub("_", " ")), 8, nil, 2 ^ (i - 1))
	fields[name] = flags[i]
end
fields.data = ProtoField.bytes("weft.data", "Data")
fields.encrypted = ProtoField.bytes("weft.encrypted", "Encrypted bytes and tag")
fields.source = ProtoField.ipv6("weft.handshake.source", "Caller's own address")
fields.target = ProtoField.ipv6("weft.handshake.target", "Address called")
fields.first_source = ProtoField.ipv6("weft.ping.first_source", "First rail's sending address")
fields.first_target = ProtoField.ipv6("weft.ping.first_target", "First rail's receiving address")
fields.ephemeral = ProtoField.bytes("weft.handshake.ephemeral", "Ephemeral key")
fields.terms = ProtoField.bytes("weft.handshake.terms", "Encrypted terms")
weft.fields = fields

local malformed = ProtoExpert.new("weft.malformed", "Malformed weft packet",
	expert.group.MALFORMED, expert.severity.ERROR)
weft.experts = { malformed }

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

-- Each of the next three returns what it adds to the summary.

local function show_greeting(tree, tvb, kind)
	local version = tvb(1, 1):uint()

	show(tree, tvb, 1, greeting)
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

local function show_envelope(tree, tvb, kind)
	local at = show(tree, tvb, 1, envelope)

	if kind >= PING and kind ~= ENCRYPTED then
		at = show(tree, tvb, at, echo)
	end
	if kind == PING or kind == PONG then
		tree:add(fields.first_source, tvb(at, 16))
		tree:add(fields.first_target, tvb(at + 16, 16))
		at = at + 32
	end
	tree:add(kind >= REKEY and fields.ephemeral or fields.encrypted,
		kind >= REKEY and tvb(at, 32) or tvb(at))
	return string.format(" epoch=%d len=%d", tvb(1, 1):uint(), tvb:reported_len())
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

local function least_size(tvb, kind)
	if kind == HELLO or kind == JOIN or kind == WELCOME then
		return tvb:len() > 1 and tvb(1, 1):uint() == VERSION and HANDSHAKE or GREETING
	elseif kind >= HELLO then
		return GREETING
	elseif kind >= PING and kind ~= ENCRYPTED then
		return PING_SIZE
	end
	return kind == ENCRYPTED and ENVELOPE + HEADER + TAG or kind > ACK and ENVELOPE + 8 + TAG or
		kind == ACK and HEADER or HEADER + 1
end

local function show_packet(root, tvb)
	local tree = root:add(weft, tvb())
	local kind = tvb(0, 1):uint()
	local least = least_size(tvb, kind)

	show(tree, tvb, 0, start)
	if not types[kind] or tvb:reported_len() < least then
		tree:add_proto_expert_info(malformed)
		return "malformed"
	elseif tvb:len() < least then
		return types[kind] .. " (cut short by the capture)"
	elseif kind >= HELLO then
		return types[kind] .. show_greeting(tree, tvb, kind)
	elseif kind > ACK then
		return types[kind] .. show_envelope(tree, tvb, kind)
	end

	show(tree, tvb, show(tree, tvb, 1, header), acks)
	if kind == ACK then
		return string.format("ACK ack=%.0f", tvb(28, 4):uint()) .. show_sacks(tree, tvb)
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
