/* Prints the operator table as JSON, for tests/operator_table.py. */
#include <stdio.h>

#include "analysis/fusion/legacy_rules.h"
#include "analysis/fusion/nnc_operators.h"
#include "ir/schema.h"
#include "ir/text/json.h"
#include "ir/work.h"

static void describe(Context *context, const Overload *overload, cJSON *item)
{
    const OpRow *row = overload->row;
    int length = (int)strcspn(row->schema, ".(");
    const char *name = context_printf(
        context, "%s%.*s", strstr(row->schema, "::") ? "" : "aten::", length, row->schema);
    /* The fusers list max and where, but mean only their pointwise overloads. */
    bool is_namesake = row->rule == RULE_REDUCE || row->rule == RULE_DATA_DEPENDENT;
    const struct {
        const char *key;
        bool truth;
    } facts[] = {
        {"on_tensors", row->rule < RULE_SCALAR},
        {"rule", row->rule != RULE_DECOMPOSED && !row->each},
        {"formula", row->formula},
        {"reference", row->reference != REF_NONE && row->reference != REF_DECOMPOSED},
        {"lowering", overload_work(overload) != WORK_NONE},
        {"product", overload_work(overload) == WORK_PRODUCT},
        {"decomposition", row->decomposition || row->each || row->expander},
        {"literal", row->rule == RULE_FROM_DATA},
        {"view", row->flags & OP_VIEW},
        {"nnc", nnc_lists(operator_named(context, name)) && !is_namesake},
        {"legacy", legacy_lists(operator_named(context, name)) && !is_namesake},
    };
    json_add_text(item, "name", name);
    json_add_text(item, "schema", row->schema);
    for (int i = 0; i < COUNT_OF(facts); i++)
        cJSON_AddBoolToObject(item, facts[i].key, facts[i].truth);
}

int main(void)
{
    Context *context = context_new();
    cJSON *answer = json_new_answer(), *rows = cJSON_AddArrayToObject(answer, "rows");
    for (int i = 0; i < operator_table_count; i++) {
        Overload overload;
        if (!schema_parse(context, &operator_table[i], &overload)) {
            fprintf(stderr, "this row cannot be read: %s\n", operator_table[i].schema);
            return 1;
        }
        describe(context, &overload, json_append_object(rows));
    }
    Buffer text = {0};
    json_finish(answer, &text);
    puts(buffer_text(&text));
    buffer_free(&text);
    context_free(context);
    return 0;
}
