#include <torch/torch.h>

inline int broken() { return not_declared_anywhere; }
