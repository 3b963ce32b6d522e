#include "codegen/launch/sizing.h"

bool sizing_admits(Sizing *sizing, const int64_t *given)
{
    int64_t *table = sizing->table.items;
    for (int i = 0; i < sizing->given_count; i++)
        table[i] = given[i];
    FOR_EACH (step, &sizing->steps) {
        if (size_wraps(step->op, table[step->left], table[step->right]))
            return false;
        table[step->result] = size_compute(step->op, table[step->left], table[step->right]);
    }
    FOR_EACH (guard, &sizing->guards) {
        if (!relation_holds(table[guard->left], guard->relation, table[guard->right]))
            return false;
    }
    return true;
}

void sizing_free(Sizing *sizing)
{
    vec_free(&sizing->table);
    vec_free(&sizing->steps);
    vec_free(&sizing->guards);
    *sizing = (Sizing){0};
}
