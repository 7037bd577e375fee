// The file of one recorded case, which parity/ports/record/case_file.py writes.
#pragma once

#include <fstream>
#include <iterator>
#include <list>
#include <map>

#include "json.h"
#include "sha256.h"

namespace parity::replay {

class CaseFile {
 public:
  static constexpr int kFormat = 1;

  explicit CaseFile(const std::string& path) {
    std::ifstream file(path, std::ios::binary | std::ios::ate);
    if (!file) throw Fault{"it cannot be opened"};
    contents_.resize(file.tellg());
    file.seekg(0).read(contents_.data(), std::ssize(contents_));
    const std::string_view all = contents_;
    if (all.starts_with("version https://git-lfs")) throw Fault{"it is a pointer of Git LFS"};
    uint64_t length = 0;
    all.copy(reinterpret_cast<char*>(&length), sizeof(length));
    if (all.size() < sizeof(length) || length > all.size() - sizeof(length)) throw cut_short();

    const Value header = Json::parse(all.substr(sizeof(length), length));
    const Value* metadata = header.find("__metadata__");
    const Value* ours = metadata ? metadata->find("torch-parity") : nullptr;
    if (!ours) throw Fault{"it is not a recording of torch-parity"};
    description_ = Json::parse(ours->text);
    if (const auto format = static_cast<int>(description_.at("format").integer); format != kFormat) {
      throw Fault{text_of("it is in format ", format, ", and this replay reads format ", kFormat)};
    }
    check_description(ours->text);
    index(header, all.substr(sizeof(length) + length));
  }

  const Value& description() const { return description_; }

  std::string_view bytes_of(const Value& name) const {
    const auto found = tensors_.find(name.text);
    if (found == tensors_.end()) throw Fault{"it is damaged: the tensor " + name.text + " is missing"};
    return found->second;
  }

  // What JSON cannot say is an object, whose first key tells its kind.
  Value plain(const Value& value) {
    if (value.is(Value::Kind::List)) return each_plain(Value::list(), value);
    if (!value.is(Value::Kind::Map)) return value;
    const std::string& kind = value.items.at(0).text;
    const Value& inner = value.items.at(1);
    if (kind == "map") return each_plain(Value::map(), inner);
    if (kind == "float") return Value::of_float(std::strtod(inner.text.c_str(), nullptr));
    if (kind == "text") return Value::of_string(from_hex(inner.text));
    if (kind == "bytes") return as_bytes(kept_.emplace_back(from_hex(inner.text)));
    if (kind == "storage") return as_bytes(bytes_of(inner));
    Value result = plain(inner);
    if (kind == "argument") {
      result.kind = Value::Kind::TensorIndex;
    } else if (kind == "tuple") {
      result.text = value.at("names").text;
    } else {
      throw Fault{"it has a value of the unknown kind " + kind};
    }
    return result;
  }

 private:
  static Fault cut_short() { return {"it is cut short"}; }

  static std::string hash_of(std::string head, std::string_view body) {
    return sha256(std::move(head), body).substr(0, 20);
  }

  // The checksum is the last key, and covers the text before it. An older file has none.
  void check_description(std::string_view text) const {
    const Value* checksum = description_.find("checksum");
    if (checksum && checksum->text != hash_of("", text.substr(0, text.rfind(", \"checksum\"")))) {
      throw Fault{"it is damaged: its description does not match its checksum"};
    }
  }

  // The c10::ScalarTypes that a tensor may have had. Complex numbers are stored as pairs of reals,
  // and float8 as bytes.
  static std::vector<char> dtypes_stored_as(const std::string& stored, bool is_empty) {
    static const std::map<std::string, std::vector<char>> all = {
        {"U8", {0, 23, 24, 25, 26, 44}},   {"I8", {1}},    {"I16", {2}},   {"I32", {3}}, {"I64", {4}},
        {"F16", {5, 8}}, {"F32", {6, 9}},  {"F64", {7, 10}}, {"BOOL", {11}}, {"BF16", {15}},
        {"U16", {27}},   {"U32", {28}},    {"U64", {29}}};
    std::vector<char> found;
    for (const auto& [name, dtypes] : all) {
      // An empty tensor of any dtype is stored as a float.
      if (is_empty || name == stored) found.insert(found.end(), dtypes.begin(), dtypes.end());
    }
    return found;
  }

  static void check_tensor(const std::string& name, const std::string& stored, std::string_view bytes) {
    for (const char dtype : dtypes_stored_as(stored, bytes.empty())) {
      if (hash_of(std::string(1, dtype), bytes) == name) return;
    }
    throw Fault{"it is damaged: the tensor " + name + " does not match its hash"};
  }

  static Value as_bytes(std::string_view bytes) {
    Value result;
    result.kind = Value::Kind::Bytes;
    result.bytes = bytes;
    return result;
  }

  static std::string from_hex(const std::string& digits) {
    std::string bytes;
    for (size_t at = 0; at < digits.size(); at += 2) {
      bytes += static_cast<char>(std::strtol(digits.substr(at, 2).c_str(), nullptr, 16));
    }
    return bytes;
  }

  Value each_plain(Value result, const Value& list) {
    for (const Value& item : list.items) result.append(plain(item));
    return result;
  }

  void index(const Value& header, std::string_view data) {
    for (size_t at = 0; at < header.items.size(); at += 2) {
      if (header.items[at].text == "__metadata__") continue;
      const auto& ends = header.items[at + 1].at("data_offsets").items;
      const auto start = static_cast<size_t>(ends.at(0).integer);
      const auto end = static_cast<size_t>(ends.at(1).integer);
      if (start > end || end > data.size()) throw cut_short();
      const std::string& name = header.items[at].text;
      tensors_[name] = data.substr(start, end - start);
      check_tensor(name, header.items[at + 1].at("dtype").text, tensors_[name]);
    }
  }

  std::string contents_;
  Value description_;
  std::map<std::string, std::string_view> tensors_;
  std::list<std::string> kept_;
};

}  // namespace parity::replay
