/* What torch.autocast does to the arguments of an operator. */
#pragma once

typedef enum {
    POLICY_NONE,
    POLICY_LOWER,             /* its tensors become the region's dtype */
    POLICY_LOWER_IF_PRODUCT,  /* so they do, if it comes to a matrix product */
    POLICY_FLOAT,             /* they become Floats */
    POLICY_FLOAT_UNLESS_TOLD, /* so they do, unless the call names a dtype */
    POLICY_WIDEST,            /* so they do, if any is a Float already */
} AutocastPolicy;

/* `device` is cpu or cuda, and `name` has no namespace. */
AutocastPolicy autocast_policy(const char *device, const char *name);
