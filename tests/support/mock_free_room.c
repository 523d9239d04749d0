/* Preloaded, this makes the disk of every open file have $DISK_FREE bytes free. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

int fstatfs(int file, struct statfs* disk) {
  if (syscall(SYS_fstatfs, file, disk) != 0) return -1;
  disk->f_bavail = atoll(getenv("DISK_FREE")) / disk->f_bsize;
  return 0;
}
