// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Endpoints' names, for programs that leave the address format open. */
/* For one kernel only: other tests make the same calls of the module. */
#include <sys/mman.h>

#include "support/fabric.h"

#define NAME_SIZE	56
#define NODES		3
#define ID		7000
#define OPEN(...)	((struct party_attr){ .open_format = true, __VA_ARGS__ })

struct name {
	union {
		uint8_t bytes[NAME_SIZE];
		struct sockaddr_in sin;
	};
};

static struct name whole_name(struct fid *fid)
{
	uint8_t room[FI_NAME_MAX];
	size_t len = sizeof(room);
	struct name name;

	must(fi_getname(fid, room, &len));
	if (len != NAME_SIZE)
		test_die("a name has %zu bytes", len);
	memcpy(name.bytes, room, len);
	return name;
}

static fi_addr_t insert_bytes(struct party *party, const void *name)
{
	fi_addr_t addr = FI_ADDR_NOTAVAIL;

	must(fi_av_insert(party->av, name, 1, &addr, 0, NULL));
	return addr;
}

static void meet(struct party *party, struct fid *other)
{
	party->peer = insert_bytes(party, whole_name(other).bytes);
}

static void say(struct fid_ep *ep, int number, fi_addr_t to)
{
	must(patiently(fi_inject(ep, &number, sizeof(number), to)));
}

/* Whether a receive that is directed at @from gets @number, and names that source */
static bool hears(struct party *party, int number, fi_addr_t from)
{
	fi_addr_t source;
	int in = -1;

	must(fi_recv(party->ep, &in, sizeof(in), NULL, from, NULL));
	return !next_from(party, &source).err && in == number && source == from;
}

static void prepare_with_id(struct party *party, struct party_attr attr)
{
	party_prepare(party, attr);
	((struct sockaddr_in *)party->info->src_addr)->sin_port = htons(ID);
}

static void open_with_id(struct party *party, struct party_attr attr)
{
	prepare_with_id(party, attr);
	party_enable(party, party->info);
}

/* An interface that leads nowhere gets the address @first. @second, for ip(8), sets up eth0. */
static void rewire(const char *first, const char *second)
{
	test_net_create(&net, NODES);
	for (int i = 0; i < NODES; i++) {
		run_in(&net.node[i], "n=%d; ip -batch - <<EOT\n"
		       "address flush eth0\n"
		       "link add inner index 3 up type veth peer name own index 2\n"
		       "link set own up\n"
		       "address add %s dev own\n"
		       "%s\n"
		       "EOT\n"
		       "until ip link show own | grep -q 'state UP'; do sleep 0.1; done",
		       i + 1, first, second);
	}
}

FIXTURE(networks) {
	struct party party[NODES];
};

FIXTURE_VARIANT(networks) {
	const char *first, *second;
};

FIXTURE_VARIANT_ADD(networks, private_nic) {
	"192.168.122.$n/24", "address add 10.88.0.$n/24 dev eth0"
};

FIXTURE_VARIANT_ADD(networks, shared_address) {
	"172.17.0.1/16", "address add 10.88.0.$n/24 dev eth0"
};

FIXTURE_VARIANT_ADD(networks, only_ipv6_joins) {
	"172.17.0.1/16", "address add fd88:1:2:3:4:5:6:$n/64 dev eth0 nodad"
};

FIXTURE_VARIANT_ADD(networks, only_ipv6_exists) {
	"fd99:1:2:3:4:5:6:7/64 nodad", "address add fd88:1:2:3:4:5:6:$n/64 dev eth0 nodad"
};

FIXTURE_VARIANT_ADD(networks, address_on_lo) {
	"172.17.0.1/16",
	"address add 10.77.0.$n/32 dev lo\nroute add 10.77.0.0/24 dev eth0 src 10.77.0.$n"
};

FIXTURE_SETUP(networks)
{
	rewire(variant->first, variant->second);
}

FIXTURE_TEARDOWN(networks)
{
	for (int i = 0; i < NODES; i++)
		party_close(&self->party[i]);
}

/* As an MPI does it. Every endpoint has the same id. */
TEST_F(networks, all_reach_all_and_know_who_sent_what)
{
	struct name names[NODES];

	for (int i = 0; i < NODES; i++) {
		open_with_id(&self->party[i], OPEN(.node = i));
		ASSERT_STREQ("own", self->party[i].info->domain_attr->name);
		names[i] = whole_name(&self->party[i].ep->fid);
	}
	for (int i = 0; i < NODES; i++)
		ASSERT_EQ(NODES, fi_av_insert(self->party[i].av, names, NODES, NULL, 0, NULL));
	for (int from = 0; from < NODES; from++)
		for (int to = 0; to < NODES; to++)
			say(self->party[from].ep, from, to);
	for (int to = 0; to < NODES; to++)
		for (int from = NODES; from--;)
			ASSERT_TRUE(hears(&self->party[to], from, from));
}

