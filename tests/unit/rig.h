/* Running a trial's routine on the library module. A test is skipped if that is not built. */
#pragma once

#include "tests/unit/support.h"
#include "tests/unit/trial.h"

RoutineTrial rig_begin(void);
/* Until the trial ends. */
void rig_set_threads(int count);
void rig_end(RoutineTrial *trial);

PreparedRoutine *rig_run(RoutineTrial *trial, const Epilogue *epilogue);
/* A failure names the routine by `number`. */
void rig_compare(const RoutineTrial *trial, Reference *reference, double tolerance, int number);

Routine rig_packed_product(int64_t rows, int64_t depth, int64_t columns);
/* 3x3, of two images with their channels innermost. */
Routine rig_padded_convolution(int64_t channels, int64_t groups, int64_t height, int64_t width);

/* A test that runs all the others of its program again. */
void rig_narrower_vectors_pass_the_same_tests(void **state);
