#include "analysis/compile/pass.h"

const Pass pass_table[] = {
#define X(function, name, summary) {name, summary, function},
#include "analysis/compile/passes.def"
#undef X
};
const int pass_count = COUNT_OF(pass_table);

const Pass *pass_find(const char *name, Diagnostic *diagnostic)
{
    const char *names[COUNT_OF(pass_table)];
    for (int i = 0; i < pass_count; i++) {
        if (strcmp(pass_table[i].name, name) == 0)
            return &pass_table[i];
        names[i] = pass_table[i].name;
    }
    diagnose_unknown(diagnostic, "pass", name, &(StringList){names, pass_count});
    return NULL;
}
