// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * on NODE COMMAND...: run a shell command on a test guest, as rsh would.
 *
 * Each guest runs "on --serve". The client connects, sends the command and is
 * told a port, to which it connects once for each of stdin, stdout and stderr.
 * The exit status comes back on the first connection; if the client goes away
 * before that, the command is killed.
 *
 * Nothing is authenticated: the sockets live in a network namespace that holds
 * only the private link between the two guests.
 */
#include <err.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CONTROL_NET	"/run/vm/net"
#define PORT		514
#define FAILED		255
#define STREAMS		3

struct copier {
	pthread_t thread;
	int from;
	int to;
};

static char command[1 << 16];
static pid_t command_pid;

static int must(long ret, const char *what)
{
	if (ret < 0)
		err(FAILED, "%s", what);
	return (int)ret;
}

static void transmit(int fd, const void *buf, size_t len)
{
	must(send(fd, buf, len, MSG_NOSIGNAL), "send");
}

static void receive(int fd, void *buf, size_t len)
{
	if (recv(fd, buf, len, MSG_WAITALL) != (ssize_t)len)
		errx(FAILED, "connection lost");
}

static int control_socket(void)
{
	int home = must(open("/proc/self/ns/net", O_RDONLY), "own namespace");
	int control = must(open(CONTROL_NET, O_RDONLY), "needs --guests 2: " CONTROL_NET);
	int fd;

	must(setns(control, CLONE_NEWNET), "setns");
	fd = must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
	must(setns(home, CLONE_NEWNET), "setns");
	close(control);
	close(home);
	return fd;
}

/* If *port is zero, it is replaced by the port that the kernel chose. */
static int listen_on(in_port_t *port)
{
	struct sockaddr_in addr = { .sin_family = AF_INET, .sin_port = *port };
	socklen_t len = sizeof(addr);
	int fd = control_socket();

	must(bind(fd, (struct sockaddr *)&addr, len), "bind");
	must(listen(fd, SOMAXCONN), "listen");
	must(getsockname(fd, (struct sockaddr *)&addr, &len), "getsockname");
	*port = addr.sin_port;
	return fd;
}

static int connect_to(struct sockaddr_in addr, in_port_t port)
{
	int fd = control_socket();

	addr.sin_port = port;
	must(connect(fd, (struct sockaddr *)&addr, sizeof(addr)), "connect");
	return fd;
}

static void *copy(void *arg)
{
	const struct copier *copier = arg;
	ssize_t len, done, n = 0;
	char buf[1 << 14];

	while (n >= 0 && (len = read(copier->from, buf, sizeof(buf))) > 0)
		for (done = 0; n >= 0 && done < len; done += n)
			n = write(copier->to, buf + done, len - done);
	close(copier->from);
	close(copier->to);
	return NULL;
}

/* Copy stdin from @user to @program, and the others back until they end. */
static void relay(const int *user, const int *program)
{
	static struct copier copiers[STREAMS];

	signal(SIGPIPE, SIG_IGN);
	for (int i = 0; i < STREAMS; i++) {
		copiers[i].from = i == STDIN_FILENO ? user[i] : program[i];
		copiers[i].to = i == STDIN_FILENO ? program[i] : user[i];
		if (pthread_create(&copiers[i].thread, NULL, copy, &copiers[i]))
			errx(FAILED, "cannot start a thread");
	}
	pthread_join(copiers[STDOUT_FILENO].thread, NULL);
	pthread_join(copiers[STDERR_FILENO].thread, NULL);
}

static void start_command(int *ours)
{
	int theirs[STREAMS], ends[2];

	for (int i = 0; i < STREAMS; i++) {
		must(pipe2(ends, O_CLOEXEC), "pipe");
		ours[i] = ends[i == STDIN_FILENO];
		theirs[i] = ends[i != STDIN_FILENO];
	}
	command_pid = must(fork(), "fork");
	if (!command_pid) {
		setsid();
		for (int i = 0; i < STREAMS; i++)
			dup2(theirs[i], i);
		execl("/bin/sh", "sh", "-c", command, NULL);
		err(FAILED, "/bin/sh");
	}
	for (int i = 0; i < STREAMS; i++)
		close(theirs[i]);
}

static void *kill_on_hangup(void *arg)
{
	char byte;

	if (read(*(int *)arg, &byte, 1) <= 0)
		kill(-command_pid, SIGKILL);
	return NULL;
}

static void __attribute__((noreturn)) session(int fd)
{
	int sockets[STREAMS], pipes[STREAMS], listener, status;
	in_port_t port = 0;
	pthread_t watcher;
	uint16_t len;

	signal(SIGCHLD, SIG_DFL);
	receive(fd, &len, sizeof(len));
	receive(fd, command, len);
	listener = listen_on(&port);
	transmit(fd, &port, sizeof(port));
	for (int i = 0; i < STREAMS; i++)
		sockets[i] = must(accept4(listener, NULL, NULL, SOCK_CLOEXEC), "accept");

	start_command(pipes);
	if (pthread_create(&watcher, NULL, kill_on_hangup, &fd))
		errx(FAILED, "cannot start a thread");
	relay(sockets, pipes);
	must(waitpid(command_pid, &status, 0), "waitpid");

	/* What the command left in the background may stay. */
	pthread_cancel(watcher);
	pthread_join(watcher, NULL);
	transmit(fd, &status, sizeof(status));
	exit(0);
}

static void __attribute__((noreturn)) serve(void)
{
	in_port_t port = htons(PORT);
	int listener = listen_on(&port);

	must(daemon(1, 1), "daemon");
	signal(SIGCHLD, SIG_IGN);
	for (;;) {
		int fd = must(accept4(listener, NULL, NULL, SOCK_CLOEXEC), "accept");

		if (!fork())
			session(fd);
		close(fd);
	}
}

static struct sockaddr_in resolve(const char *node)
{
	struct addrinfo hints = { .ai_family = AF_INET }, *info;
	struct sockaddr_in addr;

	if (getaddrinfo(node, NULL, &hints, &info))
		errx(FAILED, "unknown node %s", node);
	memcpy(&addr, info->ai_addr, sizeof(addr));
	freeaddrinfo(info);
	return addr;
}

static uint16_t join_words(char **words)
{
	size_t len = 0;

	for (; *words; words++) {
		len += snprintf(command + len, sizeof(command) - len, "%s ", *words);
		if (len >= sizeof(command))
			errx(FAILED, "command too long");
	}
	return len;
}

static int call(const char *node, char **words)
{
	struct sockaddr_in addr = resolve(node);
	int fd = connect_to(addr, htons(PORT));
	int own[STREAMS], sockets[STREAMS], status;
	uint16_t len = join_words(words);
	in_port_t port;

	transmit(fd, &len, sizeof(len));
	transmit(fd, command, len);
	receive(fd, &port, sizeof(port));
	for (int i = 0; i < STREAMS; i++) {
		own[i] = dup(i);
		sockets[i] = connect_to(addr, port);
	}
	relay(own, sockets);
	receive(fd, &status, sizeof(status));
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "--serve"))
		serve();
	if (argc < 3)
		errx(FAILED, "usage: on NODE COMMAND...");
	return call(argv[1], argv + 2);
}
