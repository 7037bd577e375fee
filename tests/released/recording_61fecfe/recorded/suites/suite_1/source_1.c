#include "../../../times.c"
