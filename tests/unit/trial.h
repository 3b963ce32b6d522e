/* Random routines with random strides, and what they should compute. */
#pragma once

#include "codegen/loops/routine.h"

enum { RESULT, LEFT, RIGHT, BIAS, VALUES, BUFFER_COUNT };

typedef struct {
    const Library *library;
    LibrarySession *session;
    unsigned short random[3];
    Arena arena; /* outlives the session, since a packed weight's address must not be used again */
    Routine routine;
    void *buffers[OPERAND_COUNT];
} RoutineTrial;

typedef struct {
    int64_t at[ROUTINE_RANK_LIMIT];
} Coordinates;

int trial_between(RoutineTrial *trial, int least, int most);
bool trial_one_in(RoutineTrial *trial, int count);
/* Often 1. */
int trial_random_size(RoutineTrial *trial, int most);
RoutineOperand trial_random_operand(RoutineTrial *trial, int buffer, int rank, Coordinates sizes);
Coordinates trial_index(const RoutineOperand *operand, int64_t place);
double trial_element(const RoutineTrial *trial, const RoutineOperand *operand, Coordinates index);
/* Gives each operand of the routine a new buffer of random data. */
void trial_fill(RoutineTrial *trial);

Routine trial_random_product(RoutineTrial *trial);
Routine trial_random_large_product(RoutineTrial *trial);
Routine trial_random_quantised_product(RoutineTrial *trial);
Routine trial_random_weight_gradient(RoutineTrial *trial);
Routine trial_random_convolution(RoutineTrial *trial);
Routine trial_random_square_convolution(RoutineTrial *trial);
Routine trial_random_depthwise_convolution(RoutineTrial *trial);
Routine trial_random_attention(RoutineTrial *trial);
/* Makes most operands of the trial's routine Half, or most BFloat16. */
void trial_narrow(RoutineTrial *trial);
/* Any that the trial's routine allows. */
RoutineTactics trial_random_tactics(RoutineTrial *trial);

/* One element of the result, by plain loops. */
typedef double Reference(const RoutineTrial *trial, Coordinates index);
double trial_product_at(const RoutineTrial *trial, Coordinates index);
double trial_convolution_at(const RoutineTrial *trial, Coordinates index);
double trial_weight_gradient_at(const RoutineTrial *trial, Coordinates index);
double trial_attention_at(const RoutineTrial *trial, Coordinates index);
/* The first place of the result that is wrong, or -1. A large or narrow one has more leeway. */
int64_t trial_find_mismatch(const RoutineTrial *trial, Reference *reference, double tolerance);
