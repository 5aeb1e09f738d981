// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Pins the wire format, and has tshark decode it. Node 1 has no weft: there the
 * test speaks from a socket, in bytes that owe nothing to format.h. A packet is
 * written as words of these kinds:
 *
 *	05c0	these bytes		*8	so many zeros
 *	T8	8 bytes of variable T	?T8	any 8 bytes, which set T
 *	#	a REKEY's keyed hash	@	a Noise message with the terms
 *
 * A packet with an envelope is written as it is before encryption, and without its tag. So OpenSSL
 * checks every use of the cipher.
 *
 * For one kernel only: packets are the same on all.
 */
#include <ctype.h>

#include "support/raw_harness.h"
#include "support/wire_peer.h"

#define PACKET_MAX	1500

/* The test's node, its tokens for the link and for the VC, and its id */
#define NODE		" 1111111111111111 "
#define LINK		" 2222222233333333 "
#define VC		" 4444444444444444 "
#define NODE_ID		0x1111111111111111
#define LINK_TOKEN	0x2222222233333333
/* From version to attempt, in a greeting: before the first JOIN, and from then on */
#define SPEAKS		" 06 06 00 0000 0000 "
#define ATTEMPT		" 06 06 00 0000 0001 "
/* The two nodes' addresses */
#define MODULE_IP	" *10 ffff 0a580001 "
#define OWN_IP		" *10 ffff 0a580002 "
/* Envelopes, after the type. G is the epoch, and S serves as both count and nonce. */
#define OUT		" G1 *2 S4 T8 S8 "
#define IN		" G1 *2 ?X4" LINK "?X8 "
#define VC_OUT		"0d G1 *2 S4 V8 S8 "
#define VC_IN		"0d G1 *2 ?X4" VC "?X8 "
#define PROLOGUE	88
#define TERMS		24
#define JOIN		0x82
/* From ptag to "to", in a record between root's id 7 and the module's id 5 */
#define TO_MODULE	" *12 00000007 00000005 "
#define FROM_MODULE	" *12 00000005 00000007 "

/*
 * N is the module's node, T and V its tokens and C its cookie. I and O are the
 * next bytes in and out of the link's lane. X is whatever does not matter.
 */
static uint64_t variable[26];
#define VAR(name)	variable[(name) - 'A']

/* The socket in use is one of the other two. */
static int peer, ephemeral, well_known;
static struct noise noise;
static uint8_t heard[PACKET_MAX];
static struct raw_cdm cdm;

static size_t variable_bytes(const char *word, uint8_t *to, const uint8_t *seen)
{
	size_t len = word[1] - '0';

	for (size_t i = 0; seen && i < len; i++)
		VAR(*word) = (i ? VAR(*word) << 8 : 0) | seen[i];
	for (size_t i = 0; i < len; i++)
		to[i] = VAR(*word) >> 8 * (len - 1 - i);
	return len;
}

/* Returns the length. @seen is NULL if the test sends it, or else has the bytes for each "?". */
static size_t render(const char *text, uint8_t *to, const uint8_t *seen)
{
	size_t len = 0;
	char *end;

	while (*text) {
		if (*text == ' ') {
			text++;
		} else if (*text == '*') {
			len += strtoul(text + 1, &end, 10);
			text = end;
		} else if (*text == '#') {
			noise_hmac(to + len, noise.mac, to, len);
			len += 16;
			text++;
		} else if (*text == '@') {
			if (seen)
				memcpy(to + len, seen + len, NOISE_SIZE + TERMS + NOISE_TAG);
			len += NOISE_SIZE + TERMS + NOISE_TAG;
			text++;
		} else if (*text == '?') {
			len += variable_bytes(text + 1, to + len, seen ? seen + len : NULL);
			text += 3;
		} else if (isupper(*text)) {
			len += variable_bytes(text, to + len, NULL);
			text += 2;
		} else {
			to[len++] = strtoul((char[]){ text[0], text[1], 0 }, NULL, 16);
			text += 2;
		}
	}
	return len;
}

