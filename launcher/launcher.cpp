// Runs a launch table (python/symfuse/runtime/tables.py) on the threads of the caller's OpenMP runtime.

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace {

// These two are IREE 3.14's iree_hal_executable_dispatch_state_v0_t and ..._workgroup_state_v0_t.
struct DispatchState {
  uint32_t blockX, blockY;
  uint16_t blockZ, constantCount;
  uint32_t gridX, gridY;
  uint16_t gridZ;
  uint8_t concurrency, bindingCount;
  const uint32_t *constants;
  void *const *bindings;
  const size_t *lengths;
};

struct BlockState {
  uint32_t x, y;
  uint16_t z, reserved;
  uint32_t processor;
  void *localMemory;
  uint32_t localBytes;
};

using Kernel = int (*)(const void *environment, const DispatchState *, const BlockState *);
using Parallel = void (*)(void (*)(void *), void *, unsigned threads, unsigned flags);

struct Table {
  const int64_t *words, *end;
  const Kernel *kernels;
  int64_t workspaceBytes, localBytes;
  Parallel parallel;
  // Whether OpenMP binds each thread, so that the caller's mask says nothing of the others.
  int64_t isBound;
  // If not zero, the call binds so little that it is made on one thread, until it has been slow so often in a row.
  std::atomic<int64_t> patience;
  // The least time that all the threads of one call have spent together, or zero. One thread needs no longer.
  std::atomic<int64_t> effort;
};

struct Binding {
  int64_t base, offset, size;
};

struct Launch {
  int64_t kernel, x, y, z, bindingCount, constantCount;

  const Binding *bindings() const { return reinterpret_cast<const Binding *>(this + 1); }
  const int64_t *constants() const { return reinterpret_cast<const int64_t *>(bindings() + bindingCount); }
  const int64_t *end() const { return constants() + constantCount; }
};

enum Status { kDone, kOutOfMemory, kKernelFailed };

constexpr int64_t kCopy = -1, kFill = -2, kWorkspace = 0;
constexpr int64_t kMovedAtOnce = 1 << 17;
constexpr size_t kKeptWorkspace = 64 << 20, kPage = 4096, kHugePage = 2 << 20;
// In nanoseconds, as all times here. A shorter call is over before other threads could help.
constexpr int64_t kShortCall = 30'000;
constexpr int64_t kPatience = 3;
// IREE counts both in a byte.
constexpr int kMostOperands = 256;
constexpr int kSpinsBeforeYield = 2000;
constexpr uint64_t kEnvironment[32] = {};

// Memory that a thread keeps from call to call, since fresh pages cost a fault each.
class Scratch {
 public:
  ~Scratch() { release(); }

  char *reserve(size_t wanted) {
    if (wanted > size_ || !data_) {
      release();
      size_t page = wanted < 2 * kHugePage ? kPage : kHugePage, rounded = (wanted / page + 1) * page;
      data_ = static_cast<char *>(std::aligned_alloc(page, rounded));
      size_ = data_ ? rounded : 0;
      if (data_ && page == kHugePage) madvise(data_, size_, MADV_HUGEPAGE);
    }
    return data_;
  }

  void release() {
    std::free(data_);
    data_ = nullptr, size_ = 0;
  }

 private:
  char *data_ = nullptr;
  size_t size_ = 0;
};

thread_local Scratch workspace, localMemory;

// As on IREE's own workers, denormal numbers count as zero while kernels run.
class FlushedDenormals {
#if defined(__x86_64__)
  unsigned saved_ = _mm_getcsr();

 public:
  FlushedDenormals() { _mm_setcsr(saved_ | 0x8040); }
  ~FlushedDenormals() { _mm_setcsr(saved_); }
#endif
};

void relax() {
#if defined(__x86_64__)
  _mm_pause();
#endif
}

int64_t now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

// OpenMP spins until every thread of a team has come, so on a machine with more threads than cores a short call
// can take several time slices. While that goes on, such calls are made on one thread.
class Crowding {
 public:
  bool favorsOneThread(int64_t effort) const { return effort && effort < stall_ && now() < until_; }

  void observe(int64_t elapsed, int64_t effort) {
    bool hasStalled = elapsed > effort + kLeastStall;
    if (hasStalled && hadStalled_) stall_ = elapsed, until_ = now() + std::min(20 * elapsed, kLongestRetreat);
    hadStalled_ = hasStalled;
  }

 private:
  static constexpr int64_t kLeastStall = 1'000'000, kLongestRetreat = 250'000'000;
  bool hadStalled_ = false;
  int64_t stall_ = 0, until_ = 0;
};

thread_local Crowding crowding;

int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

// One call. The blocks of all its launches are dealt out in order, a share for each ticket. A share waits
// for the earlier launches to be done, not for other threads to arrive, so a late thread holds up nobody.
class Call {
 public:
  Call(const Table &table, char *const *bases, char *workspace, int threads, const cpu_set_t *allowed)
      : table_(table), bases_(bases), workspace_(workspace), threads_(threads), allowed_(allowed) {}

  static void join(void *self) {
    auto *call = static_cast<Call *>(self);
    if (call->allowed_ && !CPU_ISSET(sched_getcpu(), call->allowed_)) return;
    int64_t start = now();
    call->work();
    call->effort_ += now() - start;
  }

  void work() {
    char *local = localMemory.reserve(table_.localBytes);
    if (!local) return;
    [[maybe_unused]] FlushedDenormals flushed;
    int64_t ticket = next_++, first = 0;
    for (const int64_t *at = table_.words; at != table_.end;) {
      const auto &launch = *reinterpret_cast<const Launch *>(at);
      at = launch.end();
      int64_t blocks = blocksOf(launch), share = shareOf(launch, blocks), last = first + ceilDiv(blocks, share);
      if (ticket < last) waitFor(first);
      for (; ticket < last; ticket = next_++) {
        int64_t begin = (ticket - first) * share;
        if (launch.kernel < 0) move(launch, begin);
        else dispatch(launch, begin, std::min(begin + share, blocks), local);
        done_.fetch_add(1, std::memory_order_release);
      }
      first = last;
    }
    isServed_ = true;
  }

  int64_t effort() const { return effort_; }
  bool isServed() const { return isServed_; }
  Status status() const { return !isServed_ ? kOutOfMemory : hasFailed_ ? kKernelFailed : kDone; }

 private:
  static int64_t blocksOf(const Launch &launch) {
    return launch.kernel < 0 ? ceilDiv(launch.bindings()->size, kMovedAtOnce) : launch.x * launch.y * launch.z;
  }

  // The CPU emitter puts seven empty blocks after each of its own, because IREE's workers take eight at once.
  int64_t shareOf(const Launch &launch, int64_t blocks) const {
    if (launch.kernel < 0 || blocks < 8 * threads_) return 1;
    return 8 * std::max<int64_t>(1, blocks / (512 * threads_));
  }

  void waitFor(int64_t shares) const {
    for (int spins = 0; done_.load(std::memory_order_acquire) < shares;) {
      if (spins < kSpinsBeforeYield) spins++, relax();
      else sched_yield();
    }
  }

  char *address(const Binding &binding) const {
    return (binding.base == kWorkspace ? workspace_ : bases_[binding.base]) + binding.offset;
  }

  void move(const Launch &launch, int64_t block) const {
    const Binding *bindings = launch.bindings();
    int64_t start = block * kMovedAtOnce, size = std::min(kMovedAtOnce, bindings->size - start);
    char *first = address(bindings[0]) + start;
    if (launch.kernel == kCopy) {
      std::memcpy(address(bindings[1]) + start, first, size);
      return;
    }
    auto pattern = static_cast<uint32_t>(*launch.constants());
    for (int64_t at = 0; at + 4 <= size; at += 4) std::memcpy(first + at, &pattern, 4);
    std::memcpy(first + size / 4 * 4, &pattern, size % 4);
  }

  void dispatch(const Launch &launch, int64_t begin, int64_t end, char *local) {
    uint32_t constants[kMostOperands];
    void *bindings[kMostOperands];
    size_t lengths[kMostOperands];
    std::copy_n(launch.constants(), launch.constantCount, constants);
    for (int64_t i = 0; i < launch.bindingCount; i++)
      bindings[i] = address(launch.bindings()[i]), lengths[i] = launch.bindings()[i].size;
    DispatchState state{1, 1, 1, uint16_t(launch.constantCount), uint32_t(launch.x), uint32_t(launch.y),
                        uint16_t(launch.z), uint8_t(std::min(threads_, 255)), uint8_t(launch.bindingCount),
                        constants, bindings, lengths};
    BlockState block{uint32_t(begin % launch.x), uint32_t(begin / launch.x % launch.y),
                     uint16_t(begin / launch.x / launch.y), 0, 0, local, uint32_t(table_.localBytes)};
    for (int64_t number = begin; number < end; number++) {
      if (table_.kernels[launch.kernel](kEnvironment, &state, &block)) hasFailed_ = true;
      if (++block.x < launch.x) continue;
      block.x = 0;
      if (++block.y == launch.y) block.y = 0, block.z++;
    }
  }

  const Table &table_;
  char *const *bases_;
  char *workspace_;
  int threads_;
  const cpu_set_t *allowed_;
  std::atomic<bool> isServed_{false}, hasFailed_{false};
  std::atomic<int64_t> effort_{0};
  alignas(64) std::atomic<int64_t> next_{0};
  alignas(64) std::atomic<int64_t> done_{0};
};

Status run(Table &table, char *const *bases, int threads) {
  char *memory = workspace.reserve(table.workspaceBytes);
  if (!memory) return kOutOfMemory;
  if (threads > 1 && crowding.favorsOneThread(table.effort)) threads = 1;
  cpu_set_t allowed;
  bool isMasked = threads > 1 && !table.isBound && sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  int useful = isMasked ? std::min(threads, CPU_COUNT(&allowed)) : threads;
  Call call(table, bases, memory, useful, isMasked ? &allowed : nullptr);
  if (useful > 1) {
    int64_t start = now();
    // A team of another size than PyTorch's would make OpenMP end threads, and start them again.
    table.parallel(Call::join, &call, threads, 0);
    if (!table.effort || call.effort() < table.effort) table.effort = call.effort();
    crowding.observe(now() - start, table.effort);
  }
  if (!call.isServed()) call.work();
  if (size_t(table.workspaceBytes) > kKeptWorkspace) workspace.release();
  return call.status();
}

}  // namespace

extern "C" __attribute__((visibility("default"))) int symfuseLaunch(void *given, char *const *bases, int threads) {
  auto &table = *static_cast<Table *>(given);
  int64_t patience = table.patience.load(std::memory_order_relaxed);
  if (!patience) return run(table, bases, threads);
  int64_t start = now();
  Status status = run(table, bases, 1);
  bool wasShort = now() - start < kShortCall;
  table.patience.store(wasShort ? kPatience : patience - 1, std::memory_order_relaxed);
  return status;
}
