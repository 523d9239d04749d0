/* Preloaded, this keeps a process from ending itself at once, so that only its supervisor can. */
#include <unistd.h>

void _Exit(int status) {
  (void)status;
  for (;;) pause();
}
