/* Copies between layouts and dtypes. */
#pragma once

#include "codegen/library/layout.h"
#include "codegen/library/micro/copy.h"
#include "codegen/library/micro/micro.h"

/* The first three loops are the shape's. The rest, which may run once, go round that. */
typedef struct {
    CopyShape shape;
    CopyAxis outer[ROUTINE_RANK_LIMIT - 3];
} Copy;

/* With the sizes of `from`. Where `to` has a stride of 0, one element stands for all. */
Copy copy_plan(const RoutineOperand *to, const RoutineOperand *from);
void copy_alone(const Micro *micro, const Copy *copy, void *target, const void *source);
/* On all the threads that are offered, if that pays. */
void copy_shared(const Micro *micro, const Copy *copy, void *target, const void *source);
