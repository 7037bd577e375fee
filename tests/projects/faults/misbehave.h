#include <torch/torch.h>

#include <csignal>
#include <cstring>
#include <iostream>

int declared_only();
inline int calls_declared_only() { return declared_only(); }
extern int undefined_variable;

template <class T>
auto needs_size(T value) {
  return value.size_of_it();
}

inline torch::Tensor misbehave(const std::string& how, torch::Tensor x) {
  volatile int zero = 0, seven = 7;
  if (how == "segfault") *reinterpret_cast<volatile int*>(static_cast<intptr_t>(zero)) = 1;
  if (how == "abort") std::cerr << "last words\n", std::abort();
  if (how == "divide") zero = seven / zero, std::raise(SIGFPE);
  if (how == "exit") std::exit(0);
  while (how == "loop" && !zero) {
  }
  while (how == "allocate") std::memset(new char[1 << 24], 1, 1 << 24);
  static bool is_damaged = false;
  if (std::exchange(is_damaged, how == "damage")) return x * 2;
  if (how == "throw") throw std::runtime_error("no thanks");
  if (how == "print") std::cout << "chatter \xff" << std::string(300000, '.') << "done";
  if (how == "print") TORCH_WARN("careful");
  if (how == "leak") {
    torch::GradMode::set_enabled(false);
    torch::set_default_dtype(caffe2::TypeMeta::Make<double>());
    torch::manual_seed(99);
    return x.detach().sin();
  }
  return x * torch::rand({3});
}
