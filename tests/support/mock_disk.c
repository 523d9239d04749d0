/* Preloaded, this stands between a program and its disk. Writes hang for as long as the file $DISK_STALL exists, and
   each is appended to the file $DISK_JOURNAL, if that exists, as its offset, its size and its bytes. A sync is
   noted there as a write of no bytes. It hangs while the file $DISK_SYNC holds "stall", and fails while it holds
   "fail". */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static void note(const void* data, size_t size, off_t offset) {
  const int journal = open(getenv("DISK_JOURNAL"), O_WRONLY | O_APPEND);
  if (journal >= 0) {
    uint64_t place[2] = {offset, size};
    const struct iovec record[2] = {{place, sizeof place}, {(void*)data, size}};
    if (writev(journal, record, 2) < 0) abort();
    close(journal);
  }
}

ssize_t pwrite(int file, const void* data, size_t size, off_t offset) {
  while (access(getenv("DISK_STALL"), F_OK) == 0) usleep(2000);
  note(data, size, offset);
  return syscall(SYS_pwrite64, file, data, size, offset);
}

static char sync_order(void) {
  char first = 0;
  const int order = open(getenv("DISK_SYNC") ? getenv("DISK_SYNC") : "", O_RDONLY);
  if (order >= 0 && (read(order, &first, 1) < 0 || close(order) < 0)) abort();
  return first;
}

int fdatasync(int file) {
  while (sync_order() == 's') usleep(2000);
  if (sync_order() == 'f') {
    errno = EIO;
    return -1;
  }
  note("", 0, 0);
  return (int)syscall(SYS_fdatasync, file);
}
