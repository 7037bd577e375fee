/* Writes the n values of x, divided by their root mean square and multiplied by gain, to out. */
void rmsnorm(float* restrict out, const float* x, const float* gain, int n);
