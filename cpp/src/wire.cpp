#include <parity/wire.h>

#include <bit>
#include <cstring>

namespace parity {
namespace {

constexpr uint8_t kTensorIndexExtension = 1;
constexpr uint8_t kSnapshotExtension = 2;

class Reader {
 public:
  explicit Reader(std::string_view message) : rest_(message) {}

  Value value() {
    const auto tag = number(1);
    if (tag < 0x80) return Value::of_int(tag);
    if (tag < 0x90) return collection(Value::map(), 2 * (tag - 0x80));
    if (tag < 0xa0) return collection(Value::list(), tag - 0x90);
    if (tag < 0xc0) return Value::of_string(std::string(take(tag - 0xa0)));
    if (tag >= 0xe0) return Value::of_int(static_cast<int8_t>(tag));
    if (tag == 0xc0) return Value();
    if (tag == 0xc2 || tag == 0xc3) return Value::of_bool(tag == 0xc3);
    if (tag >= 0xc4 && tag <= 0xc6) return bytes(number(1 << (tag - 0xc4)));
    if (tag == 0xcb) return Value::of_float(std::bit_cast<double>(number(8)));
    if (tag >= 0xcc && tag <= 0xcf) return Value::of_int(number(1 << (tag - 0xcc)));
    if (tag >= 0xd0 && tag <= 0xd3) return Value::of_int(signed_number(1 << (tag - 0xd0)));
    if (tag == 0xd6 && number(1) == kTensorIndexExtension) return tensor_index();
    if (tag >= 0xd9 && tag <= 0xdb) {
      return Value::of_string(std::string(take(number(1 << (tag - 0xd9)))));
    }
    if (tag == 0xdc || tag == 0xdd) return collection(Value::list(), number(2 << (tag - 0xdc)));
    if (tag == 0xde || tag == 0xdf) return collection(Value::map(), 2 * number(2 << (tag - 0xde)));
    throw Fault{c10::str("the request holds the unknown tag ", tag)};
  }

 private:
  std::string_view take(size_t size) {
    if (size > rest_.size()) throw Fault{"the request is cut short"};
    const auto taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  uint64_t number(int size) {
    uint64_t result = 0;
    for (const char byte : take(size)) result = result << 8 | static_cast<uint8_t>(byte);
    return result;
  }

  int64_t signed_number(int size) {
    const int unused_bits = 64 - 8 * size;
    return static_cast<int64_t>(number(size) << unused_bits) >> unused_bits;
  }

  Value bytes(size_t size) {
    Value result;
    result.kind = Value::Kind::Bytes;
    result.bytes = take(size);
    return result;
  }

  Value tensor_index() {
    Value result = Value::of_int(number(4));
    result.kind = Value::Kind::TensorIndex;
    return result;
  }

  Value collection(Value result, size_t count) {
    result.items.reserve(std::min(count, rest_.size()));
    while (count--) result.append(value());
    return result;
  }

  std::string_view rest_;
};

void put(std::string& message, uint8_t tag, uint64_t number = 0, int size = 0) {
  if (size == 4 && number >> 32) throw Fault{"a value of 4 GB or more cannot cross to Python"};
  char bytes[9] = {static_cast<char>(tag)};
  for (int index = 0; index < size; ++index) bytes[size - index] = number >> 8 * index;
  message.append(bytes, size + 1);
}

// Native int64s (dtype, is sparse, is on the CPU, rank, sizes), then the elements row by row.
void put_snapshot(std::string& message, const at::Tensor& tensor) {
  if (tensor.is_nested() || tensor.is_quantized() || tensor.is_meta()) {
    throw Fault{"a nested, quantized or meta tensor cannot cross to Python"};
  }
  const bool sparse = tensor.layout() != at::kStrided;
  at::Tensor dense = tensor.detach();
  if (sparse) dense = dense.to_dense();
  dense = dense.cpu().resolve_conj().resolve_neg().contiguous();

  std::vector<int64_t> header{static_cast<int64_t>(dense.scalar_type()), sparse, tensor.is_cpu(),
                              dense.dim()};
  header.insert(header.end(), dense.sizes().begin(), dense.sizes().end());
  const size_t header_size = header.size() * sizeof(int64_t);
  put(message, 0xc9, header_size + dense.nbytes(), 4);
  put(message, kSnapshotExtension);
  message.append(reinterpret_cast<const char*>(header.data()), header_size);
  if (dense._is_zerotensor()) {
    message.append(dense.nbytes(), '\0');
  } else if (dense.nbytes()) {
    message.append(static_cast<const char*>(dense.const_data_ptr()), dense.nbytes());
  }
}

}  // namespace

Value decode(std::string_view message) { return Reader(message).value(); }

void encode(const Value& value, std::string& message) {
  switch (value.kind) {
    case Value::Kind::None:
      return put(message, 0xc0);
    case Value::Kind::Bool:
      return put(message, value.integer ? 0xc3 : 0xc2);
    case Value::Kind::Int:
      return put(message, value.integer < 0 ? 0xd3 : 0xcf, value.integer, 8);
    case Value::Kind::Float:
      return put(message, 0xcb, std::bit_cast<uint64_t>(value.real), 8);
    case Value::Kind::String:
      put(message, 0xdb, value.text.size(), 4);
      message += value.text;
      return;
    case Value::Kind::Tensor:
      return put_snapshot(message, value.tensor);
    case Value::Kind::List:
      put(message, 0xdd, value.items.size(), 4);
      break;
    case Value::Kind::Map:
      put(message, 0xdf, value.items.size() / 2, 4);
      break;
    default:
      throw Fault{"raw bytes cannot cross to Python"};
  }
  for (const Value& item : value.items) encode(item, message);
}

}  // namespace parity