static void begin_noise(const uint8_t *join)
{
	uint8_t key[WEFT_KEY_SIZE];

	test_fill(key, sizeof(key), 'k');
	noise_start(&noise, key, join, PROLOGUE);
}

static bool has_envelope(const uint8_t *packet)
{
	return packet[0] >= 0x09 && packet[0] <= 0x0d;
}

/* S is a packet's number. */
static void say(const char *text)
{
	uint8_t packet[PACKET_MAX] = {}, terms[TERMS] = {};
	size_t len;

	VAR('S')++;
	len = render(text, packet, NULL);
	if (packet[0] == JOIN)
		begin_noise(packet);
	if (strchr(text, '@'))
		noise_write(&noise, packet + PROLOGUE, terms,
			    render(NODE LINK "05c0 06 06 *4", terms, NULL));
	if (has_envelope(packet)) {
		len += NOISE_TAG;
		wire_cipher(noise.tx, packet, len, true);
	}
	wire_send(peer, &net.node[0], packet, len);
}

/* Passes over acknowledgements, pings, and whatever is sent again because the test is slow. */
static void hear(const char *text)
{
	uint64_t deadline = test_deadline(RAW_PATIENCE_MS);
	uint8_t wanted[PACKET_MAX];
	ssize_t len;

	do {
		len = recv(peer, heard, sizeof(heard), 0);
		if (len < 0 || test_expired(deadline))
			test_die("never heard %s", text);
		if (has_envelope(heard) && wire_cipher(noise.rx, heard, len, false))
			len -= NOISE_TAG;
		memset(wanted, 0, sizeof(wanted));
	} while ((size_t)len != render(text, wanted, heard) || memcmp(heard, wanted, len));
}

/* In the Noise message that was heard last */
static void hear_terms(const char *text)
{
	uint8_t seen[TERMS], wanted[TERMS] = {};

	if (heard[0] == JOIN)
		begin_noise(heard);
	if (!noise_read(&noise, heard + PROLOGUE, seen, TERMS) ||
	    render(text, wanted, seen) != TERMS || memcmp(seen, wanted, TERMS))
		test_die("the terms are not %s", text);
}

/* The proof under the key "k" of the RESET that was heard last: SipHash-2-4, big-endian */
static uint64_t proof(void)
{
	uint8_t text[10 + WEFT_KEY_SIZE] = "weft reset", key[NOISE_SIZE];
	size_t len = sizeof(uint64_t);
	OSSL_PARAM params[] = { OSSL_PARAM_size_t("size", &len), OSSL_PARAM_END };
	uint64_t mac;

	test_fill(text + 10, WEFT_KEY_SIZE, 'k');
	noise_hash(key, text, sizeof(text));
	noise_must(EVP_Q_mac(NULL, "SIPHASH", NULL, NULL, params, key, 16, heard, 72,
			     (uint8_t *)&mac, sizeof(mac), NULL));
	return le64toh(mac);
}

static void refusals(void)
{
	peer = well_known;
	say("80 02 02 00 05c0 0000" NODE LINK "*32");
	hear("84 06 06 09 0000 0000 N8 *8" LINK "*24");

	peer = ephemeral;
	say("80 09 08 00 0000 0000" NODE LINK "*32" OWN_IP MODULE_IP "*72");
	hear("84 06 06 09 0000 0000 N8 *8" LINK "*24");
	say("0b *7 5555555555555555 *8" LINK "*144");
	hear("85" SPEAKS "N8 5555555555555555" LINK "*24" MODULE_IP "?P8 *16");
	if (VAR('P') != proof())
		test_die("a RESET has the wrong proof");
}

