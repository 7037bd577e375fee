/* A program of its own, which knows nothing of torch-parity: classify WEIGHTS FOLDER
   It reads rows of floats from FOLDER/input, and writes what it computes beside that file. */
#include <math.h>
#include <stdio.h>

enum { INPUTS = 6, WIDTH = 16, CLASSES = 4, MOST_ROWS = 64 };

static struct {
  float w1[WIDTH][INPUTS], b1[WIDTH], gain[WIDTH], shift[WIDTH], w2[CLASSES][WIDTH], b2[CLASSES];
} net;
static float x[MOST_ROWS][INPUTS], hidden[MOST_ROWS][WIDTH], y[MOST_ROWS][CLASSES];

static FILE* open_in(const char* folder, const char* name, const char* mode) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  return fopen(path, mode);
}

static void dump(const char* folder, const char* name, const void* values, size_t count) {
  FILE* file = open_in(folder, name, "wb");
  fwrite(values, sizeof(float), count, file);
  fclose(file);
}

static void linear(float* out, const float* in, const float* w, const float* b, int from, int to) {
  for (int o = 0; o < to; ++o) {
    out[o] = b[o];
    for (int i = 0; i < from; ++i) out[o] += w[o * from + i] * in[i];
  }
}

static void normalize(float* row) {
  float mean = 0, variance = 0;
  for (int i = 0; i < WIDTH; ++i) mean += row[i] / WIDTH;
  for (int i = 0; i < WIDTH; ++i) variance += (row[i] - mean) * (row[i] - mean) / WIDTH;
  for (int i = 0; i < WIDTH; ++i) {
    row[i] = (row[i] - mean) / sqrtf(variance + 1e-5f) * net.gain[i] + net.shift[i];
  }
}

static void activate(float* row) {
  for (int i = 0; i < WIDTH; ++i) row[i] = row[i] > 0 ? row[i] : 0.01f * row[i];
}

int main(int count, char** words) {
  if (count != 3) return 2;
  const char* folder = words[2];
  FILE *weights = fopen(words[1], "rb"), *input = open_in(folder, "input", "rb");
  if (!weights || !input || fread(&net, sizeof net, 1, weights) != 1) return 1;
  const size_t rows = fread(x, sizeof x[0], MOST_ROWS, input);

  for (size_t r = 0; r < rows; ++r) linear(hidden[r], x[r], *net.w1, net.b1, INPUTS, WIDTH);
  dump(folder, "1-projected.dump", hidden, rows * WIDTH);
  for (size_t r = 0; r < rows; ++r) normalize(hidden[r]);
  dump(folder, "2-normalized.dump", hidden, rows * WIDTH);
  for (size_t r = 0; r < rows; ++r) activate(hidden[r]);
  dump(folder, "3-activated.dump", hidden, rows * WIDTH);
  for (size_t r = 0; r < rows; ++r) linear(y[r], hidden[r], *net.w2, net.b2, WIDTH, CLASSES);
  dump(folder, "output", y, rows * CLASSES);
  return 0;
}
