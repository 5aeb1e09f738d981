/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The harness for tests of libweft, on the nodes of raw_harness.h. Its fixtures
 * have two sides, a and b, that have met but not connected. When a test ends they
 * are closed, and no memory, descriptor or object of the module may be left.
 */
#ifndef SELFTESTS_PAIR_H
#define SELFTESTS_PAIR_H

#include <dirent.h>

#include "raw_harness.h"
#include "side.h"

struct route {
	enum weft_path path;
	int from;		/* the nodes of a and b */
	int to;
	bool ipv6;
};

#define ROUTE(fixture, name, ...)	FIXTURE_VARIANT_ADD(fixture, name) { { __VA_ARGS__ } }

#define ON_LOCAL(fixture)	ROUTE(fixture, local, WEFT_VIA_LOCAL, 0, 0, false)
#define ON_NEIGHBOURS(fixture)	ROUTE(fixture, neighbours, WEFT_VIA_LOCAL, 0, 1, false)
#define ON_WIRE(fixture)	ROUTE(fixture, wire, WEFT_VIA_WIRE, 0, 1, false)
/* The program must ask raw_main() for four nodes. */
#define ON_LOSSY_WIRE(fixture)	ROUTE(fixture, lossy_wire, WEFT_VIA_WIRE, 2, 3, true)

#define ON_EVERY_PATH(fixture)	\
	ON_LOCAL(fixture);	\
	ON_WIRE(fixture)

/* At least one of the above must follow. */
#define PAIR_FIXTURE(fixture)						\
	FIXTURE(fixture) {						\
		struct side a, b;					\
		struct holdings before;					\
	};								\
	FIXTURE_VARIANT(fixture) {					\
		struct route route;					\
	};								\
	FIXTURE_SETUP(fixture)						\
	{								\
		if (is_neighbourly(&variant->route))			\
			test_share_machine(true);			\
		self->before = holdings();				\
		pair_open(&self->a, &self->b, &variant->route);		\
	}								\
	FIXTURE_TEARDOWN(fixture)					\
	{								\
		pair_finish(_metadata, &self->a, &self->b,		\
			    &variant->route, &self->before);		\
	}								\
	struct fixture##_needs_a_semicolon

/* In a test: replaces a side by one that has the given members of struct side_attr. */
#define REOPEN_A(...) \
	pair_reopen(&self->a, &self->b, &variant->route, false, (struct side_attr){ __VA_ARGS__ })
#define REOPEN_B(...) \
	pair_reopen(&self->b, &self->a, &variant->route, true, (struct side_attr){ __VA_ARGS__ })

/* These are NULL without the sanitizers. */
#pragma weak __sanitizer_get_current_allocated_bytes
#pragma weak __lsan_do_recoverable_leak_check
size_t __sanitizer_get_current_allocated_bytes(void);
int __lsan_do_recoverable_leak_check(void);

/* With its usual quarantine every buffer is fresh memory, and page faults take most of the time. */
const char *__asan_default_options(void)
{
	return "quarantine_size_mb=8";
}

struct holdings {
	size_t heap;
	int descriptors;
};

static inline struct holdings holdings(void)
{
	DIR *dir = opendir("/proc/self/fd");
	struct holdings now = {};

	if (!dir)
		test_die("list descriptors");
	while (readdir(dir))
		now.descriptors++;
	closedir(dir);
	if (__sanitizer_get_current_allocated_bytes)
		now.heap = __sanitizer_get_current_allocated_bytes();
	return now;
}

/* The search for leaks is slow, so it is made only if the heap has grown. */
static inline bool leaked_since(const struct holdings *before)
{
	struct holdings now = holdings();

	if (now.descriptors != before->descriptors) {
		fprintf(stderr, "# %d more descriptors\n", now.descriptors - before->descriptors);
		return true;
	}
	return now.heap > before->heap && __lsan_do_recoverable_leak_check();
}

static inline bool is_neighbourly(const struct route *route)
{
	return route->path == WEFT_VIA_LOCAL && route->from != route->to;
}

static inline const struct test_node *route_node(const struct route *route, bool far)
{
	return &net.node[far ? route->to : route->from];
}

static inline struct weft_name route_name(const struct route *route, bool far, uint32_t id)
{
	const struct test_node *node = route_node(route, far);

	return name_at(route->ipv6 ? node->addr6 : node->addr4, id);
}

/* Opens a side at one end of @route. */
static inline void route_open(struct side *side, const struct route *route, bool far,
			      struct side_attr attr)
{
	attr.domain.path = route->path;
	attr.ep.name = route_name(route, far, attr.ep.name.id);
	side_open(side, route_node(route, far), &attr);
}

static inline void pair_open(struct side *a, struct side *b, const struct route *route)
{
	route_open(a, route, false, (struct side_attr){});
	route_open(b, route, true, (struct side_attr){});
	sides_meet(a, b);
}

static inline void pair_reopen(struct side *side, struct side *other, const struct route *route,
			       bool far, struct side_attr attr)
{
	side_close(side);
	route_open(side, route, far, attr);
	if (other->ep)
		sides_meet(side, other);
}

static inline void pair_finish(struct __test_metadata *_metadata, struct side *a, struct side *b,
			       const struct route *route, const struct holdings *before)
{
	if (is_neighbourly(route))
		test_share_machine(false);
	if (!__test_passed(_metadata))
		return;
	side_close(a);
	side_close(b);
	EXPECT_FALSE(leaked_since(before));
	EXPECT_TRUE(raw_all_idle(_metadata));
	/* The node of the verbs path is not on the test network. */
	if (route->from >= net.count)
		EXPECT_TRUE(raw_becomes_idle(route_node(route, false), RAW_PATIENCE_MS));
}

#endif /* SELFTESTS_PAIR_H */
