// The runtime library that every program uses. It reports events to Python as lines of JSON. The
// lines go to a separate file, so that nothing the program prints can be mistaken for a report.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "stacks.h"

CLINIC_TEMPLATES()

namespace clinic {
namespace {

// A report on a module includes at most this many values of each parameter or buffer.
constexpr int64_t kValuesPerTensor = 256;

std::FILE* channel = nullptr;
std::mutex channel_lock;

std::string quote(const std::string& text) {
  std::string json = "\"";
  for (unsigned char letter : text) {
    char escape[8];
    if (letter < 0x20 || letter == '"' || letter == '\\') {
      std::snprintf(escape, sizeof escape, "\\u%04x", letter);
      json += escape;
    } else {
      json += static_cast<char>(letter);
    }
  }
  return json + "\"";
}

void send(const char* kind, const std::string& name, const std::string& json) {
  if (!channel) return;
  std::lock_guard<std::mutex> guard(channel_lock);
  std::fprintf(channel, "[\"%s\",%s,%s]\n", kind, quote(name).c_str(), json.c_str());
  std::fflush(channel);
}

std::string address(const void* pointer) {
  return pointer ? std::to_string(reinterpret_cast<std::uintptr_t>(pointer)) : "null";
}

// libtorch stores a module's name the first time that it is asked for it, and takes no lock.
std::string name_of(const torch::nn::Module& module) {
  static std::mutex lock;
  std::lock_guard<std::mutex> guard(lock);
  return module.name();
}

std::string describe(const torch::OrderedDict<std::string, torch::Tensor>& tensors) {
  std::string json;
  for (const auto& item : tensors) {
    const torch::Tensor& tensor = item.value();
    // Skip undefined tensors, such as the bias of a layer that has no bias.
    if (!tensor.defined()) continue;
    json += json.empty() ? "{" : ",{";
    json += "\"name\":" + quote(item.key());
    json += ",\"address\":" + address(tensor.unsafeGetTensorImpl());
    json += ",\"storage\":" + address(tensor.has_storage() ? tensor.storage().data() : nullptr);
    json += ",\"dtype\":" + quote(c10::toString(tensor.scalar_type()));
    json += ",\"shape\":" + Value(tensor.sizes().vec()).json;
    json += ",\"requires_grad\":" + Value(tensor.requires_grad()).json;
    json += ",\"values\":" + Value(tensor.detach().flatten().slice(0, 0, kValuesPerTensor)).json;
    json += "}";
  }
  return "[" + json + "]";
}

std::string message_of(const std::exception_ptr& thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
    return "std::terminate was called";
  } catch (const c10::Error& error) {
    return error.what_without_backtrace();
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "something that is not a std::exception";
  }
}

[[noreturn]] void on_terminate() {
  send(omp_get_level() > 0 ? "escaped" : "uncaught", "", Value(std::current_exception()).json);
  std::_Exit(1);
}

}  // namespace

// The host calls `start` before it loads a program. The program then calls `loaded` (from
// entry.cpp) before any of the cell's code runs.
void detail::start() {
  channel = std::fopen("../reports", "w");
  // Flush each line, so that lines printed before a crash are not lost.
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  std::set_terminate(on_terminate);
}

void detail::loaded(const void* code) {
  if (channel) stacks::watch(channel, code);
  send("start", "", "null");
}

Value::Value(bool flag) : json(flag ? "true" : "false") {}
Value::Value(const char* text) : json(text ? quote(text) : "null") {}
Value::Value(const std::string& text) : json(quote(text)) {}

Value::Value(const std::exception_ptr& thrown)
    : json("{\"message\":" + quote(message_of(thrown)) + ",\"place\":" + stacks::of(thrown).json +
           "}") {}

Value::Value(const torch::Tensor& tensor) {
  if (!tensor.defined()) {
    json = "null";
  } else if (tensor.dim() > 0) {
    json = Value(tensor.detach().unbind(0)).json;
  } else if (tensor.is_floating_point()) {
    json = real(tensor.item<double>());
  } else {
    json = std::to_string(tensor.item<int64_t>());
  }
}

Value::Value(const torch::nn::Module* module, const void* holder) {
  if (!module) {
    json = "null";
    return;
  }
  std::string children;
  for (const auto& child : module->named_children()) {
    children += (children.empty() ? "" : ",") + quote(child.key()) + ":" + Value(*child.value()).json;
  }
  json = "{\"type\":" + quote(name_of(*module));
  json += ",\"holder\":" + address(holder);
  json += ",\"address\":" + address(module);
  json += ",\"training\":" + Value(module->is_training()).json;
  json += ",\"parameters\":" + describe(module->named_parameters(/*recurse=*/false));
  json += ",\"buffers\":" + describe(module->named_buffers(/*recurse=*/false));
  json += ",\"children\":{" + children + "}}";
}

std::string Value::real(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
  char digits[32];
  std::snprintf(digits, sizeof digits, "%.16e", number);
  return digits;
}

void report(const std::string& name, const Value& value) { send("report", name, value.json); }

int detail::run(void (*harness)(const std::vector<std::string>&), int argc, char** argv) {
  harness(std::vector<std::string>(argv + 1, argv + argc));
  // Without this record, Python could not tell a finished harness from an answer that called
  // exit(0).
  send("end", "", "null");
  return 0;
}

}  // namespace clinic
