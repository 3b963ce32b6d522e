#include "cli/providers.h"

StageProviders providers_all(void)
{
    return (StageProviders){0};
}
