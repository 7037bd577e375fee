/* A network with one hidden layer, y = w2 tanh(w1 x), trained on its mean squared error. */
#include <math.h>

/* Keeps the activations in `hidden` for the backward pass. */
void forward(float* y, float* hidden, const float* x, const float* w1, const float* w2, int rows,
             int inputs, int width) {
  for (int row = 0; row < rows; ++row) {
    y[row] = 0;
    for (int unit = 0; unit < width; ++unit) {
      float sum = 0;
      for (int i = 0; i < inputs; ++i) sum += w1[unit * inputs + i] * x[row * inputs + i];
      hidden[row * width + unit] = tanhf(sum);
      y[row] += w2[unit] * hidden[row * width + unit];
    }
  }
}

/* Adds to the gradients, so that several batches can share one step. */
void backward(float* dw1, float* dw2, const float* y, const float* hidden, const float* target,
              const float* x, const float* w1, const float* w2, int rows, int inputs, int width) {
  for (int row = 0; row < rows; ++row) {
    const float dy = 2 * (y[row] - target[row]) / rows;
    for (int unit = 0; unit < width; ++unit) {
      const float h = hidden[row * width + unit], dsum = dy * w2[unit] * (1 - h * h);
      dw2[unit] += dy * h;
      for (int i = 0; i < inputs; ++i) dw1[unit * inputs + i] += dsum * x[row * inputs + i];
    }
  }
}

/* One step of AdamW, of which `step` is the number from 1. */
void adamw(float* w, float* mean, float* square, const float* dw, int n, int step, float rate) {
  for (int i = 0; i < n; ++i) {
    mean[i] = 0.9f * mean[i] + 0.1f * dw[i];
    square[i] = 0.999f * square[i] + 0.001f * dw[i] * dw[i];
    const float direction = mean[i] / (1 - pow(0.9, step));
    const float size = sqrt(square[i] / (1 - pow(0.999, step)));
    w[i] -= rate * (direction / (size + 1e-8f) + 0.01f * w[i]);
  }
}
