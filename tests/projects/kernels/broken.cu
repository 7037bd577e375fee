__global__ void fill(float* values) { values[threadIdx.x] = not_declared; }
