// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The entries of an address vector. A map is a table too: an address is the lowest index that was
 * free. Each process has its own copy of a named vector, and brings that up to date before a use.
 */
#include "fabric/addr.h"
#include "fabric/av_file.h"
#include "fabric/av_table.h"
#include "fabric/peer.h"

static int make_room(struct wf_av *av, fi_addr_t addr)
{
	struct wf_av_entry *entries;
	size_t room = av->room ?: 64;

	if (addr < av->room)
		return 0;
	while (room <= addr)
		room *= 2;
	entries = reallocarray(av->entries, room, sizeof(*entries));
	if (!entries)
		return -FI_ENOMEM;
	av->entries = entries;
	av->room = room;
	return 0;
}

static void drop(struct wf_av *av, fi_addr_t addr)
{
	wf_list_for_each(link, &av->eps)
		wf_peer_removed(container_of(link, struct wf_ep, av_link), addr);
	av->entries[addr].serial = 0;
	if (addr < av->first_free)
		av->first_free = addr;
}

/* @addr is free. */
static int put(struct wf_av *av, fi_addr_t addr, const struct wf_addr *given, uint32_t serial)
{
	struct weft_name name;
	int err;

	if (given->len > sizeof(given->bytes) || wf_addr_parse(given->bytes, given->len, &name) ||
	    wl_ip_is_any(name.ip))
		return -FI_EINVAL;
	err = make_room(av, addr);
	if (err)
		return err;
	while (av->count <= addr)
		av->entries[av->count++].serial = 0;
	av->entries[addr] = (struct wf_av_entry){
		.addr = *given,
		.serial = serial,
		.user_id = av->flags & FI_AV_USER_ID ? FI_ADDR_NOTAVAIL : addr,
	};
	wf_list_for_each(link, &av->eps)
		err = err ?: wf_peer_inserted(container_of(link, struct wf_ep, av_link), addr);
	if (err)
		drop(av, addr);
	return err;
}

/* One that is malformed counts as free. */
static int take_record(void *arg, fi_addr_t addr, const struct wf_av_record *record)
{
	struct wf_av *av = arg;
	int err;

	/* The last read may have found it half written. */
	if (wf_av_has(av, addr) && av->entries[addr].serial == record->serial &&
	    !memcmp(&av->entries[addr].addr, &record->addr, sizeof(record->addr)))
		return 0;
	if (wf_av_has(av, addr))
		drop(av, addr);
	err = record->serial ? put(av, addr, &record->addr, record->serial) : 0;
	return err == -FI_EINVAL ? 0 : err;
}

int wf_av_refresh(struct wf_av *av)
{
	return av->file ? wf_av_file_read(av->file, take_record, av) : 0;
}

/* Keeps other processes from changing @av, which is then up to date, until leave(). */
static int enter(struct wf_av *av)
{
	return av->file ? wf_av_file_lock(av->file) ?: wf_av_refresh(av) : 0;
}

static int leave(struct wf_av *av, int result)
{
	if (av->file)
		wf_av_file_unlock(av->file);
	return result;
}

static int add(struct wf_av *av, const struct wf_addr *given, const fi_addr_t *user_id,
	       fi_addr_t *out)
{
	fi_addr_t addr;
	int err;

	while (wf_av_has(av, av->first_free))
		av->first_free++;
	addr = av->first_free;
	err = put(av, addr, given, ++av->last_serial ?: ++av->last_serial);
	if (err)
		return err;
	err = av->file ? wf_av_file_write(av->file, addr, given, &av->entries[addr].serial) : 0;
	if (err) {
		drop(av, addr);
		return err;
	}
	if (user_id)
		av->entries[addr].user_id = *user_id;
	*out = addr;
	return 0;
}

int wf_av_add(struct wf_av *av, const struct wf_addr *given, const fi_addr_t *user_id,
	      fi_addr_t *addr)
{
	return leave(av, enter(av) ?: add(av, given, user_id, addr));
}

int wf_av_remove(struct wf_av *av, fi_addr_t addr)
{
	uint32_t serial;
	int err = enter(av);

	if (!err && !wf_av_has(av, addr))
		err = -FI_EINVAL;
	if (!err && av->file)
		err = wf_av_file_write(av->file, addr, NULL, &serial);
	if (!err)
		drop(av, addr);
	return leave(av, err);
}
