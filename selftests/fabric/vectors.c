// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Address vectors: sources, removal, and those that processes share by name. */
/* For one kernel only: other tests make the same calls of the module. */
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "support/fabric.h"

#define ANY	FI_ADDR_UNSPEC

PARTY_FIXTURE(vector);

/* The source that @to reports for a message from @from */
static fi_addr_t source_at(struct party *to, struct party *from)
{
	fi_addr_t source;

	must(fi_recv(to->ep, NULL, 0, NULL, ANY, NULL));
	must(patiently(fi_inject(from->ep, NULL, 0, from->peer)));
	if (next_from(to, &source).err)
		test_die("receive a message");
	return source;
}

static void drop(struct party *party, fi_addr_t addr)
{
	must(fi_av_remove(party->av, &addr, 1, 0));
}

static int no_vcs(void)
{
	return raw_count(&net.node[0], WEFT_LIST_VCS) || raw_count(&net.node[1], WEFT_LIST_VCS) ?
	       -FI_EAGAIN : 0;
}

TEST_F(vector, a_source_stays_known_while_any_of_its_addresses_is_left)
{
	fi_addr_t second, third;

	OPEN_BOTH();
	second = insert(&self->b, name_of(&self->a.ep->fid));
	third = insert(&self->b, name_of(&self->a.ep->fid));
	drop(&self->b, second);
	ASSERT_EQ(self->b.peer, source_at(&self->b, &self->a));
	drop(&self->b, self->b.peer);
	ASSERT_EQ(third, source_at(&self->b, &self->a));
	drop(&self->b, third);
	ASSERT_EQ(FI_ADDR_NOTAVAIL, source_at(&self->b, &self->a));
	second = insert(&self->b, name_of(&self->a.ep->fid));
	ASSERT_EQ(second, source_at(&self->b, &self->a));
}

TEST_F(vector, an_entry_keeps_its_source_when_its_endpoint_closes)
{
	fi_addr_t source;

	OPEN_BOTH(.counted = true);
	must(fi_recv(self->b.ep, NULL, 0, NULL, ANY, NULL));
	must(patiently(fi_inject(self->a.ep, NULL, 0, self->a.peer)));
	must(fi_cntr_wait(self->b.received, 1, test_ms(PATIENCE_MS)));
	CLOSE(self->b.ep);
	ASSERT_EQ(0, next_from(&self->b, &source).err);
	ASSERT_EQ(self->b.peer, source);
}

TEST_F(vector, completions_have_the_users_id_and_transfers_the_address)
{
	struct sockaddr_in6 name;
	fi_addr_t addr = 0xabcdef;

	OPEN_BOTH(.caps = FI_MSG | FI_SOURCE | FI_AV_USER_ID);
	drop(&self->b, self->b.peer);
	name = name_of(&self->a.ep->fid);
	ASSERT_EQ(-FI_EINVAL, fi_av_insert(self->b.av, &name, 1, NULL, FI_AV_USER_ID, NULL));
	ASSERT_EQ(1, fi_av_insert(self->b.av, &name, 1, &addr, FI_AV_USER_ID, NULL));
	ASSERT_EQ(self->b.peer, addr);
	ASSERT_EQ(0xabcdef, source_at(&self->b, &self->a));
	ASSERT_TRUE(carries(&self->b, &self->a, 8));
}

