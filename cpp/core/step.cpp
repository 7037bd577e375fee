#include "step.h"

#include <malloc.h>
#include <parity/wire.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <iostream>
#include <utility>

#include "hazard.h"
#include "reach.h"

namespace parity {

Step step;
Subject subject;

namespace {

// A sweep answers no more points once their tensors are this large.
constexpr size_t kSweepBytes = 1 << 24;
// Makes the poison count as set even if its byte is 0. That byte fills freed memory, and its
// complement new memory, which by default is NaN and so survives `0 * x`.
constexpr int kPoisonIsOn = 0x100;

std::string given_file;

// It depends on the machine, so it is a crash: as a refusal, it would agree with Python's.
[[noreturn]] void out_of_memory(const char* message) {
  std::cerr << "out of memory: " << std::string_view(message, std::strcspn(message, "\n")) << "\n";
  std::abort();
}

// The CPU's allocator throws a plain c10::Error, and TorchScript wraps any error in another.
Value refusal(const char* message) {
  for (const char* sign : {"DefaultCPUAllocator:", "out of memory", "std::bad_alloc"}) {
    if (const char* found = std::strstr(message, sign)) out_of_memory(found);
  }
  return Value::of_string(message);
}

// The user's code may bring an OpenMP runtime of its own, beside libtorch's.
void use_openmp_threads(int count, std::vector<std::function<void()>>& undo) {
  for (const char* name : {"libgomp.so.1", "libomp.so", "libomp.so.5", "libiomp5.so"}) {
    void* runtime = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (!runtime) continue;
    const auto get = reinterpret_cast<int (*)()>(dlsym(runtime, "omp_get_max_threads"));
    const auto set = reinterpret_cast<void (*)(int)>(dlsym(runtime, "omp_set_num_threads"));
    if (!get || !set) continue;
    undo.push_back([set, before = get()] { set(before); });
    set(count);
  }
}

#ifndef PARITY_NO_TORCH
// Only the text of its backtrace says so, which starts "Exception raised from f at file:line".
std::string file_of(const c10::Error& error) {
  const std::string_view text = error.what();
  const size_t start = text.rfind("Exception raised from "), end = text.find(" (most recent", start);
  if (end == text.npos) return "";
  const std::string_view place = text.substr(start, end - start);
  const size_t file = place.find(" at ") + 4;
  return std::string(place.substr(file, place.rfind(':') - file));
}
#endif

// How many blocks have run in a traced build, and perhaps which.
Value reach(bool takes_points) {
  if (!parity_take_points) throw Fault{"this build is not traced"};
  Value answer = Value::list();
  answer.append(Value::of_int(parity_blocks_run()));
  size_t count = 0;
  const char* points = takes_points ? reinterpret_cast<const char*>(parity_take_points(&count)) : "";
  answer.append(Value::of_string({points, count * sizeof(Point)}));
  return single("output", std::move(answer));
}

std::string serve(std::string_view message) {
  std::string response;
  const auto fail = [&](const char* kind, std::string reason) {
    response.clear();
    encode(single(kind, Value::of_string(std::move(reason))), response);
  };
  try {
    Value request = decode(message);
    const Value& settings = request.items[0];
    if (const Value* takes_points = settings.find("reach")) {
      encode(reach(takes_points->to_bool()), response);
      return response;
    }
    const Value* spool = settings.find("spool");
    const Ongoing ongoing(settings);
    // The code under test runs inside another refusal_of, so what is caught here is ours.
    const Value error =
        refusal_of([&] { encode(run_step(request), response, spool ? spool->text : ""); });
    if (!error.is(Value::Kind::None)) fail("fault", error.text);
    // Python runs next, and needs the memory that a large model's step has freed.
    if (spool && !settings.at("stateless").to_bool()) malloc_trim(0);
  } catch (const Inexpressible& problem) {
    fail("absent", problem.message);
  } catch (const Fault& fault) {
    fail("fault", fault.message);
  }
  // What the step printed must be in the log before Python reads it.
  std::cout.flush();
  std::fflush(nullptr);
  return response;
}

}  // namespace

Ongoing::Ongoing(const Value& settings) {
  const Value* folder = settings.find("folder");
  if (folder && chdir(folder->text.c_str())) throw Fault{"the test's folder is gone"};
  step.lends_device_memory = settings.has("lends_device_memory");
  step.is_poisoned = settings.has("is_poisoned");
  step.is_probe = settings.has("is_probe");
  step.is_traced = settings.has("is_traced");
  step.has_watched_memory = parity_take_hazard && settings.at("device").text != "cpu";
  if (parity_follow) parity_follow(step.is_traced);
  if (const Value* threads = settings.find("threads")) {
    undo_.push_back(use_threads(static_cast<int>(threads->integer)));
    use_openmp_threads(static_cast<int>(threads->integer), undo_);
  }
  const Value* poison = settings.find("poison");
  const int byte = poison ? static_cast<int>(poison->integer) : 0;
  if (step.is_poisoned) mallopt(M_PERTURB, kPoisonIsOn | byte);
}

Ongoing::~Ongoing() {
  if (std::exchange(step, Step()).is_poisoned) mallopt(M_PERTURB, 0);
  for (; !undo_.empty(); undo_.pop_back()) undo_.back()();
}

Value refusal_of(const std::function<void()>& action) {
  try {
    action();
    return Value();
  } catch (const Fault&) {
    throw;
  } catch (const Inexpressible&) {
    throw;
  } catch (const std::bad_alloc& error) {
    out_of_memory(error.what());
#ifndef PARITY_NO_TORCH
  } catch (const c10::OutOfMemoryError& error) {
    out_of_memory(message_of(error));
  } catch (const c10::Error& error) {
    if (step.is_probe) step.raised_in = file_of(error);
    return refusal(message_of(error));
#endif
  } catch (const std::exception& error) {
    return refusal(message_of(error));
  } catch (...) {
    return Value::of_string("something that is not a std::exception");
  }
}

Value single(const char* key, Value item) {
  Value map = Value::map();
  map.insert(key, std::move(item));
  return map;
}

void collect_tensors(const Value& value, std::vector<Tensor>& found) {
  if (value.is(Value::Kind::Tensor)) found.push_back(value.tensor);
  for (const Value& item : value.items) collect_tensors(item, found);
}

std::vector<Tensor> tensors_of(const Call& call) {
  std::vector<Tensor> tensors;
  collect_tensors(call.value("arguments"), tensors);
  return tensors;
}

void resolve(Value& value, const std::vector<Tensor>& tensors) {
  if (value.is(Value::Kind::TensorIndex)) value = Value::of_tensor(tensors.at(value.integer));
  for (Value& item : value.items) resolve(item, tensors);
}

Value call_once(EntryFunction entry, std::string_view method, const Value& values,
                void (*after)()) {
  Call call(subject, method, values);
  Value output;
  step.written = Value::map();
  step.writable.clear();
  Value error = refusal_of([&] { output = entry(call); }), later = refusal_of(after);
  if (error.is(Value::Kind::None)) error = std::move(later);
  if (subject.is_flat && output.items.size() == 1) output = Value(output.items[0]);
  Value observation = error.is(Value::Kind::None) ? single("output", std::move(output))
                                                  : single("error", std::move(error));
  if (!step.raised_in.empty()) observation.insert("raised_in", Value::of_string(step.raised_in));
  if (!step.written.items.empty()) observation.insert("written", std::move(step.written));
  if (!step.writable.empty()) observation.insert("writable", to_value(step.writable));
  if (!subject.runtime.empty()) observation.insert("runtime", Value::of_string(subject.runtime));
  if (subject.is_flat) observation.insert("is_flat", Value::of_bool(true));
  for (const auto& action : std::exchange(step.after_call, {})) action();
  end_loans(observation);
  observe_hazard(observation);
  return observation;
}

void observe_hazard(Value& observation) {
  const char* report = parity_take_hazard ? parity_take_hazard() : "";
  if (*report && !observation.has("hazard_report")) {
    observation.insert("hazard_report", Value::of_string(report));
  }
}

Value sweep(const Value& points, const std::function<Value(uint64_t, const Value&)>& call) {
  Value observations = Value::list();
  size_t bytes = 0;
  for (const Value& point : points.items) {
    try {
      observations.append(call(static_cast<uint64_t>(point.items.at(0).integer), point.items.at(1)));
    } catch (const Inexpressible& problem) {
      observations.append(single("absent", Value::of_string(problem.message)));
    }
    std::vector<Tensor> tensors;
    collect_tensors(observations.items.back(), tensors);
    for (const Tensor& tensor : tensors) bytes += bytes_in(tensor);
    if (bytes > kSweepBytes) break;
  }
  return single("output", std::move(observations));
}

Value as_they_are_now(const std::vector<Tensor>& arguments) {
  Value tensors = Value::list();
  for (const Tensor& given : arguments) {
    const auto now = step.assigned.find(identity_of(given));
    tensors.append(Value::of_tensor(now == step.assigned.end() ? given : now->second));
  }
  return tensors;
}

void note_assignment(const Tensor& given, const Tensor& now) {
  step.assigned[identity_of(given)] = now;
}

void note_written(size_t position, Value now) {
  step.written.append(Value::of_int(position));
  step.written.append(std::move(now));
}

void note_writable(size_t position) { step.writable.insert(position); }

void hold_for_step(std::shared_ptr<void> storage) { step.storage.push_back(std::move(storage)); }

void give_weights_file(std::string path) { given_file = std::move(path); }

std::string weights_file() {
  if (!given_file.empty()) return given_file;
  throw Fault{"parity::weights_file() is for the `cpp` expression of suite.module or suite.trace"};
}

}  // namespace parity

// All that the worker calls. The answer lasts until the next request.
extern "C" const char* parity_serve(const char* request, size_t size, size_t* answer_size) {
  static std::string answer;
  std::string().swap(answer);
  answer = parity::serve({request, size});
  *answer_size = answer.size();
  return answer.data();
}
