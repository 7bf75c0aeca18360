// The toolkit's header, with its tiles of several warps built on barriers. The toolkit's own spin on atomics, and
// leave a collective's last step to whichever warp arrives last, which no single order of threads can stand for.
#pragma once
#include <cooperative_groups/details/info.h>
#if defined(__CUDACC__) && defined(_CG_HAS_RESERVED_SHARED)
#include <cooperative_groups/details/driver_abi.h>
#include <cooperative_groups/details/helpers.h>
#include <cooperative_groups/details/memory.h>
#include <cooperative_groups/details/sync.h>

_CG_BEGIN_NAMESPACE
namespace details {

// A tile's barrier is numbered by its middle warp, among those that the interpreter keeps for this header.
_CG_STATIC_QUALIFIER void symfuse_meet(unsigned rank, unsigned warps) {
  unsigned name = 0x5F0000 + rank / 32 / warps * warps + warps / 2;
  asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(32 * warps) : "memory");
}

// The first warp of the tile goes on, and the others wait until it has met them again.
_CG_STATIC_QUALIFIER bool symfuse_elect(unsigned rank, unsigned warps) {
  symfuse_meet(rank, warps);
  if (rank / 32 % warps == 0) return true;
  symfuse_meet(rank, warps);
  return false;
}

_CG_STATIC_QUALIFIER multi_warp_scratch* symfuse_scratch() {
  __shared__ multi_warp_scratch symfuse_tiles;
  return &symfuse_tiles;
}

}  // namespace details
_CG_END_NAMESPACE

#define get_scratch_ptr(given) symfuse_scratch()
#define sync_warps(barrier, rank, warps) symfuse_meet(rank, warps)
#define sync_warps_arrive(barrier, rank, warps) symfuse_meet(rank, warps)
#define sync_warps_last_releases(barrier, rank, warps) symfuse_elect(rank, warps)
#define sync_warps_release(barrier, is_first, rank, warps) symfuse_meet(rank, warps)
#define sync_warps_reset(barrier, rank) cta::thread_rank()
#define sync_warps_wait(barrier, rank) symfuse_meet(rank, numWarps)
#define sync_warps_wait_for_specific_warp(barrier, warp) symfuse_meet(details::cta::thread_rank(), numWarps)
// A collective's first write must follow the warp's reads of the result before it.
#define warp_lambda(warp, scratch) (__syncwarp(), warp_lambda(warp, scratch))
#include_next <cooperative_groups.h>
#undef warp_lambda
#undef get_scratch_ptr
#undef sync_warps
#undef sync_warps_arrive
#undef sync_warps_last_releases
#undef sync_warps_release
#undef sync_warps_reset
#undef sync_warps_wait
#undef sync_warps_wait_for_specific_warp
#else
#include_next <cooperative_groups.h>
#endif
