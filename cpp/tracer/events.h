// What traced code does, as hooks.cpp reports it.
#pragma once

#include <cstddef>

namespace parity::tracer {

void on_read(const void* address);
void on_write(const void* address, size_t size, void* instruction);
void on_call(void* from);
void on_return();
// Something that is not traced is about to change memory, so the last store has to be read now.
void settle();

}  // namespace parity::tracer
