#include "rmsnorm.h"

#include <math.h>

enum { LANES = 8 };

void rmsnorm(float* restrict out, const float* x, const float* gain, int n) {
  float lanes[LANES] = {0}, sum = 0;
  int i = 0;
  for (; i + LANES <= n; i += LANES) {
    for (int lane = 0; lane < LANES; ++lane) lanes[lane] += x[i + lane] * x[i + lane];
  }
  for (; i < n; ++i) sum += x[i] * x[i];
  for (int lane = 0; lane < LANES; ++lane) sum += lanes[lane];
  const float scale = 1 / sqrtf(sum / n + 1e-5f);
  for (i = 0; i < n; ++i) out[i] = x[i] * scale * gain[i];
}
