/* Preloaded, this is a name server that knows one name, and does not answer for as long as the file $NAMES_STALL
   exists. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int getaddrinfo(const char* host, const char* port, const struct addrinfo* wanted, struct addrinfo** found) {
  if (host != NULL && strcmp(host, "detector.invalid") == 0 && !(wanted->ai_flags & AI_NUMERICHOST)) {
    while (access(getenv("NAMES_STALL"), F_OK) == 0) usleep(2000);
    host = "127.0.0.1";
  }
  const __typeof__(&getaddrinfo) real = dlsym(RTLD_NEXT, "getaddrinfo");
  return real(host, port, wanted, found);
}
