#include <cxxabi.h>
#include <parity/call.h>

// Two parallel arrays; a null symbol ends them.
extern "C" const char* const parity_entry_symbols[];
extern "C" const parity::EntryFunction parity_entry_functions[];

namespace parity {

void no_converter(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  throw Fault{text_of("torch-parity cannot convert the C++ type ", name ? name.get() : type.name()) +
              ". If it is a class, list its fields with PARITY_FIELDS in `cpp_source`, or say what "
              "it stands for with parity::Crossing."};
}

bool Call::is(const char* method) const { return method_ == method; }

bool Call::constructing() const { return method_ == kConstruct; }

bool Call::has(const char* name) const { return values_.has(name); }

Tensor Call::tensor(const char* name) const {
  try {
    return value(name).to_tensor();
  } catch (const Inexpressible& problem) {
    blame(name, problem);
  }
}

void Call::remember_tensors() const {
  if (!values_.is(Value::Kind::Map)) return;
  for (size_t index = 0; index < values_.items.size(); index += 2) {
    const Value& value = values_.items[index + 1];
    if (value.is(Value::Kind::Tensor)) subject.given[values_.items[index].text] = value.tensor;
  }
}

void blame(std::string_view name, const Inexpressible& problem) {
  throw Inexpressible{std::string(name) + ": " + problem.message};
}

EntryFunction find_entry(std::string_view symbol) {
  for (size_t index = 0; parity_entry_symbols[index]; ++index) {
    if (symbol == parity_entry_symbols[index]) return parity_entry_functions[index];
  }
  throw Fault{"the extension has no entry " + std::string(symbol)};
}

Nested::Nested(const Value& description)
    : description_(description.require(Value::Kind::Map, "a module or a function")),
      entry_(find_entry(description.at("entry").text)),
      subject_(std::make_shared<Subject>()) {
  if (!description.at("is_module").to_bool()) return;
  Call call(*subject_, Call::kConstruct, description.at("values"));
  entry_(call);
}

Value Nested::operator()(const Value& arguments) const {
  Value values = subject_->module ? Value::map() : description_.at("values");
  const auto& names = description_.at("parameters").items;
  if (arguments.items.size() > names.size())
    throw Fault{"a callable option got too many arguments"};
  for (size_t index = 0; index < arguments.items.size(); ++index) {
    values.insert(names[index].text, arguments.items[index]);
  }
  Call call(*subject_, "", values);
  return entry_(call);
}

}  // namespace parity
