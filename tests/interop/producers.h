// A 3x2 int32 tensor of 0..5 with its own deleter, made by any of three runtimes.

#ifndef PRODUCERS_H
#define PRODUCERS_H

#include <stdint.h>

// Has "c", "csharp" or "lua" make the tensor, and says where its elements are. A failure exits.
struct DLManagedTensorVersioned *produce(const char *runtime, uintptr_t *address);

// How often that runtime's deleter has run.
int deletions(const char *runtime);

#endif
