// For operators that take ggml several nodes.
#include <ggml.h>

extern "C" void place(void *tensor, void *data) { static_cast<ggml_tensor *>(tensor)->data = data; }
