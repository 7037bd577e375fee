// Adapts a session of ONNX Runtime.
#pragma once

#include <onnxruntime_cxx_api.h>
#include <parity/object.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <set>

namespace parity {
namespace ort {

// By the numbers of ONNX's element types. Any marks those that cannot cross.
constexpr Dtype kDtypes[] = {Dtype::Any,    Dtype::Float32, Dtype::Uint8,   Dtype::Int8,
                             Dtype::Uint16, Dtype::Int16,   Dtype::Int32,   Dtype::Int64,
                             Dtype::Any,    Dtype::Bool,    Dtype::Float16, Dtype::Float64,
                             Dtype::Uint32, Dtype::Uint64,  Dtype::Any,     Dtype::Any,
                             Dtype::BFloat16};
constexpr size_t kItemSizes[] = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8, 0, 0, 2};

inline std::optional<Elements> elements_in(const Ort::Value& value) {
  if (!value || !value.IsTensor()) return std::nullopt;
  const auto info = value.GetTensorTypeAndShapeInfo();
  const size_t type = info.GetElementType();
  if (type >= std::size(kDtypes) || kDtypes[type] == Dtype::Any) return std::nullopt;
  const auto* start = static_cast<const char*>(value.GetTensorRawData());
  return Elements{kDtypes[type], info.GetShape(), {start, info.GetElementCount() * kItemSizes[type]}};
}

inline std::vector<Ort::Value> run(Ort::Session& session, const std::vector<Tensor>& tensors) {
  if (tensors.size() != session.GetInputCount()) {
    throw Inexpressible{text_of("the call has ", tensors.size(), " tensors, and the ONNX model takes ",
                                session.GetInputCount())};
  }
  Ort::AllocatorWithDefaultOptions allocator;
  Ort::IoBinding binding(session);
  std::vector<Ort::Value> inputs;
  for (const Tensor& tensor : tensors) {
    const Elements given = elements_of(tensor);
    const auto type = std::find(std::begin(kDtypes), std::end(kDtypes), given.dtype) - kDtypes;
    const auto name = session.GetInputNameAllocated(inputs.size(), allocator);
    if (type == std::ssize(kDtypes)) {
      throw Inexpressible{text_of("ONNX Runtime cannot be given the dtype of `", name.get(), "`")};
    }
    inputs.push_back(Ort::Value::CreateTensor(allocator, given.sizes.data(), given.sizes.size(),
                                              static_cast<ONNXTensorElementDataType>(type)));
    given.bytes.copy(inputs.back().GetTensorMutableData<char>(), given.bytes.size());
    binding.BindInput(name.get(), inputs.back());
  }
  const auto on_cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  for (size_t index = 0; index < session.GetOutputCount(); ++index) {
    binding.BindOutput(session.GetOutputNameAllocated(index, allocator).get(), on_cpu);
  }
  session.Run(Ort::RunOptions(), binding);
  return binding.GetOutputValues();
}

inline Value results_of(Ort::Session& session, const std::vector<Tensor>& tensors) {
  Value results = Value::list();
  for (const Ort::Value& value : run(session, tensors)) {
    const auto elements = elements_in(value);
    if (!elements) throw Fault{"an output of the ONNX model is not a tensor of numbers"};
    results.append(Value::of_tensor(tensor_of(*elements, tensors.empty() ? Tensor() : tensors[0])));
  }
  return results;
}

// The tensors cross on the host, so a session would serve a case on any device without a word.
inline void require_case_on_device_of([[maybe_unused]] const Ort::Session& session) {
#ifndef PARITY_NO_TORCH
  if (device().is_cuda()) {
    try {
      // Only a session with a provider for that GPU has an allocator for it.
      const int index = std::max<int>(device().index(), 0);
      Ort::Allocator(session, Ort::MemoryInfo("Cuda", OrtArenaAllocator, index, OrtMemTypeDefault));
      return;
    } catch (const Ort::Exception&) {
    }
  }
  require_device("cpu", "the session of ONNX Runtime");
#endif
}

// The parts of a protobuf message that have this number.
inline std::vector<std::string_view> fields_in(std::string_view message, uint64_t number) {
  const auto varint = [&] {
    uint64_t result = 0;
    for (int shift = 0; !message.empty() && shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(message.front());
      message.remove_prefix(1);
      result |= uint64_t{byte & 127u} << shift;
      if (byte < 128) break;
    }
    return result;
  };
  std::vector<std::string_view> found;
  while (!message.empty()) {
    const uint64_t key = varint(), form = key & 7;
    const uint64_t size = form == 2 ? varint() : form == 1 ? 8 : form == 5 ? 4 : (varint(), 0);
    if (key >> 3 == number && form == 2) found.push_back(message.substr(0, size));
    message.remove_prefix(std::min<uint64_t>(size, message.size()));
  }
  return found;
}

inline std::string field(uint8_t number, std::string_view contents) {
  std::string head(1, static_cast<char>(number << 3 | 2));
  size_t size = contents.size();
  for (; size >= 128; size >>= 7) head += static_cast<char>(size | 128);
  return head + static_cast<char>(size) + std::string(contents);
}

// A protobuf message that is appended to another is merged into it.
inline std::string with_every_value_as_an_output(const std::string& model) {
  constexpr uint8_t kGraph = 7, kNode = 1, kNodeOutput = 2, kGraphOutput = 12, kName = 1;
  const std::string_view graph = fields_in(model, kGraph).at(0);
  std::set<std::string_view> known{""};
  for (const auto output : fields_in(graph, kGraphOutput)) known.insert(fields_in(output, kName).at(0));
  std::string outputs;
  for (const auto node : fields_in(graph, kNode)) {
    for (const auto name : fields_in(node, kNodeOutput)) {
      if (known.insert(name).second) outputs += field(kGraphOutput, field(kName, name));
    }
  }
  return model + field(kGraph, outputs);
}

}  // namespace ort

