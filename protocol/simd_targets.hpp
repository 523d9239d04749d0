#pragma once

// Include before Highway. Leaves AVX2, NEON and plain C++: each further target compiles every kernel once more.
// The kept ones are named, because each release of Highway brings new ones.
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
