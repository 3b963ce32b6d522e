/* Stands in where cuDNN is not installed: it takes no routine. */
#include "codegen/cuda/library/session.h"

bool cudnn_prepare_convolution(PreparedRoutine *prepared)
{
    (void)prepared;
    return true;
}

bool cudnn_prepare_attention(PreparedRoutine *prepared)
{
    (void)prepared;
    return true;
}

void cudnn_close(LibrarySession *session)
{
    (void)session;
}
