/* From the loop IR to LLVM IR. Every step becomes an operation on whole vectors, so that nothing
 * hangs on whether LLVM's own vectoriser thinks a loop worth its while. */
#pragma once

#include <llvm-c/Core.h>

#include "codegen/loops.h"
#include "ir/element.h"

enum { LANE_LIMIT = 16 };

typedef struct {
    int vector_bits;
    void *vector_maths; /* glibc's libmvec, where there is one for this machine */
} Host;

typedef struct {
    const Host *host;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    const Nest *nest;
    unsigned lanes;
    LLVMValueRef *values; /* of the nest's steps */
} Emitter;

/* Each nest becomes `void NAME(void *const *buffers, int64_t begin, int64_t end)`, which runs that
 * range of its outermost loop. */
LLVMModuleRef emit_kernel(LLVMContextRef context, const Host *host, const Kernel *kernel);
void emit_nest_name(const Kernel *kernel, int nest, Buffer *out);

/* Of any step but a load or a store, as a vector of its working dtype. */
LLVMValueRef emit_operation(Emitter *emitter, const Step *step);

/* One element as it lies in memory, and vectors of them to and from the working dtype. */
LLVMTypeRef emit_stored_type(const Emitter *emitter, Dtype dtype);
LLVMValueRef emit_from_stored(Emitter *emitter, LLVMValueRef stored, Dtype dtype);
LLVMValueRef emit_to_stored(Emitter *emitter, LLVMValueRef value, Dtype dtype);
LLVMValueRef emit_cast(Emitter *emitter, LLVMValueRef value, Dtype from, Dtype to);

/* Small helpers. */
LLVMTypeRef emit_working_type(const Emitter *emitter, Dtype dtype);
LLVMTypeRef emit_integers(const Emitter *emitter, unsigned bits); /* a vector type */
LLVMValueRef emit_splat(Emitter *emitter, LLVMValueRef scalar);
LLVMValueRef emit_constant(Emitter *emitter, LLVMTypeRef vector, Datum number);
/* `types` are those that the intrinsic is overloaded on. Both lists end with NULL. */
LLVMValueRef emit_intrinsic(Emitter *emitter, const char *name, LLVMTypeRef *types,
                            LLVMValueRef *arguments);
#define TYPES(...) ((LLVMTypeRef[]){__VA_ARGS__, NULL})
#define VALUES(...) ((LLVMValueRef[]){__VA_ARGS__, NULL})
void emit_attribute(const Emitter *emitter, LLVMValueRef function, const char *name);
