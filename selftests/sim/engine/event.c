// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The clock, the queue of events, and chance. */
#include <stdlib.h>

#include "sim.h"

/* More than any test has, so that a timer which fires for ever is noticed */
#define EVENTS_MAX	100000000

struct entry {
	u64 at;
	u64 order;
	struct sim_event *event;
};

/* A binary heap, from index 1 */
static struct entry *heap;
static unsigned int count, capacity;
static u64 order;

static bool precedes(const struct entry *a, const struct entry *b)
{
	return a->at != b->at ? a->at < b->at : a->order < b->order;
}

static void put(unsigned int slot, struct entry entry)
{
	heap[slot] = entry;
	entry.event->slot = slot;
}

static void settle(unsigned int slot, struct entry entry)
{
	for (; slot > 1 && precedes(&entry, &heap[slot / 2]); slot /= 2)
		put(slot, heap[slot / 2]);
	for (unsigned int child; (child = 2 * slot) <= count; slot = child) {
		child += child < count && precedes(&heap[child + 1], &heap[child]);
		if (!precedes(&heap[child], &entry))
			break;
		put(slot, heap[child]);
	}
	put(slot, entry);
}

/* Moves it, if it was scheduled already. */
void sim_schedule(struct sim_event *event, u64 at)
{
	if (count + 1 >= capacity) {
		capacity = 2 * capacity + 64;
		heap = reallocarray(heap, capacity, sizeof(*heap));
		sim_check(heap);
	}
	settle(event->slot ?: ++count, (struct entry){ max(at, sim.now), order++, event });
}

void sim_cancel(struct sim_event *event)
{
	if (event->slot && event->slot <= --count)
		settle(event->slot, heap[count + 1]);
	event->slot = 0;
}

/* Fires the next event, unless there is none by @until. */
bool sim_step(u64 until)
{
	struct sim_event *event;

	if (!count || heap[1].at > until)
		return false;

	sim_check(++sim.events < EVENTS_MAX);
	event = heap[1].event;
	sim.now = heap[1].at;
	sim.current = event->host;
	sim_cancel(event);
	event->fire(event);
	return true;
}

void sim_run(u64 duration)
{
	u64 until = sim.now + duration;

	while (sim_step(until))
		;
	sim.now = until;
}

/* Runs until all flows have finished. Fails if none makes progress for @patience. */
bool sim_finish(u64 patience)
{
	sim.progress = sim.now;
	while (sim.unfinished && sim_step(sim.progress + patience))
		;
	return !sim.unfinished;
}

/* SplitMix64's */
u64 sim_mix(u64 x)
{
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return x ^ x >> 31;
}

u64 get_random_u64(void)
{
	sim.random += 0x9e3779b97f4a7c15;
	return sim_mix(sim.random);
}

u64 sim_below(u64 bound)
{
	return get_random_u64() % bound;
}

bool sim_chance(double chance)
{
	return chance > 0 && get_random_u32() < chance * 0x1p32;
}

u64 weft_now(void)
{
	return sim.current->clock + sim.now / US;
}

static void expire(struct sim_event *event)
{
	struct weft_timer *timer = container_of(event, struct weft_timer, event);

	timer->handler(timer, weft_now());
}

void weft_timer_init(struct weft_timer *timer, void (*handler)(struct weft_timer *, u64))
{
	timer->event = (struct sim_event){ .fire = expire, .host = sim.current };
	timer->handler = handler;
}

void weft_timer_arm(struct weft_timer *timer, u64 due)
{
	if (!due || (timer->due && timer->due <= due))
		return;
	timer->due = due;
	sim_schedule(&timer->event, (max(due, weft_now()) - sim.current->clock) * US);
}

void weft_timer_end(struct weft_timer *timer)
{
	timer->handler = NULL;
}

void weft_timer_destroy(struct weft_timer *timer)
{
	sim_check(!timer->handler);
	sim_cancel(&timer->event);
}