static void handshake(void)
{
	say("80" SPEAKS NODE LINK "*32" OWN_IP MODULE_IP "*72");
	hear("81" SPEAKS "N8 *8" LINK "?C8 *16");
	say("82 06 06 00 0000 0007" NODE LINK "*8 C8 *16" OWN_IP MODULE_IP "*72");
	hear("84 06 06 0a 0000 0007 N8 *8" LINK "*24");
	say("82" ATTEMPT NODE LINK "*8 C8 *16" OWN_IP MODULE_IP "@");
	hear("83" ATTEMPT "N8 *8" LINK "*56 @");
	hear_terms("N8 ?T8 05c0 06 06 *4");

	VAR('I') = VAR('T') ^ LINK_TOKEN >> 32;
	VAR('O') = LINK_TOKEN ^ VAR('T') >> 32;
	say("0d" OUT "08 08 0000 *4 T8 S8 *4 I4 *8");
	hear("0d" IN "08 00 ?X2 *4" LINK "?X8 S4 O4 *8");
	say("09" OUT "00000064 00000003 *52");
	hear("0a" IN "00000064 00000003");
}

static void say_record(const char *record)
{
	char text[256];

	snprintf(text, sizeof(text), "0d" OUT "00 00 ffff O4 T8 S8 *4 I4 *8 %s", record);
	say(text);
	VAR('O') += 176;
}

static void hear_record(const char *record)
{
	char text[256];

	snprintf(text, sizeof(text), "0d" IN "00 ?X3 I4" LINK "?X8 ?X4 O4 *8 %s", record);
	hear(text);
	VAR('I') += 176;
	say("0d" OUT "08 00 ffff *4 T8 S8 *4 I4 *8");
}

static void datagrams(void)
{
	struct weft_dgram_post post = { .post = 1, .id = 5, .len = 2, .data = { 0xab, 0xcd } };
	struct weft_dgram_test result;

	post.flags = WEFT_DGRAM_WILDCARD;
	raw_must(raw_ioctl(cdm.dev.fd, WEFT_IOC_DGRAM_POST, &post), "post");
	say_record("01 00 01 00" TO_MODULE "0000000000000009 *16 ef *127");
	hear_record("02 00 02 00" FROM_MODULE "*16 0000000000000009 abcd *126");
	result = raw_collect(&cdm, 1);
	if (result.len != 1 || result.data[0] != 0xef || result.peer.id != 7)
		test_die("the datagram was misread");

	post.flags = 0;
	post.peer = raw_addr(net.node[1].addr4, 7);
	raw_must(raw_ioctl(cdm.dev.fd, WEFT_IOC_DGRAM_POST, &post), "post");
	/* It may ping first. */
	say("0d" OUT "08 08 0000 *4 T8 S8 *4 I4 *8");
	hear("0d" IN "08 ?X3 *4" LINK "?E8 S4 O4 *8");
	say("0d" OUT "08 00 0000 *4 T8 S8 E4 I4 *8");
	hear_record("01 00 02 00" FROM_MODULE "?E8 *16 abcd *126");
	raw_must(raw_cancel(&cdm, 1), "cancel");
	hear_record("03 00 00 00" FROM_MODULE "E8 *16 *128");
}

/* Who has the id 5? The report starts with this program's name, and has its pid. */
static void questions(void)
{
	char report[128];

	say_record("09 00 00 00 *20 0000000000000008 *16 0000000000000005 00000002 *116");
	snprintf(report, sizeof(report), "0a 00 00 00 *36 0000000000000008 %s %08x ?X4 *40",
		 "666f726d6174 *26 ?X8 *40", getpid());
	hear_record(report);
	say_record("09 00 00 00 *20 0000000000000008 *16 0000000000000006 00000002 *116");
	hear_record("0a 04 00 00 *36 0000000000000008 *128");
}

static void messages(struct raw_vc *vc)
{
	say_record("04 00 00 00" TO_MODULE "000000000000000a" VC "*8 *128");
	hear_record("05 00 00 00" FROM_MODULE "?X8 ?V8" VC MODULE_IP "?X4 *108");
	raw_accept(vc, &cdm);

	say("00 00 ffff 00000002 V8 S8 *16 0304");
	hear("08 10 ?X2 *4" VC "?X8 S4 *12 00 *3 00000002 00000004");
	say("00 08 ffff 00000000 V8 S8 *16 0102");
	hear("08 00 ?X2 *4" VC "?X8 S4 00000004 *8");

	raw_must(raw_send(vc, "\x05\x06\x07", 3, 0, 0), "send");
	hear("00 00 ?X2 00000000" VC "?X8 S4 00000004 *8 050607");
	/* Left without an answer, it suspects the path. */
	hear("09" IN "000005c0 ?X4 *1424");
	say("08 00 ffff *4 V8 S8 *4 00000003 *8");
}

