// What a generated entry sees: the named values of one step, and the object under test.
#pragma once

#include <parity/compound.h>

#include <functional>
#include <map>
#include <memory>

namespace parity {

// In the `cpp` expression of a module or a trace: the state_dict of the Python object, as a
// safetensors file.
std::string weights_file();

// For an adapter: whether a difference is being located, and a value that may help with that.
bool is_recording();
void show(std::string_view source, const Elements& elements);

#ifndef PARITY_NO_TORCH
// The same state_dict as tensors.
std::map<std::string, at::Tensor> weights();

// The device that the case is running on.
at::Device device();
// Throws unless the case is on that type of device, which is where `model` computes.
void require_device(std::string_view type, std::string_view model);

// Module::to uses set_data, which refuses most plug-in devices. This does what set_data would.
void move_to_plug_in(const at::Tensor& tensor, at::Device device);

// What the executor needs of a module, whose header is too costly to include here.
struct ModuleView {
  virtual ~ModuleView() = default;
  virtual Value parameters() const = 0;
  virtual Value buffers() const = 0;
  virtual Value training() const = 0;  // by the name of each submodule; "" is the module itself
  virtual void train(bool on) = 0;
  virtual void to(at::Device device) = 0;
};
#endif

// The object that an entry constructed. A function has none.
struct Subject {
  std::shared_ptr<void> object;
  std::shared_ptr<struct ModuleView> module;
  std::function<Value()> training;  // set if the module is only a member of the object
  std::map<std::string, Tensor> given;  // the caller's tensors that the module was made from
  std::string runtime;  // that runs it, if it is an exported model whose weights are built in
  bool is_flat = false;  // its result is only the tensors in the original's, in order
};

class Call {
 public:
  static constexpr std::string_view kConstruct = "__init__";

  Call(Subject& subject, std::string_view method, const Value& values)
      : subject(subject), method_(method), values_(values) {}

  bool is(const char* method) const;
  bool constructing() const;
  bool has(const char* name) const;
  Tensor tensor(const char* name) const;
  void remember_tensors() const;
  const Value& value(const char* name) const { return values_.at(name); }

  template <class T>
  std::remove_cvref_t<T> get(const char* name) const {
    return from_part<std::remove_cvref_t<T>>(values_.at(name), name);
  }

  template <class T>
  std::remove_cvref_t<T> get(const char* name, std::remove_cvref_t<T> fallback) const {
    return has(name) ? get<T>(name) : fallback;
  }

  // An option that Python's call left out keeps the C++ default, so the defaults are compared too.
  template <class T>
  void set(const char* name, T& option) const {
    if (has(name)) option = get<T>(name);
  }

  Subject& subject;

 private:
  std::string_view method_;
  const Value& values_;
};

using EntryFunction = Value (*)(Call&);

// Looks in the table that is written when the extension is linked.
EntryFunction find_entry(std::string_view symbol);

// A module or function passed as an option, made by the adapter of its own API.
class Nested {
 public:
  explicit Nested(const Value& description);
  const Subject& subject() const { return *subject_; }
  Value operator()(const Value& arguments) const;

 private:
  Value description_;
  EntryFunction entry_;
  std::shared_ptr<Subject> subject_;
};

}  // namespace parity

#define PARITY_ENTRY(symbol) extern "C" ::parity::Value symbol(::parity::Call& call)
