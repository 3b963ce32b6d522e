/* Products in groups, for any way of multiplying two matrices. */
#pragma once

#include "codegen/library/session.h"

/* One group's product. Its operands lie as the stages of the whole do. */
typedef struct {
    Operands at;
    int64_t rows, terms;
} Group;

/* The result is staged in dense rows. A factor that no row asks for is never read. */
bool groups_run(const PreparedRoutine *prepared, const Operands *at,
                bool (*multiply)(const PreparedRoutine *prepared, const Group *group));
