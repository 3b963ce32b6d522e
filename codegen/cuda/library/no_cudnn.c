/* In place of cudnn.c, where there is no cuDNN. */
#include "codegen/cuda/library/session.h"

bool cudnn_prepare(PreparedRoutine *prepared)
{
    (void)prepared;
    return true;
}

void cudnn_close(LibrarySession *session)
{
    (void)session;
}
