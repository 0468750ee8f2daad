// The part of the C interface that serves its callers, and is no kernel.

#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif
#ifdef XLA_OPS_HAS_AVX2_BUILD
#include <cpuid.h>
#endif

#include "interface.h"

const char* xla_ops_call_packed(const int64_t* words) {
  constexpr int64_t kMostBuffers = 8;
  XlaOpsBuffer buffers[kMostBuffers];
  const auto kernel = reinterpret_cast<XlaOpsKernel*>(words[0]);
  const XlaOpsPool pool{words[1], nullptr, nullptr, reinterpret_cast<XlaOpsTeam*>(words[2])};
  const XlaOpsCall call{buffers, words[3], words + 5, words[4], pool};
  if (call.buffer_count > kMostBuffers) return "wrong number of buffers";
  words = call.integers + call.integer_count;
  for (int64_t place = 0; place < call.buffer_count; ++place, words += 3 + words[2]) {
    const auto kind = static_cast<char>(words[1] % 256);
    buffers[place] = {reinterpret_cast<void*>(words[0]), words + 3, words[2], words[1] / 256, kind};
  }
  const XlaOpsStatus status = kernel(&call);
  return status.code == XLA_OPS_OK ? nullptr : status.message;
}

void xla_ops_ask_for_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes < XLA_OPS_HUGE_RESULT_BYTES) return;
  const uintptr_t page = sysconf(_SC_PAGESIZE), start = reinterpret_cast<uintptr_t>(data);
  const uintptr_t first = (start + page - 1) / page * page, end = (start + bytes) / page * page;
  // This is only advice, so it does not matter if the system refuses it.
  madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
#endif
}

int xla_ops_prefers_avx2() {
#ifdef XLA_OPS_HAS_AVX2_BUILD
  // Not `__builtin_cpu_supports`, which always says no in the runtime that Zig links.
  unsigned eax, ebx, ecx, edx;
  constexpr unsigned kFeatures = bit_OSXSAVE | bit_AVX | bit_F16C;
  if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || (ecx & kFeatures) != kFeatures) return 0;
  // The system must also save the SSE and AVX registers when it switches threads.
  constexpr unsigned kVectorStates = 0b110;
  __asm__ volatile("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
  if ((eax & kVectorStates) != kVectorStates) return 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ebx & bit_AVX2);
#else
  return 0;
#endif
}