// An ONNX file. A session shows only its outputs, so locating runs a second one that has more.
class OnnxFile {
 public:
  explicit OnnxFile(std::string path)
      : path_(std::move(path)), session_(environment_, path_.c_str(), options()) {
    ort::require_case_on_device_of(session_);
  }

  Value run(const std::vector<Tensor>& tensors) {
    if (is_recording()) show_values(tensors);
    return ort::results_of(session_, tensors);
  }

 private:
  static Ort::SessionOptions options() {
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(std::atoi(std::getenv("OMP_NUM_THREADS") ?: "0"));
    return options;
  }

  void show_values(const std::vector<Tensor>& tensors) {
    const std::string model = text_of(std::ifstream(path_, std::ios::binary).rdbuf());
    const std::string opened = ort::with_every_value_as_an_output(model);
    Ort::SessionOptions settings = options();
    settings.AddConfigEntry("session.model_external_initializers_file_folder_path",
                            std::filesystem::absolute(path_).parent_path().c_str());
    Ort::Session session(environment_, opened.data(), opened.size(), settings);
    const std::vector<Ort::Value> values = ort::run(session, tensors);
    // In the order of the graph, which ends with the model's own outputs.
    for (size_t index = 0; index < values.size(); ++index) {
      const Ort::Value& value = values[(index + session_.GetOutputCount()) % values.size()];
      if (const auto elements = ort::elements_in(value)) show("onnx", *elements);
    }
  }

  std::string path_;
  Ort::Env environment_{ORT_LOGGING_LEVEL_FATAL};
  Ort::Session session_;
};

template <>
struct Adapter<OnnxFile> {
  static void adopt(Subject& subject, OnnxFile&) {
    subject.runtime = "ONNX Runtime";
    subject.is_flat = true;
  }
  static Value call(const Call& call, OnnxFile& file, const char*) {
    return file.run(tensors_of(call));
  }
};

template <>
struct Adapter<Ort::Session> {
  static void adopt(Subject& subject, Ort::Session& session) {
    ort::require_case_on_device_of(session);
    subject.runtime = "ONNX Runtime";
    subject.is_flat = true;
  }
  static Value call(const Call& call, Ort::Session& session, const char*) {
    return ort::results_of(session, tensors_of(call));
  }
};

}  // namespace parity
