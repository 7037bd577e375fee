#include <parity/wire.h>

#include <unistd.h>

#include <bit>
#include <cstdio>
#include <cstring>

namespace parity {
namespace {

constexpr uint8_t kTensorIndexExtension = 1;
constexpr uint8_t kSnapshotExtension = 2;
constexpr uint8_t kSpooledExtension = 3;
constexpr uint8_t kSingleExtension = 4;
constexpr uint8_t kTupleKeyExtension = 5;
constexpr uint8_t kNamedTupleExtension = 6;
constexpr uint8_t kStructExtension = 7;
constexpr uint8_t kBlockExtension = 8;
constexpr size_t kLargestInMessage = 1 << 18;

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
    if (tag >= 0xd4 && tag <= 0xd8) return extension(1 << (tag - 0xd4));
    if (tag >= 0xc7 && tag <= 0xc9) return extension(number(1 << (tag - 0xc7)));
    if (tag >= 0xd9 && tag <= 0xdb) {
      return Value::of_string(std::string(take(number(1 << (tag - 0xd9)))));
    }
    if (tag == 0xdc || tag == 0xdd) return collection(Value::list(), number(2 << (tag - 0xdc)));
    if (tag == 0xde || tag == 0xdf) return collection(Value::map(), 2 * number(2 << (tag - 0xde)));
    throw Fault{text_of("the request holds the unknown tag ", tag)};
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

  Value extension(size_t size) {
    const auto code = number(1);
    Reader inner(take(size));
    if (code == kTensorIndexExtension) {
      Value index = Value::of_int(inner.number(4));
      index.kind = Value::Kind::TensorIndex;
      return index;
    }
    if (code != kNamedTupleExtension) throw Fault{text_of("the request holds extension ", code)};
    Value names_and_items = inner.value();
    names_and_items.items.at(1).text = names_and_items.items.at(0).text;
    return std::move(names_and_items.items[1]);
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

void put_extension(std::string& message, uint8_t code, std::string_view first,
                   std::string_view second = {}) {
  put(message, 0xc9, first.size() + second.size(), 4);
  put(message, code);
  message.append(first).append(second);
}

std::string spool_file(std::string_view folder, std::string_view bytes) {
  std::string path = std::string(folder) + "/cppXXXXXX";
  std::FILE* file = fdopen(mkstemp(path.data()), "wb");
  const bool is_whole = file && std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  if (!file || std::fclose(file) || !is_whole) {
    throw Fault{path + " cannot be written: " + std::strerror(errno) + ". Set TMPDIR."};
  }
  return path;
}

// Native int64s (dtype, is sparse, 1 for the CPU or else minus the device's index, rank, sizes), then
// the elements or their file.
void put_snapshot(std::string& message, const Tensor& tensor, std::string_view spool) {
  const Elements dense = elements_of(tensor);
  std::vector<int64_t> fields{static_cast<int64_t>(dense.dtype), dense.is_sparse, dense.place,
                              std::ssize(dense.sizes)};
  fields.insert(fields.end(), dense.sizes.begin(), dense.sizes.end());
  const std::string_view header(reinterpret_cast<const char*>(fields.data()),
                                fields.size() * sizeof(int64_t));
  if (spool.empty() || dense.bytes.size() <= kLargestInMessage) {
    put_extension(message, kSnapshotExtension, header, dense.bytes);
  } else {
    put_extension(message, kSpooledExtension, header, spool_file(spool, dense.bytes));
  }
}

void put_block(std::string& message, const Tensor& tensor, std::string_view spool) {
  std::string inner;
  put_snapshot(inner, tensor, spool);
  put_extension(message, kBlockExtension, inner);
}

// Python could not hash the list that a pair would otherwise become.
void put_key(std::string& message, const Value& key) {
  if (!key.is(Value::Kind::List)) return encode(key, message);
  std::string inner;
  encode(key, inner);
  put_extension(message, kTupleKeyExtension, inner);
}

}  // namespace

Value decode(std::string_view message) { return Reader(message).value(); }

void encode(const Value& value, std::string& message, std::string_view spool) {
  switch (value.kind) {
    case Value::Kind::None:
      return put(message, 0xc0);
    case Value::Kind::Bool:
      return put(message, value.integer ? 0xc3 : 0xc2);
    case Value::Kind::Int:
      return put(message, value.integer < 0 ? 0xd3 : 0xcf, value.integer, 8);
    case Value::Kind::Float:
      if (value.is_single) {
        return put_extension(message, kSingleExtension,
                             {reinterpret_cast<const char*>(&value.real), sizeof(value.real)});
      }
      return put(message, 0xcb, std::bit_cast<uint64_t>(value.real), 8);
    case Value::Kind::String:
      put(message, 0xdb, value.text.size(), 4);
      message += value.text;
      return;
    case Value::Kind::Tensor:
      return (value.is_block ? put_block : put_snapshot)(message, value.tensor, spool);
    case Value::Kind::List:
      put(message, 0xdd, value.items.size(), 4);
      break;
    case Value::Kind::Map:
      put(message, 0xdf, value.items.size() / 2 + value.is_struct, 4);
      if (value.is_struct) {  // one more entry, whose key marks it
        put_extension(message, kStructExtension, {});
        put(message, 0xc0);
      }
      for (size_t index = 0; index < value.items.size(); index += 2) {
        put_key(message, value.items[index]);
        encode(value.items[index + 1], message, spool);
      }
      return;
    default:
      throw Fault{"raw bytes cannot cross to Python"};
  }
  for (const Value& item : value.items) encode(item, message, spool);
}

}  // namespace parity
