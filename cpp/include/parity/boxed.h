// Calls what takes its arguments as IValues: a registered operator, or TorchScript.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <parity/invoke.h>

namespace parity {

inline c10::IValue boxed(const Value& value, const c10::TypePtr& type) {
  using Kind = c10::TypeKind;
  switch (type->kind()) {
    case Kind::OptionalType:
      return value.is(Value::Kind::None) ? c10::IValue() : boxed(value, type->containedType(0));
    case Kind::TensorType:
      return value.to_tensor();
    case Kind::BoolType:
      return value.to_bool();
    case Kind::IntType:
    case Kind::SymIntType:
      return from_value<int64_t>(value);
    case Kind::FloatType:
      return value.to_float();
    case Kind::NumberType:
      return from_value<at::Scalar>(value);
    case Kind::StringType:
      return from_value<std::string>(value);
    case Kind::DeviceObjType:
      return from_value<at::Device>(value);
    case Kind::ListType: {
      c10::impl::GenericList list(type->containedType(0));
      for (const Value& item : value.require(Value::Kind::List, "a sequence").items) {
        list.push_back(boxed(item, list.elementType()));
      }
      return list;
    }
    case Kind::TupleType: {
      std::vector<c10::IValue> items;
      for (const Value& item : value.require_list(type->containedTypeSize()).items) {
        items.push_back(boxed(item, type->containedType(items.size())));
      }
      return c10::ivalue::Tuple::create(std::move(items));
    }
    case Kind::DictType: {
      c10::impl::GenericDict dict(type->containedType(0), type->containedType(1));
      const auto& items = value.require(Value::Kind::Map, "a mapping").items;
      for (size_t index = 0; index < items.size(); index += 2) {
        dict.insert(boxed(items[index], dict.keyType()), boxed(items[index + 1], dict.valueType()));
      }
      return dict;
    }
    default:
      value.reject("a " + type->repr_str());
  }
}

inline Value unboxed(const c10::IValue& value) {
  if (value.isNone()) return Value();
  if (value.isTensor()) return Value::of_tensor(value.toTensor());
  if (value.isBool()) return Value::of_bool(value.toBool());
  if (value.isInt()) return Value::of_int(value.toInt());
  if (value.isDouble()) return Value::of_float(value.toDouble());
  if (value.isString()) return Value::of_string(value.toStringRef());
  Value container = value.isGenericDict() ? Value::map() : Value::list();
  if (value.isGenericDict()) {
    for (const auto& item : value.toGenericDict()) {
      container.append(unboxed(item.key()));
      container.append(unboxed(item.value()));
    }
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) container.append(unboxed(item));
  } else if (value.isTuple()) {
    for (const c10::IValue& item : value.toTupleRef().elements()) container.append(unboxed(item));
  } else {
    throw Fault{"C++ returns a " + value.tagKind() + ", which cannot cross to Python"};
  }
  return container;
}

// An argument that the call leaves out gets the schema's default, or else Python's.
inline std::vector<c10::IValue> stack_for(const Call& call, c10::ArrayRef<c10::Argument> wanted) {
  const std::vector<Value>& values = call.value("arguments").items;
  const auto given = from_value<size_t>(call.value("given"));
  std::vector<c10::IValue> stack;
  for (const c10::Argument& parameter : wanted) {
    if (stack.size() >= given && parameter.default_value()) {
      stack.push_back(*parameter.default_value());
    } else if (stack.size() < values.size()) {
      try {
        stack.push_back(boxed(values[stack.size()], parameter.type()));
      } catch (const Inexpressible& problem) {
        blame(parameter.name(), problem);
      }
    }
  }
  if (stack.size() == wanted.size() && given <= stack.size()) return stack;
  throw Inexpressible{text_of("the call has ", given, " arguments, and C++ takes ", wanted.size())};
}

inline Value call_operator(const Call& call, const char* name, const char* overload) {
  const auto handle = c10::Dispatcher::singleton().findSchema({name, overload});
  if (!handle) {
    throw Fault{text_of("no operator ", name, *overload ? "." : "", overload, " is registered")};
  }
  std::vector<c10::IValue> stack = stack_for(call, handle->schema().arguments());
  handle->callBoxed(stack);
  if (stack.size() > 1) return unboxed(c10::ivalue::Tuple::create(std::move(stack)));
  if (!stack.empty()) return unboxed(stack[0]);
  const std::vector<Value>& values = call.value("arguments").items;
  for (size_t position = 0; position < values.size(); ++position) {
    if (values[position].is(Value::Kind::Tensor)) note_writable(position);
  }
  return Value();
}

}  // namespace parity
