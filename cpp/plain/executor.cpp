// The C++ side of a step, for a suite that does without libtorch.
#include <fstream>
#include <optional>

#include "../core/recording.h"
#include "../core/step.h"

namespace parity {

struct PlainTensor {
  Dtype dtype;
  std::vector<int64_t> sizes;
  bool is_contiguous;  // as Python has it
  size_t offset, bytes;
  std::unique_ptr<char, void (*)(void*)> memory;
};

namespace {

Tensor allocate(Dtype dtype, std::vector<int64_t> sizes, size_t offset, size_t bytes) {
  void* memory = nullptr;
  if (posix_memalign(&memory, 64, offset + bytes)) throw std::bad_alloc();
  return Tensor(new PlainTensor{
      dtype, std::move(sizes), true, offset, bytes, {static_cast<char*>(memory), std::free}});
}

// As src/arguments.cpp reads it. The elements are put row by row, wherever they lay.
Tensor make_argument(const Value& description) {
  const auto& fields = description.items;
  const auto sizes = from_value<std::vector<int64_t>>(fields[1]);
  const auto strides = from_value<std::vector<int64_t>>(fields[2]);
  std::string stored(fields[4].bytes);
  if (fields[4].is(Value::Kind::String)) {
    std::ifstream file(fields[4].text, std::ios::binary);
    if (!file) throw Fault{fields[4].text + " is gone"};
    stored = text_of(file.rdbuf());
  }
  int64_t count = 1;
  bool is_contiguous = true;
  for (size_t dim = sizes.size(); dim--; count *= sizes[dim]) {
    is_contiguous &= sizes[dim] == 1 || strides[dim] == count;
  }
  const auto skipped = from_value<size_t>(fields[6]);
  size_t reach = count ? 1 : 0;
  for (size_t dim = 0; count && dim < sizes.size(); ++dim) reach += (sizes[dim] - 1) * strides[dim];
  const size_t width = count ? stored.size() / (skipped + reach) : 0;
  const Tensor tensor = allocate(from_value<Dtype>(fields[0]), sizes, skipped * width, count * width);
  tensor->is_contiguous = is_contiguous || !count;
  const size_t run = is_contiguous ? count : 1;  // of elements that lie side by side
  for (int64_t index = 0; index < count; index += run) {
    size_t place = skipped;
    for (size_t dim = sizes.size(), rest = index; dim--; rest /= sizes[dim]) {
      place += rest % sizes[dim] * strides[dim];
    }
    stored.copy(address_of(tensor) + index * width, run * width, place * width);
  }
  return tensor;
}

Value run_command(std::string_view command, const Value& weights) {
  if (command == "release") {
    subject = Subject();
  } else if (command == "give_file") {
    give_weights_file(weights.at("path").text);
  } else if (command != "describe" && command != "read_training") {
    throw Fault{text_of("a suite without libtorch has no command ", command)};
  }
  return Value::map();
}

}  // namespace

Elements elements_of(const Tensor& tensor) {
  return {tensor->dtype, tensor->sizes, {address_of(tensor), tensor->bytes}, tensor};
}

Tensor tensor_of(const Elements& elements, const Tensor&) {
  const Tensor tensor = allocate(elements.dtype, elements.sizes, 0, elements.bytes.size());
  elements.bytes.copy(address_of(tensor), tensor->bytes);
  return tensor;
}

bool is_defined(const Tensor& tensor) { return tensor != nullptr; }

bool is_contiguous(const Tensor& tensor) { return tensor->is_contiguous; }

const void* identity_of(const Tensor& tensor) { return tensor.get(); }

char* address_of(const Tensor& tensor) { return tensor->memory.get() + tensor->offset; }

size_t bytes_in(const Tensor& tensor) { return tensor->bytes; }

const char* message_of(const std::exception& error) { return error.what(); }

std::function<void()> use_threads(int) {
  return [] {};
}

Value run_step(Value& request) {
  const Value& settings = request.items[0];
  const Value& values = request.items[1].items[0];
  if (const Value* command = settings.find("command")) {
    return run_command(command->text, request.items[1].items[1]);
  }
  std::vector<Tensor> arguments;
  for (const Value& item : settings.at("tensors").items) arguments.push_back(make_argument(item));
  resolve(request.items[1], arguments);

  const EntryFunction entry = find_entry(settings.at("entry").text);
  const std::string& method = settings.at("method").text;
  if (method == Call::kConstruct || settings.at("stateless").to_bool()) {
    subject = Subject();
  } else if (!subject.object) {
    throw Fault{"the construction failed, so there is nothing to call"};
  }
  const auto call = [&](uint64_t, const Value& given) { return call_once(entry, method, given); };
  if (settings.has("sweep")) return sweep(values, call);

  std::optional<Recording> recorded;
  if (const Value* element_counts = settings.find("record")) recorded.emplace(*element_counts);
  Value observation = call(0, values);
  if (recorded) observation.insert("operators", recorded->finish());
  if (!arguments.empty() && observation.has("output")) {
    observation.insert("arguments", as_they_are_now(arguments));
    Value gradients = Value::list();
    gradients.items.resize(arguments.size());
    observation.insert("input_grad", std::move(gradients));
  }
  return observation;
}

}  // namespace parity
