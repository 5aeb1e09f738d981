// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Reading WEFT_RDMA and its companions. */
#include <ctype.h>
#include <stdlib.h>

#include "path/verbs/state.h"

#define PEERS_DEFAULT	128
#define PEERS_MAX	4096
#define SL_MAX		15

/* Returns what follows the number, or NULL if @text starts with none up to @max. */
static const char *read_number(const char *text, int max, int *number)
{
	unsigned long value;
	char *end;

	if (!isdigit((unsigned char)text[0]))
		return NULL;
	value = strtoul(text, &end, text[1] == 'x' ? 16 : 10);
	*number = (int)value;
	return value > (unsigned long)max ? NULL : end;
}

static const char *read_index(const char *text, int *index)
{
	return text && text[0] == ':' ? read_number(text + 1, UINT8_MAX, index) : text;
}

static bool read_device(struct settings *settings)
{
	const char *text = getenv("WEFT_RDMA") ?: "";
	size_t len = strcspn(text, ":");
	const char *end = read_index(read_index(text + len, &settings->port), &settings->gid_index);

	if (len < sizeof(settings->device) && end && !*end) {
		memcpy(settings->device, text, len);
		return true;
	}
	wl_log(WL_LOG_ERROR, "WEFT_RDMA=%s is not DEVICE[:PORT[:GID_INDEX]] or off", text);
	return false;
}

static bool read_variable(const char *name, int max, int *number)
{
	const char *text = getenv(name) ?: "";
	const char *end = *text ? read_number(text, max, number) : text;

	if (end && !*end)
		return true;
	wl_log(WL_LOG_ERROR, "%s=%s is not a number from 0 to %d", name, text, max);
	return false;
}

bool wl_settings_read(struct settings *settings)
{
	*settings = (struct settings){
		.port = ANY,
		.gid_index = ANY,
		.pkey = ANY,
		.traffic_class = ANY,
		.peers = PEERS_DEFAULT,
	};
	return read_device(settings) &&
	       read_variable("WEFT_RDMA_PKEY", UINT16_MAX, &settings->pkey) &&
	       read_variable("WEFT_RDMA_TC", UINT8_MAX, &settings->traffic_class) &&
	       read_variable("WEFT_RDMA_SL", SL_MAX, &settings->service_level) &&
	       read_variable("WEFT_RDMA_PEERS", PEERS_MAX, &settings->peers);
}
