#pragma once

// Include this before any Highway header. Kernels are compiled for AVX-512, AVX2, NEON and plain
// scalar code, and the best that the processor has is chosen when they are first called.

#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
