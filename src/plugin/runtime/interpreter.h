#pragma once

#include "paddle/phi/common/place.h"

// NOLINTBEGIN(readability-identifier-naming): Paddle exports these, but ships no header for them.
namespace paddle::framework {
class PirInterpreter;

// Its members, as the functions that they are.
#define MEMBER(name) asm("_ZN6paddle9framework14PirInterpreter" name) __attribute__((weak))
const phi::Place& GetPlace(const PirInterpreter*) asm("_ZNK6paddle9framework14PirInterpreter8GetPlaceEv")
    __attribute__((weak));
void MultiThreadRunImpl(PirInterpreter*) MEMBER("18MultiThreadRunImplEv");
// In the calling thread. It calls the next, and then waits.
void TraceRunImpl(PirInterpreter*) MEMBER("12TraceRunImplEv");
void TraceRunInstructionList(PirInterpreter*, const void* instructions) MEMBER(
    "23TraceRunInstructionListERKSt6vectorISt10unique_ptrINS0_15InstructionBaseESt14default_deleteIS4_EESaIS7_EE");
#undef MEMBER
}  // namespace paddle::framework
// NOLINTEND(readability-identifier-naming)
