/* The operators that some pass asks for by name, so that it can switch on them. */
#pragma once

#define OPERATOR_KINDS(X)                                                \
    X(PRIM_PARAM, "prim::Param")                                         \
    X(PRIM_RETURN, "prim::Return")                                       \
    X(PRIM_CONSTANT, "prim::Constant")                                   \
    X(PRIM_IF, "prim::If")                                               \
    X(PRIM_LOOP, "prim::Loop")                                           \
    X(PRIM_LIST_CONSTRUCT, "prim::ListConstruct")                        \
    X(PRIM_LIST_UNPACK, "prim::ListUnpack")                              \
    X(PRIM_TUPLE_CONSTRUCT, "prim::TupleConstruct")                      \
    X(PRIM_TUPLE_UNPACK, "prim::TupleUnpack")                            \
    X(PRIM_TUPLE_INDEX, "prim::TupleIndex")                              \
    X(PRIM_TUPLE_SLICE, "prim::TupleSlice")                              \
    X(PRIM_DICT_CONSTRUCT, "prim::DictConstruct")                        \
    X(PRIM_GET_ATTR, "prim::GetAttr")                                    \
    X(PRIM_SET_ATTR, "prim::SetAttr")                                    \
    X(PRIM_CREATE_OBJECT, "prim::CreateObject")                          \
    X(PRIM_CALL_FUNCTION, "prim::CallFunction")                          \
    X(PRIM_CALL_METHOD, "prim::CallMethod")                              \
    X(PRIM_PYTHON_OP, "prim::PythonOp")                                  \
    X(PRIM_PRINT, "prim::Print")                                         \
    X(PRIM_RAISE_EXCEPTION, "prim::RaiseException")                      \
    X(PRIM_UNINITIALIZED, "prim::Uninitialized")                         \
    X(PRIM_UNCHECKED_CAST, "prim::unchecked_cast")                       \
    X(PRIM_UNCHECKED_UNWRAP_OPTIONAL, "prim::unchecked_unwrap_optional") \
    X(PRIM_NUM_TO_TENSOR, "prim::NumToTensor")                           \
    X(PRIM_CONSTANT_CHUNK, "prim::ConstantChunk")                        \
    X(PRIM_BROADCASTING_CHUNK, "prim::BroadcastingChunk")                \
    X(PRIM_FUSED_CHUNK, "prim::FusedChunk")                              \
    X(PRIM_FUSED_CONCAT, "prim::FusedConcat")                            \
    X(PRIM_MM_TREE_REDUCE, "prim::MMTreeReduce")                         \
    X(PRIM_MM_BATCH_SIDE, "prim::MMBatchSide")                           \
    X(PRIM_BROADCAST_SIZES, "prim::BroadcastSizes")                      \
    X(PRIM_CHUNK_SIZES, "prim::ChunkSizes")                              \
    X(PRIM_PROFILE, "prim::profile")                                     \
    X(PRIM_TYPE_CHECK, "prim::TypeCheck")                                \
    X(PRIM_REQUIRES_GRAD_CHECK, "prim::RequiresGradCheck")               \
    X(PRIM_TENSOR_EXPR_DYNAMIC_GUARD, "prim::TensorExprDynamicGuard")    \
    X(PRIM_CUDA_FUSION_GUARD, "prim::CudaFusionGuard")                   \
    X(PRIM_TENSOR_EXPR_GROUP, "prim::TensorExprGroup")                   \
    X(PRIM_FUSION_GROUP, "prim::FusionGroup")                            \
    X(PRIM_CUDA_FUSION_GROUP, "prim::CudaFusionGroup")                   \
    X(PRIM_DIFFERENTIABLE_GRAPH, "prim::DifferentiableGraph")            \
    X(PRIM_FALLBACK_GRAPH, "prim::FallbackGraph")                        \
    X(PRIM_GRAD_OF, "prim::GradOf")                                      \
    X(PRIM_IF_THEN_ELSE, "prim::IfThenElse")                             \
    X(PRIM_DEVICE, "prim::device")                                       \
    X(PRIM_DTYPE, "prim::dtype")                                         \
    X(PRIM_IS_CUDA, "prim::is_cuda")                                     \
    X(ATEN_ADD, "aten::add")                                             \
    X(ATEN_SUB, "aten::sub")                                             \
    X(ATEN_MUL, "aten::mul")                                             \
    X(ATEN_DIV, "aten::div")                                             \
    X(ATEN_FLOORDIV, "aten::floordiv")                                   \
    X(ATEN_EQ, "aten::eq")                                               \
    X(ATEN_NE, "aten::ne")                                               \
    X(ATEN_POW, "aten::pow")                                             \
    X(ATEN_FMOD, "aten::fmod")                                           \
    X(ATEN_REMAINDER, "aten::remainder")                                 \
    X(ATEN_LSHIFT, "aten::__lshift__")                                   \
    X(ATEN_RSHIFT, "aten::__rshift__")                                   \
    X(ATEN_IS, "aten::__is__")                                           \
    X(ATEN_IS_NOT, "aten::__isnot__")                                    \
    X(ATEN_GETITEM, "aten::__getitem__")                                 \
    X(ATEN_ERF, "aten::erf")                                             \
    X(ATEN_ERFC, "aten::erfc")                                           \
    X(ATEN_TO, "aten::to")                                               \
    X(ATEN_TYPE_AS, "aten::type_as")                                     \
    X(ATEN_SIZE, "aten::size")                                           \
    X(ATEN_DIM, "aten::dim")                                             \
    X(ATEN_LEN, "aten::len")                                             \
    X(ATEN_APPEND, "aten::append")                                       \
    X(ATEN_INSERT, "aten::insert")                                       \
    X(ATEN_SET_ITEM, "aten::_set_item")                                  \
    X(ATEN_IS_FLOATING_POINT, "aten::is_floating_point")                 \
    X(ATEN_INT, "aten::Int")                                             \
    X(ATEN_FLOAT, "aten::Float")                                         \
    X(ATEN_INT_IMPLICIT, "aten::IntImplicit")                            \
    X(ATEN_FLOAT_IMPLICIT, "aten::FloatImplicit")                        \
    X(ATEN_SCALAR_IMPLICIT, "aten::ScalarImplicit")                      \
    X(ATEN_EXPAND, "aten::expand")                                       \
    X(ATEN_T, "aten::t")                                                 \
    X(ATEN_MM, "aten::mm")                                               \
    X(ATEN_BMM, "aten::bmm")                                             \
    X(ATEN_MASKED_FILL, "aten::masked_fill")                             \
    X(ATEN_MATMUL, "aten::matmul")                                       \
    X(ATEN_CONV2D, "aten::conv2d")                                       \
    X(ATEN_CONVOLUTION, "aten::_convolution")                            \
    X(ATEN_BATCH_NORM, "aten::batch_norm")                               \
    X(ATEN_CAT, "aten::cat")                                             \
    X(ATEN_CHUNK, "aten::chunk")                                         \
    X(ATEN_UNSQUEEZE, "aten::unsqueeze")

typedef enum {
    OP_OTHER,
#define X(kind, name) kind,
    OPERATOR_KINDS(X)
#undef X
        OP_KIND_COUNT
} OpKind;
