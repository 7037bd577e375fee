// Replays one recorded case: replay FILE [DEVICE]
#include <unistd.h>

#include <filesystem>
#include <iostream>

#ifndef PARITY_NO_TORCH
#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#endif

#include "../core/step.h"
#include "comparer.h"

namespace parity::replay {
namespace {

constexpr int kDiffers = 1, kUnusable = 2, kSkipped = 77;
constexpr size_t kShown = 20;

class TemporaryFile {
 public:
  const std::string& hold(std::string_view bytes) {
    if (!(std::ofstream(path_, std::ios::binary) << bytes)) throw Fault{path_ + " cannot be written"};
    return path_;
  }
  ~TemporaryFile() { std::remove(path_.c_str()); }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / text_of("parity-", getpid(), ".safetensors");
};

// With the settings of parity/engine/sides/accelerator.py that change how kernels round.
void open_device([[maybe_unused]] const std::string& device) {
#ifndef PARITY_NO_TORCH
  const Value error = refusal_of([&] { at::empty({1}, at::Device(device)); });
  if (!error.is(Value::Kind::None)) {
    throw Fault{"the device " + device + " is not available: " + error.text.substr(0, error.text.find_first_of(".\n"))};
  }
  at::globalContext().setAllowTF32CuDNN(false);
  at::globalContext().setAllowFP16ReductionCuBLAS(false);
  at::globalContext().setAllowBF16ReductionCuBLAS(false);
#endif
}

Value request_of(CaseFile& file, const Value& step, const std::string& device) {
  Value settings = Value::map(), tensors = Value::list(), given = Value::list(), request = Value::list();
  settings.insert("device", Value::of_string(device));
  if (const Value* listed = step.find("tensors")) tensors = file.plain(*listed);
  settings.insert("tensors", std::move(tensors));
  // A step's own settings come first, and so hide those of the case.
  for (const Value* source : {&step.at("settings"), &file.description().at("settings")}) {
    settings.items.insert(settings.items.end(), source->items.begin(), source->items.end());
  }
  for (const char* key : {"values", "weights"}) given.append(step.has(key) ? file.plain(step.at(key)) : Value());
  request.append(std::move(settings)), request.append(std::move(given));
  return request;
}

std::vector<std::string> differences_in(CaseFile& file, const Value& step, Value request) {
  const Ongoing ongoing(request.items[0]);
  Value seen;
  try {
    const Value error = refusal_of([&] { seen = run_step(request); });
    if (!error.is(Value::Kind::None)) return {error.text};
  } catch (const Inexpressible& problem) {
    return {problem.message};
  }
  if (!step.has("expect")) return {};
  Comparer comparer(file);
  comparer.check_step(step, seen);
  return comparer.differences;
}

int replay(CaseFile& file, const std::string& device) {
  const Value& description = file.description();
  const std::string &name = description.at("case").text, type = device.substr(0, device.find(':'));
  const Value* devices = description.find("devices");
  if (devices && std::ranges::none_of(devices->items, [&](const Value& own) { return own.text == type; })) {
    std::cout << name << " is skipped: it was not recorded for " << device << "\n";
    return kSkipped;
  }
  open_device(device);
  TemporaryFile weights;
  size_t calls = 0, differing = 0, shown = 0;
  bool is_object_lost = false;
  for (const Value& step : description.at("steps").items) {
    if (const Value* bytes = step.find("weights_file")) {
      give_weights_file(weights.hold(file.bytes_of(*bytes)));
      continue;
    }
    Value request = request_of(file, step, device);
    const Value& settings = request.items[0];
    const bool is_construction = settings.at("method").text == Call::kConstruct;
    if (is_object_lost && !is_construction && !step.has("starts_a_trial")) continue;
    const auto differences = differences_in(file, step, std::move(request));
    is_object_lost = !differences.empty() && (is_construction || step.has("is_ordered"));
    calls += step.has("expect") && !is_construction;
    if (differences.empty()) continue;
    if (!differing++) std::cout << name << " differs on " << device << "\n";
    if (shown < kShown && step.has("call")) std::cout << "  " << step.at("call").text << "\n";
    for (const std::string& line : differences) {
      if (shown++ < kShown) std::cout << "    " << line << std::endl;
    }
  }
  subject = Subject();
  if (differing) {
    std::cout << differing << " of " << std::max(calls, differing) << " calls differ\n";
  } else {
    std::cout << name << " agrees on " << device << ", in " << calls << " calls\n";
  }
  return differing ? kDiffers : 0;
}

}  // namespace
}  // namespace parity::replay

// The linker's --wrap starts the program here, since the user's sources may have a main too.
extern "C" int __wrap_main(int count, char** words) {
  using namespace parity::replay;
  if (count < 2) return std::cerr << "usage: " << words[0] << " FILE [DEVICE]\n", kUnusable;
  const char* remedy = ". Restore it, or record its case again.";
  try {
    CaseFile file(words[1]);
    remedy = "";
    return replay(file, count > 2 ? words[2] : "cpu");
  } catch (const parity::Fault& fault) {
    std::cerr << words[1] << " cannot be replayed: " << fault.message << remedy << "\n";
  } catch (const std::exception& error) {
    std::cerr << words[1] << " cannot be replayed: " << error.what() << remedy << "\n";
  }
  return kUnusable;
}
