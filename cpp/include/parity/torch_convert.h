// Conversions for libtorch's own types. convert.h includes this.
#pragma once

namespace parity {

template <>
struct Converter<at::Tensor> {
  static at::Tensor from(const Value& value) { return value.to_tensor(); }
  static Value to(const at::Tensor& tensor) { return Value::of_tensor(tensor); }
};

// Its handle is a pointer to an at::Tensor, which it owns.
template <StableTensor T>
struct Converter<T> {
  static T from(const Value& value) {
    return T(reinterpret_cast<AtenTensorOpaque*>(new at::Tensor(value.to_tensor())));
  }
  static Value to(const T& tensor) {
    const auto* held = reinterpret_cast<const at::Tensor*>(tensor.get());
    return Value::of_tensor(held ? *held : at::Tensor());
  }
};

template <>
struct Converter<at::ScalarType> {
  static at::ScalarType from(const Value& value) {
    constexpr int kLast = static_cast<int>(at::ScalarType::Undefined) - 1;
    return static_cast<at::ScalarType>(value.to_int(0, kLast));
  }
  static Value to(at::ScalarType dtype) { return Value::of_int(static_cast<int>(dtype)); }
};

template <class T>
struct Converter<c10::ArrayRef<T>> {
  static c10::ArrayRef<T> from(const Value& value) { return held_vector<T>(value); }
  static Value to(c10::ArrayRef<T> objects) { return to_value(objects.vec()); }
};

template <class T>
struct Converter<c10::HeaderOnlyArrayRef<T>> {
  static c10::HeaderOnlyArrayRef<T> from(const Value& value) { return held_vector<T>(value); }
  static Value to(c10::HeaderOnlyArrayRef<T> objects) { return to_value(objects.vec()); }
};

template <>
struct Converter<at::Scalar> {
  static at::Scalar from(const Value& value) {
    if (value.is(Value::Kind::Bool)) return value.to_bool();
    return value.is(Value::Kind::Int) ? at::Scalar(from_value<int64_t>(value)) : value.to_float();
  }
  static Value to(const at::Scalar& number) {
    return number.isIntegral(true) ? Value::of_int(number.toLong())
                                   : Value::of_float(number.toDouble());
  }
};

template <>
struct Converter<at::Device> {
  static at::Device from(const Value& value) { return at::Device(from_value<std::string>(value)); }
  static Value to(at::Device device) { return Value::of_string(device.str()); }
};

}  // namespace parity
