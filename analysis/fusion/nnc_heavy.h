/* The few forms of convolution and matrix product that NNC takes, going by their profiled types. */
#pragma once

#include "ir/build.h"

/* NNC has code for one depthwise form, and hands frozen channels-last ones to oneDNN. */
bool nnc_takes_convolution(const Graph *graph, NodeId node);
bool nnc_takes_product(const Graph *graph, NodeId node);