static void answer_ping(void)
{
	hear("0b" IN "T8 *32 ?X1 ?F1 05c0 ?R4 ?P4" MODULE_IP OWN_IP "*68");
	say("0c" OUT LINK "*32 00 F1 05c0 R4 P4" OWN_IP MODULE_IP "*68");
}

/* The module's own flows lead to the other socket, so it soon tries the reverse ones. */
static void flows(void)
{
	say("0b" OUT LINK "*32 00 03 05c0 00000001 12345678" OWN_IP MODULE_IP "*68");
	hear("0c" IN "T8 *32 00 03 05c0 00000001 12345678" MODULE_IP OWN_IP "*68");
	do {
		answer_ping();
	} while (!test_eventually(raw_link(&net.node[0], NODE_ID).best.reverse_flows, 1000));
}

static void one_sided(struct raw_vc *vc)
{
	uint8_t *region = raw_pages(64, false);
	struct weft_rma put = {
		.vc = vc->handle, .op = WEFT_RMA_PUT, .flags = WEFT_RMA_NOTIFY, .key = 1, .addr = 2,
		.span = 9, .offset = 4, .len = 1, .data = 6, .source = (uintptr_t)"\x77",
	};

	raw_must(raw_register(&cdm, region, 64, RW, &VAR('K')), "register");
	region[8] = 0x55;
	/* Fetch and add 1, as a 32-bit unsigned integer at address 8 */
	say("01 00 ffff *4 V8 S8 *4 00000003 *8 04 00 02 01 *3 04 K8 *7 08 *7 04 *16 01000000");
	hear("02 ?X3 00000000" VC "?X8 S4 00000004 00000034 *4 00 *3 00000004 55000000");
	if (region[8] != 0x56)
		test_die("the request was misread");

	raw_must(raw_ioctl(cdm.dev.fd, WEFT_IOC_RMA, &put), "put");
	hear("01 ?X3 *4" VC "?X8 ?X4 *3 04 *3 34 *4 01 02 *5 01 *7 01 *7 02 *7 09 *7 04 *7 06 77");
	say("02 00 ffff 00000000 V8 S8 *4 00000003 00000031 0000000c 0d *7");
	if (raw_await_cqe(&cdm).status != -ERANGE)
		test_die("the response was misread");
}

/* The response header of a note with no bytes behind it, and a tag with the serial 9 */
#define NOTE	" 00 01 0000 00000040 "
#define OPENERS	" 00000009 00000100 "

/* A get of 2 bytes, whose frame goes in the lane since nothing listens on TCP */
static void moves(void)
{
	say("02 00 ffff *3 08 V8 S8 *7 03 *3 31 *3 0c" NOTE "*8" OPENERS
	    "02 *6 02 K8 *7 08 *7 02 *16");
	hear("02 ?X3 *3 0c" VC "?X8 S4 *3 04 *3 34 *3 50 00 01 *5 42 04 *10 09 *52 5600");
	/* Once the frame is acknowledged, no timeout can add its flag to the last ACK. */
	say("08 08 ffff *4 V8 S8 *7 03 *3 31 *3 56");
	hear("08 ?X3 *4" VC "?X8 S4 *3 04 *3 34 *3 50");
	say("02 08 ffff *3 50 V8 S8 *7 03 *3 31 *3 56" NOTE "03 *7" OPENERS "*48");
	hear("08 00 ?X2 *4" VC "?X8 S4 *3 04 *3 34 *3 98");
}

