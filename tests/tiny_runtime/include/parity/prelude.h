// A runtime without torch, so that the build's own tests compile in an instant.
#ifndef PARITY_PRELUDE_H
#define PARITY_PRELUDE_H
#include <torch/torch.h>
#endif
