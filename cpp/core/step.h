// What both runtimes do in a step. Each has its own `run_step`, which mirrors sides/python.py.
#pragma once

#include <parity/invoke.h>

#include <map>
#include <set>

namespace parity {

// Lasts from a request to its answer.
struct Step {
  struct Loan {
    Tensor given, memory;
    size_t start, bytes;  // within the memory, whose other bytes are guards
    std::string argument;
  };

  std::vector<std::shared_ptr<void>> storage;
  std::map<const void*, Tensor> assigned;  // by the identity of the tensor that was given
  Value written = Value::map();            // by the position of each argument
  std::set<size_t> writable;               // the positions of the arguments that C++ may fill
  std::vector<Loan> loans;
  std::vector<std::function<void()>> after_call;
  Tensor first_array;  // that a call was given, on whose device it returns its own
  Value argument_names;
  std::string argument;  // that is being converted
  std::string raised_in;  // the file of the check that has thrown, if libtorch knows it
  bool is_probe = false, is_poisoned = false, lends_device_memory = false, took_pointers = false;
  bool is_traced = false;           // its stores and its blocks of code are wanted
  bool has_watched_memory = false;  // whose bounds the emulator of kernels checks
};
extern Step step;
extern Subject subject;  // lives from a construction until the next one

// Surrounds `run_step` and the use of its result.
class Ongoing {
 public:
  explicit Ongoing(const Value& settings);
  ~Ongoing();

 private:
  std::vector<std::function<void()>> undo_;
};

// `request` is [settings, [values, weights]]; the tensors in the settings serve all three.
Value run_step(Value& request);
// What it says, without a backtrace.
const char* message_of(const std::exception& error);

// Has libtorch, if there is one, run on so many threads, and returns what undoes that.
std::function<void()> use_threads(int count);

// Runs `action`, and returns the message of what it threw, or None.
Value refusal_of(const std::function<void()>& action);
Value single(const char* key, Value item);
void collect_tensors(const Value& value, std::vector<Tensor>& found);
// Puts each tensor in the place of its index.
void resolve(Value& value, const std::vector<Tensor>& tensors);
void give_weights_file(std::string path);

// The observation of one call. `after` may throw on its behalf.
Value call_once(EntryFunction entry, std::string_view method, const Value& values,
                void (*after)() = [] {});

// Many calls without tensors in one request, each as [seed, values]. Its output is the observation
// of each.
Value sweep(const Value& points, const std::function<Value(uint64_t, const Value&)>& call);

// What the caller's tensors hold after the call.
Value as_they_are_now(const std::vector<Tensor>& arguments);

// Adds to the observation what the emulator of kernels has found, unless it has such a finding.
void observe_hazard(Value& observation);

// Takes back the buffers that were lent, and adds to the observation where C++ wrote beyond one.
void end_loans(Value& observation);

}  // namespace parity