/* Both ways: first the test asks, and then the module, whose cluster key has been set again. */
static void new_keys(void)
{
	uint8_t packet[PACKET_MAX] = {};
	struct noise next;

	render("0e G1 *6 T8 *8" LINK, packet, NULL);
	noise_start_with(&next, noise.psk, packet, 32);
	noise_write(&next, packet + 32, "", 0);
	noise_hmac(packet + 176, noise.mac, packet, 176);
	wire_send(peer, &net.node[0], packet, 192);
	hear("0f G1 *6" LINK "*8 T8 ?X8 ?X8 ?X8 ?X8 ?X8 ?X8 *96 #");
	noise_must(noise_read(&next, heard + 32, packet, 0));
	noise = next;
	VAR('G')++;
	say("0d" OUT "08 08 0000 *4 T8 S8 *4 I4 *8");
	hear("0d" IN "08 ?X3 *4" LINK "?X8 S4 O4 *8");

	test_node_keys(&net.node[0], "k");
	hear("0e G1 *6" LINK "*8 T8 ?X8 ?X8 ?X8 ?X8 ?X8 ?X8 *96 #");
	noise_start_with(&next, noise.psk, heard, 32);
	noise_must(noise_read(&next, heard + 32, packet, 0));
	render("0f G1 *6 T8 *8" LINK, packet, NULL);
	noise_write(&next, packet + 32, "", 0);
	noise_hmac(packet + 176, noise.mac, packet, 176);
	wire_send(peer, &net.node[0], packet, 192);
	noise = next;
	VAR('G')++;
	hear("0d" IN "08 ?X3 *4" LINK "?X8 ?X4 O4 *8");
	say("0d" OUT "08 00 ffff *4 T8 S8 *4 I4 *8");
}

/* Sends a ticket or a frame by TCP. Its first @clear bytes are what the cipher takes as such. */
static void say_by_tcp(int fd, const char *text, size_t clear)
{
	uint8_t bytes[PACKET_MAX] = {};
	size_t len;

	VAR('S')++;
	len = render(text, bytes, NULL) - clear;
	noise_cipher(noise.tx, VAR('S'), bytes, clear, bytes + clear, len, true);
	if (write(fd, bytes, 24) < 0 || write(fd, bytes + clear, len + NOISE_TAG) < 0)
		test_die("write to the bulk path");
}

/* @text is what follows the envelope @head, and @unsent what the cipher covers besides. */
static void hear_by_tcp(int fd, const char *head, const char *unsent, const char *text)
{
	uint8_t ad[64] = {}, wanted[PACKET_MAX] = {};
	size_t ad_len = 24 + render(unsent, ad + 24, NULL), len = render(text, wanted + 24, NULL);

	if (recv(fd, heard, 24 + len + NOISE_TAG, MSG_WAITALL) < 0)
		test_die("never heard %s", text);
	render(head, wanted, heard);
	memcpy(ad, heard, 24);
	if (!noise_cipher(noise.rx, VAR('Y'), ad, ad_len, heard + 24, len, false) ||
	    memcmp(heard, wanted, 24 + len))
		test_die("the bulk path does not say %s", text);
}

static int dial(void)
{
	struct sockaddr_in to = { .sin_family = AF_INET, .sin_port = htons(wire_port()) };
	struct timeval patience = { .tv_sec = test_ms(RAW_PATIENCE_MS) / 1000 };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	memcpy(&to.sin_addr, net.node[0].addr4 + 12, sizeof(to.sin_addr));
	if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) ||
	    connect(fd, (struct sockaddr *)&to, sizeof(to)))
		test_die("dial");
	say_by_tcp(fd, "40 G1 *6 T8 S8 *7 07 *8", 24);
	hear_by_tcp(fd, "41 G1 *6" LINK "?Y8", "", "*7 07 *8");
	return fd;
}

