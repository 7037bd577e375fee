// The base of a script's driver. Its calls are generated from their definitions in parity/libtorch/apis/.
#pragma once

#include <parity/module.h>

namespace parity {

[[noreturn]] inline void unknown_method() { throw Fault{"C++ has no such method for this API"}; }

class Driver {
 public:
  virtual ~Driver() = default;
  virtual Value run(Call& call) = 0;

 protected:
  // Adds a field to the result. One named "a.b" goes into the field "a".
  template <class T>
  void show(const std::string& name, const T& value) {
    insert(result, name, to_value(value));
  }

  Value result;  // of a call that returns nothing itself

 private:
  static void insert(Value& map, const std::string& name, Value item) {
    if (map.is(Value::Kind::None)) map = Value::map();
    const size_t dot = name.find('.');
    if (dot == name.npos) return map.insert(name, std::move(item));
    if (!map.has(name.substr(0, dot))) map.insert(name.substr(0, dot), Value());
    insert(map.items.back(), name.substr(dot + 1), std::move(item));
  }
};

inline Value keep(Call& call, Driver* driver) {
  call.subject.object = std::shared_ptr<Driver>(driver);
  return Value();
}

inline Value drive(Call& call) { return static_cast<Driver*>(call.subject.object.get())->run(call); }

// One entry serves the methods that all modules have, and a call of one of them names it.
inline Value module_method(Call& call) {
  if (!call.has("driver")) unknown_method();
  return find_entry(call.get<std::string>("driver"))(call);
}

}  // namespace parity
