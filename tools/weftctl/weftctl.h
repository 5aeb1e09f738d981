/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef WEFTCTL_H
#define WEFTCTL_H

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <weft.h>

#include "uapi/weft_admin.h"

#define EXIT_USAGE	2

#define printf_like(text, first)	__attribute__((format(printf, text, first)))
#define no_return		__attribute__((noreturn))

#define COUNT(array)	(sizeof(array) / sizeof((array)[0]))

#define list_of(type, name)	struct { type *at; unsigned int count; } name
#define for_each(entry, list) \
	for (typeof(*(list)->at) *entry = (list)->at; entry < (list)->at + (list)->count; entry++)
/* Returns the new entry. */
#define append(list) \
	((list)->at = must_have(reallocarray((list)->at, ++(list)->count, sizeof(*(list)->at))), \
	 &(list)->at[(list)->count - 1])

static inline int compare(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

/* main.c */

/* A command's operands, and its options as they were typed, or NULL */
struct args {
	int count;
	char **word;
	const char *users;
	const char *cookie;
	const char *repeat;
	const char *interval;
	const char *timeout;
	const char *job;
	const char *pid;
	const char *peer;
	int family;
	bool encrypt;
	bool all;

	list_of(const char *, cgroups);
};

struct command {
	const char *name;	/* one or two words */
	const char *options;	/* the letters of those it takes, see main.c */
	int min_words;
	int max_words;
	int (*run)(const struct args *args);
	const char *synopsis;
	const char *help;
};

extern const struct command status_command, set_command, ping_command, doctor_command;
extern const struct command top_command, metrics_command, why_command;
extern const struct command job_add_command, job_del_command, job_list_command;
extern const struct command key_show_command, key_new_command, key_check_command;
extern const struct command key_load_command, key_clear_command, apply_command;

/*
 * output.c: a command prints records of fields. As text a record is one line,
 * "kind name=value ...". In JSON it is a member of the one top-level object or,
 * within a list, an element of that.
 */
extern bool json;
/* If set, the file and the line that die() blames */
extern const char *error_place;
extern unsigned int error_line;

void out_list(const char *name);
void out_list_end(void);
void out_record(const char *kind);
void out_record_end(void);
void out_number(const char *name, uint64_t value);
/* A string in JSON, whose numbers do not hold 64 bits */
void out_hex(const char *name, uint64_t value);
void out_string(const char *name, const char *value);
void out_words(const char *name, const char *const *words, unsigned int count);
void out_address(const char *name, const uint8_t *ip);
void out_quota(const char *name, uint64_t used, uint64_t limit);
/* Returns @status, or failure if the output could not be written. */
int out_finish(int status);
no_return printf_like(2, 3) void die(int status, const char *format, ...);
/* Passes on what an allocation has returned, unless that is NULL. */
void *must_have(void *memory);

/* words.c: a word is returned by value, so that "bytes_word(n).s" can be an argument. */

struct word {
	char s[72];
};

printf_like(1, 2) struct word word_of(const char *format, ...);
/* Of at most @size bytes that anyone may have chosen */
struct word name_word(const char *name, size_t size);
struct word count_word(uint64_t count);
struct word bytes_word(uint64_t bytes);
struct word us_word(uint64_t us);
struct word ms_word(uint64_t ms);
struct word quota_word(unsigned int quota, uint64_t amount);
struct word address_word(const uint8_t *ip);
struct word iface_word(uint32_t ifindex);
struct word users_word(const struct weft_job_spec *spec);
struct word user_word(uint32_t uid);

/* table.c */

#define TABLE_COLUMNS	16

struct table {
	unsigned int columns;
	unsigned int keys;
	unsigned int width[TABLE_COLUMNS];
	bool left[TABLE_COLUMNS];
	char **cells;
	size_t count;
	size_t room;
};

/* @heads has blanks between, and "<" before those of text. The first @keys tell rows apart. */
void table_init(struct table *table, unsigned int keys, const char *heads);
void cell(struct table *table, struct word word);
/* Prints it after a blank line, unless it has no rows, and frees it. */
void table_finish(struct table *table);

/* names.c */

#define WAITS	5

extern const char *const stat_names[WEFT_STATS];

bool stat_is_drop(unsigned int stat);
const char *path_name(unsigned int path);
const char *vc_state_name(unsigned int state);
const char *rail_state_name(unsigned int state);
const char *error_name(unsigned int error);
/* Returns how many there are. */
unsigned int wait_names(const char *names[WAITS], uint32_t waits);

/* parse.c: these exit with a message that names @what if they cannot make sense of @text. */

struct host {
	uint8_t ip[16];		/* as in struct weft_addr */
	char text[INET6_ADDRSTRLEN];
	struct word name;	/* as it was given */
};

extern const char *const quota_names[WEFT_QUOTAS];

uint64_t parse_number(const char *what, const char *text, uint64_t min, uint64_t max);
uint32_t parse_ms(const char *what, const char *text, uint32_t min, uint32_t max);
uint32_t parse_user(const char *text);
void parse_host(struct host *host, const char *text, int family);
/* Returns false if @name is not a quota's. */
bool parse_quota(__u64 *limits, const char *name, const char *text);
bool is_ipv4(const uint8_t *ip);
void format_address(char *text, const uint8_t *ip);

/* hosts.c */

struct hosts {
	struct host *at;
	unsigned int count;
};

/* Each operand is a host, or a list in Slurm's notation. */
void parse_hosts(struct hosts *hosts, const struct args *args);

/* text.c */

#define TEXT_FILE_MAX	16384
#define BLANKS		" \t"

/* Reads @path, or standard input for "-", and returns where its first line starts. */
char *read_text(char text[TEXT_FILE_MAX], const char *path);
/* Cuts a line off *@text and returns it less its comment, or NULL at the end. */
char *next_line(char **text);
char *lower_case(char *text);

/* settings.c */

#define SETTINGS_MAX	64

struct settings {
	int count;
	struct setting {
		char *name;		/* in lower case */
		char *value;
		unsigned int line;	/* or 0 */
	} at[SETTINGS_MAX];
};

void settings_of_words(struct settings *settings, char *const *words, int count);
/* Errors are blamed on @path until the settings are freed. */
void settings_of_file(struct settings *settings, const char *path);
void settings_free(struct settings *settings);

/* set.c */

void set_tunables(const struct settings *settings);

/* device.c */

/* What is wrong, for people. An empty remedy means that none is known. */
struct problem {
	const char *name;
	char cause[256];
	char remedy[256];
};

printf_like(3, 4) void problem_cause(struct problem *problem, const char *name,
				     const char *format, ...);
printf_like(2, 3) void problem_remedy(struct problem *problem, const char *format, ...);
no_return void die_of(const struct problem *problem);
/* For an @error from opening the device or attaching to it */
void explain_device(struct problem *problem, int error);

struct device {
	int fd;
	struct weft_node_info info;
};

bool device_try_open(struct device *dev, struct problem *problem);
void device_open(struct device *dev);
void device_refresh(struct device *dev);
/* Returns 0 or an errno, but exits if the caller lacks the privilege. */
int device_change(const struct device *dev, unsigned long command, const void *arg);
/* Returns all the entries of a WEFT_LIST_*, for the caller to free. */
void *device_list(const struct device *dev, uint32_t kind, uint32_t size, unsigned int *count);

/* snapshot.c */

#define FILTER_HELP \
	"  -J, --job PTAG       only that job; 0 is users' default jobs\n" \
	"  -p, --pid PID        only that process\n" \
	"  -P, --peer HOST      only what is connected to that node\n"

struct filter {
	bool by_job;
	bool by_peer;
	uint32_t ptag;
	uint32_t pid;		/* or 0 */
	struct host peer;
};

struct snapshot {
	uint64_t time_us;
	bool filtered;
	struct weft_node_info info;

	list_of(struct weft_job_info, jobs);
	list_of(struct weft_cdm_info, cdms);
	list_of(struct weft_vc_info, vcs);	/* those of one CDM are together */
	list_of(struct weft_link_info, links);
	list_of(struct weft_rail_info, rails);	/* and those of one link */
};

void parse_filter(struct filter *filter, const struct args *args);
/* @filter may be NULL. */
void snapshot_take(struct snapshot *s, struct device *dev, const struct filter *filter);
void snapshot_free(struct snapshot *s);
/* These return NULL if there is none. */
const struct weft_cdm_info *snapshot_cdm(const struct snapshot *s, uint64_t serial);
const struct weft_link_info *snapshot_link(const struct snapshot *s, uint64_t serial);
const struct weft_rail_info *snapshot_rail(const struct snapshot *s,
					   const struct weft_rail_info *like);
bool job_has(const struct weft_job_info *job, const struct weft_cdm_info *cdm);
/* On all paths */
struct weft_traffic cdm_traffic(const struct weft_cdm_info *cdm);

/* status_json.c */

void status_as_json(const struct snapshot *s);

/* key.c */

#define FINGERPRINT_TEXT	(2 * WEFT_FINGERPRINT_SIZE + 1)

void format_fingerprint(char text[FINGERPRINT_TEXT], const struct weft_node_info *info, int key);
/* For a node that has no cluster key */
void explain_no_key(struct problem *problem, const struct weft_node_info *info);

/* cgroup.c */

int cgroup_open(const char *path);
const char *cgroup_path(uint64_t id);

/* job.c */

void out_user(const char *name, uint32_t uid);
void show_jobs(const struct weft_job_info *jobs, unsigned int count);

/* ping.c */

struct pinger {
	const struct device *dev;
	struct weft_raw *raw;
	uint32_t ptag;
	uint32_t id;
	uint32_t timeout_ms;
};

struct pong {
	uint64_t node;
	uint64_t time_us;
};

uint64_t now_us(void);
/* The best that WEFT_IFACE, or else the node's setting, allows */
bool find_iface(const struct device *dev, struct weft_iface *iface, struct problem *problem);
bool pinger_init(struct pinger *pinger, const struct device *dev, const struct args *args,
		 struct problem *problem);
bool ping(const struct pinger *pinger, const struct host *host, struct pong *pong,
	  struct problem *problem);

/* ask.c */

/* About which job */
struct asker {
	const struct device *dev;
	uint32_t ptag;
	uint32_t uid;
	uint32_t timeout_ms;
};

/* The probes of the rail that has @number on @node */
struct trial {
	uint64_t node;
	uint64_t number;
	struct weft_rail_report rail;	/* before them */
	uint32_t sent;
	uint32_t lost;		/* on the way there or back */
	bool is_void;
};

/* As WEFT_IOC_ASK, but it waits while the node is busy. Returns 0 or an errno. */
int ask(const struct asker *asker, uint64_t node, uint32_t kind, uint64_t which,
	union weft_report *report);
enum bulk_outcome { BULK_UNTRIED, BULK_LOST, BULK_BACK };
/* Sends what a large put sends, and waits for what a large get brings. */
enum bulk_outcome try_bulk(const struct asker *asker, struct trial *trial);
void measure_loss(const struct asker *asker, struct trial *trials, unsigned int count, bool large);
/* 0 if too few were lost to mean anything */
unsigned int loss_percent(const struct trial *trial);

/* rails.c */

struct link;

/* Describes the problem, if the link has it. */
typedef bool (*link_test)(const struct link *link, struct problem *problem);

bool has_no_rail(const struct link *link, struct problem *problem);
bool has_dead_rail(const struct link *link, struct problem *problem);
bool has_no_tcp(const struct link *link, struct problem *problem);
bool has_dead_flows(const struct link *link, struct problem *problem);
/* Whether @test holds for a link that is in use, and leads to @host unless that is NULL */
bool find_link(const struct device *dev, const struct host *host, link_test test,
	       struct problem *problem);
/* The rail by which the caller's programs would reach @node at @host, or zeros */
struct weft_rail_info rail_to(const struct device *dev, const struct host *host, uint64_t node);
/* Gives up to @room rails that work and that the caller may use. @trials are zeroed. */
unsigned int rails_to(const struct device *dev, const struct host *host, uint64_t node,
		      struct weft_rail_info *found, struct trial *trials, unsigned int room);
void format_iface(char name[IF_NAMESIZE], uint32_t ifindex);

/* mtu.c */

struct path_mtu {
	unsigned int claimed;	/* by the routes, and by ICMP errors */
	unsigned int actual;
};

void make_sockaddr(struct sockaddr_storage *to, const uint8_t *ip, uint16_t port);
/* Binds a socket to the rail's interface and address. Returns as bind() does. */
int follow_rail(int fd, const struct weft_rail_info *rail);
/*
 * Follows @rail, unless that is zeros. Returns 0, -ETIMEDOUT if no echo comes back, or
 * another -errno.
 */
int measure_mtu(const struct host *host, const struct weft_rail_info *rail, struct path_mtu *mtu);

#endif /* WEFTCTL_H */