TEST(senders_that_are_inserted_after_their_messages_are_told_apart)
{
	struct party party[NODES];

	rewire("172.17.0.1/16", "address add 10.88.0.$n/24 dev eth0");
	test_node_ip(&net.node[0], "link del own");
	for (int i = 0; i < NODES; i++)
		open_with_id(&party[i], OPEN(.node = i));
	for (int i = 1; i < NODES; i++) {
		meet(&party[i], &party[0].ep->fid);
		say(party[i].ep, i, party[i].peer);
	}
	settle();
	for (int i = NODES; --i;) {
		meet(&party[0], &party[i].ep->fid);
		ASSERT_TRUE(hears(&party[0], i, party[0].peer));
	}
}

/* Gives @party a scalable endpoint, whose last transmit and receive contexts are returned. */
static struct fid_ep *open_scalable(struct party *party, int node, struct fid_ep **tx)
{
	struct fid_ep *sep;

	prepare_with_id(party, OPEN(.node = node));
	party->info->ep_attr->tx_ctx_cnt = 2;
	party->info->ep_attr->rx_ctx_cnt = 2;
	must(fi_scalable_ep(party->domain, party->info, &sep, NULL));
	must(fi_scalable_ep_bind(sep, &party->av->fid, 0));
	must(fi_tx_context(sep, 1, NULL, tx, NULL));
	must(fi_rx_context(sep, 1, NULL, &party->ep, NULL));
	must(fi_ep_bind(*tx, &party->cq->fid, FI_SEND));
	must(fi_ep_bind(party->ep, &party->cq->fid, FI_RECV));
	must(fi_enable(*tx));
	must(fi_enable(party->ep));
	return sep;
}

TEST(the_contexts_of_scalable_namesakes_are_told_apart)
{
	struct party party[NODES];
	struct name names[NODES];
	struct fid_ep *tx[NODES];

	rewire("172.17.0.1/16", "address add 10.88.0.$n/24 dev eth0");
	test_node_ip(&net.node[0], "link del own");
	for (int i = 0; i < NODES; i++)
		names[i] = whole_name(&open_scalable(&party[i], i, &tx[i])->fid);
	for (int i = 0; i < NODES; i++)
		ASSERT_EQ(NODES, fi_av_insert(party[i].av, names, NODES, NULL, 0, NULL));
	for (int from = 0; from < NODES; from++)
		for (int to = 0; to < NODES; to++)
			say(tx[from], from, fi_rx_addr(to, 1, 4));
	for (int to = 0; to < NODES; to++)
		for (int from = NODES; from--;)
			ASSERT_TRUE(hears(&party[to], from, from));
}

static long poll_events(struct party *party, struct party *other, struct fi_eq_cm_entry *entry)
{
	uint32_t type;

	fi_eq_read(other->eq, &type, entry, sizeof(*entry), FI_PEEK);
	return fi_eq_read(party->eq, &type, entry, sizeof(*entry), 0);
}

/* The client passes the name through its hints, as fi_pingpong does. */
TEST(a_connection_is_made_between_nodes_that_share_their_first_address)
{
	struct fi_info *hints = hints_for(FI_EP_MSG, FI_MSG), *info;
	struct fi_eq_cm_entry entry;
	struct name name, peer;
	size_t len = NAME_SIZE;
	struct fid_pep *pep;
	struct party a, b;

	rewire("172.17.0.1/16", "address add 10.88.0.$n/24 dev eth0");
	party_prepare(&b, OPEN(.type = FI_EP_MSG, .node = 1));
	must(fi_passive_ep(b.fabric, b.info, &pep, NULL));
	must(fi_pep_bind(pep, &b.eq->fid, 0));
	must(fi_listen(pep));
	name = whole_name(&pep->fid);

	party_prepare(&a, OPEN(.type = FI_EP_MSG));
	hints->addr_format = b.info->addr_format;
	hints->dest_addr = &name;
	hints->dest_addrlen = sizeof(name);
	must(fi_getinfo(API, NULL, NULL, 0, hints, &info));
	party_enable(&a, info);
	must(fi_connect(a.ep, info->dest_addr, NULL, 0));
	must(patiently(poll_events(&b, &a, &entry)));
	party_enable(&b, entry.info);
	must(fi_accept(b.ep, NULL, 0));
	must(patiently(poll_events(&a, &b, &entry)));
	must(patiently(poll_events(&b, &a, &entry)));
	ASSERT_TRUE(carries(&a, &b, LARGE) && carries(&b, &a, 8));
	must(fi_getpeer(a.ep, &peer, &len));
	ASSERT_EQ(0, memcmp(name.bytes, peer.bytes, NAME_SIZE));
	must(fi_getpeer(b.ep, &peer, &len));
	ASSERT_EQ(NAME_SIZE, len);
	ASSERT_EQ(whole_name(&a.ep->fid).sin.sin_port, peer.sin.sin_port);
}

