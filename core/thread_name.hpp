#pragma once

#include <pthread.h>

#include <string>

namespace ringstream {

/// For `top -H` and profilers. Linux allows 15 characters.
inline void name_this_thread(const std::string& name) { pthread_setname_np(pthread_self(), name.c_str()); }

}  // namespace ringstream
