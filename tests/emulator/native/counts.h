// counts.h: what a warp's instructions would cost on a card.
//
// A warp's lanes run one after another here, so the n-th time that each reaches a place in the
// code since the last barrier stands for one instruction of the warp.
#pragma once

#include <unordered_map>

#include "threads.h"

namespace emulator {

constexpr uint64_t SECTOR_BYTES = 32;

// The `State` that the lanes of the current thread's instruction share.
template <typename State> State& instruction_at(void* caller) {
  struct Site {
    uint64_t since;
    unsigned visits[MAX_THREADS];
    std::vector<State> of_warp[MAX_THREADS / 32];
  };
  static std::unordered_map<void*, Site> sites;
  Site& site = sites[caller];
  if (site.since != barrier_passed) {
    site.since = barrier_passed;
    std::fill_n(site.visits, launch->n_threads, 0);
    for (auto& states : site.of_warp) states.clear();
  }
  auto& states = site.of_warp[current / 32];
  const unsigned visit = site.visits[current]++;
  if (visit == states.size()) states.emplace_back();
  return states[visit];
}

inline void count_shared_atomic(void* address, int size, void* caller) {
  ++launch->counts.shared_atomics;
  launch->counts.wide_shared_atomics += size > 4;
  unsigned& banks = instruction_at<unsigned>(caller);
  const unsigned bank = 1u << (uint64_t)address / 4 % 32;
  launch->counts.bank_conflicts += (banks & bank) != 0;
  banks |= bank;
}

[[gnu::noinline]] inline void count_sectors(void* address, size_t size, void* caller) {
  auto& seen = instruction_at<std::vector<uint64_t>>(caller);
  launch->counts.warp_accesses += seen.empty();
  const uint64_t first = (uint64_t)address;
  for (uint64_t sector = first / SECTOR_BYTES; sector * SECTOR_BYTES < first + size; ++sector)
    if (!std::count(seen.begin(), seen.end(), sector)) seen.push_back(sector), ++launch->counts.sectors;
}

}  // namespace emulator
