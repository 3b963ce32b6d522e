/* The parts of the FX reader.
 *
 * FX text is straight-line Python, which the reader runs as it goes: an expression gives a Term,
 * and a call adds nodes. Literals stay Terms until an operator's schema says what they are for. */
#pragma once

#include "ir/build.h"
#include "ir/text/read.h"
#include "ir/text/syntax.h"

enum { UNPACK_LIMIT = 64 }; /* a longer list of results is indexed instead */

typedef enum {
    TERM_CONSTANT,
    TERM_VALUE,
    TERM_PATH, /* a dotted name that is no variable: torch.nn.functional.relu */
    TERM_ELLIPSIS,
    /* These have items. */
    TERM_LIST,
    TERM_TUPLE,
    TERM_SLICE, /* start, stop and step */
} FxTermKind;

typedef struct FxTerm {
    FxTermKind kind;
    bool is_enum;    /* a dtype, layout or memory format, which only the IR takes for an int */
    bool is_results; /* a sequence whose items stay apart, as no list of the graph */
    Datum datum;
    ValueId value;
    const char *path;
    const struct FxTerm *items;
    int count;
    const char *keyword; /* that it was passed by, or NULL */
} FxTerm;

typedef VEC(FxTerm) TermList;

/* Where a graph's text starts: at `def forward(`, or at `graph():`. */
typedef struct {
    Scanner scanner;
    Slice class_name; /* of a submodule, which is part of the graph before it; else empty */
    int indent;
} FxHeader;

typedef VEC(FxHeader) FxHeaderList;

typedef struct FxAutocast {
    const struct FxAutocast *outer;
    const char *device;
    Dtype dtype;
    bool is_enabled;
} FxAutocast;

typedef struct {
    Scanner scanner;
    Graph *graph;
    BlockId block;              /* that nodes are added to */
    const FxAutocast *autocast; /* the innermost region, or NULL */
    Dump *dump;
    Arena terms;
    Map variables;              /* of the function being read: their Terms */
    Map declared;               /* the annotations of inputs that are yet to be unpacked */
    VEC(const Type *) examples; /* of a runnable script's inputs, in order; NULL where unknown */
    Map taken;                  /* the names that values have */
    Map submodules;  /* their places in `headers`, by their owner's place and their name */
    int module;      /* the place of the one being read */
    int64_t inlined; /* bytes of submodules so far */
    SizeScope symbols;
    VEC(Size) sizes; /* that SS(-2), SS(-3) and so on stand for */
    Map numbers;     /* of those, by any spelling that has been met */
    Map integers;    /* by an input's name: its Sym(...) */
    Map places;      /* by an expression's id: the input that first shows it, as L['x'].size()[0] */
    FxHeaderList headers;
    const char *symbolic; /* of the last annotation, as a Value has it */
    Map symbolic_by_name; /* the same, for each name that was declared */
    ValueId self;
    const char *location, *scope; /* from the last `# File:` comment */
    const char *end;              /* where the next graph starts, or NULL */
    Position position;            /* of the statement */
    int depth;
    bool is_listing;   /* print(graph) text */
    bool bare_strings; /* as it has in arguments, where variables start with % */
} FxReader;

/* fx_find.c */
void fx_find_headers(Scanner scanner, FxHeaderList *headers);

/* fx_read.c */
/* The place in `headers` of the submodule that a term stands for, or 0. */
int fx_submodule(const FxReader *reader, FxTerm term);
/* Reads a submodule's body in place of a call to it. */
bool fx_inline(FxReader *reader, FxTerm submodule, FxTerm arguments, FxTerm *result);

/* fx_regions.c */
typedef enum { HIGHER_ORDER_UNKNOWN, HIGHER_ORDER_READ, HIGHER_ORDER_FAILED } HigherOrder;
HigherOrder fx_higher_order(FxReader *reader, const char *name, FxTerm arguments, FxTerm *result);

/* fx_autocast.c */
/* The arguments are those of torch.autocast. Gives the region that the reader was in. */
const FxAutocast *fx_enter_autocast(FxReader *reader, FxTerm arguments);
/* Casts the arguments of a call, one for each parameter, as the regions around it would. */
void fx_autocast(FxReader *reader, const Operator *op, const Overload *overload, FxTerm *arguments);

/* fx_signature.c. `scanner` is just past the name. */
void fx_note_parameter(FxReader *reader, Slice name, Scanner scanner);
void fx_read_signature(FxReader *reader); /* once the graph has been read */

