// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Triggers. Each waits in its counter's heap, by threshold and then by age. Once the threshold
 * has been reached it waits in the domain's list for a poll, whatever the counter does next.
 */
#include <stdlib.h>

#include "msg/trigger.h"
#include "msg/wake.h"

#define RUN_BUDGET	1024	/* in one poll, since a trigger may arm itself again */
#define DUE		UINT32_MAX

/* In the room of a struct weft_trigger */
struct __attribute__((may_alias)) armed {
	struct link link;		/* in progress.due */
	struct weft_counter *counter;	/* NULL if it is not armed */
	uint64_t age;
	uint32_t place;			/* in the heap, or DUE */
};

_Static_assert(sizeof(struct armed) <= sizeof(((struct weft_trigger *)0)->room),
	       "a trigger's state must fit its room");

static struct armed *armed(struct weft_trigger *trigger)
{
	return (struct armed *)trigger->room;
}

static bool precedes(struct weft_trigger *one, struct weft_trigger *other)
{
	if (one->threshold != other->threshold)
		return one->threshold < other->threshold;
	return armed(one)->age < armed(other)->age;
}

static void put(struct triggers *waiting, uint32_t place, struct weft_trigger *trigger)
{
	waiting->heap[place] = trigger;
	armed(trigger)->place = place;
}

/* Fills the hole at @place, from which @trigger moves up or down to where it belongs. */
static void sift(struct triggers *waiting, uint32_t place, struct weft_trigger *trigger)
{
	struct weft_trigger **heap = waiting->heap;

	for (; place && precedes(trigger, heap[(place - 1) / 2]); place = (place - 1) / 2)
		put(waiting, place, heap[(place - 1) / 2]);
	for (uint32_t child; (child = 2 * place + 1) < waiting->count; place = child) {
		child += child + 1 < waiting->count && precedes(heap[child + 1], heap[child]);
		if (!precedes(heap[child], trigger))
			break;
		put(waiting, place, heap[child]);
	}
	put(waiting, place, trigger);
}

static void take_out(struct triggers *waiting, uint32_t place)
{
	if (place < --waiting->count)
		sift(waiting, place, waiting->heap[waiting->count]);
}

void wl_triggers_reach(struct weft_counter *counter)
{
	struct triggers *waiting = &counter->triggers;

	while (waiting->count && waiting->heap[0]->threshold <= counter->value) {
		struct armed *state = armed(waiting->heap[0]);

		take_out(waiting, 0);
		state->place = DUE;
		list_append(&counter->domain->progress.due, &state->link);
		wl_chore(counter->domain, CHORE_TRIGGERS | CHORE_NOW);
	}
}

uint32_t wl_triggers_run(struct weft_domain *domain)
{
	struct list *due = &domain->progress.due;

	for (unsigned int budget = RUN_BUDGET; budget && due->first; budget--) {
		struct armed *state = list_pop(due, struct armed);
		struct weft_trigger *trigger = container_of(state, struct weft_trigger, room);
		struct weft_counter *counter = state->counter;

		state->counter = NULL;
		if (trigger->start(trigger) == -EAGAIN) {
			state->counter = counter;
			list_append(due, &state->link);
			due->first = &state->link;
			return CHORE_TRIGGERS;
		}
		counter->users--;
		domain->paths.worked = true;
	}
	return due->first ? CHORE_TRIGGERS | CHORE_NOW : 0;
}

static int make_room(struct triggers *waiting)
{
	uint32_t room = max_size(2UL * waiting->room, 16);
	struct weft_trigger **heap;

	if (waiting->count < waiting->room)
		return 0;
	if (waiting->count == WEFT_TRIGGERS_MAX)
		return -EAGAIN;
	heap = realloc(waiting->heap, room * sizeof(void *));
	if (!heap)
		return -ENOMEM;
	waiting->heap = heap;
	waiting->room = room;
	return 0;
}

int weft_trigger_arm(struct weft_counter *counter, struct weft_trigger *trigger)
{
	struct triggers *waiting;
	int err;

	if (!counter || !trigger || !trigger->start)
		return -EINVAL;
	wl_lock(counter->domain);
	waiting = &counter->triggers;
	err = armed(trigger)->counter ? -EBUSY : make_room(waiting);
	if (err)
		return wl_leave(counter->domain, err);

	*armed(trigger) = (struct armed){ .counter = counter, .age = waiting->next_age++ };
	counter->users++;
	sift(waiting, waiting->count++, trigger);
	wl_triggers_reach(counter);
	return wl_leave(counter->domain, 0);
}

int weft_trigger_cancel(struct weft_counter *counter, struct weft_trigger *trigger)
{
	struct armed *state;

	if (!counter || !trigger)
		return -EINVAL;
	wl_lock(counter->domain);
	state = armed(trigger);
	if (state->counter != counter)
		return wl_leave(counter->domain, -ENOENT);

	if (state->place == DUE)
		list_remove(&counter->domain->progress.due, &state->link);
	else
		take_out(&counter->triggers, state->place);
	state->counter = NULL;
	counter->users--;
	return wl_leave(counter->domain, 0);
}
