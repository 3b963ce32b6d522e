/* Random attentions that every library takes, and what they should compute. */
#include "tests/unit/trial.h"

#include <math.h>

Routine trial_random_attention(RoutineTrial *trial)
{
    int64_t batch = trial_between(trial, 1, 2), shared = trial_between(trial, 1, 2);
    int64_t heads = shared * trial_between(trial, 1, 2), length = trial_random_size(trial, 40);
    int64_t queries =
        trial_one_in(trial, 12) ? trial_between(trial, 129, 270) : trial_random_size(trial, 12);
    int64_t depth = trial_random_size(trial, 9), width = trial_random_size(trial, 5);
    Routine routine = {
        ROUTINE_ATTENTION,
        trial_random_operand(trial, RESULT, 4, (Coordinates){{batch, heads, queries, width}}),
        trial_random_operand(trial, LEFT, 4, (Coordinates){{batch, heads, queries, depth}}),
        trial_random_operand(trial, RIGHT, 4, (Coordinates){{batch, shared, length, depth}}),
        .values =
            trial_random_operand(trial, VALUES, 4, (Coordinates){{batch, shared, length, width}}),
        .scale = erand48(trial->random) * 3,
        .is_causal = trial_one_in(trial, 3),
        .is_plain = trial_one_in(trial, 3)};
    if (trial_one_in(trial, 2)) {
        routine.bias =
            trial_random_operand(trial, BIAS, 4, (Coordinates){{batch, heads, queries, length}});
        routine.bias.dtype = trial_one_in(trial, 2) ? DTYPE_BOOL : DTYPE_FLOAT;
    }
    return routine;
}

double trial_attention_at(const RoutineTrial *trial, Coordinates index)
{
    const Routine *routine = &trial->routine;
    int64_t length = routine->right.sizes[2];
    double sum = 0, total = 0;
    Coordinates query = index, key = index;
    key.at[1] /= routine->left.sizes[1] / routine->right.sizes[1];
    for (int64_t j = 0; j < (routine->is_causal ? MIN(length, index.at[2] + 1) : length); j++) {
        double score = 0;
        key.at[2] = j;
        for (int64_t k = 0; k < routine->left.sizes[3]; k++) {
            query.at[3] = key.at[3] = k;
            score += trial_element(trial, &routine->left, query) *
                     trial_element(trial, &routine->right, key);
        }
        query.at[3] = j;
        key.at[3] = index.at[3];
        double bias = trial_element(trial, &routine->bias, query);
        double weight = routine->is_plain && isinf(bias) ? 0 : exp(routine->scale * score + bias);
        sum += weight * trial_element(trial, &routine->values, key);
        total += weight;
    }
    return total == 0 && !routine->is_plain ? 0 : sum / total;
}
