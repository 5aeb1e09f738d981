/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Vectors of buffers. The caller has checked that the bytes named lie within them. */
#ifndef LIB_BASE_IOV_H
#define LIB_BASE_IOV_H

#include <sys/uio.h>

/* The rest of the buffer that holds the byte at @offset */
struct iovec wl_iov_at(const struct iovec *iov, size_t offset);
void wl_iov_gather(void *to, const struct iovec *iov, size_t len);
void wl_iov_scatter(const struct iovec *iov, size_t offset, const void *from, size_t len);
/* Describes @len bytes from @offset in @slice, and returns how many entries that took. */
unsigned int wl_iov_slice(struct iovec *slice, const struct iovec *iov, size_t offset, size_t len);

#endif /* LIB_BASE_IOV_H */
