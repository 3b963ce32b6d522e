#include "codegen/library/micro/micro.h"

#include "codegen/library/micro/vector.h"

extern const struct ProductLoops FOR_WIDTH(product_loops);
extern const struct StreamLoops FOR_WIDTH(stream_loops);
extern const struct QuantisedLoops FOR_WIDTH(quantised_loops);
extern const struct ConvolutionLoops FOR_WIDTH(convolution_loops);
extern const struct AttentionLoops FOR_WIDTH(attention_loops);
extern const struct CopyLoops FOR_WIDTH(copy_loops);

/* Without a fused multiply-add, a product needs a register too. */
enum {
    WIDEST = REGISTER_COUNT == 32 ? 4
             : LANES > 4          ? 3
                                  : 2,
    TILE_VECTORS = REGISTER_COUNT * 3 / 4
};

#ifdef USES_AVX512
enum { IS_EMULATED = false };
#else
enum { IS_EMULATED = VECTOR_BITS == 512 };
#endif

const Micro FOR_WIDTH(micro) = {LANES,
                                WIDEST,
                                TILE_VECTORS,
                                IS_EMULATED,
                                &FOR_WIDTH(product_loops),
                                &FOR_WIDTH(stream_loops),
                                &FOR_WIDTH(quantised_loops),
                                &FOR_WIDTH(convolution_loops),
                                &FOR_WIDTH(attention_loops),
                                &FOR_WIDTH(copy_loops)};