TEST_F(vector, a_strangers_message_is_an_error_that_has_its_bytes_and_an_address_to_insert)
{
	for (int open = 0; open < 2; open++) {
		struct party_attr attr = { .caps = FI_MSG | FI_SOURCE | FI_SOURCE_ERR };
		char in[3], name[FI_NAME_MAX];
		struct fi_cq_err_entry entry = {};
		size_t len = sizeof(name);

		attr.open_format = open;
		party_open(&self->a, attr);
		attr.node = variant->node;
		party_open(&self->b, attr);
		self->a.peer = insert(&self->a, name_of(&self->b.ep->fid));
		must(fi_recv(self->b.ep, in, sizeof(in), NULL, ANY, in));
		must(patiently(fi_injectdata(self->a.ep, "hi", 3, 9, self->a.peer)));
		ASSERT_EQ(-FI_EAVAIL, patiently(fi_cq_read(self->b.cq, &entry, 1)));
		/* One has a buffer of its own for the address. */
		entry.err_data = open ? name : NULL;
		entry.err_data_size = open ? sizeof(name) : 0;
		ASSERT_EQ(1, fi_cq_readerr(self->b.cq, &entry, 0));
		ASSERT_EQ(FI_EADDRNOTAVAIL, entry.err);
		ASSERT_TRUE(entry.op_context == in && entry.len == 3 && entry.data == 9);
		ASSERT_EQ(FI_RECV | FI_MSG | FI_REMOTE_CQ_DATA, entry.flags);
		ASSERT_STREQ("hi", in);

		ASSERT_EQ(1, fi_av_insert(self->b.av, entry.err_data, 1, &self->b.peer, 0, NULL));
		must(fi_getname(&self->a.ep->fid, name, &len));
		ASSERT_EQ(len, entry.err_data_size);
		ASSERT_EQ(self->b.peer, source_at(&self->b, &self->a));
		ASSERT_TRUE(carries(&self->b, &self->a, 8));
		party_close(&self->a);
		party_close(&self->b);
	}
}

TEST_F(vector, removal_closes_the_connection_and_ends_directed_receives_but_loses_no_message)
{
	char in[2];

	OPEN_BOTH();
	ASSERT_TRUE(carries(&self->a, &self->b, 8));
	must(fi_trecv(self->b.ep, NULL, 0, NULL, self->b.peer, 1, 0, &in));
	must(patiently(fi_inject(self->a.ep, "x", 2, self->a.peer)));
	drop(&self->b, self->b.peer);
	ASSERT_EQ(FI_ECANCELED, next(&self->b).err);
	ASSERT_EQ(0, patiently(no_vcs()));
	ASSERT_TRUE(quiet(&self->a));

	self->b.peer = insert(&self->b, name_of(&self->a.ep->fid));
	must(fi_recv(self->b.ep, in, 2, NULL, self->b.peer, NULL));
	ASSERT_EQ(0, next(&self->b).err);
	ASSERT_STREQ("x", in);
	ASSERT_TRUE(carries(&self->a, &self->b, LARGE) && carries(&self->b, &self->a, LARGE));
}

static void serve_one(struct party *server, int node)
{
	struct party client;

	party_open(&client, (struct party_attr){ .node = node });
	introduce(server, &client);
	if (!carries(&client, server, 8) || !carries(server, &client, 8))
		test_die("serve a client");
	drop(server, server->peer);
	must(patiently(no_vcs()));
	party_close(&client);
	/* The node forgets a connection before the library does. */
	progress_all();
}

TEST_F(vector, a_server_that_removes_its_clients_does_not_grow)
{
	size_t before;

	party_open(&self->a, (struct party_attr){});
	for (int i = 0; i < 2; i++)
		serve_one(&self->a, variant->node);
	before = heap_bytes();
	for (int i = 0; i < 20; i++)
		serve_one(&self->a, variant->node);
	for (int port = 1; port < 2000; port++) {
		struct sockaddr_in6 name = name_of(&self->a.ep->fid);

		name.sin6_port = htons(port);
		drop(&self->a, insert(&self->a, name));
	}
	ASSERT_GE(before, heap_bytes());
}

/* Named vectors */

static int open_named(struct party *party, int node, const char *name, uint64_t flags,
		      struct fi_av_attr *attr)
{
	party_prepare(party, (struct party_attr){ .node = node });
	CLOSE(party->av);
	*attr = (struct fi_av_attr){ .name = name, .flags = flags };
	return fi_av_open(party->domain, attr, &party->av, NULL);
}

