// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Vectors of buffers. */
#include "base/iov.h"
#include "base/util.h"

struct iovec wl_iov_at(const struct iovec *iov, size_t offset)
{
	for (; offset >= iov->iov_len; iov++)
		offset -= iov->iov_len;
	return (struct iovec){ (uint8_t *)iov->iov_base + offset, iov->iov_len - offset };
}

void wl_iov_gather(void *to, const struct iovec *iov, size_t len)
{
	for (size_t done = 0, n; done < len; done += n, iov++) {
		n = min_size(iov->iov_len, len - done);
		copy_bytes((uint8_t *)to + done, iov->iov_base, n);
	}
}

void wl_iov_scatter(const struct iovec *iov, size_t offset, const void *from, size_t len)
{
	for (size_t done = 0, n; done < len; done += n) {
		struct iovec part = wl_iov_at(iov, offset + done);

		n = min_size(part.iov_len, len - done);
		memcpy(part.iov_base, (const uint8_t *)from + done, n);
	}
}

unsigned int wl_iov_slice(struct iovec *slice, const struct iovec *iov, size_t offset, size_t len)
{
	unsigned int count = 0;

	for (size_t done = 0; done < len; done += slice[count++].iov_len) {
		slice[count] = wl_iov_at(iov, offset + done);
		slice[count].iov_len = min_size(slice[count].iov_len, len - done);
	}
	return count;
}
