// memory.h: device memory, with every access checked for bounds, alignment and races.
//
// Bounds: an allocation has pages of its own, then a gap, and its addresses are never reused.
// Races:  each 4-byte word remembers a write and a read. Two accesses race when one writes, one
//         is not atomic, and no barrier, __syncwarp, fence or launch lies between them.
#pragma once

#include "counts.h"

namespace emulator {

constexpr size_t ARENA_BYTES = size_t(1) << 37, GAP_BYTES = 4 * PAGE_BYTES;
constexpr size_t MAX_SHARED_BYTES = 256 * 1024;

struct Page { uint64_t begin, end, used_at; bool shared, freed; };
struct Access { uint64_t bytes : 4, atomic : 1, thread : 10, time : 49; };
struct Word { Access write, read; };
struct BlockFence { uint64_t began, fenced; };

inline char *arena, *dynamic_shared;
inline Page* pages;
inline Word* words;
inline size_t arena_used = GAP_BYTES;
inline uint64_t module_begin, module_end, shared_used, last_global_atomic;
inline std::vector<BlockFence> blocks_run;

inline size_t whole_pages(size_t bytes) { return (bytes + PAGE_BYTES - 1) & -PAGE_BYTES; }
inline Page& page_of(const volatile void* at) { return pages[((char*)at - arena) / PAGE_BYTES]; }

inline void poison(char* begin, size_t bytes) {
  for (size_t i = 0; i < bytes; i += 8) memcpy(begin + i, &POISON, 8);
}

inline void mark(char* begin, size_t span, Page page) {
  std::fill(&page_of(begin), &page_of(begin + span) + 1, page);
}

inline char* allocate(size_t bytes, bool shared, size_t offset = 0) {
  const size_t span = whole_pages(offset + bytes) + GAP_BYTES;
  if (span > ARENA_BYTES - arena_used) return nullptr;
  char* begin = arena + arena_used + offset;
  arena_used += span;
  mark(begin, bytes, {(uint64_t)begin, (uint64_t)begin + bytes, 0, shared, false});
  poison(begin, bytes);
  return begin;
}

inline void release(char* begin, size_t bytes) {
  mark(begin, bytes, {0, 0, 0, false, true});
  madvise(begin, whole_pages(bytes), MADV_DONTNEED);
  madvise(words + (begin - arena) / 4, whole_pages(bytes) / 4 * sizeof(Word), MADV_DONTNEED);
}

// A __shared__ variable counts against the limit, and is poisoned, when a block first meets it.
inline void use_shared(const volatile void* address, void* site) {
  Page& page = page_of(address);
  if (page.used_at >= block_began) return;
  if (page.used_at < launch_began) shared_used += page.end - page.begin;
  if (shared_used > launch->shared_limit)
    fail(site, "%lu bytes of static and dynamic shared memory exceed this kernel's limit of %lu",
         shared_used, launch->shared_limit);
  page.used_at = now;
  poison((char*)page.begin, page.end - page.begin);
}

// The one way that blocks may pass data: a fence after the access, then an atomic in this block.
inline bool handed_over(uint64_t time) {
  const auto later = std::upper_bound(blocks_run.begin(), blocks_run.end(), time,
                                      [](uint64_t t, BlockFence block) { return t < block.began; });
  return later[-1].fenced > time && last_global_atomic >= block_began;
}

inline bool races(Access earlier, Access later, bool shared, uint64_t Warp::*ordered) {
  if (earlier.time < (shared ? barrier_passed : launch_began)) return false;
  if (!(earlier.bytes & later.bytes) || (earlier.atomic && later.atomic)) return false;
  if (earlier.time < block_began) return !handed_over(earlier.time);
  if (earlier.time < barrier_passed || earlier.thread == current) return false;
  return earlier.thread / 32u != current / 32 || earlier.time >= warps[current / 32].*ordered;
}

[[noreturn]] inline void fail_race(void* site, const char* verb, const char* at, Access earlier,
                                   const char* earlier_verb) {
  const Page& page = page_of(at);
  fail(site, "race: %s byte %lu of %lu in %s memory, which thread %u of %s block %s", verb,
       (uint64_t)at - page.begin, page.end - page.begin, page.shared ? "shared" : "global",
       (unsigned)earlier.thread, earlier.time < block_began ? "another" : "this", earlier_verb);
}

// Threads may all store the same value. The check runs before the store, so the verdict waits.
inline struct { char* at; size_t size; char before[16]; void* site; Access earlier; } overwrite;

inline void settle_write() {
  if (!overwrite.at) return;
  char* at = overwrite.at;
  overwrite.at = nullptr;
  if (memcmp(at, overwrite.before, overwrite.size))
    fail_race(overwrite.site, "writes", at, overwrite.earlier, "set to another value");
}

[[noreturn]] inline void fail_bounds(void* site, const char* verb, char* at, size_t size) {
  if (size_t(at - arena) >= ARENA_BYTES)
    fail(site, "out of bounds: %s %zu bytes at %p, which is not device memory", verb, size, at);
  if (page_of(at).freed) fail(site, "%s %zu bytes of freed memory", verb, size);
  for (long step : {0, -1, 1, -2, 2}) {
    const Page& page = (&page_of(at))[at - arena >= (long)GAP_BYTES ? step : 0];
    if (page.end)
      fail(site, "out of bounds: %s %zu bytes at offset %ld of a %lu-byte %s array", verb, size,
           (long)at - (long)page.begin, page.end - page.begin, page.shared ? "shared" : "global");
  }
  fail(site, "out of bounds: %s %zu bytes far from any array", verb, size);
}

template <bool writes, bool atomic>
[[gnu::always_inline]] inline void check(void* address, size_t size, void* site) {
  char* const at = (char*)address;
  const char* const verb = writes ? "writes" : "reads";
  const size_t offset = at - arena;
  if (offset >= ARENA_BYTES) {
    if (size_t(at - stacks) / STACK_BYTES == current) return;
    if ((uint64_t)at >= module_begin && (uint64_t)at < module_end) return;
    fail_bounds(site, verb, at, size);
  }
  // A copy's read is checked between its write's check and the store itself.
  if (writes) settle_write();
  const Page& page = pages[offset / PAGE_BYTES];
  if ((uint64_t)at < page.begin || (uint64_t)at + size > page.end) fail_bounds(site, verb, at, size);
  const bool shared = page.shared;
  if (!shared) (writes ? launch->counts.bytes_written : launch->counts.bytes_read) += size;
  if (!shared && launch->counts_sectors) count_sectors(at, size, site);

  for (size_t from = offset, to; from < offset + size; from = to) {
    to = std::min(offset + size, (from | 3) + 1);
    const Access access{((1u << (to - from)) - 1) << from % 4, atomic, current, now};
    Word& word = words[from / 4];
    if (races(word.write, access, shared, &Warp::writes_ordered)) {
      if (!writes || atomic || word.write.atomic || size > sizeof overwrite.before)
        fail_race(site, verb, at, word.write, "wrote with no barrier since");
      overwrite.at = at, overwrite.size = size, overwrite.site = site, overwrite.earlier = word.write;
      memcpy(overwrite.before, at, size);
    }
    if (writes) {
      if (races(word.read, access, shared, &Warp::reads_ordered))
        fail_race(site, verb, at, word.read, "read with no barrier since");
      word.write = access;
    } else {
      // Keep a rival's read rather than this one, which can never race with this thread.
      const uint64_t time = word.read.time;
      const bool other_block = !shared && time >= launch_began && time < block_began;
      if (!other_block && (time < barrier_passed || word.read.thread == current)) word.read = access;
    }
  }
}

}  // namespace emulator
