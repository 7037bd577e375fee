#include <acme/math.h>
#include <acme/norm.h>

at::Tensor acme::Norm::forward(const at::Tensor& x) {
#ifdef ACME_COUNTS_CALLS
  ++calls_;
#endif
  const at::Tensor y = x.detach().cpu().clone(at::MemoryFormat::Contiguous);
  const int64_t width = y.size(-1);
  for (float *row = y.data_ptr<float>(), *end = row + y.numel(); row < end; row += width) {
    const float scale = inverse_rms(row, width);
    for (int64_t i = 0; i < width; ++i) row[i] *= scale;
  }
  return y.to(x.device()).mul(gain_);
}
