// abi.h: what a compiled kernel may ask of the engine.
#pragma once

struct uint3 { unsigned x, y, z; };

namespace emulator {

enum Collective { SYNC_WARP, SHUFFLE, BALLOT, MATCH };

struct Position { uint3 thread, block, block_size, grid_size; };

// `kind` is NumPy's letter for a number, 'V' for a record, or '*' for void.
struct Parameter { int is_pointer, kind, size; };

}  // namespace emulator

#pragma GCC visibility push(default)
extern "C" {
// `const` holds because a position never changes while its thread runs the kernel.
__attribute__((const)) unsigned emulator_position(int field);
int emulator_barrier(int site, int vote);
unsigned long long emulator_collective(
    emulator::Collective kind, unsigned mask, unsigned long long value, int source_lane);
void emulator_fence();
void emulator_atomic(void* address, int size);
void* emulator_reserve_shared(unsigned long size, unsigned long alignment);
void emulator_use_shared(const volatile void* address);
void* emulator_dynamic_shared();
[[noreturn]] void emulator_trap(const char* why);
}
#pragma GCC visibility pop
