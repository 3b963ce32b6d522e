/* The files that come with irscope, wherever its tree was built, installed or moved. */
#pragma once

/* The path of, say, "lib/irscope" in the tree whose bin/ or lib/ has the running code. NULL if that
 * file cannot be found. The caller frees it. */
char *installation_path(const char *relative);
