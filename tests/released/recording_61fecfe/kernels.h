#include <cmath>

inline void scale(float* x, int n) {
  for (int i = 0; i < n; ++i) x[i] *= 2;
}

inline void root(float* x, int n) {
  for (int i = 0; i < n; ++i) x[i] = std::sqrt(x[i] * 1.1f - 3 * 1.1f);
}

inline int negated(int n) { return -n; }

inline int doomed(int n) { return n; }
