// threads.h: a block's threads as fibers, resumed in random order at barriers and collectives.
#pragma once

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <vector>

#include "abi.h"

namespace emulator {

constexpr int MAX_THREADS = 1024;
constexpr size_t PAGE_BYTES = 4096, STACK_BYTES = 256 * 1024;
// NaN as a float or a double, and absurd as an index.
constexpr uint64_t POISON = 0x7ff5a5a57ff5a5a5;

struct Counts {
  uint64_t threads, barriers, shared_atomics, wide_shared_atomics, bank_conflicts, global_atomics,
      bytes_read, bytes_written, warp_accesses, sectors, busy_blocks;
};

// One launch, as engine.py fills and reads it.
struct Launch {
  void (*run)(const unsigned long* arguments);
  const unsigned long* arguments;
  unsigned grid[3], n_threads;
  uint64_t dynamic_shared, shared_limit, seed, counts_sectors;
  Counts counts;
  uint64_t fault_site;
  char fault[256];
};

enum State { READY, AT_BARRIER, AT_COLLECTIVE, DONE };

struct Thread {
  State state;
  Collective kind;
  unsigned mask;
  int source_lane;
  uint64_t value, result;
  void* site;
  jmp_buf resume;
};

struct Warp {
  unsigned alive, waiting;
  // A shuffle waits for earlier reads; only __syncwarp also publishes earlier writes.
  uint64_t reads_ordered, writes_ordered;
};

inline Launch* launch;
inline Position position;
inline Thread threads[MAX_THREADS];
inline Warp warps[MAX_THREADS / 32];
inline unsigned current, n_ready, n_done, n_at_barrier;
inline unsigned short ready[MAX_THREADS];
inline int barrier_site, barrier_votes;
inline jmp_buf host;
inline char* stacks;
inline bool fibers_parked;

// `now` ticks at every event that orders memory; the rest say when the latest one was.
inline uint64_t now, launch_began, block_began, barrier_passed;

inline void settle_write();

inline char* map_pages(size_t bytes) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  return pages == MAP_FAILED ? nullptr : (char*)pages;
}

inline uint64_t random_below(uint64_t n) {
  launch->seed = launch->seed * 6364136223846793005 + 1442695040888963407;
  return (launch->seed >> 32) * n >> 32;
}

[[noreturn, gnu::cold, gnu::format(printf, 2, 3)]]
inline void fail(void* site, const char* format, ...) {
  const uint3 block = position.block;
  const int used = snprintf(launch->fault, sizeof launch->fault, "thread %u of block (%u, %u, %u): ",
                            current, block.x, block.y, block.z);
  va_list values;
  va_start(values, format);
  vsnprintf(launch->fault + used, sizeof launch->fault - used, format, values);
  va_end(values);
  launch->fault_site = (uint64_t)site;
  fibers_parked = false;
  _longjmp(host, 1);
}

[[noreturn]] inline void fail_stuck() {
  for (current = 0; current < launch->n_threads; ++current)
    if (threads[current].state == AT_COLLECTIVE)
      fail(threads[current].site, "bad warp mask: lanes named in %#010x never join this call",
           threads[current].mask);
  for (current = 0; threads[current].state != AT_BARRIER;) ++current;
  fail(threads[current].site, "divergent barrier: %u threads left the kernel instead", n_done);
}

[[noreturn]] inline void resume_any() {
  if (n_ready == 0) {
    if (n_done < launch->n_threads) fail_stuck();
    _longjmp(host, 1);
  }
  unsigned short& slot = ready[random_below(n_ready)];
  position.thread.x = current = slot;
  slot = ready[--n_ready];
  _longjmp(threads[current].resume, 1);
}

[[gnu::noinline]] inline void suspend() {
  if (!_setjmp(threads[current].resume)) resume_any();
}

inline void wake(unsigned thread) {
  threads[thread].state = READY;
  ready[n_ready++] = thread;
}