/* fx_annotation.c: "f32[s77, 8][8, 1]cpu". The type is NULL where it says nothing that we know. */
bool fx_annotation(FxReader *reader, const Type **type);
Dtype fx_dtype(const char *python_name);
const char *fx_dtype_brief(Dtype dtype); /* f32; or NULL */
Dtype fx_dtype_of_brief(Slice word);
/* From after an opening bracket to after `close`. There is room for RANK_LIMIT. */
bool fx_sizes(FxReader *reader, char close, int64_t *sizes, int *rank);

/* fx_runnable.c: types the inputs of a script that reproduces a compilation, as the lines after its
 * graph do. The scanner is at the graph's header, and stays there. */
bool fx_read_examples(FxReader *reader);

/* fx_expression.c */
bool fx_expression(FxReader *reader, FxTerm *term);
bool fx_primary(FxReader *reader, FxTerm *term); /* with no operator outside brackets */
bool fx_name(FxReader *reader, Slice *name);
/* From after an opening bracket to after `close`. They are appended to `items`. */
bool fx_items(FxReader *reader, char close, TermList *items);
bool fx_subscript(FxReader *reader, FxTerm *index); /* from after the [ */
/* The name, in Python's `operator` module, of the one that comes next; or NULL. */
const char *fx_accept_operator(Scanner *scanner, const char *suffix);

/* fx_term.c */
FxTerm fx_sequence(FxReader *reader, FxTermKind kind, const FxTerm *items, int count);
const Type *fx_type(FxReader *reader, FxTerm term);
ValueId fx_value(FxReader *reader, FxTerm term);
NodeId fx_node(FxReader *reader, const char *op, const ValueId *inputs, int count);
FxTerm fx_output(FxReader *reader, NodeId node, const Type *type);
/* A node with the arguments as they stand, and one output. */
FxTerm fx_plain_call(FxReader *reader, const char *op, FxTerm arguments, const Type *type);

/* fx_schema.c: a call of an operator by its qualified name. `arguments` is a tuple. */
FxTerm fx_operator(FxReader *reader, const char *name, FxTerm arguments);
#define FX_TUPLE(reader, ...)                                      \
    fx_sequence(reader, TERM_TUPLE, (const FxTerm[]){__VA_ARGS__}, \
                COUNT_OF(((const FxTerm[]){__VA_ARGS__})))
#define FX_ATEN(reader, name, ...) fx_operator(reader, "aten::" name, FX_TUPLE(reader, __VA_ARGS__))

/* fx_python.c. A method's object is its first argument. */
bool fx_call(FxReader *reader, FxTerm callee, FxTerm arguments, FxTerm *result);
FxTerm fx_method(FxReader *reader, const char *name, FxTerm arguments);
FxTerm fx_attribute(FxReader *reader, FxTerm object, const char *name);
FxTerm fx_arithmetic(FxReader *reader, const char *name, FxTerm left, FxTerm right);

/* fx_index.c */
FxTerm fx_get_item(FxReader *reader, FxTerm object, FxTerm index);
void fx_set_item(FxReader *reader, FxTerm object, FxTerm index, FxTerm item);

static inline FxTerm term_constant(Datum datum)
{
    return (FxTerm){TERM_CONSTANT, .datum = datum};
}

static inline FxTerm term_int(int64_t number)
{
    return term_constant(datum_int(number));
}

static inline FxTerm term_enum(int64_t code)
{
    return (FxTerm){TERM_CONSTANT, .is_enum = true, .datum = datum_int(code)};
}

static inline FxTerm term_none(void)
{
    return term_constant(datum_none());
}

static inline FxTerm term_value(ValueId value)
{
    return (FxTerm){TERM_VALUE, .value = value};
}

static inline bool term_is(FxTerm term, DatumKind kind)
{
    return term.kind == TERM_CONSTANT && term.datum.kind == kind;
}

static inline bool term_is_false(FxTerm term)
{
    return term_is(term, DATUM_NONE) || (term_is(term, DATUM_BOOL) && !term.datum.integer.value);
}

static inline bool term_is_sequence(FxTerm term)
{
    return term.kind == TERM_LIST || term.kind == TERM_TUPLE;
}

static inline bool term_is_tensor(const FxReader *reader, FxTerm term)
{
    return term.kind == TERM_VALUE && value_is_tensor(reader->graph, term.value);
}

/* A sequence without its first `count` items. */
static inline FxTerm term_after(FxTerm sequence, int count)
{
    return (FxTerm){sequence.kind, .items = sequence.items + count,
                    .count = sequence.count - count};
}

/* `words` are separated by spaces. */
bool fx_is_among(const char *word, const char *words);

/* `declared` and `type` may be NULL. */
void fx_assign(FxReader *reader, Slice name, const Type *declared, FxTerm term);
void fx_add_input(FxReader *reader, Slice name, const Type *type);
bool fx_listed_node(FxReader *reader);
