/* A decoder that runs token by token, with a cache of keys and values. */
#include "decoder.h"

#include <assert.h>
#include <math.h>
#include <string.h>

static float keys[BLOCKS][MOST_TOKENS][WIDTH], values[BLOCKS][MOST_TOKENS][WIDTH];

/* Each layer returns the weights that follow its own. */
static const float* norm(float* out, const float* x, const float* gain) {
  float squares = 0;
  for (int i = 0; i < WIDTH; ++i) squares += x[i] * x[i];
  for (int i = 0; i < WIDTH; ++i) out[i] = gain[i] * x[i] / sqrtf(squares / WIDTH + 1e-5f);
  return gain + WIDTH;
}

static const float* linear(float* out, const float* x, const float* w, int inputs, int outputs) {
  for (int o = 0; o < outputs; ++o) {
    out[o] = 0;
    for (int i = 0; i < inputs; ++i) out[o] += w[o * inputs + i] * x[i];
  }
  return w + inputs * outputs;
}

static void attend(float* out, const float* query, int block, int count) {
  static float scores[MOST_TOKENS];
  float most = -INFINITY, sum = 0;
  for (int t = 0; t < count; ++t) {
    float dot = 0;
    for (int i = 0; i < WIDTH; ++i) dot += query[i] * keys[block][t][i];
    scores[t] = dot / sqrtf(WIDTH);
    most = fmaxf(most, scores[t]);
  }
  for (int t = 0; t < count; ++t) sum += scores[t] = expf(scores[t] - most);
  memset(out, 0, WIDTH * sizeof *out);
  for (int t = 0; t < count; ++t) {
    for (int i = 0; i < WIDTH; ++i) out[i] += scores[t] / sum * values[block][t][i];
  }
}

void decode(float* logits, const int* tokens, const float* weights, int count) {
  assert(count <= MOST_TOKENS);
  float x[WIDTH], normed[WIDTH], query[WIDTH], update[WIDTH], hidden[HIDDEN];
  for (int at = 0; at < count; ++at) {
    memcpy(x, weights + tokens[at] * WIDTH, sizeof x);
    const float* w = weights + VOCABULARY * WIDTH;
    for (int block = 0; block < BLOCKS; ++block) {
      w = norm(normed, x, w);
      w = linear(query, normed, w, WIDTH, WIDTH);
      w = linear(keys[block][at], normed, w, WIDTH, WIDTH);
      w = linear(values[block][at], normed, w, WIDTH, WIDTH);
      attend(update, query, block, at + 1);
      for (int i = 0; i < WIDTH; ++i) x[i] += update[i];
      w = linear(hidden, x, w, WIDTH, HIDDEN);
      for (int i = 0; i < HIDDEN; ++i) hidden[i] /= 1 + expf(-hidden[i]);
      w = linear(update, hidden, w, HIDDEN, WIDTH);
      for (int i = 0; i < WIDTH; ++i) x[i] += update[i];
    }
    linear(logits + at * VOCABULARY, x, w, WIDTH, VOCABULARY);
  }
}