TEST(the_last_of_eight_addresses_will_do)
{
	struct party a, b;

	test_net_create(&net, 2);
	test_node_ip(&net.node[1], "address flush eth0");
	run_in(&net.node[1], "seq -f 'address add 10.88.%%g.2/24 dev eth0' 7 -1 0 | ip -batch -");
	party_open(&a, OPEN());
	party_open(&b, OPEN(.node = 1));
	meet(&a, &b.ep->fid);
	ASSERT_TRUE(carries(&a, &b, 8));
}

PARTY_FIXTURE(formats);

#define OPEN_OPENLY() do {					\
	party_open(&self->a, OPEN());				\
	party_open(&self->b, OPEN(.node = variant->node));	\
} while (0)

TEST_F(formats, a_name_is_measured_looked_up_and_printed)
{
	struct name name, found;
	size_t len = 0;
	char text[64], expected[64];

	OPEN_OPENLY();
	ASSERT_EQ(FI_FORMAT_UNSPEC, self->b.info->addr_format);
	ASSERT_EQ(sizeof(struct sockaddr_in), self->b.info->src_addrlen);
	ASSERT_EQ(-FI_ETOOSMALL, fi_getname(&self->b.ep->fid, NULL, &len));
	ASSERT_EQ(NAME_SIZE, len);
	len = sizeof(struct sockaddr_in) - 1;
	ASSERT_EQ(-FI_ETOOSMALL, fi_getname(&self->b.ep->fid, &name, &len));
	ASSERT_EQ(NAME_SIZE, len);

	name = whole_name(&self->b.ep->fid);
	must(fi_av_lookup(self->a.av, insert_bytes(&self->a, &name), &found, &len));
	ASSERT_EQ(NAME_SIZE, len);
	ASSERT_EQ(0, memcmp(name.bytes, found.bytes, len));
	len = sizeof(text);
	snprintf(expected, sizeof(expected), "fi_sockaddr_in://%s:%u", net.node[variant->node].ip4,
		 ntohs(name.sin.sin_port));
	ASSERT_STREQ(expected, fi_av_straddr(self->a.av, &name, text, &len));
}

