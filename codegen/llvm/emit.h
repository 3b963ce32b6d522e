/* From the loop IR to LLVM IR. Every step becomes an operation on whole vectors, so that nothing
 * hangs on whether LLVM's own vectoriser thinks a loop worth its while. */
#pragma once

#include <llvm-c/Core.h>

#include "codegen/modules/backend.h"
#include "ir/element.h"

typedef struct {
    int vector_bits;
    void *vector_maths; /* glibc's libmvec, where there is one for this machine */
} Host;

enum { ROW_BEGIN, ROW_END, COLUMN_BEGIN, COLUMN_END, EDGE_COUNT }; /* as a Tile has them */

typedef struct {
    const Host *host;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    const Kernel *kernel;
    const Nest *nest;
    unsigned vector_lanes; /* of a vector loop */
    unsigned lanes;        /* of the step at hand: 1 if it is the same in all */
    LLVMValueRef *values;  /* of the nest's steps */
    LLVMValueRef *totals;  /* where each reduction and scan keeps its result so far */

    LLVMValueRef function, *buffers, *parameters, tile[EDGE_COUNT], fault;
    LLVMValueRef counters[LOOP_LIMIT]; /* of a vector loop, that of its first lane */
    LLVMValueRef reach, mask;          /* how many lanes count, and which; NULL if all do */
    LLVMBasicBlockRef swept;           /* where the sweep at hand ends, if it may end early */
    LLVMValueRef *squares;   /* in a tiled nest, where each transposed load keeps its tile */
    LLVMValueRef square_row; /* that the steps are at */
} Emitter;

/* Each nest becomes `void NAME(buffers, parameters, tile, fault)`. It runs the tile's rows of its
 * first loop, and if it is an epilogue the tile's columns of its second. */
LLVMModuleRef emit_kernel(LLVMContextRef context, const Host *host, const Kernel *kernel);

/* Each of these gives a vector of the step's working dtype. */
LLVMValueRef emit_operand(Emitter *emitter, StepId step); /* one that has been emitted */
LLVMValueRef emit_operation(Emitter *emitter, const Step *step);
LLVMValueRef emit_apply(Emitter *emitter, FormulaOp op, Dtype dtype, LLVMValueRef *operands);
LLVMValueRef emit_index(Emitter *emitter, const Index *index);
/* Fills a load's square, from where the counters stand. The mask tells its rows. Past those and
 * `columns` it is junk. */
void emit_square(Emitter *emitter, StepId load, LLVMValueRef columns);
LLVMValueRef emit_load(Emitter *emitter, const Step *step);
void emit_fetch(Emitter *emitter, const Step *step);
void emit_store(Emitter *emitter, const Step *step);

/* One element as it lies in memory, and vectors of them to and from the working dtype. */
LLVMTypeRef emit_stored_type(const Emitter *emitter, Dtype dtype);
LLVMValueRef emit_from_stored(Emitter *emitter, LLVMValueRef stored, Dtype dtype);
LLVMValueRef emit_to_stored(Emitter *emitter, LLVMValueRef value, Dtype dtype);
LLVMValueRef emit_cast(Emitter *emitter, LLVMValueRef value, Dtype from, Dtype to);

/* Appends an instruction with no name, for the `emitter` in scope. */
#define BUILD(instruction, ...) LLVMBuild##instruction(emitter->builder, __VA_ARGS__, "")

/* Small helpers. */
LLVMTypeRef emit_working_type(const Emitter *emitter, Dtype dtype);
LLVMTypeRef emit_integers(const Emitter *emitter, unsigned bits); /* a vector type */
LLVMValueRef emit_long(const Emitter *emitter, int64_t number);
LLVMValueRef emit_size(const Emitter *emitter, Size size);
LLVMValueRef emit_least(Emitter *emitter, LLVMValueRef a, LLVMValueRef b); /* of two Longs */
/* From now on only that many lanes count, or all if it is NULL. */
void emit_mask(Emitter *emitter, LLVMValueRef count);
LLVMValueRef emit_ramp(const Emitter *emitter); /* 0, 1, 2, ... */
/* `count` lanes of a vector, from `first` on. */
LLVMValueRef emit_lanes(Emitter *emitter, LLVMValueRef vector, unsigned first, unsigned count);
LLVMValueRef emit_join(Emitter *emitter, LLVMValueRef low, LLVMValueRef high);
LLVMValueRef emit_splat(Emitter *emitter, LLVMValueRef scalar);
LLVMValueRef emit_constant(Emitter *emitter, LLVMTypeRef vector, Datum number);
/* `types` are those that the intrinsic is overloaded on. Both lists end with NULL. */
LLVMValueRef emit_intrinsic(Emitter *emitter, const char *name, LLVMTypeRef *types,
                            LLVMValueRef *arguments);
#define TYPES(...) ((LLVMTypeRef[]){__VA_ARGS__, NULL})
#define VALUES(...) ((LLVMValueRef[]){__VA_ARGS__, NULL})
void emit_attribute(const Emitter *emitter, LLVMValueRef function, const char *name);
