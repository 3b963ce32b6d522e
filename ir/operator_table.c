/* The operator table. Its rows are in ir/operators/, by subject. Where several rows of one name
 * fit a node, the first wins. */
#include "ir/operator.h"

/* The last arguments of whatever makes a tensor. */
#define PLACE "Layout? layout=None, Device? device=None, bool? pin_memory=None"
#define OPTIONS "ScalarType? dtype=None, " PLACE
#define FORMAT "MemoryFormat? memory_format=None"

/* A reference kernel and a lowering of one name, and those with a rule of that name too. */
#define KERNELS(name) REF_##name, LOWER_##name
#define ALL(name) RULE_##name, REF_##name, LOWER_##name

/* clang-format off */
const OpRow operator_table[] = {
#include "ir/operators/pointwise.def"
#include "ir/operators/creation.def"
#include "ir/operators/views.def"
#include "ir/operators/gathers.def"
#include "ir/operators/scatters.def"
#include "ir/operators/searches.def"
#include "ir/operators/samples.def"
#include "ir/operators/bags.def"
#include "ir/operators/groups.def"
#include "ir/operators/detections.def"
#include "ir/operators/reductions.def"
#include "ir/operators/networks.def"
#include "ir/operators/composites.def"
#include "ir/operators/special.def"
#include "ir/operators/algebra.def"
#include "ir/operators/quantised.def"
#include "ir/operators/complex.def"
#include "ir/operators/primitives.def"
#include "ir/operators/norms.def"
#include "ir/operators/losses.def"
#include "ir/operators/recurrences.def"
#include "ir/operators/attention.def"
#include "ir/operators/gradients.def"
#include "ir/operators/random.def"
#include "ir/operators/foreach.def"
#include "ir/operators/regions.def"
#include "ir/operators/compiled.def"
#include "ir/operators/scalars.def"
};
/* clang-format on */

const int operator_table_count = COUNT_OF(operator_table);
