#include <times.h>

int times(int n) { return FACTOR * n; }