inline int barrier(int site, int vote, void* caller) {
  settle_write();
  Thread& self = threads[current];
  if (n_at_barrier++ == 0) barrier_site = site, barrier_votes = 0;
  if (site != barrier_site) fail(caller, "divergent barrier: other threads wait at another one");
  barrier_votes += vote;
  self.state = AT_BARRIER, self.site = caller;
  if (n_at_barrier == launch->n_threads) {
    n_at_barrier = 0, barrier_passed = ++now, ++launch->counts.barriers;
    for (unsigned t = 0; t < launch->n_threads; ++t) threads[t].result = barrier_votes, wake(t);
  }
  suspend();
  return self.result;
}

#define FOR_EACH_LANE(lane, set) \
  for (unsigned rest_ = set, lane; rest_ && (lane = __builtin_ctz(rest_), true); rest_ &= rest_ - 1)

// Finish the collective that `member` waits in, if all of its live lanes have come.
inline void try_collective(unsigned member) {
  const unsigned first = member & ~31u, mask = threads[member].mask;
  const Collective kind = threads[member].kind;
  Warp& warp = warps[member / 32];
  Thread* lanes = threads + first;
  const unsigned group = mask & warp.alive;
  if ((warp.waiting & group) != group) return;
  unsigned ballot = 0;
  FOR_EACH_LANE(lane, group) {
    if (lanes[lane].mask != mask || lanes[lane].kind != kind) return;
    ballot |= (lanes[lane].value & 1) << lane;
  }
  FOR_EACH_LANE(lane, group) {
    Thread& thread = lanes[lane];
    thread.result = kind == BALLOT ? ballot : 0;
    if (kind == SHUFFLE)
      thread.result = group >> thread.source_lane & 1 ? lanes[thread.source_lane].value : POISON;
    if (kind == MATCH)
      FOR_EACH_LANE(other, group) thread.result |= unsigned(lanes[other].value == thread.value) << other;
    wake(first + lane);
  }
  warp.waiting &= ~group;
  warp.reads_ordered = ++now;
  if (kind == SYNC_WARP) warp.writes_ordered = now;
}

inline uint64_t collective(Collective kind, unsigned mask, uint64_t value, int source, void* caller) {
  settle_write();
  const unsigned own = 1u << current % 32;
  if (!(mask & own)) fail(caller, "bad warp mask: %#010x leaves out the calling lane", mask);
  Thread& self = threads[current];
  self.state = AT_COLLECTIVE, self.kind = kind, self.mask = mask;
  self.value = value, self.source_lane = source, self.site = caller;
  warps[current / 32].waiting |= own;
  try_collective(current);
  suspend();
  return self.result;
}

inline void leave_kernel() {
  settle_write();
  threads[current].state = DONE, ++n_done;
  Warp& warp = warps[current / 32];
  warp.alive &= ~(1u << current % 32);
  FOR_EACH_LANE(lane, warp.waiting)
    if (warp.waiting >> lane & 1) try_collective((current & ~31u) + lane);
}

// A fiber outlives its kernel, since makecontext costs system calls and _longjmp none.
inline void fiber() {
  if (!_setjmp(threads[current].resume)) _longjmp(host, 1);
  for (;;) {
    launch->run(launch->arguments);
    leave_kernel();
    suspend();
  }
}

inline void park_fibers() {
  for (current = 0; current < MAX_THREADS; ++current) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks + current * STACK_BYTES;
    // Staggered, or every stack's top would fall in the same cache sets.
    context.uc_stack.ss_size = STACK_BYTES - current % 127 * 320;
    makecontext(&context, fiber, 0);
    if (!_setjmp(host)) setcontext(&context);
  }
  fibers_parked = true;
}

[[gnu::noinline]] inline void run_block() {
  block_began = barrier_passed = ++now;
  n_ready = n_done = n_at_barrier = 0;
  for (Warp& warp : warps) warp = {};
  for (unsigned t = 0; t < launch->n_threads; ++t) warps[t / 32].alive |= 1u << t % 32, wake(t);
  launch->counts.threads += launch->n_threads;
  if (!_setjmp(host)) resume_any();
}

}  // namespace emulator