TEST_F(formats, a_program_with_room_for_a_socket_address_gets_one)
{
	struct sockaddr_in names[2];
	fi_addr_t addrs[2], source;

	OPEN_OPENLY();
	for (int i = 0; i < 2; i++) {
		size_t len = sizeof(names[i]);

		must(fi_getname(i ? &self->b.ep->fid : &self->a.ep->fid, &names[i], &len));
		ASSERT_EQ(sizeof(names[i]), len);
		ASSERT_EQ(0, memcmp(names[i].sin_zero, &(uint64_t){ 0 }, 8));
	}
	ASSERT_EQ(2, fi_av_insert(self->a.av, names, 2, addrs, 0, NULL));
	ASSERT_EQ(2, fi_av_insert(self->b.av, names, 2, addrs, 0, NULL));
	must(patiently(fi_inject(self->a.ep, NULL, 0, addrs[1])));
	must(fi_recv(self->b.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
	ASSERT_EQ(0, next_from(&self->b, &source).err);
	ASSERT_EQ(addrs[0], source);
}

TEST_F(formats, the_start_of_a_name_is_a_socket_address_even_at_the_end_of_memory)
{
	size_t page = getpagesize();
	char *map = mmap(NULL, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct sockaddr_in *cut = (struct sockaddr_in *)(map + page) - 5;
	fi_addr_t addrs[5];

	OPEN_OPENLY();
	ASSERT_EQ(0, mprotect(map, page, PROT_READ | PROT_WRITE));
	for (int i = 0; i < 5; i++)
		cut[i] = whole_name(i ? &self->b.ep->fid : &self->a.ep->fid).sin;
	ASSERT_EQ(5, fi_av_insert(self->a.av, cut, 5, addrs, 0, NULL));
	self->a.peer = addrs[1];
	ASSERT_TRUE(carries(&self->a, &self->b, 8));
	self->a.peer = insert_bytes(&self->a, &cut[4]);
	ASSERT_TRUE(carries(&self->a, &self->b, 8));
}

TEST_F(formats, a_program_may_change_the_address_and_the_port_of_a_name)
{
	struct name name;

	OPEN_OPENLY();
	name = whole_name(&self->a.ep->fid);
	name.sin.sin_addr = whole_name(&self->b.ep->fid).sin.sin_addr;
	name.sin.sin_port = whole_name(&self->b.ep->fid).sin.sin_port;
	self->a.peer = insert_bytes(&self->a, &name);
	ASSERT_TRUE(carries(&self->a, &self->b, 8));
}

TEST_F(formats, a_program_that_chose_its_format_talks_to_one_that_did_not)
{
	struct name name;
	size_t len = sizeof(name);

	party_open(&self->a, (struct party_attr){});
	party_open(&self->b, OPEN(.node = variant->node));
	ASSERT_EQ(FI_SOCKADDR_IN, self->a.info->addr_format);
	must(fi_getname(&self->a.ep->fid, &name, &len));
	ASSERT_EQ(sizeof(name.sin), len);
	self->b.peer = insert_bytes(&self->b, &name);
	meet(&self->a, &self->b.ep->fid);
	ASSERT_TRUE(carries(&self->a, &self->b, 8) && carries(&self->b, &self->a, 8));
}

TEST_F(formats, a_damaged_name_costs_an_array_only_that_one)
{
	struct name names[3];
	fi_addr_t addrs[3];

	OPEN_OPENLY();
	for (int bad = 0; bad < 2; bad++) {
		for (int i = 0; i < 3; i++)
			names[i] = whole_name(&self->b.ep->fid);
		memset(&names[bad], 0, sizeof(names[bad]));
		ASSERT_EQ(2, fi_av_insert(self->a.av, names, 3, addrs, 0, NULL));
		ASSERT_EQ(FI_ADDR_NOTAVAIL, addrs[bad]);
		self->a.peer = addrs[2];
		ASSERT_TRUE(carries(&self->a, &self->b, 8));
	}
}

/* Gives an IPv4 name the check that its bytes call for. */
static void seal(struct name *name)
{
	uint32_t hash = 0x811c9dc5;

	for (int i = 4; i < NAME_SIZE; i = i == 7 ? 16 : i + 1)
		hash = (hash ^ name->bytes[i]) * 0x01000193;
	hash = htole32(hash);
	memcpy(name->bytes + 12, &hash, sizeof(hash));
}

TEST(forged_names_are_refused_or_kept_whole)
{
	enum { NODE = 16, COUNT = 24, KINDS };
	struct name *name = malloc(sizeof(*name)), good, found;
	uint64_t state = test_seed();
	unsigned int refused = 0;
	struct party a;

	party_open(&a, OPEN());
	good = whole_name(&a.ep->fid);
	*name = good;
	seal(name);
	ASSERT_EQ(0, memcmp(name->bytes, good.bytes, sizeof(good)));
	memset(name->bytes + NODE, 0, 8);
	seal(name);
	ASSERT_EQ(FI_ADDR_NOTAVAIL, insert_bytes(&a, name));

	/* Two whole IPv6 addresses do not fit. */
	*name = good;
	memset(name->bytes + KINDS, 0xff, NAME_SIZE - KINDS);
	name->bytes[COUNT] = 2;
	seal(name);
	ASSERT_EQ(FI_ADDR_NOTAVAIL, insert_bytes(&a, name));

	for (int i = 0; i < 2000; i++) {
		size_t len = sizeof(found);
		fi_addr_t addr;

		test_fill(name->bytes + NODE, NAME_SIZE - NODE, test_random(&state));
		name->bytes[COUNT] %= 10;
		seal(name);
		addr = insert_bytes(&a, name);
		refused += addr == FI_ADDR_NOTAVAIL;
		if (addr == FI_ADDR_NOTAVAIL)
			continue;
		ASSERT_GT(8, name->bytes[COUNT]);
		must(fi_av_lookup(a.av, addr, &found, &len));
		ASSERT_EQ(0, memcmp(name->bytes, found.bytes, sizeof(found)));
	}
	ASSERT_TRUE(refused && refused < 2000);
}

int main(int argc, char **argv)
{
	return fabric_main(argc, argv);
}
