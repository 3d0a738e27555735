// engine.cpp: the engine's entry points, for Python, for kernels and for g++'s instrumentation.
#include <link.h>

#include <numeric>

#include "memory.h"

using namespace emulator;

#define CALLER __builtin_return_address(0)

// Kernels may touch the constants of the library that holds them.
static int find_module(dl_phdr_info* library, size_t, void* code) {
  module_begin = module_end = library->dlpi_addr;
  for (int i = 0; i < library->dlpi_phnum; ++i) {
    const auto& segment = library->dlpi_phdr[i];
    module_end = std::max(module_end, module_begin + segment.p_vaddr + segment.p_memsz);
  }
  return (uint64_t)code >= module_begin && (uint64_t)code < module_end;
}

#pragma GCC visibility push(default)
extern "C" {

bool emulator_start() {
  if (dynamic_shared) return true;
  arena = map_pages(ARENA_BYTES);
  pages = (Page*)map_pages(ARENA_BYTES / PAGE_BYTES * sizeof(Page));
  words = (Word*)map_pages(ARENA_BYTES / 4 * sizeof(Word));
  stacks = map_pages(MAX_THREADS * STACK_BYTES);
  if (!arena || !pages || !words || !stacks) return false;
  dynamic_shared = allocate(MAX_SHARED_BYTES, true);
  return true;
}

void* emulator_allocate(size_t bytes) { return allocate(bytes, false); }
void emulator_release(char* begin, size_t bytes) { release(begin, bytes); }
bool emulator_is_live(char* address) { return !page_of(address).freed; }

void emulator_launch(Launch* request) {
  launch = request;
  if (!fibers_parked) park_fibers();
  dl_iterate_phdr(find_module, (void*)launch->run);
  const unsigned nx = launch->grid[0], ny = launch->grid[1], nz = launch->grid[2];
  position = {{}, {}, {launch->n_threads, 1, 1}, {nx, ny, nz}};
  const uint64_t shared = (uint64_t)dynamic_shared;
  shared_used = launch->dynamic_shared;
  mark(dynamic_shared, MAX_SHARED_BYTES, {shared, shared + shared_used, 0, true, false});
  launch_began = ++now;
  overwrite.at = nullptr;
  blocks_run.clear();

  std::vector<uint64_t> order((uint64_t)nx * ny * nz);
  std::iota(order.begin(), order.end(), 0);
  for (size_t left = order.size(); left && !launch->fault[0]; --left) {
    std::swap(order[random_below(left)], order[left - 1]);
    const uint64_t block = order[left - 1];
    position.block = {unsigned(block % nx), unsigned(block / nx % ny), unsigned(block / nx / ny)};
    poison(dynamic_shared, launch->dynamic_shared);
    blocks_run.push_back({++now, 0});
    const uint64_t written = launch->counts.bytes_written;
    run_block();
    launch->counts.busy_blocks += launch->counts.bytes_written > written;
  }
  if (launch->fault_site) launch->fault_site -= module_begin;
}

unsigned emulator_position(int field) { return ((unsigned*)&position)[field]; }
int emulator_barrier(int site, int vote) { return barrier(site, vote, CALLER); }
unsigned long long emulator_collective(Collective kind, unsigned mask, unsigned long long value,
                                       int source_lane) {
  return collective(kind, mask, value, source_lane, CALLER);
}
void emulator_fence() { blocks_run.back().fenced = ++now; }
void emulator_trap(const char* why) { fail(CALLER, "%s", why); }

void emulator_atomic(void* address, int size) {
  if ((uint64_t)address % size) fail(CALLER, "misaligned %d-byte atomic", size);
  if (size_t((char*)address - arena) >= ARENA_BYTES)
    fail_bounds(CALLER, "updates", (char*)address, size);
  check<true, true>(address, size, CALLER);
  if (page_of(address).shared) return count_shared_atomic(address, size, CALLER);
  ++launch->counts.global_atomics;
  last_global_atomic = now;
}

// The offset gives a variable the alignment that it asks for, and no more.
void* emulator_reserve_shared(size_t size, size_t alignment) { return allocate(size, true, alignment); }
void emulator_use_shared(const volatile void* address) { use_shared(address, CALLER); }
void* emulator_dynamic_shared() { return dynamic_shared; }

// -fsanitize=thread calls these before each load and store. A volatile access counts as atomic.
#define ACCESS_HOOKS(n)                                                         \
  void __tsan_read##n(void* at) { check<false, false>(at, n, CALLER); }         \
  void __tsan_write##n(void* at) { check<true, false>(at, n, CALLER); }         \
  void __tsan_volatile_read##n(void* at) { check<false, true>(at, n, CALLER); } \
  void __tsan_volatile_write##n(void* at) { check<true, true>(at, n, CALLER); }
ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)
void __tsan_read_range(void* at, size_t size) { check<false, false>(at, size, CALLER); }
void __tsan_write_range(void* at, size_t size) { check<true, false>(at, size, CALLER); }
void __tsan_init() {}

void* __wrap_memcpy(void* to, void* from, size_t size) {
  check<false, false>(from, size, CALLER);
  check<true, false>(to, size, CALLER);
  return memcpy(to, from, size);
}
void* __wrap_memset(void* to, int byte, size_t size) {
  check<true, false>(to, size, CALLER);
  return memset(to, byte, size);
}

// The other sanitizers call these on a fault.
void __ubsan_handle_type_mismatch_v1_abort(void*, void* at) { fail(CALLER, "misaligned access at %p", at); }
void __ubsan_handle_out_of_bounds_abort(void*, long index) {
  fail(CALLER, "out of bounds: index %d of a fixed-size array", (int)index);
}
void __ubsan_handle_divrem_overflow_abort() { fail(CALLER, "integer division by zero"); }
void __ubsan_handle_shift_out_of_bounds_abort() { fail(CALLER, "shift by the type's width or more"); }
}
#pragma GCC visibility pop
