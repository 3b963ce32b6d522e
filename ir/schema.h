/* Reading a row of the operator table. */
#pragma once

#include "ir/operator.h"

/* False where the schema or the formula is malformed, which a unit test rules out. */
bool schema_parse(Context *context, const OpRow *row, Overload *overload);
/* None, True, False, a number or 'text'. With none of those at hand, it is unknown. */
Datum schema_read_literal(Context *context, const char **at);
