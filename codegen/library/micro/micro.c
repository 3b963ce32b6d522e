#include "codegen/library/micro/micro.h"

#include "codegen/library/micro/vector.h"

extern const struct ProductLoops FOR_WIDTH(product_loops);
extern const struct ConvolutionLoops FOR_WIDTH(convolution_loops);
extern const struct AttentionLoops FOR_WIDTH(attention_loops);
extern const struct CopyLoops FOR_WIDTH(copy_loops);

const Micro FOR_WIDTH(micro) = {LANES,
                                WIDEST,
                                &FOR_WIDTH(product_loops),
                                &FOR_WIDTH(convolution_loops),
                                &FOR_WIDTH(attention_loops),
                                &FOR_WIDTH(copy_loops)};
