/* Reading a row of the operator table. */
#pragma once

#include "ir/operator.h"

/* False where the schema or the formula is malformed, which a unit test rules out. */
bool schema_parse(Context *context, const OpRow *row, Overload *overload);