/* A VC with a message each way, and a get and a put of 2 bytes by TCP */
static void encrypted_vc(void)
{
	uint8_t *region = raw_pages(64, false);
	struct raw_vc vc;
	int fd;

	say_record("04 00 00 04 *12 00000008 00000005 000000000000000b" VC "*8 *128");
	hear_record("05 00 00 04 *12 00000005 00000008 ?X8 ?V8" VC MODULE_IP "?X4 *108");
	raw_accept(&vc, &cdm);
	peer = well_known;
	do {
		answer_ping();
	} while (!test_eventually(raw_link(&net.node[0], NODE_ID).best.flows, 100));
	say(VC_OUT "00 08 ffff *4 V8 S8 *16 0102");
	hear(VC_IN "08 00 ?X2 *4" VC "?X8 S4 *3 02 *8");
	raw_must(raw_send(&vc, "\x05\x06\x07", 3, 0, 0), "send");
	hear(VC_IN "00 ?X3 *4" VC "?X8 S4 *3 02 *8 050607");

	raw_must(raw_register(&cdm, region, 64, RW, &VAR('K')), "register");
	region[0] = 0x12;
	region[1] = 0x34;
	fd = dial();
	say(VC_OUT "02 00 ffff *4 V8 S8 *7 03 *8" NOTE "*8" OPENERS "02 *6 02 K8 *15 02 *16");
	hear_by_tcp(fd, "43 G1 *5 02" VC "?Y8", "*7 07 *8 00", "00000009 *4 1234");

	say(VC_OUT "02 00 ffff *3 48 V8 S8 *7 03 *8" NOTE
	    "*8 0000000a 00000100 01 *6 02 K8 *15 02 *16");
	hear(VC_IN "02 ?X3 *4" VC "?X8 ?X4 *3 02 *7 90" NOTE "01 *6 01 0000000a *52");
	say_by_tcp(fd, "43 G1 *5 02 V8 S8 *7 07 *8 01 0000000a 00000100 abcd", 41);
	if (!raw_eventually(!memcmp(region, "\xab\xcd", 2)))
		test_die("the frame was misread");
	close(fd);
}

static void offer_address(void)
{
	struct weft_locals locals = { .count = 1 };

	test_node_enter(&net.node[0]);
	memcpy(locals.at[0].ip, net.node[0].addr4, sizeof(locals.at[0].ip));
	locals.at[0].ifindex = if_nametoindex("eth0");
	test_node_enter(&net.node[1]);
	raw_must(raw_ioctl(cdm.dev.fd, WEFT_IOC_LOCALS, &locals), "give an address");
}

static void farewell(struct raw_vc *vc)
{
	const struct weft_addr addr = raw_addr(net.node[1].addr4, 7);

	cdm.dev.ctl->tallies[WEFT_VC_INDEX(vc->handle)] = (struct weft_tally){ 0x11, 0x22 };
	raw_must(raw_vc_close(vc), "close");
	hear_record("06 00 00 01 *28 V8" VC "*3 04 *3 34 *3 98 *3 03 *3 31 *3 56 *3 11 *3 22 *96");

	/* After a reset, the module is the one to call. */
	say("85" SPEAKS NODE LINK "T8 *64");
	VAR('G') = 0;
	offer_address();
	raw_must(raw_connect(vc, &cdm, &addr, WEFT_PATH_WIRE), "connect");
	peer = well_known;
	hear("80" SPEAKS "N8 ?T8 *32" MODULE_IP OWN_IP "*72");
	say("81" SPEAKS NODE "*8 T8 0123456789abcdef *16");
	hear("82" ATTEMPT "N8 T8 *8 0123456789abcdef *16" MODULE_IP OWN_IP "@");
	hear_terms("N8 T8 05c0 06 06 *4");
	say("83" ATTEMPT NODE "*8 T8 *56 @");
	VAR('I') = VAR('T') ^ LINK_TOKEN >> 32;
	VAR('O') = LINK_TOKEN ^ VAR('T') >> 32;
	hear_record("04 00 00 00" FROM_MODULE "?X8 ?V8 *8" MODULE_IP "?X4 *108");
	hear_record("07 00 00 00 *44" MODULE_IP "00002710 *108");
	say("85" SPEAKS NODE LINK "T8 *64");
}

static void begin(void)
{
	raw_open_at(&cdm, 0, false, 5);
	VAR('N') = cdm.dev.node;
	test_node_enter(&net.node[0]);
	wire_port();
	test_node_enter(&net.node[1]);
	well_known = wire_socket(wire_port());
	ephemeral = wire_socket(0);
}