static size_t files(void)
{
	glob_t found;

	return glob("/dev/shm/weft-av*", 0, NULL, &found) ? 0 : found.gl_pathc;
}

TEST(what_one_opener_inserts_or_removes_holds_for_all_and_the_last_close_leaves_nothing)
{
	struct party writer, reader, elsewhere, peers[2];
	struct sockaddr_in6 name;
	struct fi_av_attr attr;
	size_t len = sizeof(name);

	ASSERT_EQ(-FI_ENOENT, open_named(&reader, 0, "../a b", FI_READ, &attr));
	party_close(&reader);
	must(open_named(&writer, 0, "../a b", 0, &attr));
	ASSERT_EQ(-FI_ENOENT, open_named(&elsewhere, 1, "../a b", FI_READ, &attr));
	must(open_named(&reader, 0, "../a b", FI_READ, &attr));
	party_enable(&reader, reader.info);
	ASSERT_EQ(1, files());

	/* The second peer takes over the first one's address. */
	for (int i = 0; i < 2; i++) {
		party_open(&peers[i], (struct party_attr){ .node = i });
		peers[i].peer = insert(&peers[i], name_of(&reader.ep->fid));
		insert(&writer, name_of(&reader.ep->fid));
		reader.peer = insert(&writer, name_of(&peers[i].ep->fid));
		ASSERT_EQ(1, ((fi_addr_t *)attr.map_addr)[1]);
		ASSERT_EQ(1, source_at(&reader, &peers[i]));
		ASSERT_TRUE(carries(&reader, &peers[i], 8));
		ASSERT_EQ(-FI_EACCES, fi_av_remove(reader.av, &reader.peer, 1, 0));
		drop(&writer, 0);
		drop(&writer, 1);
	}
	ASSERT_EQ(-FI_EINVAL, fi_send(reader.ep, "", 0, NULL, 1, NULL));
	ASSERT_EQ(-FI_EINVAL, fi_av_lookup(reader.av, 1, &name, &len));
	ASSERT_EQ(-FI_EACCES, fi_av_insert(reader.av, &name, 1, NULL, 0, NULL));
	party_close(&writer);
	ASSERT_EQ(1, files());
	party_close(&reader);
	ASSERT_EQ(0, files());
}

static struct sockaddr_in6 numbered(int number)
{
	struct sockaddr_in v4 = {
		.sin_family = AF_INET,
		.sin_port = htons(number),
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
	};
	struct sockaddr_in6 name = {};

	memcpy(&name, &v4, sizeof(v4));
	return name;
}

static int number_at(struct party *party, fi_addr_t addr)
{
	struct sockaddr_in name;
	size_t len = sizeof(name);

	return fi_av_lookup(party->av, addr, &name, &len) ?: ntohs(name.sin_port);
}

TEST(processes_that_insert_at_once_get_different_addresses)
{
	enum { CHILDREN = 3, EACH = 200 };
	bool seen[1 + CHILDREN * EACH] = {};
	pid_t children[CHILDREN];
	struct fi_av_attr attr;
	struct party party;

	must(open_named(&party, 0, "job", 0, &attr));
	for (int c = 0; c < CHILDREN; c++) {
		children[c] = test_fork();
		if (children[c])
			continue;
		must(open_named(&party, 0, "job", 0, &attr));
		for (int n = 1 + c * EACH; n <= (c + 1) * EACH; n++)
			if (number_at(&party, insert(&party, numbered(n))) != n)
				_exit(1);
		_exit(0);
	}
	for (int c = 0; c < CHILDREN; c++)
		ASSERT_EQ(0, test_wait(children[c]));
	for (int addr = 0; addr < CHILDREN * EACH; addr++) {
		int number = must(number_at(&party, addr));

		ASSERT_FALSE(seen[number]);
		seen[number] = true;
	}
	party_close(&party);
}

