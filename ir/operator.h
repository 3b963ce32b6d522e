/* Operators, and the table that says what each overload takes, gives, aliases and computes. */
#pragma once

#include "ir/formula.h"
#include "ir/operator_kinds.h"

/* Which function of analysis/eval gives an overload's results. */
typedef enum {
#define X(name, function) RULE_##name,
#include "ir/operator_rules.def"
#undef X
    RULE_COUNT
} Rule;

/* Which function of codegen/reference computes them. */
typedef enum {
    REF_NONE,
#define X(name, function) REF_##name,
#include "ir/operator_references.def"
#undef X
    REF_COUNT
} ReferenceKind;

/* Which function of codegen/lower writes them as loops. */
typedef enum {
    LOWER_NONE,
#define X(name, work, function) LOWER_##name,
#include "ir/operator_lowerings.def"
#undef X
    LOWER_COUNT
} LoweringKind;

/* The decompositions that take a loop to build, and so are functions of analysis/passes. */
typedef enum { EXPAND_NONE, EXPAND_EINSUM, EXPAND_RECURRENT } Expander;

/* What a row of RULE_PROPERTY asks about a tensor. */
typedef enum {
    PROPERTY_FALSE, /* none is sparse or nested here */
    PROPERTY_SIZES,
    PROPERTY_RANK,
    PROPERTY_NUMEL,
    PROPERTY_DTYPE,
    PROPERTY_IS_FLOATING,
    PROPERTY_IS_COMPLEX,
    PROPERTY_IS_QUANTIZED,
    PROPERTY_DEVICE,
    PROPERTY_IS_CUDA,
    PROPERTY_IS_CPU,
    PROPERTY_REQUIRES_GRAD,
    PROPERTY_LAYOUT,
    /* These tell how it lies in memory. */
    PROPERTY_STRIDES,
    PROPERTY_OFFSET,
    PROPERTY_IS_CONTIGUOUS,
} Property;

/* The dtype that the operands are converted to, and the result's. Operands are the tensors,
 * bar a `condition` or `mask`, and the numbers that a schema calls Operand. Other numbers are
 * converted too, but have no say in the dtype. */
typedef enum {
    PROMOTE_COMMON, /* both are the operands' common dtype */
    PROMOTE_FLOAT,  /* the same, but Float in place of an integer or bool */
    PROMOTE_NUMBER, /* the same, but Long in place of a bool */
    PROMOTE_BOOL,   /* computed in the common dtype, with a Bool result */
    PROMOTE_FIRST,  /* both are the first tensor's */
    PROMOTE_LONG,   /* the same, but Long in place of an integer or bool: sums */
    PROMOTE_INDEX,  /* a Long result */
} Promotion;

typedef enum {
    OP_SIDE_EFFECT = 1 << 0, /* never removed, and nothing is moved past it */
    OP_RANDOM = 1 << 1,      /* two calls give different results */
    OP_LIBRARY = 1 << 2,     /* the work of a tuned library, which no fuser would take */
    OP_VIEW = 1 << 3,        /* it moves no data, or only where the layout forces a copy */
    OP_NARROWS = 1 << 4,     /* it rounds a number to the dtype of the 16-bit reals beside it */
    OP_BOUNDS =
        1 << 5, /* its numbers are bounds, and do not wrap to fit the integers beside them */
    OP_REVERSED = 1 << 6,  /* its second operand has the most say in the result's layout */
    OP_TRANSFERS = 1 << 7, /* its operands may be on different devices */
    OP_MEASURES = 1 << 8,  /* its first result is real, even for complex numbers */
    OP_CHECKS = 1 << 9,    /* an assertion: never removed, but irscope moves other work past it */
    OP_NO_IN_PLACE =
        1 << 10,        /* the operator with an underscore after its name means something else */
    OP_SORTS = 1 << 11, /* it needs the library's routine for that */
} OpFlags;

/* The strides of a result that is shaped like `self`. */
typedef enum {
    STRIDES_USUAL,      /* as its rule has it */
    STRIDES_CONTIGUOUS, /* whatever the arguments' are */
    STRIDES_PRESERVED,  /* as empty_like(self) gives them */
    STRIDES_SUGGESTED,  /* channels last if self looks so, else contiguous */
} ResultStrides;