/* Ends the test at the first difference. */
static void converse(void)
{
	struct raw_vc vc;

	begin();
	refusals();
	handshake();
	datagrams();
	questions();
	messages(&vc);
	one_sided(&vc);
	moves();
	flows();
	new_keys();
	farewell(&vc);
	raw_close(&cdm);
}

TEST(every_packet_and_record_has_the_specified_bytes)
{
	converse();
	EXPECT_EQ(0, test_node_stat(&net.node[0], WEFT_STAT_DROP_MALFORMED));
}

/* The dissector */

static void capture_save(int fd, FILE *file)
{
	static uint8_t frame[1 << 17];
	const struct {
		uint32_t magic;
		uint16_t version[2];
		uint32_t rest[4];
	} pcap = { 0xa1b2c3d4, { 2, 4 }, { 0, 0, sizeof(frame), 1 } };
	ssize_t len;

	fwrite(&pcap, sizeof(pcap), 1, file);
	while ((len = recv(fd, frame, sizeof(frame), 0)) > 0) {
		fwrite((uint32_t[]){ 0, 0, len, len }, sizeof(uint32_t), 4, file);
		fwrite(frame, len, 1, file);
	}
	fflush(file);
}

/* Aggregates between two modules, over IPv6 */
static bool stream(void)
{
	struct raw_vc near, far;
	struct raw_cdm a, b;

	raw_open_ends(&a, &b, &(struct raw_route){ 0, 2, true });
	raw_join(&near, &a, &far, &b);
	return raw_write(&near, 30000) && raw_read_until(&far, 30000);
}

TEST(tshark_decodes_a_capture_with_nothing_malformed)
{
	static const char *const wanted[] = {
		"HELLO", "CHALLENGE", "JOIN", "WELCOME", "REJECT", "RESET", "PROBE ", "PROBED",
		"ACK", "sack=0:2-4", "MESSAGE", "REQUEST", "RESPONSE", "ENCRYPTED epoch=0",
		"ENCRYPTED epoch=2", "REKEY ", "REKEYED ", "segments=", "PING", "PONG",
		"HELLO version=2",
	};
	static char output[1 << 20];
	int capture = wire_capture(&net.node[0], SOCK_RAW);
	FILE *file = tmpfile(), *tshark;
	char command[256];

	converse();
	ASSERT_TRUE(stream());
	ASSERT_NE(NULL, file);
	capture_save(capture, file);

	snprintf(command, sizeof(command),
		 "tshark -n -r /proc/self/fd/%d -X lua_script:tools/packaging/weft.lua -Y udp -T fields -e _ws.col.Protocol -e _ws.col.Info -e _ws.expert.message -e _ws.malformed",
		 fileno(file));
	tshark = popen(command, "r");
	ASSERT_NE(NULL, tshark);
	ASSERT_GT(fread(output, 1, sizeof(output) - 1, tshark), 0);
	ASSERT_EQ(0, pclose(tshark));

	for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
		EXPECT_NE(NULL, strstr(output, wanted[i]))
			TH_LOG("no %s", wanted[i]);
	}
	for (char *line = strtok(output, "\n"); line; line = strtok(NULL, "\n")) {
		EXPECT_TRUE(!strncmp(line, "weft\t", 5) && strstr(line, "\t\t"))
			TH_LOG("%s", line);
	}
}

/* tshark remarks "Possible traceroute" on any packet from or to one of these. */
static void avoid_traceroute_ports(const struct test_node *node)
{
	int origin = test_node_visit(node);

	test_write("/proc/sys/net/ipv4/ip_local_reserved_ports", "33434-33534");
	test_node_leave(origin);
}

/* Last, since it leaves the node a link that believes only a proved RESET */
TEST(an_encrypted_vc_and_its_frames_have_the_specified_bytes)
{
	begin();
	peer = ephemeral;
	handshake();
	encrypted_vc();
	raw_close(&cdm);
}

int main(int argc, char **argv)
{
	noise_prepare();
	test_net_create(&net, 3);
	for (int i = 0; i < net.count; i++)
		avoid_traceroute_ports(&net.node[i]);
	test_node_keys(&net.node[0], "k");
	test_node_keys(&net.node[2], "k");
	return test_harness_run(argc, argv);
}