TEST(a_crashed_jobs_addresses_and_another_users_file_are_not_believed)
{
	struct party keeper, party;
	struct fi_av_attr attr;
	glob_t found;
	pid_t child;

	/* This keeps the node, whose identity is in the file's name. */
	party_prepare(&keeper, (struct party_attr){});
	child = test_fork();
	if (!child) {
		must(open_named(&party, 0, "job", 0, &attr));
		_exit(insert(&party, numbered(1)));
	}
	ASSERT_EQ(0, test_wait(child));
	ASSERT_EQ(0, glob("/dev/shm/weft-av*", 0, NULL, &found));
	ASSERT_EQ(0, chown(found.gl_pathv[0], 4242, 0));
	ASSERT_EQ(-FI_EACCES, open_named(&party, 0, "job", 0, &attr));
	party_close(&party);
	ASSERT_EQ(0, chown(found.gl_pathv[0], 0, 0));
	must(open_named(&party, 0, "job", 0, &attr));
	ASSERT_EQ(-FI_EINVAL, number_at(&party, 0));
	party_close(&party);
	ASSERT_EQ(0, files());
}

TEST(a_file_that_only_a_forked_child_has_goes_at_the_next_open_of_any)
{
	uint32_t *forked = raw_pages(sizeof(*forked), true);
	struct fi_av_attr attr;
	struct party party;
	pid_t child = test_fork();

	if (!child) {
		must(open_named(&party, 0, "old", 0, &attr));
		if (fork())
			_exit(0);
		store_release(forked, getpid());
		pause();
	}
	ASSERT_EQ(0, test_wait(child));
	ASSERT_TRUE(raw_eventually(load_acquire(forked)));
	EXPECT_EQ(1, files());
	must(open_named(&party, 0, "new", 0, &attr));
	party_close(&party);
	EXPECT_EQ(0, files());
	kill((pid_t)*forked, SIGKILL);
}

TEST(a_writer_that_is_stopped_holds_up_no_reader_and_a_close_removes_no_newer_file)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = 1, .l_len = 1 };
	struct party writer, reader, newer;
	struct fi_av_attr attr;
	glob_t found;
	int fd;

	must(open_named(&writer, 0, "job", 0, &attr));
	must(open_named(&reader, 0, "job", FI_READ, &attr));
	insert(&writer, numbered(7));
	ASSERT_EQ(0, glob("/dev/shm/weft-av*", 0, NULL, &found));
	fd = open(found.gl_pathv[0], O_RDWR);
	ASSERT_EQ(0, fcntl(fd, F_OFD_SETLK, &lock));
	ASSERT_EQ(7, number_at(&reader, 0));
	close(fd);

	ASSERT_EQ(0, unlink(found.gl_pathv[0]));
	must(open_named(&newer, 0, "job", 0, &attr));
	party_close(&writer);
	party_close(&reader);
	ASSERT_EQ(1, files());
	party_close(&newer);
}

TEST(a_file_that_is_scribbled_on_gives_errors_or_addresses)
{
	struct fi_av_attr attr;
	struct party party;
	uint64_t seed = 20;
	glob_t found;
	FILE *file;

	must(open_named(&party, 0, "job", 0, &attr));
	party_enable(&party, party.info);
	for (int n = 1; n <= 4; n++)
		insert(&party, numbered(n));
	ASSERT_EQ(0, glob("/dev/shm/weft-av*", 0, NULL, &found));
	file = fopen(found.gl_pathv[0], "r+");
	for (uint64_t round = 1; round < 300; round++) {
		uint64_t header[] = { round << 8, round << 8, round % 50 ? 4 : -1ULL };
		int number;

		fseek(file, -1 - (long)test_below(&seed, 4 * 64), SEEK_END);
		fputc(test_below(&seed, 256), file);
		rewind(file);
		fwrite(header, sizeof(header), 1, file);
		fflush(file);
		number = number_at(&party, round % 4);
		ASSERT_TRUE(round % 50 ? number >= 0 || number == -FI_EINVAL : number == -FI_EIO);
	}
	party_close(&party);
}

int main(int argc, char **argv)
{
	return fabric_main(argc, argv);
}