/* One overload, as the table writes it.
 *
 * The schema is PyTorch's, without the namespace if that is aten. Beyond PyTorch's types it has
 * Operand, a tensor or a number that takes part in promotion, so that `add.Tensor` and
 * `add.Scalar` are one row; and OperandReal, such a number that is a float. In-place and out= forms
 * are derived, and need no rows.
 *
 * A ~ marks an alias or a write that PyTorch's schema leaves out, as in Tensor(~a). On a list of
 * tensors it says that the results may be views of the items; a lone result, only of a lone item.
 *
 * A formula stands for a reference kernel and a lowering. A decomposition stands for those and for
 * the rule, unless the row names its own. Nothing goes by an operator's name.
 */
typedef struct {
    const char *schema;
    Rule rule;
    ReferenceKind reference;
    LoweringKind lowering;
    Promotion promotion;
    const char *formula;
    OpFlags flags;
    ResultStrides strides;
    const char *undeclared_if; /* a formula: when the effects with a ~ apply. NULL is always */
    const char *decomposition; /* see ir/decomposition.h */
    const char *each;          /* the same for each item of its lists: see ir/items.h */
    Expander expander;

    /* What sets it apart from the other rows that name the same functions. */
    const char *implied; /* arguments that its name stands for: "str mode='reflect'" */
    int rank;            /* of a pool's window, or of the tensors that it insists on */
    FormulaOp op;        /* that it folds or compares with */
    Property property;
} OpRow;

typedef enum {
    ALIAS_NONE,
    ALIAS_SHARED,   /* (a): a result that may be the argument, or a view of it */
    ALIAS_WRITTEN,  /* (a!) */
    ALIAS_ESCAPES,  /* (a -> *): it ends up in a container */
    ALIAS_WILDCARD, /* (*): a result that comes out of a container */
} AliasEffect;

enum { PARAMETER_LIMIT = 24, RESULT_LIMIT = 9 };

typedef struct {
    const char *name;
    uint32_t accepts;         /* a bit for each TypeKind */
    uint32_t element_accepts; /* of a list */
    int length;               /* of a list: how many items a lone int stands for, if not 1 */
    bool is_operand;
    bool is_enum;  /* a dtype, layout or memory format, which only graphs take for an int */
    bool is_float; /* by its schema, though it accepts any number */
    AliasEffect alias;
    bool is_undeclared; /* PyTorch's schema lacks that effect */
    bool has_default;
    Datum default_value;
} Parameter;

typedef struct {
    const OpRow *row;
    int parameter_count, result_count, implied_count;
    const Parameter *parameters, *results, *implied;
    const Formula *formula, *undeclared_if; /* or NULL */
    int written; /* the argument that takes the result: self in place, out; or -1 */
} Overload;

typedef struct Operator {
    const char *name;                    /* qualified: aten::add_ */
    const char *short_name;              /* without its namespace: add_ */
    OpKind kind;                         /* OP_OTHER unless some pass asks for it by name */
    OpFlags flags;                       /* of all its overloads together */
    const struct Operator *out_of_place; /* of an in-place form, else NULL */
    uint32_t writing_arities; /* a bit for each input count at which some overload says it writes */
    bool writes_undeclared;   /* some overload has a (~a!) */
    int overload_count;
    const Overload *overloads;
} Operator;

/* Any name is an operator. One that the table lacks has no overloads. */
const Operator *operator_intern(Context *context, const char *name, size_t length);
const Operator *operator_named(Context *context, const char *name);
const Operator *operator_of(Context *context, OpKind kind);

static inline const char *operator_short_name(const Operator *op)
{
    return op->short_name;
}

bool parameter_accepts(const Parameter *parameter, const Type *type);
/* Dumps leave out overload names, so the argument types decide. Arguments with defaults may be
 * missing, as they are in the dumps of older releases. NULL where nothing fits. */
const Overload *operator_resolve(const Operator *op, const Type *const *types, int count);
/* The place of an argument in the schema, or -1. */
int overload_find(const Overload *overload, const char *name);
/* One of `arguments`, or an implied one, by its name. Otherwise `missing`. */
Datum overload_argument(const Overload *overload, const Datum *arguments, const char *name,
                        Datum missing);
/* What a node with inputs of those types would declare. */
const Type *overload_result_type(Context *context, const Overload *overload, int result,
                                 const Type *const *types, int count);
/* Whether its undeclared effects may apply to these arguments, of which any may be unknown. */
bool overload_may_hide_effects(const Overload *overload, const Datum *arguments);
/* Whether such a call may change that argument besides giving its results, as a batch norm that is
 * training does to its running statistics. */
bool overload_updates(const Overload *overload, const Datum *arguments, int index);

extern const OpRow operator_table[];
extern const int operator_table_count;
