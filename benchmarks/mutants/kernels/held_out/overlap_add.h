#pragma once

#include <vector>

// Weighted overlap-add through a ring of one frame, normalised by the window's energy.
inline void overlap_add(float* out, const float* x, const float* window, int frames, int size,
                        int hop) {
  std::vector<float> signal(size, 0.0f);
  std::vector<float> energy(size, 0.0f);
  int head = 0;
  int written = 0;
  for (int f = 0; f < frames; ++f) {
    const float* frame = x + f * size;
    const int straight = size - head;
    for (int i = 0; i < straight; ++i) {
      signal[head + i] += frame[i] * window[i];
      energy[head + i] += window[i] * window[i];
    }
    for (int i = straight; i < size; ++i) {
      signal[i - straight] += frame[i] * window[i];
      energy[i - straight] += window[i] * window[i];
    }
    const int ready = f == frames - 1 ? size : hop;
    for (int i = 0; i < ready; ++i) {
      out[written + i] = signal[head] / energy[head];
      signal[head] = 0.0f;
      energy[head] = 0.0f;
      ++head;
      if (head == size) {
        head = 0;
      }
    }
    written += ready;
  }
}
